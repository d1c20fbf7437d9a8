"""/v1/messages, through Anthropic's own client."""

import json

import anthropic
import pytest
from scripted_model import say
from servers import AGE, WEATHER, user

TOOLS = [{"name": "weather", "description": WEATHER["description"], "input_schema": WEATHER["parameters"]}]
THINKING = {"type": "enabled", "budget_tokens": 1024}
BOTH_WAYS = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def message_of(server, stream, **fields):
    fields = {"model": "any", "max_tokens": 100, "messages": [user("Hi")], **fields}
    if not stream:
        return server.anthropic.messages.create(**fields)
    with server.anthropic.messages.stream(**fields) as events:
        return events.get_final_message()


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


@BOTH_WAYS
def test_thinks_only_when_asked(scripted, stream):
    plain = message_of(scripted, stream)
    assert ([block.text for block in plain.content], plain.stop_reason) == (["Hello there!!"], "end_turn")
    thought, text = message_of(scripted, stream, thinking=THINKING).content
    assert (thought.thinking, text.text) == ("Let me think.", "Hello there!!")
    assert thought.signature


def test_each_block_opens_and_closes_once_under_its_own_index(scripted):
    fields = {"model": "any", "max_tokens": 100, "messages": [user("Hi")], "tools": TOOLS, "thinking": THINKING}
    events = scripted.anthropic.messages.create(**fields, stream=True, extra_body=say("call", "twice"))
    outline = [(e.delta.type if e.type == "content_block_delta" else e.type, getattr(e, "index", None)) for e in events]

    def block(index, *deltas):
        return [(kind, index) for kind in ("content_block_start", *deltas, "content_block_stop")]

    assert outline == [
        ("message_start", None),
        *block(0, "thinking_delta", "thinking_delta", "signature_delta"),
        *block(1, *["input_json_delta"] * 3),
        *block(2, *["input_json_delta"] * 2),
        ("message_delta", None),
        ("message_stop", None),
    ]


@BOTH_WAYS
def test_a_round_of_tools_renders_as_it_does_for_openai(scripted, stream):
    first = message_of(scripted, stream, tools=TOOLS, thinking=THINKING, extra_body=say("call"))
    call = first.content[1]
    assert (first.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Oslo", "days": 3})

    result = {"type": "tool_result", "tool_use_id": call.id, "content": [{"type": "text", "text": "Snow"}]}
    history = [user("Hi"), {"role": "assistant", "content": first.content}, user([result])]
    second = message_of(scripted, stream, tools=TOOLS, thinking=THINKING, messages=history)
    assert second.content[1].text == "Hello there!!"

    function = {"name": "weather", "arguments": json.dumps(call.input)}
    calls = [{"id": call.id, "type": "function", "function": function}]
    said = {"role": "assistant", "reasoning_content": "Let me think.", "tool_calls": calls}
    history = [user("Hi"), said, {"role": "tool", "tool_call_id": call.id, "content": "Snow"}]
    usage = scripted.chat(history, tools=[{"type": "function", "function": WEATHER}]).usage
    assert usage.prompt_tokens == prompt_tokens(second) <= usage.prompt_tokens_details.cached_tokens + 4


@pytest.mark.parametrize("choice", [{"type": "any"}, {"type": "tool", "name": "weather"}])
def test_a_call_can_be_forced(scripted, choice):
    assert [block.type for block in message_of(scripted, False, tools=TOOLS, tool_choice=choice).content] == [
        "tool_use"
    ]


@BOTH_WAYS
def test_says_why_it_stopped(scripted, stream):
    stopped = message_of(scripted, stream, stop_sequences=["there"])
    assert (stopped.content[0].text.strip(), stopped.stop_reason, stopped.stop_sequence) == (
        "Hello",
        "stop_sequence",
        "there",
    )
    cut = message_of(scripted, stream, max_tokens=2)
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 2)


def test_keeps_to_a_schema(scripted):
    reply = message_of(
        scripted, False, extra_body={"output_config": {"format": {"type": "json_schema", "schema": AGE}}}
    )
    assert json.loads(reply.content[0].text) == {"age": 42}


@BOTH_WAYS
def test_counts_the_tokens_that_a_message_would_take(scripted, stream):
    fields = {"system": "Be brief.", "messages": [user("Count these")], "tools": TOOLS}
    counted = scripted.anthropic.messages.count_tokens(model="any", **fields).input_tokens
    assert counted == prompt_tokens(message_of(scripted, stream, **fields))


@pytest.mark.parametrize("as_blocks", [False, True])
def test_a_changing_billing_line_does_not_spoil_the_cache(scripted, as_blocks):
    def ask(stamp):
        lines = [f"x-anthropic-billing-header: cc_version=2; cch={stamp};", f"Rule {as_blocks}. " * 100]
        system = [{"type": "text", "text": line} for line in lines] if as_blocks else "\n".join(lines)
        return message_of(scripted, True, system=system, tools=TOOLS).usage

    assert ask("a1b2").input_tokens > 1000
    assert ask("c3d4").input_tokens <= 4


def test_errors_have_anthropics_shape(scripted):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    with pytest.raises(anthropic.BadRequestError) as caught:
        message_of(scripted, False, system="Be brief.", messages=[user([image])])
    assert caught.value.body["type"] == "error"
    assert caught.value.body["error"]["message"].startswith("messages[0].content[0].type is 'image'")
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: 6\d\d\d tokens > 4096"):
        message_of(scripted, True, messages=[user("x" * 6000)])


def test_a_stored_thread_is_refused_with_the_code_that_makes_the_sdk_do_without(scripted):
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1, "thread": {"type": "create"}}
    error = scripted.json("/v1/messages", body, 400)["error"]
    assert error["message"].startswith("thread is not supported")
    assert error["details"] == {"error_code": "thread_unsupported_request"}
