"""Times `quern batch` on prompts that share a system prompt, in turns with clients of `quern serve` and llama-server.

The batch's time includes its start and the model's loading. The servers' times do not. To save time, a server
that takes three times as long as the batch sits out the later rounds.
"""

import json
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from server_client import common_flags, request, serving

ROUTE = "/v1/chat/completions"
WORDS = ["bread", "late", "order", "never", "came", "good", "price", "stone", "broken", "thanks", "flour", "again"]
SYSTEM = "You sort the messages that customers send to a mill. Say what each is about, and how urgent it is. " * 8

Body = dict[str, Any]


def check(replies: list[Body], bodies: list[Body]) -> None:
    if [reply["usage"]["completion_tokens"] for reply in replies] != [body["max_tokens"] for body in bodies]:
        raise SystemExit("a reply is missing or was cut short")


def time_batch(command: list[str], bodies: list[Body]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        rows = ({"custom_id": str(index), "url": ROUTE, "body": body} for index, body in enumerate(bodies))
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        started = time.perf_counter()
        subprocess.run([*command, "-i", source, "-o", output], check=True, stderr=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        check([json.loads(line)["response"]["body"] for line in output.read_text().splitlines()], bodies)
    return seconds


def time_server(command: list[str], sequences: int, bodies: list[Body]) -> float:
    """Twice as many clients as sequences leave no place empty."""
    sized = [*command, "-np", str(sequences), "-c", str(512 * sequences)]
    with serving(sized) as port, ThreadPoolExecutor(2 * sequences) as pool:
        started = time.perf_counter()
        replies = list(pool.map(lambda body: json.loads(request(port, ROUTE, body)), bodies))
        seconds = time.perf_counter() - started
    check(replies, bodies)
    return seconds


def main() -> None:
    parser = common_flags(__doc__, "the GGUF file of a chat model")
    parser.add_argument("--llama-server", help="the path of llama-server, to measure it too")
    parser.add_argument("--prompts", type=int, default=1000)
    parser.add_argument("--reply", type=int, default=8, help="tokens in each")
    parser.add_argument("--sequences", type=int, nargs="+", default=[32], help="each server is timed with each")
    parser.add_argument("--llama-sequences", type=int, nargs="+", help="other numbers for llama-server")
    args = parser.parse_args()

    chance = random.Random(0)
    questions = (" ".join(chance.choices(WORDS, k=8)) for _ in range(args.prompts))
    chats = ([{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}] for text in questions)
    bodies = [{"messages": chat, "max_tokens": args.reply, "ignore_eos": True, "seed": 1} for chat in chats]
    flags = ["-m", args.model, "-t", args.threads]
    runs = {"quern batch": partial(time_batch, [args.quern, "batch", *flags])}
    for count in args.sequences:
        runs[f"quern serve -np {count}"] = partial(time_server, [args.quern, "serve", *flags], count)
    for count in (args.llama_sequences or args.sequences) if args.llama_server else []:
        runs[f"llama-server -np {count}"] = partial(time_server, [args.llama_server, *flags], count)

    best: dict[str, float] = {}
    for name, run in list(runs.items()) * args.rounds:
        if name not in best or best[name] < 3 * best["quern batch"]:
            best[name] = min(run(bodies), best.get(name, float("inf")))
    print("| Program | Requests a second | `quern batch` / it |\n|---|--:|--:|")
    for name, seconds in best.items():
        print(f"| {name} | {args.prompts / seconds:.1f} | {seconds / best['quern batch']:.2f}x |")


if __name__ == "__main__":
    main()
