"""Times Quern beside llama.cpp and ik_llama.cpp, and prints a Markdown table.

    compare.py --ik IK/build/bin --llama-python VENV/bin/python model.gguf:pp512,tg32,b16 ...

The engines take turns, each in a new process, and each figure is the best of all rounds. See work.py for the names of
tests. `start` is one over the seconds from opening the file to the first token. To save time, a peer that reaches
less than half of the best peer's speed in a test sits out the later rounds of it, and its figure is marked. Where a
machine's speed jumps, one lucky round decides the best, so the last column is the median of the rounds' own ratios.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from work import BATCH_GENERATED, BATCH_PROMPT, Work

HERE = Path(__file__).resolve().parent
Speeds = dict[str, float]
Engine = Callable[[str, list[str]], Speeds]


def output_of(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} ended with {done.returncode}: {done.stderr[-300:]}")
    return done.stdout + done.stderr


def batch_rows(*command: object) -> list[list[str]]:
    """Both batched benchmarks print the same table."""
    rows = [line.split("|") for line in output_of(*command).splitlines() if line.startswith("|")]
    return [row for row in rows if row[1].strip().isdigit()]


def time_batches(command: list[object], names: list[str]) -> Speeds:
    if kind_of(names[0]) == "deep":
        works = [Work.named(name) for name in names]
        depth = max(work.prompt + work.depth for work in works)
        generated = max(1, *(work.generated for work in works))
        (row,) = batch_rows(*command, "-npp", depth, "-ntg", generated, "-npl", 1, "-c", depth + 256)
        return {name: float(row[6 if work.prompt else 8]) for name, work in zip(names, works, strict=True)}
    counts = [Work.named(name).sequences for name in names]
    sizes = ["-npp", BATCH_PROMPT, "-ntg", BATCH_GENERATED, "-c", 32 * max(*counts, 16)]
    # The first row is a warm-up.
    rows = batch_rows(*command, *sizes, "-npl", ",".join(map(str, [1, *counts])))
    return {f"b{int(row[3])}": float(row[8]) for row in rows[1:]}


def time_singles(command: list[object], names: list[str]) -> Speeds:
    works = {name: Work.named(name) for name in sorted(names, key=lambda name: not name.startswith("pp"))}
    prompts = ",".join(str(work.prompt) for work in works.values() if work.prompt) or 0
    generated = ",".join(str(work.generated) for work in works.values() if work.generated) or 0
    text = output_of(*command, "-p", prompts, "-n", generated, "-r", 1, "-o", "json")
    values = [line.split(":")[1].strip(" ,") for line in text.splitlines() if '"avg_ts"' in line]
    return dict(zip(works, map(float, values), strict=True))


def kind_of(name: str) -> str:
    """Tests of one kind share a process. Deep ones also share their one long prompt."""
    if name == "start":
        return name
    work = Work.named(name)
    return "batch" if work.sequences else "deep" if work.depth or work.prompt > 1024 else "single"


def quern(binary: Path, flags: list[object], model: str, names: list[str]) -> Speeds:
    if kind_of(names[0]) == "single":
        return time_singles([binary, "bench", "-m", model, *flags], names)
    if kind_of(names[0]) != "start":
        return time_batches([binary, "batched-bench", "-m", model, *flags], names)
    began = time.perf_counter()
    output_of(binary, "run", "-m", model, *flags, "-no-cnv", "-p", "one two three four", "-n", 1)
    return {"start": 1 / (time.perf_counter() - began)}


def ik_llama(folder: Path, threads: int, repack: bool, model: str, names: list[str]) -> Speeds:
    flags: list[object] = ["-m", model, "-t", threads]
    if kind_of(names[0]) == "single":
        return time_singles([folder / "llama-bench", *flags, "-rtr", int(repack)], names)
    if kind_of(names[0]) != "start":
        return time_batches([folder / "llama-batched-bench", *flags, *["-rtr"] * repack], names)
    return {}


def llama_cpp(python: Path, threads: int, model: str, names: list[str]) -> Speeds:
    return dict(json.loads(output_of(python, HERE / "llama_cpp_driver.py", model, threads, *names).splitlines()[0]))


def best_peer(speeds: Speeds) -> float:
    return max((speed for label, speed in speeds.items() if label != "Quern"), default=0)


def compare(engines: dict[str, Engine], model: str, names: list[str], rounds: int) -> None:
    best: dict[str, Speeds] = defaultdict(dict)
    ratios: dict[str, list[float]] = defaultdict(list)
    behind: set[tuple[str, str]] = set()
    # A peer that fails at one kind of test still runs the others.
    turns = [(kind, label) for kind in sorted({kind_of(name) for name in names}) for label in engines]
    for _ in range(rounds):
        latest: dict[str, Speeds] = defaultdict(dict)
        for kind, label in list(turns):
            some = [name for name in names if kind_of(name) == kind and (name, label) not in behind]
            try:
                for name, speed in (engines[label](model, some) if some else {}).items():
                    latest[name][label] = speed
                    best[name][label] = max(speed, best[name].get(label, 0))
            except RuntimeError as error:
                if label == "Quern":
                    raise
                print(f"{label} failed the {kind} tests of {model}: {error}", file=sys.stderr)
                turns.remove((kind, label))
        for name in names:
            slow = [label for label, speed in best[name].items() if speed < best_peer(best[name]) / 2]
            behind |= {(name, label) for label in slow if label != "Quern"}
            if best_peer(latest[name]):
                ratios[name].append(latest[name]["Quern"] / best_peer(latest[name]))
    for name in names:
        cells = [
            f"{best[name][label]:.1f}" + "†" * ((name, label) in behind) if label in best[name] else "-"
            for label in engines
        ]
        summary = ["-", "-"]
        if ratios[name]:
            summary = [f"{best[name]['Quern'] / best_peer(best[name]):.2f}x", f"{statistics.median(ratios[name]):.2f}x"]
        print("|", " | ".join([Path(model).stem, name, *cells, *summary]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", metavar="MODEL:TEST,...")
    parser.add_argument("--quern", type=Path, default=HERE.parent / "build/quern")
    parser.add_argument("--isa", help="caps Quern's instruction set; build the peers to match")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench and llama-batched-bench")
    parser.add_argument("--llama-python", type=Path, help="a Python that has llama-cpp-python")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    flags = ["-t", args.threads, *(["--isa", args.isa] if args.isa else [])]
    engines: dict[str, Engine] = {"Quern": partial(quern, args.quern, flags)}
    if args.llama_python:
        engines["llama.cpp"] = partial(llama_cpp, args.llama_python, args.threads)
    if args.ik:
        engines["ik_llama.cpp"] = partial(ik_llama, args.ik, args.threads, False)
        engines["ik -rtr 1"] = partial(ik_llama, args.ik, args.threads, True)
    print("|", " | ".join(["Model", "Test", *engines, "Quern / best peer", "Median"]), "|")
    print("|---|---|" + "--:|" * (len(engines) + 2))
    for row in args.rows:
        model, names = row.rsplit(":", 1)
        compare(engines, model, names.split(","), args.rounds)


if __name__ == "__main__":
    main()
