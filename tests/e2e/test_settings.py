"""What a user sets is honoured or refused: variables, key files, flags and fields."""

import json
import subprocess
import time
from datetime import datetime

import pytest
from model_files import ModelFile
from programs import QUERN, quern, quern_error
from servers import Server, eventually, user

GREEDY = ["--temp", 0, "-n", 12, "--ignore-eos"]


def accepted(server, *keys):
    return [key for key in keys if server.request("/props", None, {"Authorization": f"Bearer {key}"}).status == 200]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_key_file_from_the_environment_as_people_write_it(model, tmp_path, encoding, newline):
    (tmp_path / "keys").write_text("# staff\n one \n\n  #\n\ttwo#2\n", encoding, newline=newline)
    with Server(model, env={"LLAMA_ARG_API_KEY_FILE": tmp_path / "keys", "LLAMA_API_KEY": "three, four"}) as server:
        assert accepted(server, "", "#", "# staff", "one", "two#2", "three", "four") == [
            "one",
            "two#2",
            "three",
            "four",
        ]


def test_keys_on_the_command_line_override_the_variable(model):
    with Server(model, "--api-key", "a, b", env={"LLAMA_API_KEY": "c"}) as server:
        assert accepted(server, "a", "b", "c") == ["a", "b"]
    assert "LLAMA_API_KEY is overridden" in server.log


@pytest.mark.parametrize(("text", "words"), [("# none yet\n\n", "no key"), ("a\nb # Bob\n", "line 2")])
def test_a_key_file_in_doubt_stops_the_start(model, tmp_path, text, words):
    (tmp_path / "keys").write_text(text)
    assert words in quern_error("serve", "-m", model, "--port", 0, "--api-key-file", tmp_path / "keys", timeout=30)


def test_a_server_reads_llama_servers_variables(model):
    settings = {"CTX_SIZE": 300, "N_PARALLEL": 3, "ALIAS": "mill", "TOP_K": 7, "N_PREDICT": 2, "NO_UI": "", "UBATCH": 8}
    settings |= {
        "ENDPOINT_SLOTS": "false",
        "EMBEDDINGS": "True",
        "CACHE_PROMPT": 0,
        "FLASH_ATTN": "on",
        "LOG_JSONL": 1,
    }
    with Server(model, env={f"LLAMA_ARG_{name}": value for name, value in settings.items()}) as server:
        props = server.json("/props")
        defaults = props["default_generation_settings"]
        assert (defaults["n_ctx"], defaults["params"]["top_k"], props["total_slots"]) == (300, 7, 3)
        assert props["model_alias"] == "mill"
        assert (server.request("/").status, server.request("/slots").status) == (404, 501)
        server.json("/v1/embeddings", {"input": "a"})
        for _ in range(2):
            timings = server.json("/completion", {"prompt": "the miller turns", "ignore_eos": True})["timings"]
            assert (timings["cache_n"], timings["predicted_n"]) == (0, 2)
    assert "LLAMA_ARG_LOG_JSONL has no effect" in server.log


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SSL_KEY_FILE", "key.pem"),
        ("API_PREFIX", "llm"),
        ("TOOLS", "all"),
        ("API_KEY_FILE", ""),
        ("CONTEXT_SHIFT", "1"),
        ("YARN_BETA_FAST", "16"),
        ("CTX_SIZE", "many"),
        ("ENDPOINT_METRICS", "perhaps"),
        ("YET_TO_BE_INVENTED", "1"),
    ],
)
def test_a_variable_that_cannot_be_honoured_stops_the_start(model, name, value):
    message = quern_error("serve", "-m", model, "--port", 0, env={f"LLAMA_ARG_{name}": value}, timeout=30)
    assert message.startswith(f"quern: LLAMA_ARG_{name}")


def test_run_reads_its_own_variables_and_the_command_line_wins(model):
    expected = quern("run", "-m", model, "-p", "a", *GREEDY).stdout
    env = {"LLAMA_ARG_MODEL": str(model), "LLAMA_ARG_TEMPERATURE": "0", "LLAMA_ARG_N_PREDICT": "12"}
    assert quern("run", "-p", "a", "--ignore-eos", env={**env, "LLAMA_ARG_SSL_KEY_FILE": "k"}).stdout == expected
    env = {"LLAMA_ARG_HF_REPO": "nobody/nothing", "LLAMA_ARG_OFFLINE": "1", "LLAMA_ARG_N_PREDICT": "1"}
    assert quern("run", "-m", model, "-p", "a", *GREEDY, env=env).stdout == expected
    assert "kernels" in quern("info", model, env=env).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-m", "other.gguf"], "-m is given more than once"),
        (["-p", "b"], "-p is given more than once"),
        (["-v"], "-v has no effect"),
        (["--no-jinja"], "--no-jinja has no effect"),
        (["--keep", 5], "--keep has no effect"),
        (["-c", 100_000], "trained on only"),
    ],
)
def test_a_flag_that_does_less_than_it_says_gets_a_warning(model, flags, words):
    assert words in quern("run", *flags, "-m", model, "-p", "a", "-n", 1, "--log-disable").stderr


def test_slots_verbose_and_a_long_context_in_the_server(model):
    with Server(model, "--slots", "-v", "-np", 1, "-c", 100_000) as server:
        assert server.json("/slots?fail_on_no_slot=1") == [{"id": 0, "n_ctx": 100_000, "is_processing": False}]
        server.json("/completion", {"prompt": "a", "n_predict": 1})
        with server.chat("a", stream=True, ignore_eos=True):
            eventually(lambda: server.json("/slots")[0]["is_processing"])
            server.json("/slots?fail_on_no_slot=1", status=503)
    assert all(words in server.log for words in ("GET /slots 200", "POST /completion 200", "trained on only"))


def test_a_log_file_gets_the_lines_of_its_level(model, tmp_path):
    log = tmp_path / "log"
    with Server(model, "--log-file", log, "-lv", 4, "--no-jinja") as server:
        server.request("/health")
        server.request("/%0Aforged\\")
    stamps, lines = zip(*(line.split(" ", 1) for line in log.read_text().splitlines()), strict=True)
    assert list(lines) == server.log.splitlines()
    assert "GET /health 200" in lines
    assert abs(datetime.fromisoformat(stamps[0]).timestamp() - time.time()) < 600

    run = ["run", "-m", model, "-p", "a", "-n", 1, "--log-file", log]
    assert quern(*run, "-lv", 1, "--no-jinja").stderr == ""
    assert quern_error(*run, "-lv", 0, "--top-p", 2).startswith("quern: top-p")
    assert len(log.read_text().splitlines()) == len(lines) + 1
    assert "cannot write" in quern_error(*run, "--log-file", tmp_path)


def test_a_last_assistant_message_need_not_be_continued(model):
    with Server(model, "--no-prefill-assistant") as server:
        prompt = server.json("/apply-template", {"messages": [user("a"), {"role": "assistant", "content": "b"}]})[
            "prompt"
        ]
    assert prompt.endswith("b<|im_end|>\n<|im_start|>assistant\n")


def test_openais_place_for_a_schema_wins(model):
    both = {"type": "json_schema", "schema": {"const": 1}, "json_schema": {"schema": {"const": 2}}}
    with Server(model) as server:
        assert json.loads(server.chat("a", response_format=both).choices[0].message.content) == 2


def test_only_an_embedder_gives_embeddings_unasked(model, tmp_path):
    embedder = ModelFile(model)
    embedder.set("llama.pooling_type", 1)
    body = {"model": "nomic-embed-text", "input": "the miller"}
    with Server(model) as server:
        for path in ("/v1/embeddings", "/embedding"):
            assert "--embeddings" in server.json(path, body, 501)["error"]["message"]
        asked = server.json("/v1/embeddings", {**body, "pooling": "mean"})["data"]
    for start in [(model, "--embeddings"), (model, "--pooling", "mean"), (embedder.write(tmp_path / "embedder.gguf"),)]:
        with Server(*start) as server:
            assert server.json("/v1/embeddings", body)["data"] == asked


def echo(model, *flags):
    return [str(part) for part in (QUERN, "run", "-m", model, "-no-cnv", "-n", 0, "-p", "Sum this up.", *flags)]


def test_piped_text_comes_before_the_prompt(model, tmp_path):
    (tmp_path / "notes").write_text("one\ntwo\n")
    with open(tmp_path / "notes", "rb", buffering=0) as notes:
        assert subprocess.check_output(echo(model), stdin=notes) == b"one\ntwo\n\nSum this up.\n"
        notes.seek(4)  # as in a shell's `while read` loop
        assert subprocess.check_output(echo(model), stdin=notes) == b"Sum this up.\n"
        assert notes.read() == b"two\n"
    assert subprocess.check_output(echo(model), input=b"one\r\n") == b"one\n\nSum this up.\n"


def test_a_silent_pipe_is_waited_for_only_on_request(model):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(echo(model, "--stdin"), **pipes) as patient, subprocess.Popen(echo(model), **pipes) as usual:
        assert usual.wait(60) == 0
        assert (usual.stdout.read(), b"open but silent" in usual.stderr.read()) == (b"Sum this up.\n", True)
        assert patient.communicate(b"late", timeout=60)[0] == b"late\n\nSum this up.\n"


@pytest.mark.parametrize("contents", [b"", b"\r\n", b"\xef\xbb\xbf"])
def test_an_empty_prompt_file_is_an_error(model, tmp_path, contents):
    (tmp_path / "prompt").write_bytes(contents)
    assert "prompt is empty" in quern_error("run", "-m", model, "-f", tmp_path / "prompt")


def test_a_new_chat_gets_a_new_seed_unless_one_was_given(model):
    def replies(*flags):
        script = "the mill\n/clear\nthe mill\n"
        text = quern("run", "-m", model, "-i", "--temp", 2, "-n", 24, "--ignore-eos", *flags, stdin=script).stdout
        return text[: len(text) // 2], text[len(text) // 2 :]

    assert len(set(replies())) == 2
    assert len(set(replies("-s", 1))) == 1
