"""The chat page, in Chromium."""

import shutil

import pytest
from scripted_model import MARKUP, say
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from servers import Server, eventually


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


def test_a_chat_shows_markdown_and_figures_and_runs_nobodys_markup(browser, scripted_model):
    with reciting(scripted_model, "markdown") as server:
        browser.get(server.url)
        eventually(lambda: texts(browser, "#model") == ["scripted.gguf"])
        send(browser, MARKUP)
        assert texts(browser, ".user") == [MARKUP]
        assert texts(browser, ".answer :is(h2, strong, em, p code, ol ul li, pre, td)") == [
            *("Flour", "two", "water", "time", "slowly", "if a < b:\n    mill()\n", "Rye", "3")
        ]
        assert "<img src=x" in texts(browser, ".answer")[0]
        assert (texts(browser, "img"), texts(browser, "a"), browser.title) == ([], ["far"], "Quern")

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
        assert texts(browser, "article") == []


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
