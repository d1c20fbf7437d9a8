"""Measures how much speed is kept when one of two cores is slow, and with more threads than cores.

    unequal_cores.py model.gguf

The slow core is made by a real-time process that takes two thirds of CPU 1 in short bursts, which needs root. Settings
take turns, and each figure is the best of all rounds.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path

# Bursts are about as long as the smallest item of work, so the core seems slow rather than absent.
PERIOD = 300e-6
SETTINGS = {
    "CPU 0": (False, "-t 1 -C 1 -n 0"),
    "CPU 1, slowed": (True, "-t 1 -C 2 -n 0"),
    "both, one slowed": (True, "-t 2 -C 3 --cpu-strict 1 -n 0"),
    "2 threads": (False, "-t 2 -C 3 -n 32"),
    "4 threads": (False, "-t 4 -C 3 -n 32"),
}


def take_two_thirds() -> None:
    os.sched_setaffinity(0, {1})
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    while True:
        until = time.perf_counter() + PERIOD * 0.6  # waking takes the rest
        while time.perf_counter() < until:
            pass
        time.sleep(PERIOD / 3)


def speeds(command: list[str], slowed: bool) -> dict[str, float]:
    burner = multiprocessing.Process(target=take_two_thirds, daemon=True)
    if slowed:
        burner.start()
    records = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    if slowed:
        if not burner.is_alive():
            raise SystemExit("no real-time process could be started on CPU 1")
        burner.kill()
    return {"prefill" if record["n_prompt"] else "decode": record["avg_ts"] for record in records}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--quern", default=str(Path(__file__).resolve().parents[1] / "build/quern"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    command = [args.quern, "bench", "-m", args.model, "-p", "192", "-r", "1", "-o", "json", "--no-warmup"]
    best: dict[tuple[str, str], float] = defaultdict(float)
    for _ in range(args.rounds):
        for name, (slowed, flags) in SETTINGS.items():
            for work, speed in speeds([*command, *flags.split()], slowed).items():
                best[name, work] = max(best[name, work], speed)
    for (name, work), speed in best.items():
        print(f"{name:18} {work:8} {speed:7.1f} tokens a second")
    both = best["CPU 0", "prefill"] + best["CPU 1, slowed", "prefill"]
    print(f"with one core slowed, prefill keeps {best['both, one slowed', 'prefill'] / both:.0%} of the summed speeds")
    for work in ("prefill", "decode"):
        print(f"with 4 threads, {work} keeps {best['4 threads', work] / best['2 threads', work]:.0%}")


if __name__ == "__main__":
    main()
