"""Times Quern beside llama.cpp, ik_llama.cpp or another build of Quern, and prints a Markdown table.

    compare.py --llama LLAMA/build/bin --ik IK/build/bin --threads 1,2 model.gguf:pp512,tg32,b16 ...

pp512 is a prompt; tg32 is decoding, and tg32@4096 the same after 4,096 tokens; b16 decodes 16 sequences; start is one
over the seconds to the first token. The engines take turns, each in a new process, and each figure is the best of all
rounds. To save time, a peer that reaches less than half of the best peer's speed in a test sits out the later rounds of
it, and its figure is marked. Where a machine's speed jumps, one lucky round decides the best, so the last column is the
median of the rounds' own ratios.
"""

import argparse
import os
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from engines import BUILD, Engine, Speeds, Test, ik_llama_cpp, llama_cpp, quern


def best_peer(speeds: Speeds) -> float:
    return max((speed for label, speed in speeds.items() if label != "Quern"), default=0)


def compare(engines: dict[str, Engine], model: str, threads: int, tests: list[Test], rounds: int) -> None:
    names = [test.name for test in tests]
    best: dict[str, Speeds] = defaultdict(dict)
    ratios: dict[str, list[float]] = defaultdict(list)
    behind: set[tuple[str, str]] = set()
    # A peer that fails at one kind of test still runs the others.
    turns = [(kind, label) for kind in sorted({test.kind for test in tests}) for label in engines]
    for _ in range(rounds):
        latest: dict[str, Speeds] = defaultdict(dict)
        for kind, label in list(turns):
            some = [test for test in tests if test.kind == kind and (test.name, label) not in behind]
            try:
                for name, speed in (engines[label].time(model, threads, some) if some else {}).items():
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
        print("|", " | ".join([Path(model).stem, name, str(threads), *cells, *summary]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", metavar="MODEL:TEST,...")
    parser.add_argument("--quern", type=Path, default=BUILD / "quern")
    parser.add_argument("--isa", help="caps Quern's instruction set; build the peers to match")
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's programs")
    parser.add_argument("--baseline", type=Path, help="another build of Quern")
    parser.add_argument("--threads", default=str(os.cpu_count()), metavar="N,...")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    flags: list[object] = ["--device", "none", *(["--isa", args.isa] if args.isa else [])]
    engines = {"Quern": quern(args.quern, flags)}
    if args.baseline:
        engines["Baseline"] = quern(args.baseline, flags)
    if args.llama:
        engines["llama.cpp"] = llama_cpp(args.llama)
    if args.ik:
        engines["ik_llama.cpp"] = ik_llama_cpp(args.ik, repack=False)
        engines["ik -rtr 1"] = ik_llama_cpp(args.ik, repack=True)
    print("|", " | ".join(["Model", "Test", "Threads", *engines, "Quern / best peer", "Median"]), "|")
    print("|---|---|" + "--:|" * (len(engines) + 3))
    for row in args.rows:
        model, names = row.rsplit(":", 1)
        for threads in args.threads.split(","):
            compare(engines, model, int(threads), [Test.named(name) for name in names.split(",")], args.rounds)


if __name__ == "__main__":
    main()
