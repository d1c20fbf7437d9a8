"""Starts a server for the length of a benchmark, and sends it requests."""

import argparse
import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

HOST = "127.0.0.1"


def common_flags(description: str | None, model: str, rounds: int = 5) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("model", help=model)
    parser.add_argument("--quern", default="build/quern")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--rounds", type=int, default=rounds)
    return parser


def request(port: int, path: str, body: dict[str, Any] | None = None) -> str:
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        data = None if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    if response.status != 200:
        raise ConnectionError(f"{path} answered {response.status}: {text}")
    return text


@contextmanager
def serving(command: Sequence[str]) -> Iterator[int]:
    """Gives the port, once the server is ready."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, "--host", HOST, "--port", str(port)], stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    request(port, "/health")
                    break
                time.sleep(0.2)
            else:
                log.seek(0)
                raise SystemExit(f"{command[0]} ended before it was ready:\n{log.read()[-2000:]}")
            yield port
        finally:
            process.terminate()
