"""Runs the Windows build under Wine, from its archive. `make test-cross` selects these."""

import json
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
import zipfile
from pathlib import Path

import pytest
from gpus import REPLY
from mock_hub import REPO, running_hub
from programs import BUILD, DEV_CACHE, ROOT, quern, run
from servers import Server, eventually, user

pytestmark = pytest.mark.cross

WINE = {"WINEPREFIX": str(DEV_CACHE / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
AWKWARD = "mes modèles 模型"


@pytest.fixture(scope="module")
def display():
    """Wine reaches Vulkan through its X11 driver."""
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as server:
        WINE["DISPLAY"] = f":{server.stdout.readline().strip()}"
        yield
        server.terminate()


@pytest.fixture(scope="module")
def installed(display, tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows") / AWKWARD
    with zipfile.ZipFile(next((BUILD / "windows").glob("quern-*.zip"))) as archive:
        archive.extractall(folder)
    # Started here, Wine's services do not inherit a test's pipes and hold them open.
    Path(WINE["WINEPREFIX"]).mkdir(exist_ok=True)
    for command in (["wineserver", "--persistent"], ["wineboot", "--init"]):
        subprocess.run(command, env=os.environ | WINE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    yield next(folder.iterdir())
    run("wineserver", "--kill", env=WINE, check=False)


@pytest.fixture(scope="module")
def windows(installed):
    return lambda *args, env={}, **options: run("wine", installed / "bin/quern.exe", *args, env=WINE | env, **options)


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.mark.parametrize(("name", "outtype"), [("llama3", "q4_0"), ("gpt2", "f32"), ("qwen35moe", "q8_0")])
def test_the_library_writes_the_logit_bits_of_linux(installed, tiny, tmp_path, name, outtype):
    source = ROOT / "tests/e2e/print_logits.c"
    exe = installed / "bin/print_logits.exe"
    run(DEV_CACHE / "windows/bin/cc", source, "-I", installed / "include", installed / "lib/libquern.dll.a", "-o", exe)
    run("cc", source, "-I", ROOT / "include", BUILD / "libquern.so", f"-Wl,-rpath,{BUILD}", "-o", tmp_path / "native")
    expected = run(tmp_path / "native", tiny(name, outtype)).stdout.split()
    assert len(set(expected)) > 100
    assert run("wine", exe, tiny(name, outtype), env=WINE).stdout.split() == expected


@pytest.mark.parametrize("isa", ["portable", "avx2"])
def test_the_program_computes_the_bits_of_linux(windows, model, isa):
    flags = ["run", "-m", model, "--embedding", "-p", "the miller grinds wheat é 42 " * 9]
    assert windows(*flags, "--isa", isa).stdout == quern(*flags).stdout != ""


def test_every_x86_level_is_there_and_agrees(windows):
    assert "avx2, avx-vnni, avx512, avx512-vnni, avx512-bf16, amx" in " ".join(windows("run", "--help").stdout.split())
    windows("check")


def test_it_chooses_the_kernels_that_linux_does(windows, model):
    chosen = [re.search(r"CPU, (\S+) kernels", program("info", model).stdout)[1] for program in (windows, quern)]
    assert chosen[0] == chosen[1]


def test_real_weights_chat_as_on_linux(windows, real):
    flags = ["run", "-m", real("smollm2-135m"), "-p", "Où est Paris ?", "-n", 16, "--seed", 1]
    assert windows(*flags).stdout == quern(*flags).stdout != ""


def test_paths_may_have_spaces_and_any_letters(windows, model, tmp_path):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    shutil.copy(model, folder / "é.gguf")
    (folder / "ü.txt").write_text("the\r\nmiller", encoding="utf-16")
    for _ in range(2):  # the second replaces the first
        windows("quantize", on_drive(folder / "é.gguf"), on_drive(folder / "小.gguf"), "Q8_0")
    assert sorted(path.name for path in folder.iterdir()) == ["é.gguf", "ü.txt", "小.gguf"]
    done = windows("tokenize", "-m", on_drive(folder / "小.gguf"), "-f", on_drive(folder / "ü.txt"))
    assert done.stdout == quern("tokenize", "-m", model, "-p", "the\nmiller").stdout
    assert "無.gguf: File not found" in windows("info", on_drive(folder / "無.gguf"), check=False).stderr


def test_piped_text_is_the_prompt(windows, model):
    flags = ["run", "-m", model, "-n", 8, "--temp", 0]
    assert windows(*flags, stdin="é\x1a\r\nmill").stdout == quern(*flags, stdin="é\x1a\r\nmill").stdout


def test_it_serves_and_ctrl_c_saves_the_cache(installed, scripted_model, tmp_path):
    program = ("wine", installed / "bin/quern.exe")
    for cached in (False, True):
        server = Server(scripted_model, "--temp", 0, "--cache-dir", tmp_path, program=program, env=WINE)
        try:
            reply = server.json("/v1/chat/completions", {"messages": [user("the miller " * 9)], "max_tokens": 4})
            assert (reply["timings"]["cache_n"] > 0) == cached
            second = run(*program, "serve", "-m", scripted_model, "--port", server.port, env=WINE, check=False)
            assert "cannot listen" in second.stderr
        finally:
            server.process.send_signal(signal.SIGINT)
            assert server.wait() == 0, server.log


def test_downloads_go_to_the_local_application_data(windows, model):
    with running_hub() as hub:
        hub.files["folder/tiny-Q8_0.gguf"] = model.read_bytes()
        done = windows("run", "-hf", REPO, *REPLY, env={"HF_ENDPOINT": hub.url, "XDG_CACHE_HOME": ""})
    assert re.search(r"\\AppData\\Local\\quern\\models", done.stderr)
    assert REPO in windows("list").stdout
    windows("rm", REPO)
    assert not list(Path(WINE["WINEPREFIX"]).glob("drive_c/users/*/AppData/Local/quern/models/*"))


def test_vulkan_gives_the_cpus_reply(windows, model):
    done = windows("run", "-m", model, *REPLY, "--device", "vulkan")
    assert "(vulkan0)" in done.stderr
    assert done.stdout == quern("run", "-m", model, *REPLY).stdout


class Console:
    def __init__(self, *command):
        self.terminal, other_end = pty.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
            env=os.environ | WINE,
        )
        os.close(other_end)

    def wait_for(self, pattern):
        shown = b""
        while not re.search(pattern, re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", shown.decode(errors="replace"))):
            assert select.select([self.terminal], [], [], 60)[0], shown
            shown += os.read(self.terminal, 4096)

    def type(self, text):
        if text != "\x03":  # after that key, Wine leaves the terminal alone until the next read
            eventually(lambda: not termios.tcgetattr(self.terminal)[3] & termios.ICANON)
        os.write(self.terminal, text.encode())


def test_the_console_chats_and_ctrl_c_stops_only_the_reply(installed, model, tmp_path):
    console = Console("wine", installed / "bin/quern.exe", "run", "-m", model, "--ignore-eos", "--isa", "portable")
    try:
        console.wait_for(r"Ctrl-Z(?s:.*)>")
        console.type("café 模型\r")
        console.wait_for(r"\n(?s:.{40})")
        console.type("\x03")
        console.wait_for(r"\n>")
        console.type(f"/save {on_drive(tmp_path / 'chat.json')}\r")
        console.wait_for(r"\n>")
        console.type("/exit\r")  # Wine's console drops Ctrl-Z
        assert console.process.wait(60) == 0
    finally:
        console.process.kill()
    assert json.loads((tmp_path / "chat.json").read_text())["messages"][0] == user("café 模型")
