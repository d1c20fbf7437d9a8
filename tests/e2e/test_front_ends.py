"""`quern run`, the server and the library give the same results, since one runtime serves them."""

import json
import re

import jsonschema
import numpy as np
import pytest
from model_files import ModelFile
from programs import quern, quern_error, tool
from scripted_model import TEMPLATE
from servers import Server, thinking, user

WORD = {"type": "string", "pattern": "^[a-z ]{20,30}$"}
SCHEMA = {"type": "object", "properties": {"grain": WORD}, "required": ["grain"], "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": "grind", "description": "Makes flour", "parameters": SCHEMA}}]
PAST_CALL = {"id": "a", "type": "function", "function": {"name": "grind", "arguments": '{"grain": "rye"}'}}
MESSAGES = [
    {"role": "system", "content": "You are a miller."},
    user("Grind some rye."),
    {"role": "assistant", "content": "", "tool_calls": [PAST_CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "3 cups"},
    user("What next?"),
]


def by_run(model, messages, choice, seed):
    flags = ["--messages", messages, "--tools", json.dumps(TOOLS), "--tool-choice", choice, "-j", json.dumps(SCHEMA)]
    sampling = ["--temp", 1, "--top-k", 0, "--top-p", 1, "--min-p", 0, "-s", seed, "-n", 200]
    done = quern("run", "-m", model, "-c", 4096, *flags, *sampling)
    counts = map(int, re.search(r"prompt: (\d+) tokens.*reply: (\d+) tokens", done.stderr).groups())
    lines = done.stdout.removesuffix("\n").split("\n")
    calls = [line for line in lines if line.startswith('{"name":')]
    return ["\n".join(line for line in lines if line not in calls), list(map(json.loads, calls)), *counts]


def by_server(server, choice, seed):
    named = choice if choice == "auto" else {"type": "function", "function": {"name": choice}}
    sampling = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "seed": seed, "max_tokens": 200}
    reply = server.chat(MESSAGES, tools=TOOLS, tool_choice=named, json_schema=SCHEMA, **sampling, **thinking(False))
    message, usage = reply.choices[0].message, reply.usage
    functions = [call.function for call in message.tool_calls or []]
    calls = [{"name": function.name, "arguments": json.loads(function.arguments)} for function in functions]
    return [message.content or "", calls, usage.prompt_tokens, usage.completion_tokens]


def by_library(model, choice, seed):
    arguments = [json.dumps(MESSAGES), json.dumps(TOOLS), choice, json.dumps(SCHEMA), seed]
    return json.loads(tool("library_chat", model, *arguments).stdout)


def test_a_conversation_with_a_tool_and_a_schema_gets_the_same_tokens(model, tmp_path):
    """The weights are random, so any difference in the prompt or the sampling changes the text."""
    with_tools = tmp_path / "model.gguf"
    file = ModelFile(model)
    file.set("tokenizer.chat_template", TEMPLATE.read_text())
    file.write(with_tools)
    (tmp_path / "messages.json").write_text(json.dumps(MESSAGES))
    grains = []
    with Server(with_tools, "-c", 4096) as server:
        for choice, seed in [("grind", 1), ("grind", 2), ("auto", 1), ("auto", 2)]:
            reply = by_server(server, choice, seed)
            assert by_run(with_tools, tmp_path / "messages.json", choice, seed) == reply
            assert by_library(with_tools, choice, seed) == reply
            text, calls, _, _ = reply
            if choice == "grind" or text.startswith("{"):
                value = calls[0]["arguments"] if calls else json.loads(text)
                jsonschema.validate(value, SCHEMA)
                grains.append(value["grain"])
    assert len(set(grains)) == len(grains) > 2


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_run_and_the_server_give_the_same_embedding(model, pooling):
    by_command = json.loads(quern("run", "-m", model, "--embedding", "--pooling", pooling, stdin="the mill").stdout)
    with Server(model, "--pooling", pooling) as server:
        served = server.json("/v1/embeddings", {"input": "the mill"})["data"][0]["embedding"]
    assert np.array_equal(np.float32(by_command), np.float32(served))


def test_run_keeps_reasoning_out_of_its_answer(scripted_model):
    done = quern("run", "-m", scripted_model, "--temp", 0, "-p", "Hi")
    assert done.stdout == "Hello there!!\n"
    assert "Let me think." in done.stderr


def test_run_snapshots_a_recurrent_model_where_messages_meet(tiny):
    """After /clear, only a snapshot at the end of the system prompt can save all of it."""
    flags = ["run", "-m", tiny("qwen35"), "--chat-template", "chatml", "-sys", "7" * 21, "-i", "-n", 1]
    done = quern(*flags, stdin="8" * 40 + "\n/clear\n" + "9" * 40)
    assert int(re.findall(r"(\d+) cached", done.stderr)[1]) > 21


def test_run_names_the_field_at_fault(model, tmp_path):
    (tmp_path / "chat.json").write_text('{"messages": [{"role": "wizard", "content": "Hi"}]}')
    assert "messages[0].role" in quern_error("run", "-m", model, "--messages", tmp_path / "chat.json")
    assert "tools[0].function" in quern_error("run", "-m", model, "-p", "Hi", "--tools", "[{}]")
