"""Two replicas behind sglang-router, started as docs/deploying.md says."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from servers import HOST, Endpoint, Server, eventually, user

pytest.importorskip("sglang_router")

TOPICS = ["millstones " * 9, "water wheels " * 8, "rye bread " * 10, "salt and yeast " * 7]


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def healthy_workers(router):
    with suppress(ConnectionError):
        return sum(worker["is_healthy"] for worker in router.json("/workers")["workers"])


@pytest.fixture
def replicas(model):
    with Server(model, "-c", 2048) as first, Server(model, "-c", 2048) as second:
        yield first, second


@pytest.fixture
def router(replicas, tmp_path):
    router = Endpoint(free_port())
    command = [sys.executable, "-m", "sglang_router.launch_router", "--policy", "cache_aware"]
    command += ["--host", HOST, "--port", str(router.port), "--worker-urls", *(server.url for server in replicas)]
    command += ["--prometheus-host", HOST, "--prometheus-port", str(free_port()), "--log-level", "error"]
    # An empty environment has no proxy. Whatever the router would ask a hub goes to a replica, which has no such route.
    env = {"HF_ENDPOINT": replicas[0].url, "HF_HUB_OFFLINE": "1", "HOME": str(tmp_path)}
    with subprocess.Popen(command, env=env, cwd=tmp_path) as process:
        try:
            eventually(lambda: healthy_workers(router) == 2)
            yield router
        finally:
            process.kill()


def ask(endpoint, messages, tokens=8):
    body = {"model": "any", "messages": messages, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
    response = endpoint.request("/v1/chat/completions", body, {"Content-Type": "application/json"})
    assert response.status == 200, response.text
    return json.loads(response.text)


def text_of(reply):
    return reply["choices"][0]["message"]["content"]


def test_conversations_stay_with_their_cache(model, replicas, router):
    def talk(endpoint, topic):
        messages, replies = [], []
        for turn in range(4):
            messages.append(user(f"{topic} {turn}" if turn == 0 else "More"))
            replies.append(ask(endpoint, messages))
            messages.append({"role": "assistant", "content": "Yes"})
        return replies

    with ThreadPoolExecutor(len(TOPICS)) as pool:
        routed = list(pool.map(lambda topic: talk(router, topic), TOPICS))
    with Server(model, "-c", 2048) as single:
        for topic, replies in zip(TOPICS, routed, strict=True):
            assert list(map(text_of, replies)) == list(map(text_of, talk(single, topic)))
            for before, after in zip(replies, replies[1:], strict=False):
                assert after["usage"]["prompt_tokens_details"]["cached_tokens"] >= before["usage"]["prompt_tokens"] - 1
    assert all(server.metrics()["llamacpp:tokens_predicted_total"] > 0 for server in replicas)


def test_stopping_a_replica_loses_no_request(replicas, router):
    questions = [[user(f"{number} {TOPICS[number % 4]}")] for number in range(60)]
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda messages: ask(router, messages, 100), questions)
        eventually(lambda: replicas[1].metrics()["llamacpp:n_decode_total"] > 0)
        replicas[1].terminate()
        texts = list(map(text_of, replies))
    assert replicas[1].process.wait(60) == 0
    assert texts == [text_of(ask(replicas[0], messages, 100)) for messages in questions]


def test_reports_its_load_under_vllms_names(model):
    with Server(model, "-c", 2048, "-np", 1, "--cache-ram", 0) as server:
        connections = [server.connect() for _ in range(3)]
        for connection in connections:
            connection.request("POST", "/completion", '{"prompt": "a", "ignore_eos": true, "n_predict": 2000}')
        eventually(lambda: server.metrics()["vllm:num_requests_waiting"] > 0)
        busy = server.metrics()
        assert busy["vllm:num_requests_running"] == 1 and 0 < busy["vllm:kv_cache_usage_perc"] <= 1
        for connection in connections:
            connection.close()
        eventually(lambda: server.metrics()["vllm:kv_cache_usage_perc"] == 0)
