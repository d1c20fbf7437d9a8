"""llama-server's own routes and flags."""

import pytest
from programs import quern_error
from scripted_model import BLANK_LINE, END, TEMPLATE, say, token
from servers import Server, user


def test_health_and_properties(scripted):
    assert scripted.json("/health") == scripted.json("/v1/health") == {"status": "ok"}
    props = scripted.json("/props")
    assert props["default_generation_settings"]["n_ctx"] == 4096
    assert props["default_generation_settings"]["params"]["temperature"] == 0
    assert (props["total_slots"], props["eos_token"], props["chat_template"]) == (16, END, TEMPLATE.read_text())


def test_tokenize_and_back(scripted):
    text = f"aщ{END}"
    tokens = scripted.json("/tokenize", {"content": text})["tokens"]
    assert tokens == [97, 0xD1, 0x89, token(END)]
    assert scripted.json("/detokenize", {"tokens": tokens}) == {"content": text}
    listed = scripted.json("/tokenize", {"content": text, "with_pieces": True})["tokens"]
    assert [entry["piece"] for entry in listed] == ["a", [0xD1], [0x89], END]
    assert len(scripted.json("/tokenize", {"content": END, "parse_special": False})["tokens"]) == len(END)
    assert scripted.json("/tokenize", {"content": ""}) == {"tokens": []}


@pytest.mark.parametrize(
    ("fields", "content", "stop_type", "word"),
    [
        ({}, "Hello there!!", "eos", ""),
        ({"n_predict": 2}, "Hello there", "limit", ""),
        ({"n_predict": 0}, "", "limit", ""),
        ({"stop": ["ere"]}, "Hello th", "word", "ere"),
        ({"logit_bias": [[token("Hello"), False]]}, '{"age":42}', "eos", ""),
        ({"json_schema": {"type": "object"}}, '{"age":42}', "eos", ""),
    ],
)
def test_completion(scripted, fields, content, stop_type, word):
    body = {"prompt": [65, "bc", token(BLANK_LINE)], "return_tokens": True, **fields}
    whole = scripted.json("/completion", body)
    assert (whole["content"], whole["stop_type"], whole["stopping_word"]) == (content, stop_type, word)
    assert (whole["prompt"], whole["tokens_evaluated"]) == ("Abc\n\n", 4)
    assert whole["timings"]["predicted_n"] == whole["tokens_predicted"] == len(whole["tokens"])

    events = scripted.events("/completion", body)
    assert [event["stop"] for event in events] == [False] * (len(events) - 1) + [True]
    assert "".join(event["content"] for event in events) == content
    assert [each for event in events for each in event["tokens"]] == whole["tokens"]


def test_several_prompts_give_a_list(scripted):
    results = scripted.json("/completion", {"prompt": ["a\n", [token(BLANK_LINE)]], "n_predict": 1})
    assert [(result["index"], result["content"]) for result in results] == [(0, "Let me"), (1, "Hello")]


def test_ignore_eos_and_cache_prompt(scripted):
    body = {"prompt": "z" * 99 + BLANK_LINE, "n_predict": 9, "ignore_eos": True}
    assert scripted.json("/completion", body)["tokens_predicted"] == 9
    assert scripted.json("/completion", body)["timings"]["prompt_n"] <= 4
    assert scripted.json("/completion", {**body, "cache_prompt": False})["timings"]["prompt_n"] == 100


def test_metrics_count_tokens(scripted):
    before = scripted.metrics()
    results = [scripted.json("/completion", {"prompt": "metrics" + BLANK_LINE}) for _ in range(2)]
    grown = {name: value - before[name] for name, value in scripted.metrics().items()}
    assert grown["llamacpp:tokens_predicted_total"] == 8
    assert grown["llamacpp:prompt_tokens_total"] == sum(result["timings"]["prompt_n"] for result in results)
    assert grown["llamacpp:prompt_tokens_total"] + grown["quern:prompt_tokens_cached_total"] == 16


def test_flags_set_what_a_request_leaves_out(scripted_model, tmp_path):
    template = tmp_path / "plain.jinja"
    template.write_text("{{ greeting }} {{ messages[-1].content }}{{ '\\n\\n' }}")
    flags = ["--chat-template-file", template, "--chat-template-kwargs", '{"greeting": "Dear"}', "-n", 3, "--seed", 5]
    with Server(scripted_model, *flags, "--no-webui", "--jinja", "-ngl", 99, "-b", 64, "-ub", 32) as server:
        body = {"messages": [user("Ann")]}
        assert server.json("/apply-template", body) == {"prompt": "Dear Ann\n\n"}
        assert (
            server.json("/apply-template", {**body, "chat_template_kwargs": {"greeting": "Oh"}})["prompt"][:2] == "Oh"
        )
        assert server.chat("Hi", **say("endless"), temperature=0).usage.completion_tokens == 3
        assert server.chat("Hi", **say("endless"), temperature=0, max_tokens=5).usage.completion_tokens == 5
        assert server.json("/completion", {"prompt": "a"})["generation_settings"]["seed"] == 5
        assert server.request("/").status == 404


def test_a_model_without_a_template_still_completes_text(tiny):
    with Server(tiny("gpt2")) as server:
        assert (
            server.json("/completion", {"prompt": "the", "n_predict": 2, "ignore_eos": True})["tokens_predicted"] == 2
        )


def test_bad_flags_are_named(scripted, scripted_model):
    for flags, words in [
        (["--port", scripted.port], f"port {scripted.port}"),
        (["--api-key", ""], "--api-key"),
        (["--allow-origin", "localhost"], "not an origin"),
        (["--port", 0, "--top-p", 2], "top-p"),
        (["--port", 0, "--chat-template", "{% if %}"], "line 1"),
    ]:
        assert words in quern_error("serve", "-m", scripted_model, *flags)
