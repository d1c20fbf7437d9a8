"""llama-server's own routes and flags."""

import pytest
from programs import quern, quern_error
from scripted_model import BLANK_LINE, END, TEMPLATE, say, token
from servers import Server, eventually, user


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


SAMPLERS = [
    ({"dry_multiplier": 9, "dry_allowed_length": 1, "top_k": 2}, "--dry-multiplier 9 --dry-allowed-length 1 --top-k 2"),
    ({"xtc_probability": 0.5, "xtc_threshold": 0.01}, "--xtc-probability 0.5 --xtc-threshold 0.01"),
    ({"typical_p": 0.3, "min_keep": 0}, "--typical 0.3"),
    ({"top_n_sigma": 0.3}, "--top-nsigma 0.3"),
    ({"dynatemp_range": 0.7, "dynatemp_exponent": 9}, "--dynatemp-range 0.7 --dynatemp-exp 9"),
    ({"mirostat": 1, "mirostat_tau": 2, "mirostat_eta": 0.5}, "--mirostat 1 --mirostat-ent 2 --mirostat-lr 0.5"),
    ({"samplers": ["temperature", "adaptive_p"], "adaptive_target": 0.1}, "--sampler-seq ta --adaptive-target 0.1"),
]


def test_each_sampler_changes_the_reply_as_its_flags_do(model):
    body = {"prompt": "The miller", "n_predict": 40, "seed": 1, "ignore_eos": True}
    run = ["run", "-m", model, "-no-cnv", "-p", "The miller", "-n", 40, "-s", 1, "--ignore-eos", "--no-display-prompt"]
    with Server(model) as server:
        usual = server.json("/completion", body)
        # Clients send the settings back, with the fields that are off.
        again = server.json("/completion", {**body, **usual["generation_settings"], "lora": [], "grammar_lazy": False})
        assert again["content"] == usual["content"]
        for fields, flags in SAMPLERS:
            text = server.json("/completion", {**body, **fields})["content"]
            assert text != usual["content"], flags
            assert quern(*run, *flags.split(), "--spec-type", "none").stdout.strip() == text.strip(), flags


def test_probabilities_after_sampling_add_up(model):
    body = {"prompt": "The", "n_predict": 3, "ignore_eos": True, "top_k": 4, "n_probs": 9, "post_sampling_probs": True}
    with Server(model) as server:
        entries = server.json("/completion", body)["completion_probabilities"]
    assert len(entries) == 3
    for entry in entries:
        odds = {other["id"]: other["prob"] for other in entry["top_probs"]}
        assert len(odds) <= 4
        assert (sum(odds.values()), odds[entry["id"]]) == (pytest.approx(1), entry["prob"])


@pytest.mark.parametrize("path", ["/completion", "/v1/completions", "/v1/chat/completions", "/v1/responses"])
def test_progress_rises_from_the_cached_tokens_to_all(scripted, path):
    text = path + "y" * 700 + BLANK_LINE
    body = {"prompt": text, "input": text, "messages": [user(text)], "max_tokens": 3, "return_progress": True}
    for is_cached in (False, True):
        reports = [each["prompt_progress"] for each in scripted.events(path, body) if "prompt_progress" in each]
        done = [report["processed"] for report in reports]
        assert done == sorted(set(done))
        assert (done[0], done[-1]) == (reports[-1]["cache"], reports[0]["total"])
        assert (done[0] > 700, len(done) == 2) == (is_cached, is_cached)
    timed = scripted.events(path, {**body, "return_progress": False, "timings_per_token": True})
    assert {each["timings"]["predicted_n"] for each in timed if "timings" in each} == {1, 2, 3}


def test_the_counting_routes_agree_with_the_replies(scripted):
    chat = {"messages": [user("Hi")], "max_tokens": 1}
    counted = scripted.json("/v1/chat/completions/input_tokens", chat)["input_tokens"]
    assert counted == scripted.json("/v1/chat/completions", chat)["usage"]["prompt_tokens"]
    counted = scripted.openai.responses.input_tokens.count(input="Hi", instructions="Be brief").input_tokens
    body = {"input": "Hi", "instructions": "Be brief", "max_output_tokens": 1}
    assert counted == scripted.json("/v1/responses", body)["usage"]["input_tokens"]


def test_response_fields_choose_the_members(scripted):
    body = {"prompt": {"prompt_string": BLANK_LINE}, "response_fields": ["content", "timings/predicted_n", "no/such"]}
    assert scripted.json("/completion", body) == {"content": "Hello there!!", "timings/predicted_n": 4}
    body = {"prompt": {"content": [{"type": "text", "text": each} for each in "ab"]}, "response_fields": ["prompt"]}
    assert scripted.json("/completion", {**body, "n_predict": 0}) == {"prompt": "ab"}


def test_scored_prompts_share_their_start(scripted):
    body = {"prompt": ["score" * 20 + last for last in "abcd"], "echo": True, "logprobs": 1, "max_tokens": 0}
    shared = scripted.json("/v1/completions", body)
    assert shared["usage"]["prompt_tokens_details"]["cached_tokens"] >= 3 * 99
    assert shared["choices"] == scripted.json("/v1/completions", {**body, "cache_prompt": False})["choices"]


def test_slots_tell_only_a_keys_own_counts_and_no_text(scripted_model):
    flags = ["--api-key", "ann,bob", "--temp", 0, "-np", 2, "--ignore-eos", "-a", "mill, stone", "--tags", "small"]
    with Server(scripted_model, *flags, key="ann") as server, server.chat("secret", stream=True, **say("endless")):

        def slots(key):
            return server.json("/slots", headers={"X-Api-Key": key})

        eventually(lambda: slots("ann")[0].get("next_token", [{}])[0].get("n_decoded"))
        assert "secret" not in str(slots("ann"))
        assert [sorted(slot) for slot in slots("bob")] == [["id", "is_processing", "n_ctx"]] * 2
        server.json("/slots/0?action=save", {}, 501, {"X-Api-Key": "ann"})
        listed = server.openai.models.list().data[0]
        assert (listed.id, listed.aliases, listed.tags) == ("mill", ["mill", "stone"], ["small"])
