"""Bad requests, access control, load and shutdown."""

import json
import random
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import anthropic
import openai
import pytest
from programs import QUERN
from scripted_model import BLANK_LINE, say
from servers import AGE, HOST, WEATHER, Server, eventually, user

CHAT = "/v1/chat/completions"
GOOD = {
    CHAT: {
        "messages": [user([{"type": "text", "text": "Hi"}])],
        "tools": [{"type": "function", "function": WEATHER}],
        "tool_choice": {"type": "function", "function": {"name": "weather"}},
        "stream_options": {"include_usage": True},
        "chat_template_kwargs": {"enable_thinking": False},
    },
    "/v1/completions": {"prompt": ["Hi"], "logit_bias": {"5": 1}, "stop": ["x"], "logprobs": 1, "echo": True},
    "/completion": {"prompt": [1, "a"], "logit_bias": [[5, 1]], "json_schema": AGE, "n_probs": 1, "seed": 1},
    "/v1/messages": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            user("Hi"),
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {}}]},
            user([{"type": "tool_result", "tool_use_id": "a", "content": "Snow"}]),
        ],
        "tools": [{"name": "weather", "input_schema": WEATHER["parameters"]}],
        "thinking": {"type": "disabled"},
    },
    "/v1/responses": {
        "input": [
            user([{"type": "input_text", "text": "Hi"}]),
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "a", "output": "Snow"},
        ],
        "text": {"format": {"type": "json_schema", "schema": AGE}},
    },
    "/v1/embeddings": {"input": ["Hi", [1]], "dimensions": 4, "encoding_format": "base64"},
    "/tokenize": {"content": "Hi", "with_pieces": True},
    "/detokenize": {"tokens": [1]},
}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}


@pytest.mark.parametrize(
    ("path", "change", "field"),
    [
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [user([IMAGE])]}, "messages[0].content[0].type"),
        (CHAT, {"messages": [{"role": "wizard", "content": "Hi"}]}, "messages[0].role"),
        (CHAT, {"temperature": "hot"}, "temperature"),
        (CHAT, {"top_p": 1.5}, "top_p"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"max_tokens": 2**64 - 1}, "max_tokens"),
        (CHAT, {"n": 0}, "n"),
        (CHAT, {"cache_salt": ""}, "cache_salt"),
        (CHAT, {"stop": ["a", 1]}, "stop[1]"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"logit_bias": {"999999": 1}}, "logit_bias.999999"),
        (CHAT, {"top_logprobs": 2}, "top_logprobs"),
        (CHAT, {"tool_choice": "always"}, "tool_choice"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema"),
        (CHAT, {"grammar": "root ::= missing"}, "grammar"),
        ("/v1/completions", {"prompt": ["Hi", ""]}, "prompt[1]"),
        ("/v1/completions", {"suffix": "end"}, "suffix"),
        ("/completion", {"prompt": [1, -1]}, "prompt[1]"),
        ("/completion", {"mirostat": 3}, "mirostat"),
        ("/completion", {"samplers": ["top_a"]}, "samplers"),
        ("/completion", {"dry_multiplier": 1, "dry_sequence_breakers": ["x" * 41]}, "dry_sequence_breakers[0]"),
        ("/completion", {"grammar_lazy": True}, "grammar_lazy"),
        ("/completion", {"preserved_tokens": ["<|im_end|>"]}, "preserved_tokens"),
        ("/completion", {"reasoning_budget_tokens": 5}, "reasoning_budget_tokens"),
        ("/completion", {"prompt": {"prompt_string": "a", "multimodal_data": ["AA"]}}, "prompt.multimodal_data"),
        (CHAT, {"lora": [{"id": 0, "scale": 0.5}]}, "lora[0]"),
        (CHAT, {"reasoning_control": True}, "reasoning_control"),
        ("/completion", {"grammar": 'root ::= "a"'}, "json_schema"),
        ("/v1/messages", {"messages": [{"role": "user"}]}, "messages[0].content"),
        ("/v1/messages", {"thinking": {"type": "deep"}}, "thinking.type"),
        ("/v1/responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
        ("/v1/responses", {"input": [user([{"type": "input_image"}])]}, "input[0].content[0].type"),
        ("/v1/embeddings", {"dimensions": 10**6}, "dimensions"),
        ("/tokenize", {"content": 5}, "content"),
        ("/detokenize", {"tokens": [10**6]}, "tokens[0]"),
    ],
)
def test_a_malformed_request_names_its_field_in_the_routes_shape(scripted, path, change, field):
    body = scripted.json(path, {**GOOD[path], **change}, 400)
    error = body["error"]
    assert error["message"].startswith(field)
    assert error["type"] == "invalid_request_error"
    if path == "/v1/messages":
        assert body == {"type": "error", "error": {"type": error["type"], "message": error["message"]}}
    else:
        assert (error["param"], error["code"]) == (field, None if path.startswith("/v1") else 400)


def with_one_value_replaced(value, stand_in):
    """Every way of putting `stand_in` in one place of `value`."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for changed in (stand_in, *with_one_value_replaced(inner, stand_in)):
            copy = value.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize("path", GOOD)
def test_no_wrong_value_is_taken_for_the_servers_fault(scripted, path):
    scripted.json(path, {**GOOD[path], "max_tokens": 2})
    for stand_in in (None, True, -1, 1e300, "", "\0", [], [[]], {}):
        for body in with_one_value_replaced(GOOD[path], stand_in):
            response = scripted.request(path, {**body, "max_tokens": 2})
            assert response.status in (200, 400), (body, response.text)


def past_call(arguments):
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return {"messages": [user("Hi"), {"role": "assistant", "tool_calls": [call]}, user("Go on")]}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (lambda: b"", 400, "not valid JSON"),
        (lambda: b'{"messages": "\xff"}', 400, "not valid JSON"),
        (lambda: b'{"temperature": 1e999}', 400, "not valid JSON"),
        (lambda: b"[]", 400, "must be a JSON object"),
        (lambda: b'{"messages":' + b"[" * 100_000, 400, "nested more than 128"),
        (lambda: {"x": [0] * 1_000_000}, 413, "more than 1000000 values"),
        (lambda: dict.fromkeys(map(str, range(20_000))), 413, "too many members"),
        (lambda: past_call(json.dumps({"x": [0] * 1_000_000})), 413, "more than 1000000 values"),
        (lambda: past_call(json.dumps(dict.fromkeys(range(20_000)))), 413, "too many members"),
        (lambda: b" " * (17 << 20), 413, "limit of 16777216 bytes"),
    ],
)
def test_limits_on_the_body(scripted, body, status, words):
    assert words in scripted.json(CHAT, body(), status)["error"]["message"]
    assert scripted.json("/v1/messages", body(), status)["type"] == "error"


def test_arguments_in_a_string_are_read_as_those_in_an_object(scripted):
    arguments = {"rows": [{"a": 1}] * 100_000}
    assert scripted.json("/apply-template", past_call(json.dumps(arguments))) == scripted.json(
        "/apply-template", past_call(arguments)
    )
    for broken in ('{"text": "cut', "[1]", "[" * 100_000):
        assert scripted.json("/apply-template", past_call(broken)) == scripted.json("/apply-template", past_call({}))


def test_a_huge_word_is_refused_before_it_is_tokenized(scripted_model):
    word = "a" * 7_500_000
    with Server(scripted_model, "-c", 4096) as server:
        at_start = server.memory("VmHWM")
        assert server.json(CHAT, {"messages": [user(word)]}, 400)["error"]["code"] == "context_length_exceeded"
        assert server.json("/v1/completions", {"prompt": word}, 400)["error"]["code"] == "context_length_exceeded"
        assert "word of more than" in server.json("/tokenize", {"content": word}, 413)["error"]["message"]
        assert (
            server.json("/v1/messages/count_tokens", {"messages": [user("a b " * 300_000)]})["input_tokens"] > 300_000
        )
        assert server.memory("VmHWM") < at_start + 16 * 7.5


def test_an_idle_server_never_says_to_try_again(scripted, scripted_model):
    stops = [f"{number:01024}" for number in range(256)]
    body = {"prompt": ["a", "b"], "n": 128, "stop": stops, "max_tokens": 1}
    assert len(scripted.json("/v1/completions", body)["choices"]) == 256
    with Server(scripted_model, "-np", 256, "-c", 256) as server:
        assert "divide it" in server.json("/v1/completions", body, 413)["error"]["message"]


@pytest.mark.parametrize("limit", ["--as", "--data"])
def test_the_default_cache_shrinks_to_a_limit_on_address_space(tiny, limit):
    with Server(tiny("qwen35"), program=("prlimit", f"{limit}={4_000_000 << 10}", QUERN)) as server:
        counts = [
            server.json("/completion", {"prompt": [5] * 50, "n_predict": 1})["timings"]["cache_n"] for _ in range(2)
        ]
    assert counts[0] == 0 < counts[1]


def test_each_refusal_gets_a_line_without_the_prompt(scripted_model):
    with Server(scripted_model, "-c", 64) as server:
        server.json("/health")
        server.json("/v1/nothing?secret", {}, 404)
        server.json(CHAT, b'{"messages": "secret', 400)
        server.json(CHAT, {"messages": [{"role": "secret", "content": "secret"}]}, 400)
        server.json("/completion", {"prompt": "secret", "logit_bias": {"secret": "secret"}}, 400)
        server.json("/completion", {"prompt": "secret " * 100}, 400)
    lines = server.log.split("listening on")[1].splitlines()[1:]
    assert [line.split(":")[0] for line in lines] == [
        "POST /v1/nothing 404",
        *[f"POST {CHAT} 400"] * 2,
        *["POST /completion 400"] * 2,
    ]
    assert "messages[0].role" in lines[2]
    assert "secret" not in server.log


def test_a_log_that_nobody_reads_holds_up_no_request(scripted_model):
    with Server(scripted_model) as server:
        assert {server.request("/" + "x" * 300).status for _ in range(400)} == {404}


def test_brackets_in_a_string_are_not_nesting(scripted):
    assert len(scripted.json("/tokenize", {"content": '\\"' + "[" * 500})["tokens"]) == 502


def test_unknown_routes_and_methods(scripted):
    assert scripted.json("/v1/nothing", {}, 404)["error"]["type"] == "not_found_error"
    assert scripted.request(CHAT).status == 405
    assert (scripted.request("/health", method="HEAD").status, scripted.request("/../chat.js").status) == (200, 404)


def test_a_template_that_never_ends_costs_only_its_request(scripted_model):
    loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}{% endfor %}{% endfor %}"
    template = "{% if messages[-1].content == 'spin' %}" + loops + "{% endfor %}{% endif %}{{ messages[-1].content }}"
    with Server(scripted_model, "--chat-template", template, "--temp", 0) as server:
        assert server.json(CHAT, {"messages": [user("spin")]}, 400)["error"]["param"] == "messages"
        assert server.chat(BLANK_LINE).choices[0].message.content == "Hello there!!"


def test_a_page_from_another_origin_needs_leave(scripted, scripted_model):
    body, page = {"content": "a"}, {"Origin": "http://app.test"}
    for refused in (scripted.request("/tokenize", body, page), scripted.request(CHAT, None, page, "OPTIONS")):
        assert (refused.status, refused.getheader("Access-Control-Allow-Origin")) == (403, None)
    assert scripted.request("/props", None, {"Host": f"app.test:{scripted.port}"}).status == 403
    assert scripted.request("/tokenize", body, {"Origin": scripted.url}).status == 200

    with Server(scripted_model, "--allow-origin", "http://app.test") as server:
        asked = server.request(CHAT, None, {**page, "Access-Control-Request-Headers": "x-extra"}, "OPTIONS")
        assert (asked.status, asked.getheader("Access-Control-Allow-Headers")) == (204, "x-extra")
        stream = server.request("/completion", {"prompt": "a", "n_predict": 1, "stream": True}, page)
        assert (stream.status, stream.getheader("Access-Control-Allow-Origin")) == (200, "http://app.test")
        assert server.request("/tokenize", body, {"Origin": "http://other.test"}).status == 403


def test_api_key(scripted_model):
    message = {"model": "any", "max_tokens": 1, "messages": [user("Hi")]}
    with Server(scripted_model, "--api-key", "first,second", key="second") as server:
        assert server.chat("Hi", max_tokens=1).usage.completion_tokens == 1
        assert server.anthropic.messages.create(**message).usage.output_tokens == 1
        with pytest.raises(openai.AuthenticationError):
            server.openai.with_options(api_key="third").models.list()
        with pytest.raises(anthropic.AuthenticationError):
            server.anthropic.with_options(api_key="third").messages.create(**message)
        statuses = {path: server.request(path).status for path in ("/", "/health", "/props", "/metrics")}
        assert statuses == {"/": 200, "/health": 200, "/props": 401, "/metrics": 401}


def test_health_answers_while_a_thousand_requests_wait_and_their_leaving_ends_the_work(scripted_model):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    body = json.dumps({"prompt": BLANK_LINE, "temperature": 0, **say("endless")})
    request = f"POST /completion HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()

    def unfinished():
        metrics = server.metrics()
        return metrics["llamacpp:requests_processing"] + metrics["llamacpp:requests_deferred"]

    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
        server = stack.enter_context(Server(scripted_model, "--pool-size", 1 << 20))
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        with ExitStack() as clients:
            for _ in range(1000):
                clients.enter_context(socket.create_connection((HOST, server.port))).sendall(request)
            eventually(lambda: unfinished() == 1000)
            assert server.json("/health") == {"status": "ok"}
        eventually(lambda: unfinished() == 0)
        assert server.metrics()["llamacpp:n_tokens_max"] == 0


def test_memory_is_flat_over_ten_thousand_requests(scripted_model):
    def send(seed, count):
        chance = random.Random(seed)
        with closing(server.connect()) as connection:
            for number in range(count):
                text = chance.randbytes(6).hex()
                path = (CHAT, "/v1/messages", "/v1/responses", "/completion", "/v1/embeddings")[number % 5]
                body = {
                    "messages": [user(text)],
                    "input": text,
                    "prompt": text,
                    "max_tokens": 2,
                    "stream": number % 2 > 0,
                }
                connection.request("POST", path, json.dumps({**body, "top_p": 2 if number % 7 == 0 else 1}))
                response = connection.getresponse()
                assert response.status in (200, 400), response.read()
                response.read()

    with Server(scripted_model, "--cache-ram", 1, "-c", 1024, "--embeddings") as server, ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(4), [250] * 4))
        early = server.memory("VmRSS")
        list(pool.map(send, range(4, 8), [2250] * 4))
        assert server.memory("VmRSS") < early + 2
        assert server.memory("VmHWM") < int(re.search(r"memory: at most (\d+) MiB", server.log)[1])


def test_sigterm_lets_a_reply_finish(scripted_model):
    with Server(scripted_model, "--temp", 0) as server:
        chunks = server.chat("Hi", max_tokens=3000, stream=True, **say("endless"))
        next(chunks)
        server.process.terminate()
        assert list(chunks)[-1].timings["predicted_n"] == 3000
        assert server.process.wait(60) == 0


def test_an_idle_server_uses_no_cpu(model):
    def ticks(server):
        fields = Path(f"/proc/{server.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return int(fields[11]) + int(fields[12])

    with Server(model, "-t", 4, "--poll", 100) as server:
        server.json("/completion", {"prompt": "the miller", "n_predict": 4})
        time.sleep(0.2)
        before = ticks(server)
        time.sleep(0.5)
        assert ticks(server) - before <= 1
