"""What `quern bench` and `quern batched-bench` run and print. How fast is no concern here."""

import csv
import json
import os
import statistics

import pytest
from programs import quern, quern_error


def bench(model, flags):
    return quern("bench", "-m", model, "-r", 2, *flags.split()).stdout


def batched(model, flags):
    output = quern("batched-bench", "-m", model, "--output-format", "jsonl", *flags.split()).stdout
    return [json.loads(line) for line in output.splitlines()]


def table(text):
    heading, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines()]
    return [dict(zip(heading, row, strict=True)) for row in rows]


def columns(records, *names):
    return [tuple(record[name] for name in names) for record in records]


@pytest.mark.parametrize("name", ["smollm", "qwen35", "gemma3"])
def test_every_combination_is_run(tiny, name):
    records = json.loads(bench(tiny(name), "-p 8,0 -p 1 -n 3 -pg 5,2 -d 0,70 -t 1-2 -o json"))
    sizes = [(8, 0), (1, 0), (0, 3), (5, 2)]
    expected = [(threads, depth, *size) for threads in (1, 2) for depth in (0, 70) for size in sizes]
    assert columns(records, "n_threads", "n_depth", "n_prompt", "n_gen") == expected
    for record in records:
        speeds = [(record["n_prompt"] + record["n_gen"]) * 1e9 / time for time in record["samples_ns"]]
        assert len(speeds) == 2
        assert record["avg_ts"] == pytest.approx(statistics.mean(speeds), rel=1e-3)
        assert record["stddev_ts"] == pytest.approx(statistics.stdev(record["samples_ts"]))


def test_the_formats_agree(model, tiny):
    flags = f"-m {tiny('gpt2', 'q8_0')} -p 2-8*2 -n 1-5+4 -fa 1 -ngl 0 -o "
    names = ["model_type", "n_prompt", "n_gen"]
    expected = columns(json.loads(bench(model, flags + "json")), *names)
    sizes = [(2, 0), (4, 0), (8, 0), (0, 1), (0, 5)]
    assert expected == [(kind, *size) for kind in ("llama F16", "gpt2 Q8_0") for size in sizes]
    assert columns(map(json.loads, bench(model, flags + "jsonl").splitlines()), *names) == expected
    rows = csv.DictReader(bench(model, flags + "csv").splitlines())
    assert columns(rows, *names) == [tuple(map(str, row)) for row in expected]


def test_the_table_shows_what_varies(model):
    rows = table(bench(model, "-p 4 -n 2 -pg 4,2 -d 0,9"))
    assert list(rows[0]) == ["model", "size", "params", "backend", "threads", "test", "t/s"]
    assert [row["test"] for row in rows] == ["pp4", "tg2", "pp4+tg2", "pp4 @ d9", "tg2 @ d9", "pp4+tg2 @ d9"]
    rows = table(bench(model, "-p 4 -n 0 -ub 2,3 -ctk q8_0 -ctv q8_0"))
    assert columns(rows, "n_ubatch", "type_k") == [("2", "q8_0"), ("3", "q8_0")]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-p 0 -n 0", "nothing to measure"),
        ("-p 1,,2", "not a whole number"),
        ("-p 0-8*2", "never reaches"),
        ("-p 1-2000000000", "more than 10000 values"),
        ("-p 2000000000 -d 2000000000", "more than can be held"),
        ("-r 0", "-r: 0 is out of range"),
        ("-o xml", "not one of"),
    ],
)
def test_wrong_lists(model, flags, cause):
    assert cause in quern_error("bench", "-m", model, *flags.split())


@pytest.mark.parametrize("name", ["smollm", "qwen35", "gemma3"])
@pytest.mark.parametrize("shared", [False, True])
def test_batches(tiny, name, shared):
    records = batched(tiny(name), "-npp 0,70 -ntg 3 -npl 1,5,2 -ub 64" + " -pps" * shared)
    assert columns(records, "pp", "tg", "pl") == [(pp, 3, pl) for pp in (0, 70) for pl in (1, 5, 2)]
    for record in records:
        prompt_tokens = record["pp"] * (1 if shared else record["pl"])
        assert record["n_kv"] == prompt_tokens + 3 * record["pl"]
        assert record["speed_pp"] * record["t_pp"] == pytest.approx(prompt_tokens, rel=0.05)
        assert record["speed_tg"] * record["t_tg"] == pytest.approx(3 * record["pl"], rel=0.05)


def test_batches_that_exceed_the_context_are_named(model):
    done = quern("batched-bench", "-m", model, "-npp", 8, "-ntg", 2, "-npl", "1,4,5", "-c", 40)
    assert columns(table(done.stdout), "PP", "TG", "B", "N_KV") == [("8", "2", "1", "10"), ("8", "2", "4", "40")]
    assert "skipping PP 8, TG 2, B 5" in done.stderr


def test_threads_follow_a_cpu_mask(model):
    last = max(os.sched_getaffinity(0))
    flags = ["-m", model, "-p", 4, "-n", 0, "-r", 1, "-o", "json", "--cpu-strict", "0,1", "--poll", 0]
    records = json.loads(quern("bench", *flags, "-C", hex(1 << last)).stdout)
    assert columns(records, "n_threads", "cpu_strict", "poll") == [(1, False, 0), (1, True, 0)]
    assert "1 thread\n" in quern("info", model, "-Cr", f"{last}-").stdout
    assert "none of the CPUs" in quern_error("info", model, "-Cr", "1023-")
    assert "not a hexadecimal mask" in quern_error("info", model, "-C", "0xZ")
