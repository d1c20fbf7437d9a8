"""`quern batch`."""

import json
import random
import subprocess

import pytest
from programs import QUERN, quern, quern_error
from servers import Server, eventually, user

CHAT = "/v1/chat/completions"
SYSTEMS = ["You are a miller who grinds wheat all day. " * 4, "Answer as a baker would, and briefly. " * 4]


def request(index, tokens=8, **fields):
    messages = [{"role": "system", "content": SYSTEMS[index % 2]}, user(f"Question {index}, café?")]
    body = {"model": "any", "messages": messages, "max_tokens": tokens, "ignore_eos": True, **fields}
    return {"custom_id": f"q{index}", "method": "POST", "url": CHAT, "body": body}


def lines_of(requests):
    return "".join(
        (each if isinstance(each, str) else json.dumps(each, ensure_ascii=False)) + "\n" for each in requests
    )


def rows_in(path):
    """Without the count of cached tokens, which depends on what ran before."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    for row in rows:
        (row["response"] or {}).get("body", {}).get("usage", {}).pop("prompt_tokens_details", None)
    return rows


class Job:
    def __init__(self, model, folder):
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self.command = ["batch", "-m", model, "-i", self.input, "-o", self.output, "--created", 1000, "-t", 1]

    def run(self, *flags):
        self.log = quern(*self.command, *flags).stderr
        return rows_in(self.output)

    def afresh(self, requests, *flags):
        self.input.write_bytes(requests if isinstance(requests, bytes) else lines_of(requests).encode())
        self.output.unlink(missing_ok=True)
        return self.run(*flags)


@pytest.fixture
def job(model, tmp_path):
    return Job(model, tmp_path)


def choices(row):
    return row["response"]["body"]["choices"]


def test_a_row_is_reproduced_from_its_seed_by_a_server_on_another_cpu(job, model):
    requests = [request(index, logprobs=True) for index in range(5)] + [request(5, seed=77)]
    rows = job.afresh(requests)
    assert [(row["custom_id"], row["error"]) for row in rows] == [(f"q{index}", None) for index in range(6)]
    assert len({row["seed"] for row in rows}) == 6 and rows[5]["seed"] == 77
    with Server(model, "--isa", "portable") as server:
        for asked, row in zip(requests, rows, strict=True):
            assert server.json(CHAT, {**asked["body"], "seed": row["seed"]})["choices"] == choices(row)
    assert job.afresh(requests[::-1], "--isa", "portable", "-np", 1, "-t", 2) == rows[::-1]


def test_the_fingerprint_follows_the_weights_and_the_arithmetic(job, model, tiny, tmp_path):
    (copy := tmp_path / "copy.gguf").write_bytes(model.read_bytes())
    variants = [[], ["-m", copy], ["-m", tiny("smollm", "q8_0")], ["-ctk", "q8_0"], ["--rope-freq-base", 777]]
    prints = [job.afresh([request(0)], *flags)[0]["system_fingerprint"] for flags in variants]
    assert prints[0] == prints[1] and len(set(prints)) == 4


def test_shared_prefixes_are_computed_once(job):
    job.afresh([request(index, 1) for index in range(40)])
    usages = [json.loads(line)["response"]["body"]["usage"] for line in job.output.read_text().splitlines()]
    computed = [usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"] for usage in usages]
    assert sum(count > usages[0]["prompt_tokens"] / 2 for count in computed) == 2


def test_killed_again_and_again_it_ends_as_an_unbroken_run(job):
    whole = job.afresh([request(index, 150) for index in range(80)], "-np", 4)
    job.output.write_text("")
    for rows in (5, 30):
        with subprocess.Popen([QUERN, *map(str, job.command), "-np", "2"], stderr=subprocess.DEVNULL) as process:
            eventually(lambda rows=rows: job.output.read_bytes().count(b"\n") >= rows)
            process.kill()
    assert job.run() == whole
    assert int(job.log.split(" of the 80 requests have")[0].split()[-1]) >= 29


def test_an_output_that_is_cut_anywhere_is_completed(job):
    whole = job.afresh([request(index) for index in range(6)])
    data = job.output.read_bytes()
    for end in (1, data.index(b"\n"), len(data) - 1, *random.Random(0).sample(range(len(data)), 4)):
        for zeros in (0, 1):
            job.output.write_bytes(data[:end] + b"\0" * zeros)
            assert job.run() == whole


def test_a_bad_line_fails_alone(job):
    bad = {
        "line 2": '{"custom_id": "cut',
        "custom_id": {"url": CHAT, "body": {}},
        "url": {**request(2), "url": "/v1/audio/speech"},
        "that of line 1": request(0, 3),
        "temperature": request(4, temperature="hot"),
        "line 7": "[1]",
    }
    first, *failed, last = job.afresh([request(0), *bad.values(), request(5)])
    assert choices(first) and choices(last) and "6 of the 8 requests failed" in job.log
    for cause, row in zip(bad, failed, strict=True):
        assert cause in row["error"]["message"]
    assert job.run() == [first, *failed, last]


def test_a_file_as_people_save_it_gives_the_same_rows(job):
    text = lines_of(request(index) for index in range(3))
    clean = job.afresh(text.encode())
    windows = text.replace("\n", "\r\n")
    for data in (windows.encode("utf-8-sig"), windows.encode("utf-16"), text.replace("\n", " \n\n").rstrip().encode()):
        assert job.afresh(data) == clean


def test_nothing_else_is_overwritten(job):
    job.afresh([request(0)])
    kept = job.output.read_bytes()
    assert "another model, release or flags" in quern_error(*job.command, "--temp", 2)
    assert "not the output of a batch" in quern_error(*job.command, "-o", job.input)
    job.input.write_text(lines_of([request(1)]))
    assert "other requests" in quern_error(*job.command)
    assert job.output.read_bytes() == kept
    job.input.write_text(lines_of([request(1), request(0)]))
    assert [row["custom_id"] for row in job.run()] == ["q1", "q0"]
    assert "1 of the 2" in job.log


def test_other_routes_run(job, encoder):
    bodies = {
        "/v1/completions": {"prompt": "The", "max_tokens": 3},
        "/v1/responses": {"input": "Hi", "max_output_tokens": 3},
        "/v1/messages": {"messages": [user("Hi")], "max_tokens": 3, "stream": True},
    }
    # Two of them have the same prompt, and either might be the one that finds it cached.
    requests = [{"custom_id": url, "url": url, "body": body | {"cache_prompt": False}} for url, body in bodies.items()]
    rows = job.afresh(requests)
    assert [row["response"]["status_code"] for row in rows] == [200] * 3
    assert job.afresh(requests) == rows
    (row,) = job.afresh([{"custom_id": 1, "url": "/v1/embeddings", "body": {"input": "wheat"}}], "-m", encoder("bert"))
    expected = json.loads(quern("embed", "-m", encoder("bert"), "-p", "wheat").stdout)
    assert row["response"]["body"]["data"][0]["embedding"] == pytest.approx(expected, abs=1e-7)
