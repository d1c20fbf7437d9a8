"""The Python package, from the wheel that `make wheel` would build."""

import importlib
import json
import os
import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import programs
import pytest
from checkpoints.vision import drawing
from mock_hub import REPO, Fault, running_hub
from PIL import Image
from programs import BUILD, ROOT, run
from pydantic import BaseModel, Field
from scripted_model import say
from servers import AGE, WEATHER, Server, no_other_models, user


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip = [sys.executable, "-m", "pip"]
    run(
        *pip, "wheel", "--no-deps", "--no-build-isolation", "-w", folder, ROOT, env={"QUERN_BUILD": BUILD}, timeout=3000
    )
    (wheel,) = folder.glob("quern-*-py3-none-manylinux_2_*.whl")
    run(*pip, "install", "--no-deps", "--no-index", "--target", folder / "site", wheel)
    return folder / "site"


@pytest.fixture(scope="module")
def quern(site):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        return importlib.import_module("quern")


@pytest.fixture(scope="module")
def tiny_model(quern, model):
    with quern.Model(model, context=512, threads=2) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def reciter(quern, scripted_model):
    return quern.Model(scripted_model, context=4096, threads=1)


@contextmanager
def start(site, code, *args, **env):
    # A test run that is in the background passes on that SIGINT is ignored.
    prelude = "import os, signal, sys, quern\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
    command = [sys.executable, "-c", prelude + code, *map(str, args)]
    variables = os.environ | {"PYTHONPATH": site} | env
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=variables) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_wheel_needs_no_library_but_glibc(site):
    native = site / "quern/_native"
    for name in ("quern", "libquern.so", "libcurl.so.4"):
        outside = [
            line for line in run("ldd", native / name).stdout.splitlines() if "=>" in line and str(native) not in line
        ]
        assert all(re.match(r"\s*lib(c|m|dl|rt|pthread|resolv|gcc_s)\.so", line) for line in outside), outside
    assert (site / "quern/py.typed").exists()


def test_its_command_is_the_program(site, model):
    flags = ["run", "-m", model, "-p", "a", "--temp", 0, "-n", 20]
    assert run(site / "bin/quern", *flags, env={"PYTHONPATH": site}).stdout == programs.quern(*flags).stdout
    with Server(model, program=[site / "bin/quern"], env={"PYTHONPATH": site}) as server:
        assert server.chat("a", max_tokens=3).usage.completion_tokens == 3


def test_a_list_gives_what_each_gets_alone_or_from_the_server(tiny_model, model):
    options = {"max_tokens": 10, "seed": 5, "logprobs": 3}
    prompts = [f"Question {index}" for index in range(100)]
    replies = tiny_model.chat(prompts, **options)
    with ThreadPoolExecutor(4) as pool:
        alone = pool.map(lambda prompt: tiny_model.chat([user(prompt)], **options), prompts)
        assert [each.logprobs for each in alone] == [each.logprobs for each in replies]
    with Server(model) as server:
        (choice,) = server.chat(prompts[7], max_tokens=10, seed=5, logprobs=True, top_logprobs=3).choices
        continued = server.json("/completion", {"prompt": "The", "n_predict": 10, "seed": 5})["content"]
    assert replies[7].text == choice.message.content
    assert [each.logprob for each in replies[7].logprobs] == [each.logprob for each in choice.logprobs.content]
    assert all(len(each.alternatives) == 3 for each in replies[7].logprobs)
    assert (
        tiny_model.complete("The", **options).text == tiny_model.complete(["A", "The"], **options)[1].text == continued
    )
    assert tiny_model.chat([]) == []
    assert tiny_model.detokenize(tiny_model.tokenize("a\0 café")) == "a\0 café"


def test_a_stream_ends_with_the_whole_reply(reciter):
    *pieces, last = reciter.stream("Hi", temperature=0, logprobs=1)
    whole = reciter.chat("Hi", temperature=0, logprobs=1)
    assert "".join(map(str, pieces)) == last.reply.text == whole.text == "Hello there!!"
    assert "".join(piece.reasoning for piece in pieces) == last.reply.reasoning == "Let me think."
    assert (last.reply.logprobs, last.reply.reply_tokens) == (whole.logprobs, whole.reply_tokens)
    assert reciter.chat("Hi", temperature=0, think=False, system="Grind.").reasoning == ""


def test_a_dropped_stream_frees_its_place(quern, scripted_model):
    with quern.Model(scripted_model, sequences=1, context=1 << 20) as one:
        for _ in range(3):
            assert next(one.stream("Hi", temperature=0, think=False, extra=say("endless"))).text.startswith("and on")


def test_tools_are_functions_or_json(reciter):
    def weather(city: str, days: int = 1):
        """The forecast for a city"""

    options = {"temperature": 0, "extra": say("call")}
    for tool in (weather, WEATHER, {"type": "function", "function": WEATHER}):
        for reply in (
            reciter.chat("Rain?", tools=[tool], **options),
            [*reciter.stream("Rain?", tools=[tool], **options)][-1].reply,
        ):
            (call,) = reply.tool_calls
            assert (call.name, call.arguments, reply.finish_reason) == (
                "weather",
                {"days": 3, "city": "Oslo"},
                "tool_calls",
            )
    history = [user("Rain?"), reply.message, call.result({"rain": True})]
    assert reciter.chat(history, tools=[weather], temperature=0).cached_tokens > 0


def test_a_schema_gives_a_parsed_value(quern, reciter, tiny_model):
    class Person(BaseModel):
        age: int = Field(ge=40, le=49)

    assert reciter.chat("Age?", schema=Person, temperature=0).parsed == Person(age=42)
    assert reciter.chat("Age?", schema=AGE, temperature=0).parsed == {"age": 42}
    assert [type(each.parsed) for each in tiny_model.chat(["a", "b"], schema=Person, seed=1)] == [Person, Person]
    with pytest.raises(quern.Error, match="token limit"):
        tiny_model.chat("a", schema=Person, max_tokens=2)


def test_a_picture_is_a_path_its_bytes_or_an_image(quern, sighted, tmp_path):
    image = Image.fromarray(drawing(37, 22))
    image.save(path := tmp_path / "picture.png")
    files = [sighted / "model.gguf", sighted / "mmproj.gguf"]
    expected = programs.quern(
        "run", "-m", files[0], "--mmproj", files[1], "--image", path, "-p", "What?", "--temp", 0, "-n", 6
    )
    with quern.Model(files[0], projector=files[1], context=512) as eyes:
        for picture in (path, str(path), path.read_bytes(), image):
            assert eyes.chat("What?", pictures=[picture], temperature=0, max_tokens=6).text + "\n" == expected.stdout


def test_embeddings_and_scores_are_arrays(quern, encoder):
    texts = ["the miller", "a pair of stones", "wheat"]
    embedder = quern.Model(encoder("bert"))
    rows = embedder.embed(texts)
    expected = programs.quern("embed", "-m", encoder("bert"), *(part for text in texts for part in ("-p", text))).stdout
    assert rows.dtype == np.float32
    np.testing.assert_array_equal(rows, np.array([json.loads(line) for line in expected.splitlines()], np.float32))
    np.testing.assert_array_equal(embedder.embed(texts[1]), rows[1])
    assert embedder.embed([]).shape == (0, embedder.embedding_size)
    assert embedder.embed(["wheat " * 5000], truncate=True, dimensions=8).shape == (1, 8)
    with Server(encoder("bert-reranker")) as server:
        results = server.json("/rerank", {"query": "who?", "texts": texts})
    scores = quern.Model(encoder("bert-reranker")).rerank("who?", texts)
    assert all(scores[each["index"]] == np.float32(each["score"]) for each in results)


def test_errors_name_their_cause_and_a_batch_keeps_its_other_results(quern, tiny_model, model):
    with pytest.raises(quern.Error, match=r"absent\.gguf"):
        quern.Model("absent.gguf")
    with pytest.raises(quern.Error) as refusal:
        tiny_model.chat([{"role": "miller", "content": "a"}])
    assert refusal.value.field == "messages[0].role"
    with pytest.raises(TypeError, match="temprature"):
        tiny_model.chat("a", temprature=1)
    with pytest.raises(quern.BatchError, match="1 of 3 inputs failed, the first at index 1") as failure:
        tiny_model.chat(["a", "stone " * 2000, "b"], max_tokens=2)
    assert [type(each) for each in failure.value.results] == [quern.Reply, quern.Error, quern.Reply]
    with pytest.raises(TypeError, match="another process"):
        pickle.dumps(tiny_model)
    with quern.Model(model) as closed:
        pieces = closed.stream("a", max_tokens=20, extra={"ignore_eos": True})
        next(pieces)
    assert [*pieces][-1].reply.reply_tokens == 20
    with pytest.raises(quern.Error, match="closed"):
        closed.chat("a")


def test_other_threads_run_and_ctrl_c_ends_a_reply(site, scripted_model):
    code = f"""import threading
model = quern.Model(sys.argv[1], context=1 << 20, sequences=1)
try:
    threading.Timer(0.1, print, ["running"], dict(flush=True)).start()
    model.chat("Hi", temperature=0, extra={say("endless")})
except KeyboardInterrupt:
    print(model.chat("Hi", temperature=0))"""
    with start(site, code, scripted_model) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("Hello there!!\n", "")


def test_ctrl_c_ends_a_download_which_then_resumes(site, scripted_model, tmp_path):
    code = f"print(quern.Model('hf:{REPO}').chat('Hi', temperature=0))"
    with running_hub() as hub:
        hub.files = {"stone.gguf": scripted_model.read_bytes()}
        hub.faults["stone.gguf"] = [Fault(stop_after=100_000, hang=True)]
        env = no_other_models(tmp_path) | {"HF_ENDPOINT": hub.url}
        with start(site, code, **env) as process:
            assert hub.hanging.wait(60)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        with start(site, code, **env) as process:
            assert process.communicate(timeout=60)[0] == "Hello there!!\n"


def test_use_after_fork_is_an_error(site, scripted_model):
    code = """model = quern.Model(sys.argv[1])
pieces = model.stream("Hi", temperature=0)
next(pieces)
if os.fork() == 0:
    try:
        model.chat("Hi")
    except quern.Error as error:
        print(error)
    del model, pieces
    print(quern.Model(sys.argv[1]).chat("Hi", temperature=0))
    sys.exit()
print(os.wait()[1], [*pieces][-1].reply)"""
    with start(site, code, scripted_model) as process:
        lines = process.communicate(timeout=60)[0].splitlines()
    assert "before a fork" in lines[0] and lines[1:] == ["Hello there!!", "0 Hello there!!"]
