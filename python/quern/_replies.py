"""What a model answers, read from the server's JSON."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from ._errors import Error

Parsed = TypeVar("Parsed")


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]

    def result(self, value: Any) -> dict[str, Any]:
        """The message that tells the model what the call gave. A value that is not text goes as JSON."""
        content = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return {"role": "tool", "tool_call_id": self.id, "content": content}


@dataclass(frozen=True)
class TokenLogprob:
    id: int
    text: str
    logprob: float
    alternatives: "list[TokenLogprob]" = field(default_factory=list)  # the most probable tokens in its place


@dataclass(frozen=True)
class Reply(Generic[Parsed]):
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    logprobs: list[TokenLogprob]
    finish_reason: str  # "stop", "length" or "tool_calls"
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    parsed: Parsed  # None without a schema, or if the model called a tool

    def __str__(self) -> str:
        return self.text

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the next message of its conversation."""
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in self.tool_calls
        ]
        message = {"role": "assistant", "content": self.text, "reasoning_content": self.reasoning}
        return {**message, "tool_calls": calls} if calls else dict(message)


@dataclass(frozen=True)
class Piece:
    """The next part of a streamed reply. The last one holds the whole."""

    text: str = ""
    reasoning: str = ""
    logprobs: list[TokenLogprob] = field(default_factory=list)
    reply: Reply[Any] | None = None

    def __str__(self) -> str:
        return self.text


def read_logprob(entry: dict[str, Any]) -> TokenLogprob:
    return TokenLogprob(
        entry["id"], entry["token"], entry["logprob"], [*map(read_logprob, entry.get("top_logprobs", []))]
    )


def logprobs_in(choice: dict[str, Any]) -> list[TokenLogprob]:
    return [read_logprob(entry) for entry in (choice.get("logprobs") or {}).get("content", [])]


def parse(text: str, finish_reason: str, schema: Any) -> Any:
    if schema is None or finish_reason == "tool_calls":
        return None
    if finish_reason == "length":
        raise Error(f"the reply reached the token limit before its JSON ended: {text[-200:]}", "max_tokens")
    import pydantic

    try:
        return json.loads(text) if isinstance(schema, Mapping) else pydantic.TypeAdapter(schema).validate_json(text)
    except ValueError as error:
        raise Error(f"the reply does not fit the schema: {error}", "schema") from error


def read_reply(body: dict[str, Any], schema: Any) -> Reply[Any]:
    choice, usage = body["choices"][0], body["usage"]
    message = choice.get("message", {})
    text = message.get("content") or choice.get("text", "")
    return Reply(
        text=text,
        reasoning=message.get("reasoning_content") or "",
        tool_calls=[
            ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
            for call in message.get("tool_calls", [])
        ],
        logprobs=logprobs_in(choice),
        finish_reason=choice["finish_reason"],
        prompt_tokens=usage["prompt_tokens"],
        cached_tokens=usage["prompt_tokens_details"]["cached_tokens"],
        reply_tokens=usage["completion_tokens"],
        parsed=parse(text, choice["finish_reason"], schema),
    )


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def read_pieces(chunks: Iterator[dict[str, Any]], schema: Any) -> Iterator[Piece]:
    texts, thoughts, entries = [], [], []
    calls: dict[int, Any] = {}
    finish_reason = usage = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        for choice in chunk["choices"]:
            delta, finish_reason = choice["delta"], choice.get("finish_reason") or finish_reason
            for call in delta.get("tool_calls", []):
                if (begun := calls.setdefault(call["index"], call)) is not call:
                    begun["function"]["arguments"] += call["function"]["arguments"]
            piece = Piece(delta.get("content") or "", delta.get("reasoning_content") or "", logprobs_in(choice))
            texts.append(piece.text)
            thoughts.append(piece.reasoning)
            entries += (choice.get("logprobs") or {}).get("content", [])
            if piece != Piece():
                yield piece
    # The token limit may have cut the last call off.
    whole_calls = [call for call in calls.values() if is_json(call["function"]["arguments"])]
    message = {"content": "".join(texts), "reasoning_content": "".join(thoughts), "tool_calls": whole_calls}
    whole = {"message": message, "finish_reason": finish_reason, "logprobs": {"content": entries}}
    yield Piece(reply=read_reply({"choices": [whole], "usage": usage}, schema))
