"""A Hugging Face hub on the loopback interface, which can be told to misbehave."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "mill/stone"
LISTING = "(listing)"


@dataclass(frozen=True)
class Request:
    file: str  # or LISTING
    offset: int
    authorization: str | None


@dataclass(frozen=True)
class Fault:
    """What goes wrong with one reply."""

    status: int = 0
    stop_after: int | None = None  # bytes of the body
    hang: bool = False  # after those bytes, until the hub is released
    body: bytes | None = None  # in place of the file
    headers: dict[str, str] = field(default_factory=lambda: {"Retry-After": "0"})  # with a status


@dataclass
class Hub:
    """Holds the one repository REPO."""

    url: str = ""
    files: dict[str, bytes] = field(default_factory=dict)
    faults: dict[str, list[Fault]] = field(default_factory=dict)  # by file, used up in order
    requests: list[Request] = field(default_factory=list)
    token: str | None = None
    page_size: int = 1000
    honours_ranges: bool = True
    storage: "Hub | None" = None  # downloads are redirected to it
    hanging: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def add_folder(self, folder: Path) -> None:
        self.files |= {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def downloads(self) -> list[str]:
        return [request.file for request in self.requests if request.file != LISTING]

    def offsets(self) -> list[int]:
        return [request.offset for request in self.requests if request.file != LISTING]


def entry(path: str, data: bytes) -> dict[str, Any]:
    """Weights are listed with their SHA-256, small files with only Git's hash."""
    git_hash = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    if not path.endswith((".gguf", ".safetensors")):
        return {"type": "file", "path": path, "size": len(data), "oid": git_hash}
    large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    return {"type": "file", "path": path, "size": len(data), "oid": "0" * 40, "lfs": large}


class Handler(BaseHTTPRequestHandler):
    hub: Hub

    def log_message(self, format: str, *args: Any) -> None:
        """Keeps the tests' output clean; Hub.requests is the log."""

    def reply(
        self, status: int, body: bytes = b"", headers: dict[str, str] | None = None, fault: Fault | None = None
    ) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[: fault.stop_after] if fault else body)
        if fault and fault.hang:
            self.hub.hanging.set()
            self.hub.released.wait()

    def send_listing(self, start: int) -> None:
        entries = [{"type": "directory", "path": "docs"}, *(entry(*file) for file in self.hub.files.items())]
        end = start + self.hub.page_size
        link = f'<{self.hub.url}/api/models/{REPO}/tree/main?cursor={end}>; rel="next"'
        self.reply(200, json.dumps(entries[start:end]).encode(), {"Link": link} if end < len(entries) else {})

    def send_file(self, file: str, offset: int, fault: Fault) -> None:
        data = self.hub.files[file] if fault.body is None else fault.body
        if offset > 0 and self.hub.honours_ranges:
            self.reply(206, data[offset:], {"Content-Range": f"bytes {offset}-{len(data) - 1}/{len(data)}"}, fault)
        else:
            self.reply(200, data, fault=fault)

    def do_GET(self) -> None:
        hub, address = self.hub, urlsplit(self.path)
        is_listing = address.path == f"/api/models/{REPO}/tree/main"
        file = LISTING if is_listing else unquote(address.path).removeprefix(f"/{REPO}/resolve/main/")
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        hub.requests.append(Request(file, offset, self.headers.get("Authorization")))
        fault = hub.faults[file].pop(0) if hub.faults.get(file) else Fault()
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            self.reply(401)
        elif fault.status:
            self.reply(fault.status, b"<html>sorry</html>", fault.headers)
        elif is_listing and fault.body is not None:
            self.reply(200, fault.body)
        elif is_listing:
            self.send_listing(int(parse_qs(address.query).get("cursor", ["0"])[0]))
        elif file not in hub.files:
            self.reply(404)
        elif hub.storage:
            self.reply(302, headers={"Location": f"{hub.storage.url}/{REPO}/resolve/main/{quote(file)}"})
        else:
            self.send_file(file, offset, fault)


@contextmanager
def running_hub() -> Iterator[Hub]:
    hub = Hub()
    with ThreadingHTTPServer(("127.0.0.1", 0), type("BoundHandler", (Handler,), {"hub": hub})) as server:
        hub.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.released.set()
            server.shutdown()
