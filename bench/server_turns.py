"""Counts the prompt tokens that a server computes over an agent's ten turns.

The history is fixed, so a model with random weights will do. Its template, like Qwen3.5's, drops the reasoning from
every reply before the last question. `New` is what follows the longest start that a prompt shares with an earlier one:
the least that any server could compute.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from server_client import request, serving

Message = dict[str, Any]

TEMPLATE = Path(__file__).resolve().parents[1] / "tests/e2e/thinking.jinja"
WORDS = "open read the file test fails because a value is missing so change line and run it again"
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
TOOLS = [{"type": "function", "function": {"name": "shell", "description": "Runs a command", "parameters": PARAMETERS}}]
# What each turn answers: the user's question, or the result of the call that the turn before made.
TURNS = ["question", "result", "result", "question", "result", "question", "question", "result", "result", "question"]


def conversations(system_words: int) -> Iterator[list[Message]]:
    chance = random.Random(0)

    def text(words: int) -> str:
        return " ".join(chance.choices(WORDS.split(), k=words))

    messages: list[Message] = [{"role": "system", "content": text(system_words)}]
    for number, kind in enumerate(TURNS):
        reply: Message = {"role": "assistant", "reasoning_content": text(12), "content": ""}
        if kind == "result":
            function = {"name": "shell", "arguments": json.dumps({"command": text(3)})}
            reply["tool_calls"] = [{"id": f"call{number}", "type": "function", "function": function}]
            messages += [reply, {"role": "tool", "tool_call_id": f"call{number}", "content": text(20)}]
        else:
            messages += [{**reply, "content": text(10)}] if number > 0 else []
            messages.append({"role": "user", "content": text(10)})
        yield list(messages)


def shared_length(left: list[int], right: list[int]) -> int:
    return next((at for at, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), min(len(left), len(right)))


def count(port: int, system_words: int) -> dict[str, list[int]]:
    prompts: list[list[int]] = []
    counts: dict[str, list[int]] = {"prompt": [], "new": [], "computed": []}
    # Left to itself, a random model writes invalid UTF-8, for which llama-server fails the request.
    letter = json.loads(request(port, "/tokenize", {"content": "a"}))["tokens"][-1]
    for messages in conversations(system_words):
        body = {"messages": messages, "tools": TOOLS, "max_tokens": 8, "temperature": 0, "logit_bias": {letter: 100}}
        text = json.loads(request(port, "/apply-template", body))["prompt"]
        tokens = json.loads(request(port, "/tokenize", {"content": text}))["tokens"]
        counts["prompt"].append(len(tokens))
        counts["new"].append(len(tokens) - max((shared_length(tokens, earlier) for earlier in prompts), default=0))
        prompts.append(tokens)
        counts["computed"].append(json.loads(request(port, "/v1/chat/completions", body))["timings"]["prompt_n"])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--quern", default="build/quern")
    parser.add_argument("--llama-server", help="the path of llama-server, to count for it too")
    parser.add_argument("--system-words", type=int, default=100)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    flags = ["-m", args.model, "-c", "16384", "--jinja", "--chat-template-file", str(TEMPLATE)]
    flags += ["-t", str(args.threads)] if args.threads else []
    with serving([args.quern, "serve", *flags]) as port:
        ours = count(port, args.system_words)
    columns = {"Prompt": ours["prompt"], "New": ours["new"], "quern serve": ours["computed"]}
    if args.llama_server:
        with serving([args.llama_server, *flags]) as port:
            theirs = count(port, args.system_words)
        if theirs["prompt"] != ours["prompt"]:
            print(f"The prompts differ: llama-server's have {theirs['prompt']} tokens.\n")
        columns["llama-server"] = theirs["computed"]

    print("| Turn | After a | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 2) + "|")
    for number, kind in enumerate(TURNS):
        print(f"| {number + 1} | {kind} | " + " | ".join(str(column[number]) for column in columns.values()) + " |")
    print("| All | | " + " | ".join(str(sum(column)) for column in columns.values()) + " |")


if __name__ == "__main__":
    main()
