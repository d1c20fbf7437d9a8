"""A loaded model, and requests to it. No call waits long in the library, so Python sees Ctrl-C."""

import ctypes
import itertools
import json
import weakref
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

from ._errors import BatchError, Error
from ._library import LoadOptions, Response, check, find_certificates, library

WAIT_MILLISECONDS = 50

Json = dict[str, Any]
Result = TypeVar("Result")


def error_in(body: Json) -> Error:
    return Error(body["error"]["message"], body["error"].get("param") or "")


class Handle:
    """The model is freed with the last reference to this, and each running call holds one."""

    def __init__(self, name: bytes, options: LoadOptions) -> None:
        find_certificates()
        self.pointer = ctypes.c_void_p()
        # Enough requests wait for the engine to fill a place at once.
        self.window = 2 * options.sequences
        # At exit, a daemon thread may still be using it.
        weakref.finalize(self, library().quern_free, self.pointer).atexit = False
        options.cancel = library().quern_cancel_new()
        weakref.finalize(options, library().quern_cancel_free, options.cancel).atexit = False
        with ThreadPoolExecutor(1) as thread:
            try:
                check(thread.submit(library().quern_load, name, options, self.pointer).result())
            finally:
                library().quern_cancel_raise(options.cancel)

    def responses(self, route: str, bodies: Iterable[Json]) -> Generator[tuple[int, int, bytes], None, None]:
        """The index of a request, a status and a text, as they come. Closing it cancels what still runs."""
        queue = ctypes.c_void_p()
        response = ctypes.POINTER(Response)()
        waiting = enumerate(bodies)
        running = 0
        try:
            check(library().quern_requests_new(self.pointer, queue))
            while True:
                for index, body in itertools.islice(waiting, self.window - running):
                    text = json.dumps(body, allow_nan=False).encode()
                    check(library().quern_requests_add(queue, route.encode(), text, len(text), index))
                    running += 1
                if not running:
                    return
                check(library().quern_requests_next(queue, WAIT_MILLISECONDS, response))
                if response:
                    part = response.contents
                    running -= part.is_last
                    yield part.tag, part.status, ctypes.string_at(part.text, part.length)
        finally:
            library().quern_requests_free(queue)

    def run(self, route: str, bodies: Iterable[Json], read: Callable[[Any], Result], single: bool) -> list[Result]:
        found: dict[int, Any] = {}
        with closing(self.responses(route, bodies)) as responses:
            for index, status, text in responses:
                try:
                    found[index] = read(json.loads(text)) if status == 200 else error_in(json.loads(text))
                except Error as error:
                    found[index] = error
        results = [found[index] for index in range(len(found))]
        failed = [index for index, result in enumerate(results) if isinstance(result, Error)]
        if not failed:
            return results
        first = results[failed[0]]
        if single:
            raise first
        message = f"{len(failed)} of {len(results)} inputs failed, the first at index {failed[0]}: {first}"
        raise BatchError(message, first.field, results)

    def events(self, route: str, body: Json) -> Generator[Json, None, None]:
        with closing(self.responses(route, [body | {"stream": True}])) as responses:
            for _, status, text in responses:
                if status != 200:
                    raise error_in(json.loads(text))
                for line in text.splitlines():
                    if not line.startswith(b"data: {"):
                        continue
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        raise error_in(event)
                    yield event
