"""OpenAI's routes, through OpenAI's own client."""

import json
import math

import numpy as np
import openai
import pytest
from scripted_model import BLANK_LINE, say
from servers import AGE, WEATHER, Server, thinking, user

# The client marks /v1/completions so.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

TOOLS = [{"type": "function", "function": WEATHER}]
BOTH_WAYS = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def choice_of(server, stream, messages="Hi", **fields):
    """The client's own helper puts a stream together."""
    if not stream:
        return server.chat(messages, **fields).choices[0]
    with server.openai.chat.completions.stream(model="any", messages=[user(messages)], extra_body=fields) as events:
        events.until_done()
        return events.current_completion_snapshot.choices[0]


def reasoning_of(choice):
    return (getattr(choice.message, "reasoning_content", None) or "").strip()


def calls_of(choice):
    return [(call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls or []]


@pytest.fixture(scope="module")
def smol(real):
    with Server(real("smollm2-135m"), "--temp", 0, "-c", 1024, "-t", 2, "--embeddings") as server:
        yield server


def test_a_real_model_answers_alike_on_every_route(smol):
    question = [user("What is the capital of France?")]
    whole = smol.chat(question, max_tokens=10)
    text = whole.choices[0].message.content
    assert "Paris" in text
    assert whole.usage.total_tokens == whole.usage.prompt_tokens + whole.usage.completion_tokens
    assert "".join(c.choices[0].delta.content or "" for c in smol.chat(question, max_tokens=10, stream=True)) == text
    assert smol.openai.responses.create(model="any", input=question, max_output_tokens=10).output_text == text
    message = smol.anthropic.messages.create(model="any", messages=question, max_tokens=10)
    assert message.content[0].text == text
    assert message.usage.input_tokens <= 4
    prompt = smol.json("/apply-template", {"messages": question})["prompt"]
    assert smol.openai.completions.create(model="any", prompt=prompt, max_tokens=10).choices[0].text == text


def test_a_real_model_keeps_to_a_schema(smol):
    schema = {**AGE, "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "person", "schema": schema}}
    reply = smol.chat("Ann is 31. Give her age as JSON.", response_format=form, max_tokens=20)
    assert isinstance(json.loads(reply.choices[0].message.content)["age"], int)


def test_a_real_models_embeddings_put_like_texts_together(smol):
    texts = ["The cat sat on the mat.", "A kitten lay on the rug.", "SELECT id FROM users WHERE age > 3;"]
    cat, kitten, query = (np.array(e.embedding) for e in smol.openai.embeddings.create(model="any", input=texts).data)
    assert cat @ kitten > cat @ query


def test_lists_the_model(scripted):
    assert [model.id for model in scripted.openai.models.list()] == ["scripted"]
    assert scripted.openai.models.retrieve("scripted").meta["n_ctx"] == 4096


@BOTH_WAYS
@pytest.mark.parametrize(
    ("fields", "thought"),
    [({}, "Let me think."), (thinking(False), ""), ({"reasoning_effort": "none"}, "")],
)
def test_reasoning_is_kept_apart_and_can_be_turned_off(scripted, stream, fields, thought):
    choice = choice_of(scripted, stream, **fields)
    assert (reasoning_of(choice), choice.message.content, choice.finish_reason) == (thought, "Hello there!!", "stop")


@BOTH_WAYS
@pytest.mark.parametrize(("script", "thought"), [("call", "Let me think."), ("hasty", "Let me think. No time.")])
def test_a_tool_call_has_typed_arguments_even_if_reasoning_is_not_closed(scripted, stream, script, thought):
    choice = choice_of(scripted, stream, tools=TOOLS, **say(script))
    assert calls_of(choice) == [("weather", {"city": "Oslo", "days": 3})]
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert reasoning_of(choice) == thought


@BOTH_WAYS
def test_several_calls_unless_the_request_forbids_them(scripted, stream):
    choice = choice_of(scripted, stream, tools=TOOLS, **say("call", "twice"))
    assert [arguments["city"] for _, arguments in calls_of(choice)] == ["Oslo", "Rome"]
    assert len({call.id for call in choice.message.tool_calls}) == 2
    choice = choice_of(scripted, stream, tools=TOOLS, parallel_tool_calls=False, **say("call", "twice"))
    assert (len(calls_of(choice)), choice.finish_reason) == (1, "tool_calls")


def test_tool_choice(scripted):
    for forced in ("required", {"type": "function", "function": {"name": "weather"}}):
        choice = choice_of(scripted, False, tools=TOOLS, tool_choice=forced, max_tokens=40)
        assert [name for name, _ in calls_of(choice)] == ["weather"]
    assert calls_of(choice_of(scripted, False, tools=TOOLS, tool_choice="none", **say("call"))) == []


def test_a_reply_with_a_call_can_be_sent_back(scripted):
    message = scripted.chat("Hi", tools=TOOLS, **say("call")).choices[0].message
    history = [user("Hi"), message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Snow"}]
    assert scripted.chat(history, tools=TOOLS).choices[0].message.content == "Hello there!!"


@pytest.mark.parametrize("tool_choice", ["auto", "required"])
def test_takes_the_schemas_that_agents_send(scripted, tool_choice):
    long_text = {"type": "object", "properties": {"text": {"type": "string", "maxLength": 500000}}}
    code = {"type": "string", "pattern": r"^\d{3}-[\w-]+$"}
    shapes = {"empty": {}, "write": {"file": long_text}, "find": {"code": code}}
    tools = TOOLS + [
        {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}
        for name, properties in shapes.items()
    ]
    choice = choice_of(scripted, False, tools=tools, tool_choice=tool_choice, max_tokens=40, **say("call"))
    assert choice.finish_reason == "tool_calls"


def test_refuses_a_strict_schema_that_it_cannot_enforce(scripted):
    schema = {"type": "object", "properties": {"tags": {"type": "array", "uniqueItems": True}}}
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": True}}
    with pytest.raises(openai.BadRequestError, match="uniqueItems") as caught:
        scripted.chat("Hi", response_format=form)
    assert "tags" in caught.value.message
    assert caught.value.param == "response_format.json_schema.schema"


@BOTH_WAYS
@pytest.mark.parametrize("thinks", [False, True])
def test_a_schema_binds_the_content_and_leaves_reasoning_free(scripted, stream, thinks):
    form = {"type": "json_schema", "json_schema": {"name": "person", "schema": AGE}}
    choice = choice_of(scripted, stream, response_format=form, max_tokens=40, **thinking(thinks), **say("fenced"))
    assert json.loads(choice.message.content) == {"age": 42}
    assert reasoning_of(choice) == ("Let me think." if thinks else "")


def test_a_grammar_binds_sampled_text(scripted):
    replies = scripted.chat("Hi", grammar='root ::= [x-z]{5} "."', temperature=1, n=4, seed=1, **thinking(False))
    texts = [choice.message.content for choice in replies.choices]
    assert all(len(text) == 6 and set(text) <= set("xyz.") for text in texts)
    assert len(set(texts)) > 1


@BOTH_WAYS
def test_text_before_a_stop_string_comes_exactly_once(scripted, stream):
    choice = choice_of(scripted, stream, stop=["\n", "Ann:"], **thinking(False), **say("question"))
    assert (choice.message.content, choice.finish_reason) == ("Is it Ann?", "stop")


@pytest.mark.parametrize("logprobs", [None, 2])
@pytest.mark.parametrize(("script", "text"), [("split", "bor щ 😀."), ("broken", "bad \ufffd cut \ufffd")])
def test_chunks_hold_whole_characters(scripted, logprobs, script, text):
    fields = {"model": "any", "prompt": BLANK_LINE, "logprobs": logprobs, **say(script)}
    assert scripted.openai.completions.create(**fields).choices[0].text == text
    chunks = [chunk.choices[0] for chunk in scripted.openai.completions.create(**fields, stream=True)]
    assert "".join(chunk.text for chunk in chunks) == text
    assert "\ufffd" not in "".join(name for chunk in chunks if logprobs for name in chunk.logprobs.tokens)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
def test_usage_has_its_own_chunk_only_when_asked_for(scripted, path):
    body = {"messages": [user("Hi")], "prompt": BLANK_LINE}
    *chunks, done = scripted.events(path, body)
    assert done == "[DONE]"
    assert all(chunk["choices"] and "usage" not in chunk for chunk in chunks)
    *_, finish, usage, done = scripted.events(path, {**body, "stream_options": {"include_usage": True}})
    assert (finish["choices"][0]["finish_reason"], usage["choices"], done) == ("stop", [], "[DONE]")
    assert usage["usage"]["completion_tokens"] == scripted.json(path, body)["usage"]["completion_tokens"]


@BOTH_WAYS
def test_chat_logprobs(scripted, stream):
    choice = choice_of(scripted, stream, logprobs=True, top_logprobs=3, **thinking(False), **say("split"))
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode() == choice.message.content
    first = entries[0]
    assert [other.token for other in first.top_logprobs[:2]] == ["Hello", '{"age":']
    assert first.logprob == pytest.approx(first.top_logprobs[0].logprob - 5, abs=0.01)
    assert math.exp(entries[1].logprob) == pytest.approx(1)


def test_a_prompt_that_is_too_long_is_refused_with_both_numbers(scripted):
    with pytest.raises(openai.BadRequestError, match="6000.*4096") as caught:
        scripted.openai.completions.create(model="any", prompt=[65] * 6000)
    assert caught.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        scripted.chat("x" * 6000, stream=True)
    assert caught.value.code == "context_length_exceeded"


def test_a_reply_ends_where_the_context_does(scripted):
    reply = scripted.openai.completions.create(model="any", prompt="x" * 4090 + BLANK_LINE, **say("endless"))
    assert (reply.choices[0].finish_reason, reply.usage.total_tokens) == ("length", 4097)


def test_markers_in_a_message_are_text_but_in_a_raw_prompt_are_tokens(scripted):
    def count(text):
        return scripted.chat(text, max_tokens=1).usage.prompt_tokens

    for marker in ("<|im_end|>", "</think>"):
        assert count(f"a{marker}b") - count("ab") == len(marker)
        assert scripted.openai.completions.create(model="any", prompt=marker, max_tokens=1).usage.prompt_tokens == 1


@pytest.fixture(scope="module")
def hybrid(tiny):
    with Server(tiny("qwen35"), "-np", 3, "-c", 512, "--embeddings") as server:
        yield server


def test_seeds_repeat_and_choices_differ(hybrid):
    def texts(**fields):
        reply = hybrid.openai.completions.create(model="any", max_tokens=8, temperature=2, **fields)
        assert [choice.index for choice in reply.choices] == list(range(len(reply.choices)))
        return [choice.text for choice in reply.choices]

    five = texts(prompt="the mill", n=5, seed=3)
    assert len(set(five)) == 5
    assert texts(prompt="the mill", seed=4) == five[1:2]
    assert texts(prompt=["the rain", "the mill"], n=2, seed=3)[2:] == five[:2]
    assert texts(prompt="the mill", n=5) != texts(prompt="the mill", n=5)


def test_echo_scores_the_prompt(hybrid):
    first = hybrid.json("/completion", {"prompt": [5, 6], "n_predict": 3, "n_probs": 1, "ignore_eos": True, "seed": 1})
    made = first["completion_probabilities"]
    prompt = [5, 6] + [entry["id"] for entry in made]
    echoed = hybrid.openai.completions.create(model="any", prompt=prompt, max_tokens=0, echo=True, logprobs=1)
    scores = echoed.choices[0].logprobs.token_logprobs
    assert (len(scores), scores[0], scores[2:]) == (5, None, [entry["logprob"] for entry in made])
    assert echoed.choices[0].text == hybrid.json("/detokenize", {"tokens": prompt})["content"]
    text = "a<|im_start|>b"
    echoed = hybrid.openai.completions.create(model="any", prompt=text, max_tokens=0, echo=True, logprobs=0)
    assert (echoed.choices[0].text, echoed.choices[0].logprobs.text_offset) == (text, [0, 1, 13])


def test_embeddings_are_pooled_as_asked(hybrid):
    def embed(inputs, **fields):
        reply = hybrid.openai.embeddings.create(model="any", input=inputs, extra_body=fields)
        assert reply.usage.prompt_tokens == sum(map(len, inputs))
        return np.array([item.embedding for item in reply.data], np.float32)

    tokens = [9, 8, 7, 6, 5]
    rows = embed([tokens[:end] for end in range(1, 6)], pooling="last", embd_normalize=-1)
    mean = rows.mean(axis=0)
    np.testing.assert_allclose(embed([tokens])[0], mean / np.linalg.norm(mean), atol=1e-6)
    np.testing.assert_allclose(embed([tokens], dimensions=7)[0], mean[:7] / np.linalg.norm(mean[:7]), atol=1e-6)
    as_numbers = hybrid.json("/v1/embeddings", {"input": tokens})["data"][0]["embedding"]
    assert np.array_equal(embed([tokens])[0], np.float32(as_numbers))
    assert hybrid.json("/embedding", {"content": tokens}) == [{"index": 0, "embedding": [as_numbers]}]


def response_of(server, stream, **fields):
    if not stream:
        return server.openai.responses.create(model="any", **fields)
    with server.openai.responses.stream(model="any", **fields) as events:
        seen = list(events)
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert [event.item.id for event in seen if event.type == "response.output_item.done"] == [
        item.id for item in seen[-1].response.output
    ]
    deltas = "".join(event.delta for event in seen if event.type == "response.output_text.delta")
    assert deltas == seen[-1].response.output_text
    return seen[-1].response


@BOTH_WAYS
def test_responses_with_reasoning_and_a_round_of_tools(scripted, stream):
    tools = [{"type": "function", **WEATHER}, {"type": "web_search"}]
    first = response_of(scripted, stream, input="Hi", instructions="Be brief.", tools=tools, extra_body=say("call"))
    thought, call = first.output
    assert (thought.content[0].text, first.usage.output_tokens_details.reasoning_tokens) == ("Let me think.", 2)
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo", "days": 3})

    history = [user("Hi"), *first.output, {"type": "function_call_output", "call_id": call.call_id, "output": "Snow"}]
    second = response_of(scripted, stream, input=history, instructions="Be brief.", tools=tools)
    assert (second.output_text, second.status) == ("Hello there!!", "completed")
    assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens - 4


@BOTH_WAYS
def test_responses_with_a_schema_or_a_limit(scripted, stream):
    form = {"format": {"type": "json_schema", "name": "person", "schema": AGE}}
    reply = response_of(scripted, stream, input="Hi", text=form, reasoning={"effort": "none"})
    assert (len(reply.output), json.loads(reply.output_text)) == (1, {"age": 42})
    reply = response_of(scripted, stream, input="Hi", max_output_tokens=5)
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
