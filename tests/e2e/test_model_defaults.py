"""What a model's file says about prompts and sampling reaches `quern run` and `quern serve`."""

import json
import re

import pytest
from checkpoints import CHAT_TEMPLATE
from model_files import ModelFile
from programs import quern, quern_error
from scripted_model import token
from servers import Server, thinking, user

import gguf

ADVICE = {"temp": 0.25, "top_k": 7, "top_p": 0.5, "min_p": 0.125, "penalty_repeat": 1.5, "penalty_last_n": 9}


def with_keys(model, path, keys):
    file = ModelFile(model)
    for key, value in keys.items():
        file.set(key, value)
    return file.write(path)


@pytest.fixture
def advised(model, tmp_path):
    return with_keys(model, tmp_path / "advised.gguf", {f"general.sampling.{k}": v for k, v in ADVICE.items()})


def reply(model, *flags):
    return quern("run", "-m", model, "-p", "The miller", "-n", 40, "-s", 1, "--ignore-eos", *flags)


def test_run_takes_flags_and_then_the_file(model, advised):
    same = ["--top-k", "7", "--top-p", "0.5", "--min-p", "0.125", "--repeat-penalty", "1.5", "--repeat-last-n", "9"]
    assert reply(advised).stdout == reply(model, *same, "--temp", 0.25).stdout != reply(model).stdout
    usual = ["--temp", "0.8", "--top-k", "40", "--top-p", "0.95", "--min-p", "0.05", "--repeat-penalty", "1"]
    assert reply(advised, *usual).stdout == reply(model).stdout


def test_serve_takes_the_request_and_then_flags_and_then_the_file(advised):
    with Server(advised, "--top-k", 40, "--top-p", 0.75) as server:
        used = server.json("/completion", {"prompt": "The", "n_predict": 1, "top_p": 1})["generation_settings"]
    assert (used["top_p"], used["top_k"], used["temperature"], used["repeat_penalty"]) == (1, 40, 0.25, 1.5)


def test_advice_that_cannot_be_followed_is_named(model, tmp_path):
    odd = with_keys(model, tmp_path / "odd.gguf", {"general.sampling.top_p": 2.0, "general.sampling.top_a": 2})
    assert "key general.sampling.top_p" in quern_error("run", "-m", odd, "-p", "The")
    assert "general.sampling.top_a = 2" in reply(odd, "--top-p", 1).stderr


def test_a_file_may_advise_other_samplers_and_keys_may_be_overridden(model, advised):
    for keys, flags in [
        (
            "general.sampling.mirostat=int:2,general.sampling.mirostat_tau=float:1",
            ["--mirostat", 2, "--mirostat-ent", 1],
        ),
        ("general.name=str:a, b,general.sampling.sequence=str:temp;top_p", ["--sampler-seq", "tp"]),
    ]:
        assert reply(model, "--override-kv", keys).stdout == reply(model, *flags).stdout != reply(model).stdout
    hot = reply(advised, "--override-kv", "general.sampling.temp=float:3")
    assert hot.stdout == reply(advised, "--temp", 3).stdout != reply(advised).stdout


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("general.name", "is not KEY=TYPE:VALUE"),
        ("general.name=text:a", "'text' is not one of"),
        ("llama.context_length=int:many", "not a whole number"),
        ("llama.context_length=str:many", "llama.context_length"),
        ("lama.context_length=int:9", "starts with 'lama.'"),
    ],
)
def test_a_bad_override_is_named(model, keys, words):
    assert words in quern_error("run", "-m", model, "-p", "a", "--override-kv", keys)


def test_a_suppressed_token_is_never_chosen(scripted_model, tmp_path):
    file = ModelFile(scripted_model)
    types = [gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT32]
    file.keys["tokenizer.ggml.suppress_tokens"] = [[token("Hello")], *types]
    model = file.write(tmp_path / "suppressing.gguf")
    flags = ["-p", "Hi", "--temp", 0, "-rea", "off", "-n", 1]
    assert quern("run", "-m", scripted_model, *flags).stdout == "Hello\n" != quern("run", "-m", model, *flags).stdout
    with Server(model, "--temp", 0, "-c", 256) as server:
        answer = server.chat("Hi", max_tokens=1, logit_bias={token("Hello"): 100}, **thinking(False))
    assert answer.choices[0].message.content != "Hello"


def prompt_tokens(done):
    return int(re.search(r"prompt: (\d+) tokens", done.stderr)[1])


def test_a_chat_starts_with_one_bos_whether_or_not_the_template_writes_it(tiny):
    template = "{{ messages[0].content }}"
    plain = prompt_tokens(reply(tiny("llama3"), "-no-cnv"))
    assert prompt_tokens(reply(tiny("llama3"), "--chat-template", template)) == plain
    assert prompt_tokens(reply(tiny("llama3"), "--chat-template", "{{ bos_token }}" + template)) == plain


def test_a_marker_of_the_wrong_type_is_still_one_token(model, tmp_path):
    file = ModelFile(model)
    file.keys["tokenizer.ggml.token_type"][0][file.keys["tokenizer.ggml.tokens"][0].index("<|im_start|>")] = 1
    assert prompt_tokens(reply(file.write(tmp_path / "tuned.gguf"))) == prompt_tokens(reply(model))


def test_a_model_without_a_template_chats_in_chatml(tiny):
    done = reply(tiny("gpt2"), "-cnv")
    assert "chats use ChatML" in done.stderr
    assert done.stdout == reply(tiny("gpt2"), "--chat-template", "chatml").stdout
    with Server(tiny("gpt2")) as server:
        prompt = server.json("/apply-template", {"messages": [user("Hi")]})["prompt"]
    assert "chats use ChatML" in server.log
    assert prompt == "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "contents",
    [
        {"chat_template": CHAT_TEMPLATE},
        {
            "eos_token": "x",
            "chat_template": [{"name": "rag", "template": "{}"}, {"name": "default", "template": CHAT_TEMPLATE}],
        },
        CHAT_TEMPLATE,
    ],
    ids=["one", "list", "text"],
)
def test_a_template_file_may_be_json(model, tmp_path, contents, encoding):
    path = tmp_path / "chat_template.json"
    path.write_text(json.dumps(contents, indent=2) + "\n", encoding=encoding, newline="\r\n")
    assert reply(model, "--chat-template-file", path).stdout == reply(model).stdout


@pytest.mark.parametrize("contents", [{"eos_token": "x"}, {"chat_template": 3}, {"chat_template": [{"name": "rag"}]}])
def test_json_without_a_template_is_refused(model, tmp_path, contents):
    (tmp_path / "config.json").write_text(json.dumps(contents))
    assert '"chat_template"' in quern_error(
        "run", "-m", model, "-p", "Hi", "--chat-template-file", tmp_path / "config.json"
    )
