"""What agents need on every API: valid calls that stream, a reasoning budget, and any history accepted."""

import pytest
from scripted_model import say
from servers import WEATHER, Server, thinking, user

CHAT = "/v1/chat/completions"
TOOLS = [{"type": "function", "function": WEATHER}]
ANTHROPIC_TOOLS = [{"name": "weather", "input_schema": WEATHER["parameters"]}]
OSLO = ['{"days":3', ',"city":"Oslo"']
BACK_REFERENCE = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"(a)\1"}}}


def message_of(server, **fields):
    return server.json(CHAT, {"messages": [user("Hi")], "temperature": 0, **fields})["choices"][0]["message"]


def prompt_of(server, messages, **fields):
    return server.json("/apply-template", {"messages": messages, **fields})["prompt"]


def test_a_call_under_auto_names_an_offered_tool(scripted):
    tools = [{"type": "function", "function": {"name": "clock"}}]
    message = message_of(scripted, tools=tools, parallel_tool_calls=False, max_tokens=200, **say("call"))
    assert [call["function"] for call in message["tool_calls"]] == [{"name": "clock", "arguments": "{}"}]


def test_arguments_stream_as_they_are_written(scripted):
    body = {"messages": [user("Hi")], "temperature": 0, **say("call")}
    deltas = [event["choices"][0]["delta"] for event in scripted.events(CHAT, {**body, "tools": TOOLS})[:-1]]
    calls = [call for delta in deltas for call in delta.get("tool_calls", [])]
    assert [call["function"]["arguments"] for call in calls] == [*OSLO, "}"]
    assert [("id" in call, call["index"]) for call in calls] == [(True, 0), (False, 0), (False, 0)]

    events = scripted.events("/v1/messages", {**body, "tools": ANTHROPIC_TOOLS})
    assert [e["delta"]["partial_json"] for e in events if e["type"] == "content_block_delta"] == [*OSLO, "}"]

    events = scripted.events("/v1/responses", {**body, "input": "Hi", "tools": [{"type": "function", **WEATHER}]})
    assert [e["delta"] for e in events if e["type"] == "response.function_call_arguments.delta"] == [*OSLO, "}"]


def test_a_call_that_is_cut_off_is_left_out(scripted):
    body = {"messages": [user("Hi")], "tools": TOOLS, "temperature": 0, "max_tokens": 2}
    choice = scripted.json(CHAT, {**body, **thinking(False), **say("call")})["choices"][0]
    assert (choice["message"], choice["finish_reason"]) == ({"role": "assistant", "content": ""}, "length")


def test_a_reasoning_budget_holds_on_every_api(scripted):
    message = message_of(scripted, reasoning_budget_tokens=1, reasoning_budget_message=" So:")
    assert (message["reasoning_content"], message["content"]) == ("Let me So:", "Hello there!!")
    body = {"messages": [user("Hi")], "temperature": 0}
    blocks = scripted.json("/v1/messages", {**body, "thinking": {"type": "enabled", "budget_tokens": 1}})["content"]
    assert (blocks[0]["thinking"], blocks[1]["text"]) == ("Let me", "Hello there!!")
    items = scripted.json("/v1/responses", {"input": "Hi", "temperature": 0, "thinking_budget_tokens": 1})["output"]
    assert [item["content"][0]["text"] for item in items] == ["Let me", "Hello there!!"]


def test_flags_set_what_a_request_leaves_out_of_its_reasoning(scripted_model):
    flags = ["--reasoning-budget", 1, "--reasoning-budget-message", "!", "--reasoning-format", "none"]
    with Server(scripted_model, "-c", 512, *flags) as server:
        assert message_of(server)["content"].startswith("<think>\nLet me!\n</think>")
        message = message_of(server, reasoning_format="deepseek", reasoning_budget_tokens=50)
        assert message["reasoning_content"] == "Let me think."


@pytest.mark.parametrize(("form", "apart"), [("none", None), ("deepseek-legacy", "Let me think.")])
def test_reasoning_may_stay_in_the_content(scripted, form, apart):
    message = message_of(scripted, reasoning_format=form)
    assert message["content"] == "<think>\nLet me think.\n</think>\n\nHello there!!"
    assert message.get("reasoning_content") == apart


def test_a_stop_inside_the_reasoning_does_not_end_the_reply(scripted):
    assert message_of(scripted, stop=[" think", "\n\n", "!"])["content"] == "Hello there"


def test_continue_final_message(scripted):
    messages = [user("Hi"), {"role": "assistant", "reasoning_content": "Hm", "content": "So"}]
    vllm = {"continue_final_message": True, "add_generation_prompt": False}
    assert prompt_of(scripted, messages, **vllm).endswith("<think>\nHm\n</think>\n\nSo")
    assert prompt_of(scripted, messages, continue_final_message="reasoning_content").endswith("<think>\nHm")
    for wrong in ({"messages": messages[:1]}, {"add_generation_prompt": True}, {"continue_final_message": "all"}):
        error = scripted.json(CHAT, {"messages": messages, **vllm, **wrong}, 400)["error"]
        assert error["param"] == "continue_final_message"


@pytest.mark.parametrize(("strict", "status"), [(False, 200), (True, 400)])
def test_only_what_is_strict_is_refused_for_a_keyword(scripted, strict, status):
    tool = {"name": "f", "parameters": BACK_REFERENCE, "strict": strict}
    form = {"name": "f", "schema": BACK_REFERENCE, "strict": strict}
    for path, fields in [
        (CHAT, {"tools": [{"type": "function", "function": tool}]}),
        (CHAT, {"response_format": {"type": "json_schema", "json_schema": form}}),
        ("/v1/responses", {"tools": [{"type": "function", **tool}]}),
        ("/v1/responses", {"text": {"format": {"type": "json_schema", **form}}}),
        ("/v1/messages", {"tools": [{**tool, "input_schema": BACK_REFERENCE}]}),
    ]:
        reply = scripted.json(path, {"messages": [user("Hi")], "input": "Hi", "max_tokens": 1, **fields}, status)
        assert not strict or "'pattern'" in reply["error"]["message"]


def test_what_is_not_text_in_the_history_becomes_a_note(scripted):
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    assert "[image_url left out" in prompt_of(scripted, [user([image]), user("And?")])
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}, {"type": "tool_reference"}]}
    used = [{"type": "server_tool_use", "id": "s"}, {"type": "tool_use", "id": "a", "name": "look", "input": {}}]
    history = [user("Hi"), {"role": "assistant", "content": used}, user([result])]
    assert scripted.json("/v1/messages", {"messages": history, "max_tokens": 1})["stop_reason"] == "max_tokens"
    items = [
        user("Hi"),
        {"type": "web_search_call", "id": "w"},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": '{"cut'},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_image"}]},
    ]
    assert scripted.json("/v1/responses", {"input": items, "max_output_tokens": 1})["status"] == "incomplete"


@pytest.mark.parametrize("stream", [False, True])
def test_responses_tools_in_a_namespace_and_custom_tools(scripted, stream):
    def output_of(tools, history=()):
        body = {
            "input": [user("Hi"), *history],
            "tools": tools,
            "tool_choice": "required",
            "parallel_tool_calls": False,
        }
        body |= {"temperature": 0, "reasoning": {"effort": "none"}, "max_output_tokens": 200}
        if not stream:
            return scripted.json("/v1/responses", body)["output"][-1], None
        events = scripted.events("/v1/responses", body)
        return events[-1]["response"]["output"][-1], "".join(e["delta"] for e in events if "delta" in e)

    space = [{"type": "namespace", "name": "sky", "tools": [{"type": "function", "name": "look"}]}]
    call, _ = output_of(space)
    assert (call["type"], call["namespace"], call["name"], call["arguments"]) == ("function_call", "sky", "look", "{}")

    tools = [{"type": "custom", "name": "patch"}]
    custom, streamed = output_of(tools)
    assert (custom["type"], custom["name"], custom["input"]) == ("custom_tool_call", "patch", '-"a"\n+b')
    assert streamed in (None, custom["input"])
    history = [custom, {"type": "custom_tool_call_output", "call_id": custom["call_id"], "output": "Done"}, call]
    assert output_of(tools, history)[0]["input"] == custom["input"]
