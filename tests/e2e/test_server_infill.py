"""Filling in the middle: /infill, and `suffix` on /v1/completions."""

import random

import pytest
from scripted_model import BLANK_LINE, MARKDOWN, OSLO, say, token
from servers import Server

# Any tokens will do. The last starts one of the model's scripts.
PRE, SUF, SEP, MID = "<think>", "</think>", "<|im_start|>", "<tool_call>"
CONTEXT, WINDOW = 512, 128


def keys(**names):
    return ",".join(f"tokenizer.ggml.fim_{name}_token_id=int:{token(piece)}" for name, piece in names.items())


@pytest.fixture(scope="module")
def coder(scripted_model):
    flags = ["--override-kv", keys(pre=PRE, suf=SUF, mid=MID, sep=SEP), "--temp", 0, "-c", CONTEXT, "-b", WINDOW]
    with Server(scripted_model, *flags) as server:
        yield server


def test_the_parts_come_in_order_and_markers_in_them_stay_text(coder):
    body = {"input_prefix": "a" + MID, "prompt": "b", "input_suffix": "c", "n_predict": 1}
    result = coder.json("/infill", {**body, "input_extra": [{"filename": "x.h", "text": "d"}]})
    assert result["prompt"] == f"{SEP}x.h\nd{SEP}filename\n{PRE}a{MID}b{SUF}c{MID}"
    assert result["tokens_evaluated"] == 5 + len(f"x.h\ndfilename\na{MID}bc")
    assert result["content"] == OSLO[0]


def test_long_texts_keep_what_is_near_the_cursor_and_leave_room_to_reply(coder):
    draw = random.Random(1)
    for _ in range(25):
        prefix, suffix, extra = ("".join(draw.choices("qvxz", k=draw.randrange(n))) for n in (200, 60, 600))
        line = "w" * draw.randrange(30)
        body = {"input_prefix": prefix, "prompt": line, "input_suffix": suffix, "input_extra": [{"text": extra}]}
        warm = coder.json("/infill", {**body, "input_prefix": "", "prompt": "", "n_predict": 0})
        result = coder.json("/infill", {**body, "n_predict": 1})
        files, around = result["prompt"].split(PRE)
        assert around == f"{prefix[-96:]}{line}{SUF}{suffix[: 30 - len(line)]}{MID}"
        assert f"{SEP}tmp\n{extra}{SEP}filename\n".endswith(files)
        assert result["tokens_evaluated"] <= CONTEXT * 7 // 8 + 1
        assert warm["prompt"].startswith(files + PRE)
        assert result["timings"]["cache_n"] > min(len(extra), 300)


def test_suffix_is_never_cut(coder):
    done = coder.openai.completions.create(model="any", prompt="a" * 200, suffix="b" * 200, max_tokens=1)
    assert (done.choices[0].text, done.usage.prompt_tokens) == (OSLO[0], 403)
    error = coder.json("/v1/completions", {"prompt": "a", "suffix": "b" * CONTEXT}, 400)["error"]
    assert error["code"] == "context_length_exceeded"


def test_the_suffix_may_come_first_and_files_need_no_separator(scripted_model):
    with Server(scripted_model, "--override-kv", keys(pre=PRE, suf=SUF, mid=MID), "--spm-infill") as server:
        body = {"input_prefix": "a", "input_suffix": "c", "input_extra": [{"text": "d"}], "n_predict": 0}
        assert server.json("/infill", body)["prompt"] == f"\n\n--- snippet ---\n\nd{SUF}c{PRE}a{MID}"


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/infill", {"input_prefix": "a"}, "input_suffix"),
        ("/infill", {"input_prefix": "a", "input_suffix": "", "input_extra": [{}]}, "input_extra[0].text"),
        ("/infill", {"input_prefix": "a", "input_suffix": "", "prompt": "b" * CONTEXT}, "prompt"),
        ("/v1/completions", {"prompt": ["a", "b"], "suffix": "c"}, "prompt"),
        ("/v1/completions", {"prompt": "a", "suffix": "c", "echo": True}, "suffix"),
    ],
)
def test_a_malformed_request_names_its_field(coder, path, body, field):
    assert coder.json(path, body, 400)["error"]["param"] == field


def test_a_model_without_the_tokens_says_so(scripted):
    assert (
        "no tokens for" in scripted.json("/infill", {"input_prefix": "", "input_suffix": ""}, 501)["error"]["message"]
    )


@pytest.mark.parametrize(
    ("limit", "content"),
    [({"n_indent": 1}, "## Flour\n"), ({"t_max_predict_ms": 1e-6}, MARKDOWN)],
    ids=["indent", "time"],
)
def test_an_editor_can_end_a_reply_at_a_line(scripted, limit, content):
    result = scripted.json("/completion", {"prompt": BLANK_LINE, **say("markdown"), **limit})
    assert (result["content"], result["stop_type"]) == (content, "limit")
