from __future__ import annotations

import base64
import ctypes
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from ._errors import Error
from ._handle import Handle
from ._inputs import ChatOptions, Conversation, Options, chat_bodies, fields_of
from ._library import LoadOptions, library
from ._replies import Piece, Reply, read_pieces, read_reply

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from typing_extensions import Unpack

Parsed = TypeVar("Parsed")
Name = str | os.PathLike[str]
Messages = Sequence[Mapping[str, Any]]
JsonSchema = Mapping[str, Any]
CHAT = "/v1/chat/completions"


def encoded(name: Name) -> bytes:
    if b"\0" in (data := os.fsencode(os.path.expanduser(name))):
        raise ValueError("a name cannot hold a zero byte")
    return data


class Model:
    """A loaded model. Calls from any number of threads share a batch, and each gets what it would get alone."""

    def __init__(
        self,
        name: Name,
        *,
        context: int = 0,
        threads: int = 0,
        sequences: int = 32,
        cpu_only: bool = False,
        draft_model: Name | None = None,
        adapters: Sequence[Name] = (),
        projector: Name | None = None,
    ) -> None:
        """`name` is a GGUF file, a folder of safetensors, or hf:OWNER/REPO[:QUANT]. The rest is as in quern.h."""
        if not (0 <= context < 2**31 and 0 <= threads < 2**31 and 0 < sequences < 2**31):
            raise ValueError("context and threads must be 0 or more, and sequences 1 or more")
        if isinstance(adapters, str | os.PathLike):
            raise TypeError("adapters must be a list")
        options = LoadOptions(ctypes.sizeof(LoadOptions), context, threads, sequences, cpu_only)
        options.draft_model = None if draft_model is None else encoded(draft_model)
        options.projector = None if projector is None else encoded(projector)
        options.adapters = (ctypes.c_char_p * len(adapters))(*map(encoded, adapters))
        options.adapter_count = len(adapters)
        self._open: Handle | None = Handle(encoded(name), options)
        self.context_size: int = library().quern_context_size(self._open.pointer)
        self.embedding_size: int = library().quern_embedding_size(self._open.pointer)

    def close(self) -> None:
        """Frees the model's memory, once the calls that are running have ended."""
        self._open = None

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be copied or sent to another process; load one there, or use threads")

    @property
    def _handle(self) -> Handle:
        if (handle := self._open) is None:
            raise Error("the model is closed")
        return handle

    @overload
    def chat(  # type: ignore[overload-overlap]
        self, prompt: str | Messages, *, schema: type[Parsed], **options: Unpack[ChatOptions]
    ) -> Reply[Parsed]: ...
    @overload
    def chat(
        self, prompt: Iterable[Conversation], *, schema: type[Parsed], **options: Unpack[ChatOptions]
    ) -> list[Reply[Parsed]]: ...
    @overload
    def chat(  # type: ignore[overload-overlap]
        self, prompt: str | Messages, *, schema: JsonSchema | None = None, **options: Unpack[ChatOptions]
    ) -> Reply[Any]: ...
    @overload
    def chat(
        self, prompt: Iterable[Conversation], *, schema: JsonSchema | None = None, **options: Unpack[ChatOptions]
    ) -> list[Reply[Any]]: ...
    def chat(self, prompt: Any, *, schema: Any = None, **options: Any) -> Any:
        """Answers a text or a list of OpenAI's messages. A list of those runs as one batch, and gives a list.

        `schema` is a JSON schema, or a type that Pydantic knows. The reply's `parsed` then holds such a value.
        """
        if isinstance(prompt, Mapping):
            raise TypeError("messages must be in a list")
        items: list[Any] = [prompt] if isinstance(prompt, str) else list(prompt)
        is_messages = any(isinstance(item, Mapping) for item in items)
        single = is_messages or isinstance(prompt, str)
        bodies = map(chat_bodies(options, schema), [items] if is_messages else items)
        replies = self._handle.run(CHAT, bodies, lambda body: read_reply(body, schema), single)
        return replies[0] if single else replies

    def stream(
        self, prompt: Conversation, *, schema: type | JsonSchema | None = None, **options: Unpack[ChatOptions]
    ) -> Generator[Piece, None, None]:
        """As `chat`, piece by piece. Closing the generator, or dropping it, stops the model."""
        body = chat_bodies(options, schema)(prompt) | {"stream_options": {"include_usage": True}}
        with closing(self._handle.events(CHAT, body)) as chunks:
            yield from read_pieces(chunks, schema)

    @overload
    def complete(self, prompt: str, **options: Unpack[Options]) -> Reply[None]: ...  # type: ignore[overload-overlap]
    @overload
    def complete(self, prompt: Iterable[str], **options: Unpack[Options]) -> list[Reply[None]]: ...
    def complete(self, prompt: Any, **options: Any) -> Any:
        """Continues a text, or each of a list, without the chat template."""
        single = isinstance(prompt, str)
        fields = {"max_tokens": -1} | fields_of(options, None, Options)
        bodies = (fields | {"prompt": text} for text in ([prompt] if single else prompt))
        replies = self._handle.run("/v1/completions", bodies, lambda body: read_reply(body, None), single)
        return replies[0] if single else replies

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        truncate: bool = False,
        dimensions: int | None = None,
        pooling: Literal["mean", "cls", "last"] | None = None,
    ) -> NDArray[np.float32]:
        """A text's vector, or a row for each of a list. A model that is no embedder needs `pooling`."""
        import numpy as np

        def read(body: dict[str, Any]) -> NDArray[np.float32]:
            return np.frombuffer(base64.b64decode(body["data"][0]["embedding"]), np.float32)

        fields = {"truncate": truncate, "dimensions": dimensions, "pooling": pooling, "encoding_format": "base64"}
        single = isinstance(texts, str)
        bodies = (fields | {"input": [text]} for text in ([texts] if isinstance(texts, str) else texts))
        rows = np.array(self._handle.run("/v1/embeddings", bodies, read, single), np.float32)
        return rows.reshape(-1) if single else rows.reshape(-1, dimensions or self.embedding_size)

    def rerank(self, query: str, documents: Iterable[str], *, truncate: bool = False) -> NDArray[np.float32]:
        """A score for each document, in their order. The higher it is, the better that one answers the query."""
        import numpy as np

        if isinstance(documents, str):
            raise TypeError("documents must be a list")
        bodies = ({"query": query, "texts": [text], "truncate": truncate} for text in documents)
        return np.array(self._handle.run("/rerank", bodies, lambda body: body[0]["score"], False), np.float32)

    def tokenize(self, text: str) -> list[int]:
        """As a prompt is read, with its markers and any BOS token."""
        body = {"content": text, "add_special": True, "parse_special": True}
        return self._handle.run("/tokenize", [body], lambda body: list(body["tokens"]), True)[0]

    def detokenize(self, tokens: Iterable[int]) -> str:
        body = {"tokens": [int(token) for token in tokens]}
        return self._handle.run("/detokenize", [body], lambda body: str(body["content"]), True)[0]
