"""The chat page, in Chromium."""

import json
import shutil

import pytest
from checkpoints.vision import drawing
from PIL import Image
from scripted_model import MARKUP, say
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from servers import Server, eventually, no_other_models, shelf


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "no-proxy-server"):
        options.add_argument(f"--{flag}")
    # The browser's own background requests have nowhere to go.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture(autouse=True)
def _fresh_browser(browser):
    """A later server may get the same port, and with it what the page has stored."""
    browser.set_window_size(1100, 800)
    yield
    origin = browser.execute_script("return origin")
    browser.get("about:blank")
    browser.execute_cdp_cmd("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})
    browser.get_log("browser")


def reciting(model, script, *flags):
    ((favoured, bias),) = say(script)["logit_bias"].items()
    return Server(model, "--temp", 0, "--logit-bias", f"{favoured}+{bias}", *flags)


def find(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(n => n.textContent)", selector
    )


def send(browser, text):
    box = find(browser, "#message")
    browser.execute_script("arguments[0].value = arguments[1]", box, text)
    box.send_keys(Keys.ENTER)
    eventually(find(browser, "#send").is_displayed)


def press(browser, label, within="body"):
    [each for each in browser.find_elements("css selector", f"{within} button") if each.text == label][-1].click()


def shows(browser, selector, expected):
    eventually(lambda: texts(browser, selector) == expected)


def test_a_chat_shows_markdown_and_figures_and_runs_nobodys_markup(browser, scripted_model):
    with reciting(scripted_model, "markdown") as server:
        browser.get(server.url)
        eventually(lambda: texts(browser, "#model") == ["scripted.gguf"])
        send(browser, MARKUP)
        assert texts(browser, ".user") == [MARKUP]
        assert texts(browser, ".answer :is(h2, strong, em, p code, ol ul li, pre code, td)") == [
            *("Flour", "two", "water", "time", "slowly", "if a < b:\n    mill()\n", "Rye", "3")
        ]
        assert texts(browser, ".hljs-keyword") == ["if"]
        assert texts(browser, "nav a") == [MARKUP[:80]]
        assert "<img src=x" in texts(browser, ".answer")[0]
        assert (texts(browser, "img"), texts(browser, "main a"), browser.title) == ([], ["far"], "Quern")

        assert not find(browser, ".reasoning div").is_displayed()
        find(browser, ".reasoning summary").click()
        assert find(browser, ".reasoning div").text == "Let me think."

        send(browser, "More")
        first, second = texts(browser, ".figures")
        assert "7 tokens" in first and "tokens/s · 0 of" in first
        assert int(second.split(" · ")[2].split()[0]) > len(MARKUP)
        fetched = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert fetched and all(name.startswith(server.url) for name in fetched)
        assert browser.get_log("browser") == []
        find(browser, "#clear").click()
        shows(browser, "article", [])


def test_asks_for_the_key_and_stops_a_reply(browser, scripted_model):
    with reciting(scripted_model, "endless", "--api-key", "secret", "-c", 1 << 20) as server:
        browser.get(server.url)
        send(browser, "Hi")
        assert "API key" in texts(browser, ".error")[0]
        find(browser, "#key").send_keys("secret")
        find(browser, "#send").click()
        eventually(lambda: "and on and on" in texts(browser, ".answer")[-1])
        find(browser, "#stop").click()
        eventually(lambda: texts(browser, ".figures")[-1].endswith("stopped"))
        key = {"Authorization": "Bearer secret"}
        eventually(lambda: "requests_processing 0\n" in server.request("/metrics", None, key).text)


def test_maths_and_githubs_markdown_are_set(browser, scripted_model):
    with reciting(scripted_model, "maths") as server:
        browser.get(server.url)
        send(browser, "Hi")
        assert texts(browser, "math annotation")[:3] == ["x^2", "y_1", "a\n=\nb"]
        assert texts(browser, ".answer")[0].startswith("From $5 to $10, or ")
        assert texts(browser, ".answer :is(code, s, [href], td.right, b, h1)") == [
            *("\\frac{<b>}", "ground", "http://localhost/", "3")
        ]
        assert [each.is_selected() for each in browser.find_elements("css selector", ".answer input")] == [True, False]
        assert browser.get_log("browser") == []


def test_conversations_are_kept_searched_exported_and_deleted(browser, scripted, tmp_path):
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    browser.get(scripted.url)
    send(browser, "About rye")
    find(browser, "#message").send_keys(Keys.CONTROL, Keys.SHIFT, "o")
    shows(browser, ".user", [])
    send(browser, "About wheat")
    send(browser, "And Barley?")
    browser.refresh()
    shows(browser, ".user", ["About wheat", "And Barley?"])
    shows(browser, "nav a", ["About wheat", "About rye"])

    find(browser, "#export").click()
    find(browser, "#export-all").click()
    eventually(lambda: {path.name for path in tmp_path.iterdir()} == {"About wheat.md", "quern-conversations.json"})
    assert (tmp_path / "About wheat.md").read_text().endswith("## You\n\nAnd Barley?\n\n## scripted\n\nHello there!!\n")
    assert sorted(len(each["turns"]) for each in json.loads((tmp_path / "quern-conversations.json").read_text())) == [
        1,
        2,
    ]

    find(browser, "#message").send_keys(Keys.CONTROL, "k")
    browser.switch_to.active_element.send_keys("barley hello")
    shows(browser, "nav a", ["About wheat"])
    press(browser, "×", "nav")
    browser.switch_to.alert.accept()
    shows(browser, ".user, nav a", [])
    browser.refresh()
    shows(browser, "nav a", ["About rye"])
    find(browser, "nav a").click()
    shows(browser, ".answer p", ["Hello there!!"])


def test_editing_an_earlier_question_or_writing_from_two_tabs_loses_nothing(browser, scripted):
    browser.get(scripted.url)
    send(browser, "One")
    send(browser, "Two")
    find(browser, "#message").send_keys(Keys.UP)
    browser.switch_to.active_element.send_keys("!", Keys.ENTER)
    shows(browser, ".user, .answer p, nav a", ["One", "One", "Hello there!!", "Two!", "Hello there!!"])
    eventually(find(browser, "#send").is_displayed)
    find(browser, ".edit").click()
    browser.switch_to.active_element.send_keys("?", Keys.ENTER)
    shows(browser, "nav a, .user, .answer p", ["One?", "One", "One?", "Hello there!!"])
    eventually(find(browser, "#send").is_displayed)

    press(browser, "Copy")
    find(browser, "#message").send_keys(Keys.CONTROL, "v")
    assert find(browser, "#message").get_property("value") == "Hello there!!"

    first, address = browser.current_window_handle, browser.current_url
    browser.switch_to.new_window()
    browser.get(address)
    shows(browser, ".user", ["One?"])
    send(browser, "From the second tab")
    browser.close()
    browser.switch_to.window(first)
    send(browser, "From the first")
    shows(browser, "nav a", ["One?", "One?", "One"])


def test_picks_a_model_and_sends_attachments(browser, scripted_model, sighted, encoder, tmp_path):
    folder = shelf(tmp_path / "shelf", chat=scripted_model, eyes=sighted, bert=encoder("bert"))
    Image.fromarray(drawing(37, 22)).save(tmp_path / "stone.png")
    (tmp_path / "notes.txt").write_bytes("Grind the café's rye.\r\n".encode("utf-16"))
    (tmp_path / "noise.bin").write_bytes(bytes(range(256)))
    with Server(None, "--models-dir", folder, "--temp", 0, "-n", 12, env=no_other_models(tmp_path)) as server:
        browser.get(server.url)
        shows(browser, "#model option", ["eyes", "chat"])
        find(browser, "#files").send_keys(
            "\n".join(str(tmp_path / name) for name in ("stone.png", "notes.txt", "noise.bin"))
        )
        eventually(lambda: "noise.bin is neither" in texts(browser, ".error")[0])
        send(browser, "What?")
        source = find(browser, ".question img").get_property("src")
        words = "notes.txt:\n```\nGrind the café's rye.\n```\n\nWhat?"
        parts = [{"type": "image_url", "image_url": {"url": source}}, {"type": "text", "text": words}]
        usage = server.chat([{"role": "user", "content": parts}], model="eyes").usage
        assert f"0 of {usage.prompt_tokens} prompt tokens" in texts(browser, ".figures")[0]
        assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1

        find(browser, "#model option[value=chat]").click()
        answer = texts(browser, ".answer")
        press(browser, "Regenerate")
        eventually(lambda: "reads only text" in texts(browser, ".error")[0])
        assert texts(browser, ".answer") == answer
        press(browser, "New chat")
        shows(browser, ".user", [])
        send(browser, "Hi")
        shows(browser, ".answer p", ["Hello there!!"])


def test_fits_a_phone_in_the_dark(browser, scripted_model):
    browser.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride", {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    )
    with reciting(scripted_model, "markdown") as server:
        browser.get(server.url)
        send(browser, "x" * 300)
        light = find(browser, "body").value_of_css_property("background-color")
        press(browser, "Settings")
        find(browser, "#theme option[value=dark]").click()
        assert find(browser, "body").value_of_css_property("color") == "rgba(235, 231, 223, 1)" != light
        assert (
            browser.execute_script("return [document.body, scroller].map(node => node.scrollWidth <= 360)")
            == [True] * 2
        )
        assert not find(browser, "nav").is_displayed()
        press(browser, "Chats")
        assert find(browser, "nav a").is_displayed()
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
