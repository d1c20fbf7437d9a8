"""`quern serve` with no model."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from mock_hub import REPO, running_hub
from programs import ROOT, quern, quern_error, run
from servers import Server, eventually, no_other_models, shelf, user

CHAT = "/v1/chat/completions"
QUESTION = "Why does the miller turn the upper stone by hand, all day long? " * 3


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny, encoder):
    folder = shelf(tmp_path_factory.mktemp("shelf"), one=tiny("smollm"), two=tiny("qwen3-yarn"), bert=encoder("bert"))
    (folder / "broken.gguf").write_bytes(tiny("smollm").read_bytes()[:5000])
    return folder


@pytest.fixture
def serving(folder, tmp_path):
    def start(*flags, **more):
        return Server(None, "--models-dir", folder, "-c", 512, *flags, env=no_other_models(tmp_path) | more)

    return start


def asking(model, **fields):
    return {"model": model, "messages": [user(QUESTION)], "max_tokens": 12, "seed": 1, "logprobs": True, **fields}


def ask(server, model, **fields):
    return server.json(CHAT, asking(model, **fields))["choices"][0]


def states(server):
    return {each["id"]: each["status"]["value"] for each in server.json("/models")["data"]}


def loaded(server):
    return sorted(name for name, state in states(server).items() if state == "loaded")


@pytest.fixture(scope="module")
def alone(folder):
    """What each model answers on a server of its own."""
    replies = {}
    for name in ("one", "two"):
        with Server(folder / f"{name}.gguf", "-c", 512) as server:
            replies[name] = ask(server, name)
    assert replies["one"] != replies["two"]
    return replies


def test_models_load_on_demand_and_answer_as_they_do_alone(serving, alone):
    with serving("-t", 2) as server:
        assert states(server) == dict.fromkeys(["bert", "broken", "one", "two"], "unloaded")
        names = ["one", "TWO", "one.gguf", "two:latest"] * 3
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda name: ask(server, name), names)) == [alone["one"], alone["two"]] * 6
        assert server.openai.embeddings.create(model="bert", input="wheat").data[0].embedding
        assert loaded(server) == ["bert", "one", "two"]
        assert server.json("/props?model=one")["default_generation_settings"]["n_ctx"] == 512
        assert server.json("/props")["role"] == "router"
        assert server.openai.models.retrieve("two").id == "two"
        rows = quern("ps", "--port", server.port).stdout.splitlines()
        assert [row.split()[0] for row in rows] == ["NAME", "bert", "one", "two"]
    assert "no server answers" in quern_error("ps", "--port", server.port)


def test_a_name_is_never_a_path_or_a_download(serving, folder):
    with running_hub() as hub, serving(HF_ENDPOINT=hub.url) as server:
        for name in ("three", str(folder / "one.gguf"), f"../{folder.name}/one.gguf", REPO, f"hf:{REPO}"):
            for path, body in ((CHAT, asking(name)), ("/models/load", {"model": name})):
                assert "bert, broken, one, two" in server.json(path, body, 404)["error"]["message"]
        assert "names no model" in server.json(CHAT, {"messages": [user("a")]}, 400)["error"]["message"]
        assert (hub.requests, loaded(server)) == ([], [])


def test_a_broken_model_fails_only_its_own_requests(serving, alone):
    with serving("--models-max", 1) as server:
        assert ask(server, "one") == alone["one"]
        assert "'broken' failed to load" in server.json(CHAT, asking("broken"), 500)["error"]["message"]
        assert server.json("/models/broken")["status"]["failed"]
        assert loaded(server) == ["one"]


def test_the_least_recently_used_goes_and_keeps_its_cache(serving, tmp_path):
    with serving("--models-max", 2) as server:
        for name in ("one", "two", "one"):
            ask(server, name)
        server.json("/v1/embeddings", {"model": "bert", "input": "wheat"})
        assert loaded(server) == ["bert", "one"]
        usage = server.json(CHAT, asking("two"))["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size]


def test_clients_alternate_in_memory_that_holds_one_model(serving, alone):
    with serving("--models-memory", 1) as server:
        messages = [server.json(CHAT, asking(name), 500)["error"]["message"] for name in alone]
    needs = [int(re.search(r"needs (\d+) MiB", message)[1]) for message in messages]
    with serving("--models-memory", max(needs)) as server, ThreadPoolExecutor(4) as pool:

        def alternate(first):
            for name in (["one", "two"] * 4)[first % 2 :]:
                assert ask(server, name) == alone[name]
                assert len(loaded(server)) <= 1

        list(pool.map(alternate, range(4)))


def test_the_routers_routes_load_unload_and_tell(serving, alone):
    with serving("--no-models-autoload") as server, closing(server.connect()) as watcher:
        watcher.request("GET", "/models/sse")
        lines = watcher.getresponse()
        assert "not loaded" in server.json(CHAT, asking("one"), 400)["error"]["message"]
        assert server.json("/models/load", {"model": "one"}) == {"success": True}
        assert ask(server, "one") == alone["one"]
        assert server.json("/models/unload", {"model": "one"}) == {"success": True}
        events = (json.loads(line[6:]) for line in lines if line.startswith(b"data: "))
        assert [next(events)["data"]["status"] for _ in range(3)] == ["loading", "loaded", "unloaded"]
        assert server.json(f"{CHAT}?autoload=true", asking("two"))["choices"][0] == alone["two"]


def test_an_idle_model_sleeps_and_wakes(serving, alone):
    with serving("--sleep-idle-seconds", 0) as server:
        for _ in range(2):
            assert ask(server, "one") == alone["one"]
            eventually(lambda: states(server)["one"] == "sleeping")


def test_a_file_that_is_replaced_or_added_is_served(folder, tmp_path, alone):
    own = shelf(tmp_path / "own")
    with Server(None, "--models-dir", own, "-c", 512, env=no_other_models(tmp_path)) as server:
        for name in alone:
            shutil.copy(folder / f"{name}.gguf", tmp_path / "new").rename(own / "mine.gguf")
            assert ask(server, "mine") == alone[name]


PRESETS = """version = 1
; for all
[*]
n-predict = 5
LLAMA_ARG_CTX_SIZE = 64

[Short]
model = {path}
n = 2   # comment
alias = brief
load-on-startup = true
"""


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("n-predict", "\t--N-Predict").encode("utf-16"),
    ],
)
def test_presets_set_flags_and_the_command_line_beats_them(serving, folder, tmp_path, save):
    (tmp_path / "presets.ini").write_bytes(save(PRESETS.format(path=folder / "two.gguf")))
    with serving("--models-preset", tmp_path / "presets.ini") as server:
        eventually(lambda: loaded(server) == ["Short"])
        for name, tokens in (("brief", 2), ("one", 5)):
            assert server.chat(QUESTION, model=name, ignore_eos=True).usage.completion_tokens == tokens
        assert server.json("/props?model=one")["default_generation_settings"]["n_ctx"] == 512


@pytest.mark.parametrize(
    ("text", "cause"), [("[one]\ntemp", "line 2"), ("[one]\ntmep = 1", "tmep"), ("[*]\ntemp = hot", "hot")]
)
def test_a_bad_preset_stops_the_start(tmp_path, text, cause):
    (tmp_path / "presets.ini").write_text(text)
    flags = ["--port", 0, "--models-preset", tmp_path / "presets.ini"]
    assert cause in quern_error("serve", *flags, env=no_other_models(tmp_path), timeout=20)


def test_pulled_models_are_served_and_only_they_can_be_deleted(serving, folder, alone, tmp_path):
    with running_hub() as hub, serving(HF_ENDPOINT=hub.url) as server:
        hub.files = {"stone-F16.gguf": (folder / "two.gguf").read_bytes()}
        assert server.json("/models", {"model": REPO}) == {"success": True}
        eventually(lambda: states(server).get(f"{REPO}:F16") == "unloaded")
        assert ask(server, REPO) == alone["two"]
        assert server.request("/models?model=one", method="DELETE").status == 403
        assert server.request(f"/models?model={REPO}", method="DELETE").status == 200
        assert server.request(CHAT, asking(REPO)).status == 404
        quern("pull", REPO, env=no_other_models(tmp_path) | {"HF_ENDPOINT": hub.url})
        assert ask(server, f"hf.co/{REPO}:f16") == alone["two"]


@pytest.mark.parametrize("key", [None, "secret"])
def test_a_proxys_clients_pull_and_delete_only_with_a_key(serving, key):
    with running_hub() as hub, serving(*(["--api-key", key] if key else []), HF_ENDPOINT=hub.url) as server:
        headers = {"X-Forwarded-For": "192.0.2.1", "Authorization": f"Bearer {key}"}
        routes = [("POST", "/models"), ("POST", "/api/pull"), ("DELETE", "/models"), ("DELETE", "/api/delete")]
        for method, path in routes:
            assert server.request(path, {"model": "absent"}, headers, method).status == (404 if key else 403)


def test_langchain_searches_documents_with_three_real_models(real, tmp_path):
    folder = shelf(tmp_path / "shelf", embedder=real("minilm"), reranker=real("ms-marco"), chat=real("smollm2-135m"))
    (tmp_path / "mill.md").write_text("The mill opens at dawn.\n\nThe miller's name is Ingrid Holm.\n\nRye is dark.")
    (tmp_path / "sea.md").write_text("The ferry leaves at noon.\n\nIts captain has a parrot.")
    with Server(None, "--models-dir", folder, "-t", 2, env=no_other_models(tmp_path)) as server:
        flags = ["--url", f"{server.url}/v1", *(f"--{name}={name}" for name in ("embedder", "reranker", "chat"))]
        script = [sys.executable, ROOT / "examples/search_documents.py", tmp_path, "What is the miller's name?"]
        assert "Ingrid" in run(*script, *flags, env={"no_proxy": "127.0.0.1"}).stdout
        assert loaded(server) == ["chat", "embedder", "reranker"]
