"""Starts `quern serve` on a free loopback port, and talks to it."""

import functools
import http.client
import json
import os
import re
import subprocess
import time
from contextlib import closing
from pathlib import Path

import anthropic
import ollama
import openai
from programs import QUERN

HOST = "127.0.0.1"
WEATHER = {
    "name": "weather",
    "description": "The forecast for a city",
    "parameters": {
        "type": "object",
        "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
        "required": ["city"],
    },
}
AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


def user(text):
    return {"role": "user", "content": text}


def thinking(on):
    return {"chat_template_kwargs": {"enable_thinking": on}}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Endpoint:
    """Talks to whatever listens on a loopback port."""

    def __init__(self, port, key="none"):
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self.key = key

    # A proxy that the environment names must not come between the tests and their own server.
    @functools.cached_property
    def openai(self):
        direct = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=self.key, max_retries=0, http_client=direct)

    @functools.cached_property
    def anthropic(self):
        direct = anthropic.DefaultHttpxClient(trust_env=False)
        return anthropic.Anthropic(base_url=self.url, api_key=self.key, max_retries=0, http_client=direct)

    @functools.cached_property
    def ollama(self):
        return ollama.Client(self.url, trust_env=False)

    def connect(self):
        return http.client.HTTPConnection(HOST, self.port, timeout=120)

    def request(self, path, body=None, headers=None, method=None):
        """Gives the response, with its body in `text`. A body is bytes, or else is sent as JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with closing(self.connect()) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def json(self, path, body=None, status=200, headers=None):
        response = self.request(path, body, headers)
        assert response.status == status, response.text
        return json.loads(response.text)

    def events(self, path, body):
        """The data of a stream's events. The last, if it is [DONE], stays text."""
        response = self.request(path, {**body, "stream": True})
        assert response.status == 200, response.text
        lines = [line.removeprefix("data: ") for line in response.text.split("\n") if line.startswith("data: ")]
        return [line if line == "[DONE]" else json.loads(line) for line in lines]

    def chat(self, messages, **fields):
        """Through the OpenAI client. Fields need not be OpenAI's."""
        messages = [user(messages)] if isinstance(messages, str) else messages
        stream, model = fields.pop("stream", False), fields.pop("model", "any")
        return self.openai.chat.completions.create(model=model, messages=messages, stream=stream, extra_body=fields)

    def metrics(self):
        lines = [line.split() for line in self.request("/metrics").text.splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in lines}


def memory_of(pid, name):
    """A line of a process's status, such as VmRSS, in MiB."""
    return int(re.search(rf"{name}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def no_other_models(folder):
    """The variables that keep a server from finding this machine's own models."""
    places = ("QUERN_CACHE", "OLLAMA_MODELS", "HF_HOME", "HF_HUB_CACHE", "LLAMA_CACHE")
    return {name: folder / name.lower() for name in places} | {"no_proxy": HOST}


def shelf(folder, **models):
    """A folder for --models-dir."""
    folder.mkdir(exist_ok=True)
    for name, path in models.items():
        (folder / (name if path.is_dir() else f"{name}.gguf")).symlink_to(path)
    return folder


class Server(Endpoint):
    """Leaving the `with` block sends SIGTERM, after which the server must exit with status 0. `model` may be None."""

    def __init__(self, model, *flags, key="none", program=(QUERN,), env=None):
        named = ["-m", model] if model else []
        command = [str(part) for part in (*program, "serve", *named, "--port", 0, "-t", 1, "--metrics", *flags)]
        variables = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=variables
        )
        self.log = ""
        while not (found := re.search(r"listening on https?://\S+:(\d+)", self.log)):
            line = self.process.stderr.readline()
            assert line, self.log
            self.log += line
        super().__init__(int(found[1]), key)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.terminate()
        assert self.wait() == 0, self.log

    def terminate(self):
        self.process.terminate()

    def wait(self):
        try:
            self.log += self.process.communicate(timeout=60)[1]
        finally:
            self.process.kill()
        return self.process.returncode

    def memory(self, name):
        return memory_of(self.process.pid, name)
