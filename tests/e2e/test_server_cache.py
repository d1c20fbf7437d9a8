"""What clients see of the prefix cache, for every kind of state."""

import random
import re
import shutil
import signal

import pytest
from checkpoints import CORPUS
from model_files import ModelFile
from programs import QUERN
from scripted_model import TEMPLATE
from servers import WEATHER, Server, thinking, user

TOOLS = [{"type": "function", "function": WEATHER}]


def words(count, seed):
    return " ".join(random.Random(seed).choices(CORPUS.split(), k=count))


def start(model, *flags):
    return Server(model, "--chat-template-file", TEMPLATE, "--temp", 0, "-c", 4096, *flags)


def turn(server, messages, **fields):
    """The prompt's tokens, and how many of them were cached."""
    usage = server.chat(messages, max_tokens=4, **fields).usage
    return usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens


def length_before_reply(server, messages, **fields):
    prompt = server.json("/apply-template", {"messages": messages, "add_generation_prompt": False, **fields})["prompt"]
    return len(server.json("/tokenize", {"content": prompt})["tokens"])


@pytest.fixture(scope="module", params=["qwen35", "lfm2", "gemma4", "qwen3"])
def server(request, tiny):
    with start(tiny(request.param)) as running:
        yield running


@pytest.mark.parametrize("length", [1, 200])
def test_a_repeated_request_recomputes_at_most_four_tokens_and_has_the_same_bits(server, length):
    for path, body in [
        ("/v1/chat/completions", {"messages": [user(words(length, 1))], "logprobs": True}),
        ("/v1/completions", {"prompt": words(length, 2), "logprobs": 0}),
    ]:
        first, *others = (server.json(path, {**body, "max_tokens": 6, "ignore_eos": True}) for _ in range(3))
        for other in others:
            assert other["timings"]["prompt_n"] <= 4
            assert other["choices"] == first["choices"]


def test_requests_that_differ_in_a_closing_timestamp_share_the_rest(server):
    opening = words(1200, 3)
    (total, _), (_, second), (_, third) = (turn(server, f"{opening} It is {hour}:00.") for hour in (1, 2, 3))
    assert total > 2000
    assert second >= total - 600
    assert third >= total - 64


@pytest.mark.parametrize("thinks", [True, False])
def test_a_turn_reuses_all_before_the_previous_reply(server, thinks):
    messages = [{"role": "system", "content": words(40, f"system {thinks}")}]
    reusable = 0
    for number in range(5):
        messages.append(user(words(12, number)))
        assert turn(server, messages, **thinking(thinks))[1] >= reusable
        reusable = length_before_reply(server, messages)
        messages.append({"role": "assistant", "reasoning_content": words(9, 7), "content": words(9, number + 10)})


def test_a_question_after_a_run_of_tool_calls_reuses_all_up_to_the_last_question(server):
    messages = [user(words(60, 4))]
    reusable = length_before_reply(server, messages, tools=TOOLS)
    for number in range(4):
        turn(server, messages, tools=TOOLS)
        call = {"id": f"c{number}", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
        messages.append({"role": "assistant", "reasoning_content": words(9, number), "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": words(20, number)})
    assert turn(server, [*messages, user("And now?")], tools=TOOLS)[1] >= reusable


def test_a_second_user_reuses_the_system_prompt_at_once(server):
    system = {"role": "system", "content": words(150, 5)}
    turn(server, [system, user(words(30, 6))])
    system_tokens = len(server.json("/tokenize", {"content": system["content"]})["tokens"])
    assert turn(server, [system, user("Something else")])[1] >= system_tokens


def test_choices_share_their_prompt(server):
    before = server.metrics()["llamacpp:prompt_tokens_total"]
    total, _ = turn(server, words(100, 7), n=4)
    assert server.metrics()["llamacpp:prompt_tokens_total"] - before <= total + 3 * 4


def test_the_cache_survives_a_restart_unless_it_is_damaged_or_foreign(tiny, tmp_path):
    def run(*flags):
        with start(tiny("qwen35"), "--cache-dir", tmp_path / "cache", *flags) as server:
            reply = server.chat(words(100, 8), max_tokens=4, logprobs=True, ignore_eos=True)
        return reply.timings["cache_n"] > 100, "warning" in server.log, reply.choices

    _, _, choices = cold = run()
    assert cold == (False, False, choices)
    assert run() == (True, False, choices)
    (path,) = (tmp_path / "cache").iterdir()
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    assert run()[1:] == (True, choices)
    assert run("--rope-freq-base", 5000)[:2] == (False, True)


def cached(server, headers=None, **fields):
    body = {"prompt": words(30, 9), "n_predict": 1, **fields}
    return server.json("/completion", body, headers=headers)["timings"]["cache_n"]


def test_a_request_for_no_tokens_fills_the_cache_for_itself(server):
    assert cached(server, n_predict=0) < 5 < cached(server)


def test_keys_and_salts_share_no_state_even_across_a_restart(tiny, tmp_path):
    clients = [(key, salt) for key in ("first-key", "first-key2") for salt in (None, "2", "pepper")]

    def hits():
        with start(tiny("qwen35"), "--api-key", "first-key,first-key2", "--cache-dir", tmp_path) as server:
            return [cached(server, {"X-Api-Key": key}, cache_salt=salt) > 0 for key, salt in clients * 2]

    assert hits() == [False] * 6 + [True] * 6
    assert hits() == [True] * 12
    (path,) = tmp_path.iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    assert not re.search(b"first-key|pepper", path.read_bytes())


@pytest.mark.parametrize("replace", [shutil.copy, shutil.move])
def test_a_model_that_is_replaced_while_served(tiny, tmp_path, replace):
    other = ModelFile(tiny("llama2"))
    other.tensors["token_embd.weight"][-1] += 1
    other.write(tmp_path / "new.gguf")
    served = shutil.copy(tiny("llama2"), tmp_path / "model.gguf")
    with start(served, "--cache-dir", tmp_path / "cache") as server:
        cached(server)
        replace(tmp_path / "new.gguf", served)
        statuses = (
            server.request("/completion", {"prompt": "a", "n_predict": 1}).status,
            server.request("/health").status,
        )
        assert statuses == ((500, 503) if replace is shutil.copy else (200, 200))
    with start(served, "--cache-dir", tmp_path / "cache") as server:
        assert cached(server) == 0


def test_a_hangup_saves_the_cache_unless_it_is_ignored(model, tmp_path):
    server = Server(model, "--cache-dir", tmp_path, program=("env", "--default-signal=HUP", QUERN))
    cached(server)
    server.process.send_signal(signal.SIGHUP)
    assert server.wait() == 0
    with Server(model, "--cache-dir", tmp_path, program=("env", "--ignore-signal=HUP", QUERN)) as server:
        server.process.send_signal(signal.SIGHUP)
        assert min(cached(server), cached(server)) > 0


def test_memory_moves_between_pages_and_snapshots_and_a_saved_cache_takes_no_more(tiny, tmp_path):
    flags = ["--cache-ram", 32, "-np", 2, "--cache-dir", tmp_path]
    with start(tiny("qwen35"), *flags) as server:
        at_start = server.memory("VmRSS")
        engine = int(re.search(r"at most \d+ MiB \((\d+)", server.log)[1])
        for length, count in [(3000, 40), (20, 600), (3000, 40)]:
            for number in range(count):
                prompt = random.Random(f"{length} {number} {server.metrics()['llamacpp:n_decode_total']}").choices(
                    range(200), k=length
                )
                cached(server, prompt=prompt, cache_prompt=length < 100)
            assert server.metrics()["quern:cache_bytes"] > 28 << 20
            cached(server, prompt=prompt)
            assert cached(server, prompt=prompt) >= length - 4
        assert server.memory("VmHWM") < at_start + engine + 12
    with start(tiny("qwen35"), *flags) as server:
        assert server.metrics()["quern:cache_bytes"] > 28 << 20
        assert server.memory("VmHWM") < at_start + engine + 16


@pytest.mark.parametrize("name", ["gemma4", "qwen35"])
def test_long_turns_stay_within_a_small_cache(tiny, name):
    with start(tiny(name), "--cache-ram", 1, "-np", 2) as server:
        at_start = server.memory("VmRSS")
        total, engine = map(int, re.search(r"at most (\d+) MiB \((\d+)", server.log).groups())
        for number in range(50):
            turn(server, words(1500 if number == 25 else 120, number))
            assert server.metrics()["quern:cache_bytes"] <= engine << 20
        assert server.memory("VmHWM") < min(total, at_start + engine + 8)
