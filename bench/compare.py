"""Times Quern beside llama.cpp and ik_llama.cpp, and prints a Markdown table.

    compare.py --ik IK/build/bin --llama-python VENV/bin/python model.gguf:pp512,tg32,b16 ...

The engines take turns, each in a new process, and each figure is the best of all rounds. See work.py for the names of
tests. `start` is one over the seconds from opening the file to the first token.
"""

import argparse
import json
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


def time_batches(command: list[object], names: list[str]) -> Speeds:
    """Both batched benchmarks print the same table."""
    counts = [Work.named(name).sequences for name in names]
    sizes = ["-npp", BATCH_PROMPT, "-ntg", BATCH_GENERATED, "-c", 32 * max(*counts, 16)]
    # The first row is a warm-up.
    table = output_of(*command, *sizes, "-npl", ",".join(map(str, [1, *counts])))
    rows = [
        line.split("|") for line in table.splitlines() if line.startswith("|") and line.split("|")[1].strip().isdigit()
    ]
    return {f"b{int(row[3])}": float(row[8]) for row in rows[1:]}


def time_singles(command: list[object], names: list[str], has_depth: bool) -> Speeds:
    works = {name: Work.named(name) for name in names}
    speeds: Speeds = {}
    for depth in sorted({work.depth for work in works.values()}):
        some = sorted((name for name in works if works[name].depth == depth), key=lambda name: not works[name].prompt)
        prompts = ",".join(str(works[name].prompt) for name in some if works[name].prompt) or 0
        generated = ",".join(str(works[name].generated) for name in some if works[name].generated) or 0
        flags: list[object] = ["-p", prompts, "-n", generated]
        if depth:
            flags = [*flags, "-d", depth] if has_depth else ["-p", 0, "-n", 0, "-gp", f"{depth},{generated}"]
        text = output_of(*command, *flags, "-r", 1, "-o", "json")
        values = [line.split(":")[1].strip(" ,") for line in text.splitlines() if '"avg_ts"' in line]
        speeds.update(zip(some, map(float, values), strict=True))
    return speeds


def kind_of(name: str) -> str:
    return "start" if name == "start" else "batch" if Work.named(name).sequences else "single"


def quern(binary: Path, flags: list[object], model: str, names: list[str]) -> Speeds:
    if kind_of(names[0]) == "single":
        return time_singles([binary, "bench", "-m", model, *flags], names, has_depth=True)
    if kind_of(names[0]) == "batch":
        return time_batches([binary, "batched-bench", "-m", model, *flags], names)
    began = time.perf_counter()
    output_of(binary, "run", "-m", model, *flags, "-no-cnv", "-p", "one two three four", "-n", 1)
    return {"start": 1 / (time.perf_counter() - began)}


def ik_llama(folder: Path, threads: int, repack: bool, model: str, names: list[str]) -> Speeds:
    flags: list[object] = ["-m", model, "-t", threads]
    if kind_of(names[0]) == "single":
        return time_singles([folder / "llama-bench", *flags, "-rtr", int(repack)], names, has_depth=False)
    if kind_of(names[0]) == "batch":
        return time_batches([folder / "llama-batched-bench", *flags, *["-rtr"] * repack], names)
    return {}


def llama_cpp(python: Path, threads: int, model: str, names: list[str]) -> Speeds:
    return dict(json.loads(output_of(python, HERE / "llama_cpp_driver.py", model, threads, *names).splitlines()[0]))


def compare(engines: dict[str, Engine], model: str, names: list[str], rounds: int) -> None:
    best: dict[str, Speeds] = defaultdict(dict)
    # A peer that fails at one kind of test still runs the others.
    turns = [(kind, label) for kind in sorted({kind_of(name) for name in names}) for label in engines]
    for _ in range(rounds):
        for kind, label in list(turns):
            try:
                for name, speed in engines[label](model, [name for name in names if kind_of(name) == kind]).items():
                    best[name][label] = max(speed, best[name].get(label, 0))
            except RuntimeError as error:
                if label == "Quern":
                    raise
                print(f"{label} failed the {kind} tests of {model}: {error}", file=sys.stderr)
                turns.remove((kind, label))
    for name in names:
        peers = [speed for label, speed in best[name].items() if label != "Quern"]
        cells = [f"{best[name][label]:.1f}" if label in best[name] else "-" for label in engines]
        ratio = f"{best[name]['Quern'] / max(peers):.2f}x" if peers else "-"
        print("|", " | ".join([Path(model).stem, name, *cells, ratio]), "|", flush=True)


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
    print("|", " | ".join(["Model", "Test", *engines, "Quern / best peer"]), "|")
    print("|---|---|" + "--:|" * (len(engines) + 1))
    for row in args.rows:
        model, names = row.rsplit(":", 1)
        compare(engines, model, names.split(","), args.rounds)


if __name__ == "__main__":
    main()
