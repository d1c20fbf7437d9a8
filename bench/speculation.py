"""Times replies with and without speculation, checks that their texts are equal, and prints a Markdown table.

    speculation.py -- -hf HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0 -t 2

Words after `--` go to `quern run`, and must name a chat model. The two ways take turns, each in a new process, and each
figure is the best of all rounds.
"""

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CODE = '''def read_orders(path):
    """Reads one order from each line of a file."""
    orders = []
    with open(path) as file:
        for line in file:
            name, count, price = line.strip().split(",")
            orders.append({"name": name, "count": int(count), "price": float(price)})
    return orders


def total(orders):
    """Adds up the cost of all orders."""
    result = 0
    for order in orders:
        result += order["count"] * order["price"]
    return result


def largest(orders):
    """Finds the order that costs the most."""
    best = None
    for order in orders:
        if best is None or order["count"] * order["price"] > best["count"] * best["price"]:
            best = order
    return best
'''

NOTICE = """The mill at the end of the lane opens to visitors on the first Sunday of each month. Tours start at ten and
at two, and last about an hour. The wheel turns only when the pond is full, so in a dry summer the stones may stand
still. Children under twelve must stay with an adult, because the stairs are steep and the upper floor has no rail.
Flour that was ground that morning is sold in the shop, in bags of one and five kilograms. There is no parking in the
lane; please leave cars beside the church and follow the path along the river. Dogs are welcome in the garden, but not
in the building.""".replace("\n", " ")

PROMPTS = {
    "edit": f"```python\n{CODE}```\n\nRename the function `total` to `total_cost`. Reply with the whole file.",
    "quote": f"Repeat this notice word for word:\n\n{NOTICE}",
    "story": "Write a long story about a lighthouse keeper who finds a map.",
    "essay": "Explain in detail why the seasons change, and what that means for farmers.",
}

REPORT = re.compile(r"reply: (\d+) tokens, ([\d.]+) tok/s(?:; drafts: (\d+) of (\d+))?")


@dataclass(frozen=True)
class Reply:
    text: bytes
    tokens: int
    speed: float
    accepted: int
    drafted: int


def reply_of(command: list[str]) -> Reply:
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    notes = done.stderr.decode(errors="replace")
    report = REPORT.search(notes)
    if done.returncode != 0 or report is None:
        sys.exit(f"quern run gave no reply to time: {notes[-300:]}")
    return Reply(done.stdout, int(report[1]), float(report[2]), int(report[3] or 0), int(report[4] or 0))


def row_for(name: str, command: list[str], rounds: int) -> str:
    pairs = [(reply_of([*command, "--spec-type", "none"]), reply_of(command)) for _ in range(rounds)]
    if len({reply.text for pair in pairs for reply in pair}) != 1:
        sys.exit(f"the replies to the prompt '{name}' differ")
    plain, fast = (max(replies, key=lambda reply: reply.speed) for replies in zip(*pairs, strict=True))
    return (
        f"| {name} | {fast.tokens} | {fast.tokens - fast.accepted} | {fast.accepted} of {fast.drafted} "
        f"| {plain.speed:.1f} | {fast.speed:.1f} | {fast.speed / plain.speed:.2f}x |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quern", default=str(Path(__file__).resolve().parents[1] / "build/quern"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompts", nargs="+", choices=list(PROMPTS), default=list(PROMPTS))
    parser.add_argument("flags", nargs="+", help="for quern run")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print("| Prompt | Tokens | Steps | Guesses right | Plain, tok/s | Speculating, tok/s | Gain |")
    print("|---|---|---|---|---|---|---|")
    for name in options.prompts:
        # Greedy text from a small model soon repeats itself, which would flatter the lookup on free prose.
        temperature = "0" if name in ("edit", "quote") else "0.8"
        command = [options.quern, "run", "-p", PROMPTS[name], "-n", "256", "-s", "1", "--temp", temperature]
        print(row_for(name, [*command, *options.flags], options.rounds), flush=True)


if __name__ == "__main__":
    main()
