"""Measures tokens a second for clients that stream at once, beside `quern batched-bench` on the same work."""

import argparse
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from server_client import request, serving


def time_clients(port: int, clients: int, prompt: int, reply: int, chance: random.Random) -> float:
    """Seconds until every client has its reply. The prompts are new each time, so no cache helps."""
    fields = {"n_predict": reply, "ignore_eos": True, "stream": True, "temperature": 0}
    bodies = [{"prompt": chance.choices(range(100, 1000), k=prompt), **fields} for _ in range(clients)]
    with ThreadPoolExecutor(clients) as pool:
        started = time.perf_counter()
        streams = list(pool.map(lambda body: request(port, "/completion", body), bodies))
        seconds = time.perf_counter() - started
    for stream in streams:
        last = json.loads(stream.strip().rsplit("\n", 1)[-1].removeprefix("data: "))
        if last.get("tokens_predicted") != reply:
            raise SystemExit(f"a reply was cut short: {last}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--quern", default="build/quern")
    parser.add_argument("--llama-server", help="the path of llama-server, to measure it too")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--reply", type=int, default=64)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    tokens = args.clients * (args.prompt + args.reply)
    shared = ["-m", args.model, *(["-t", str(args.threads)] if args.threads else [])]
    sizes = ["-np", str(args.clients), "-c", str(tokens + 256 * args.clients)]
    servers = {"quern serve": [args.quern, "serve"]}
    if args.llama_server:
        servers["llama-server"] = [args.llama_server]
    batch = [args.quern, "batched-bench", *shared, "--output-format", "jsonl", "--log-disable"]
    batch += ["-npp", str(args.prompt), "-ntg", str(args.reply), "-npl", str(args.clients)]

    chance = random.Random(0)
    speeds: dict[str, list[float]] = {name: [] for name in ("quern batched-bench", *servers)}
    # The programs take turns, so that a machine whose speed drifts favours none.
    for _ in range(args.rounds):
        speeds["quern batched-bench"].append(json.loads(subprocess.check_output(batch))["speed"])
        for name, command in servers.items():
            with serving([*command, *shared, *sizes]) as port:
                time_clients(port, 1, 16, 2, chance)
                speeds[name].append(tokens / time_clients(port, args.clients, args.prompt, args.reply, chance))

    base = max(speeds["quern batched-bench"])
    print("| Program | Tokens a second, best | Worst | Of batched-bench |\n|---|--:|--:|--:|")
    for name, runs in speeds.items():
        print(f"| {name} | {max(runs):.1f} | {min(runs):.1f} | {max(runs) / base:.0%} |")


if __name__ == "__main__":
    main()
