"""Runs one timing test on Quern, llama.cpp or ik_llama.cpp. Their own benchmark tools take the same flags."""

import json
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

BUILD = Path(__file__).resolve().parents[1] / "build"
# Each sequence of a batch has its own prompt of this many tokens, which is not timed, and then decodes this many.
BATCH_PROMPT = 128
BATCH_GENERATED = 16

Command = list[object]
Speeds = dict[str, float]


@dataclass(frozen=True)
class Test:
    """Tests of one kind share a process. Deep ones also share their one long prompt."""

    name: str
    kind: str
    prompt: int = 0
    generated: int = 0
    depth: int = 0
    sequences: int = 1

    @staticmethod
    def named(name: str) -> "Test":
        if match := re.fullmatch(r"pp(\d+)", name):
            return Test(name, "deep" if int(match[1]) > 1024 else "single", prompt=int(match[1]))
        if match := re.fullmatch(r"tg(\d+)(?:@(\d+))?", name):
            return Test(name, "deep" if match[2] else "single", generated=int(match[1]), depth=int(match[2] or 0))
        if match := re.fullmatch(r"b(\d+)", name):
            return Test(name, "batch", sequences=int(match[1]))
        if name == "start":
            return Test(name, "start")
        raise ValueError(f"{name} is no test; they look like pp512, tg32, tg32@4096, b16 and start")


def output_of(*command: object) -> str:
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}: {done.stderr[-300:]}")
    return done.stdout + done.stderr


def time_singles(command: Command, tests: list[Test]) -> Speeds:
    """The tools' own warm-ups differ, so they are off. Each test runs twice instead, and the faster run counts."""
    tests = sorted(tests, key=lambda test: not test.prompt)
    prompts = ",".join(str(test.prompt) for test in tests if test.prompt) or 0
    generated = ",".join(str(test.generated) for test in tests if test.generated) or 0
    text = output_of(*command, "-p", prompts, "-n", generated, "-r", 2, "-o", "json")
    # ik_llama.cpp writes its log among the JSON.
    samples = re.findall(r'"samples_ts": *(\[.*?\])', text, re.DOTALL)
    return {test.name: max(json.loads(speeds)) for test, speeds in zip(tests, samples, strict=True)}


def batched_speeds(command: Command, prompt: int, generated: int, sequences: list[int]) -> list[tuple[float, float]]:
    """The prompt's and the decoding's speed for each number of sequences."""
    context = (prompt + generated + 255) // 256 * 256 * max(sequences)
    sizes = ["-npp", prompt, "-ntg", generated, "-npl", ",".join(map(str, sequences)), "-c", context]
    rows = [line.split("|") for line in output_of(*command, *sizes).splitlines() if re.match(r"\| *\d", line)]
    if len(rows) != len(sequences):
        raise RuntimeError(f"{command[0]} printed {len(rows)} of {len(sequences)} rows")
    return [(float(row[6]), float(row[8])) for row in rows]


def time_batches(command: Command, tests: list[Test]) -> Speeds:
    _warm_up, *rows = batched_speeds(command, BATCH_PROMPT, BATCH_GENERATED, [1, *(test.sequences for test in tests)])
    return {test.name: decoding for test, (_, decoding) in zip(tests, rows, strict=True)}


def time_deep(command: Command, tests: list[Test]) -> Speeds:
    speeds: Speeds = {}
    for depth in {test.prompt + test.depth for test in tests}:
        some = [test for test in tests if test.prompt + test.depth == depth]
        ((prompt, decoding),) = batched_speeds(command, depth, max(1, *(test.generated for test in some)), [1])
        speeds |= {test.name: prompt if test.prompt else decoding for test in some}
    return speeds


def time_start(command: Command) -> Speeds:
    began = time.perf_counter()
    output_of(*command, "-no-cnv", "-c", 4096, "-p", "one two three four", "-n", 1)
    return {"start": 1 / (time.perf_counter() - began)}


@dataclass(frozen=True)
class Engine:
    bench: Command
    batched_bench: Command
    run: Command | None = None

    def time(self, model: str, threads: int, tests: list[Test]) -> Speeds:
        """The tests are of one kind."""
        flags = ["-m", model, "-t", threads]
        if tests[0].kind == "single":
            return time_singles([*self.bench, *flags], tests)
        if tests[0].kind == "start":
            return time_start([*self.run, *flags]) if self.run else {}
        return (time_deep if tests[0].kind == "deep" else time_batches)([*self.batched_bench, *flags], tests)


def quern(binary: Path, flags: Command) -> Engine:
    return Engine([binary, "bench", "--no-warmup", *flags], [binary, "batched-bench", *flags], [binary, "run", *flags])


def llama_cpp(folder: Path) -> Engine:
    return Engine(
        [folder / "llama-bench", "--no-warmup"],
        [folder / "llama-batched-bench"],
        [folder / "llama-completion", "--no-warmup"],
    )


def ik_llama_cpp(folder: Path, repack: bool) -> Engine:
    return Engine(
        [folder / "llama-bench", "-w", 0, "-rtr", int(repack)], [folder / "llama-batched-bench", *["-rtr"] * repack]
    )
