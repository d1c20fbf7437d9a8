"""Turns a call's arguments into the body of a request to the server's routes."""

import base64
import inspect
import io
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypedDict


class Image(Protocol):
    """One of Pillow's."""

    def save(self, fp: Any, format: str | None = ..., **params: Any) -> None: ...
    def getexif(self) -> Any: ...


Picture = str | os.PathLike[str] | bytes | Image
Conversation = str | Sequence[Mapping[str, Any]]
Tool = Mapping[str, Any] | Callable[..., Any]


class Options(TypedDict, total=False):
    """What is left out, or None, is as the model's file advises, or else as in `quern serve`."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    grammar: str | None
    logprobs: int | None  # the number of alternatives that each token gets
    extra: Mapping[str, Any] | None  # any other field of the server's


class ChatOptions(Options, total=False):
    system: str | None
    pictures: Sequence[Picture] | None  # they go before the text of the last message
    tools: Sequence[Tool] | None
    tool_choice: str | None  # "auto", "none", "required" or a tool's name
    think: bool | None


def json_schema(schema: Any) -> Any:
    if isinstance(schema, Mapping):
        return dict(schema)
    import pydantic

    return pydantic.TypeAdapter(schema).json_schema()


def fields_of(options: Mapping[str, Any], schema: Any, kind: type) -> dict[str, Any]:
    if unknown := options.keys() - kind.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; the server's other fields go in `extra`")
    fields = {name: value for name, value in options.items() if value is not None}
    fields |= fields.pop("extra", {})
    fields["stream"] = False
    if fields.get("n", 1) != 1:
        raise ValueError("a reply has one choice; for several, pass a list of prompts")
    if schema is not None:
        fields["json_schema"] = json_schema(schema)
    return fields


def tool_json(tool: Tool) -> Mapping[str, Any]:
    if isinstance(tool, Mapping):
        return dict(tool) if "function" in tool else {"type": "function", "function": dict(tool)}
    return tool_json(
        {"name": tool.__name__, "description": inspect.getdoc(tool) or "", "parameters": json_schema(tool)}
    )


def picture_part(picture: Picture) -> dict[str, Any]:
    if isinstance(picture, str | os.PathLike):
        picture = Path(picture).read_bytes()
    elif not isinstance(picture, bytes):
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=1, exif=picture.getexif())
        picture = file.getvalue()
    return {"type": "image_url", "image_url": {"url": f"data:image/*;base64,{base64.b64encode(picture).decode()}"}}


def chat_bodies(options: Mapping[str, Any], schema: Any) -> Callable[[Conversation], dict[str, Any]]:
    """Gives a function that makes the body for each conversation."""
    fields = fields_of(options, schema, ChatOptions)
    system = [{"role": "system", "content": fields.pop("system")}] if "system" in fields else []
    pictures = fields.pop("pictures", [])
    if not isinstance(pictures, Sequence) or isinstance(pictures, str | bytes):
        raise TypeError("pictures must be a list")
    parts = [picture_part(picture) for picture in pictures]
    if "tools" in fields:
        fields["tools"] = [tool_json(tool) for tool in fields["tools"]]
    if fields.get("tool_choice", "auto") not in ("auto", "none", "required"):
        fields["tool_choice"] = {"type": "function", "function": {"name": fields["tool_choice"]}}
    if "think" in fields:
        variables = fields.get("chat_template_kwargs", {})
        fields["chat_template_kwargs"] = {**variables, "enable_thinking": fields.pop("think")}
    if "logprobs" in fields:
        fields |= {"logprobs": True, "top_logprobs": int(fields["logprobs"])}

    def body(conversation: Conversation) -> dict[str, Any]:
        given = [{"role": "user", "content": conversation}] if isinstance(conversation, str) else conversation
        messages = [dict(message) for message in given]
        if parts and messages:
            content = messages[-1].get("content") or []
            own = [{"type": "text", "text": content}] if isinstance(content, str) else content
            messages[-1]["content"] = [*parts, *own]
        return fields | {"messages": [*system, *messages]}

    return body
