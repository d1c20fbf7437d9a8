"""Times replies with and without speculation, checks that their texts are equal, and prints a Markdown table.

    speculation.py -- -hf HuggingFaceTB/SmolLM2-360M-Instruct:Q8_0 -t 2

Words after `--` go to `quern run`, and must name a chat model. The two ways take turns, each in a new process, and each
figure is the best of all rounds.

    speculation.py --draft small.gguf --llama-cpp llama.cpp/build/bin -- -m large.gguf -t 2

This times llama.cpp in the same turns, with and without the draft model, and gives it the words after `--` too. It
needs llama-completion and llama-speculative-simple. The second applies no chat template, so all get the prompt
as ChatML.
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
    "code": "Write a Python class for a least-recently-used cache with get, put and delete, and unit tests for it.",
}
CHATML = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"

REPORT = re.compile(r"reply: (\d+) tokens, ([\d.]+) tok/s(?:; drafts: (\d+) of (\d+))?")
LLAMA_PLAIN_REPORT = re.compile(r"(?<!prompt) eval time = +[\d.]+ ms / +\d+ runs .* ([\d.]+) tokens per second")
LLAMA_DRAFT_REPORT = re.compile(r"decoded +\d+ tokens in .* speed: +([\d.]+) t/s")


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


@dataclass(frozen=True)
class Peer:
    """One way to run llama.cpp."""

    name: str
    command: list[str]
    report: re.Pattern[str]

    def speed(self, flags: list[str]) -> float:
        done = subprocess.run([*self.command, *flags], capture_output=True, stdin=subprocess.DEVNULL)
        notes = done.stderr.decode(errors="replace")
        report = self.report.search(notes)
        if done.returncode != 0 or report is None:
            sys.exit(f"{self.command[0]} gave no reply to time: {notes[-300:]}")
        return float(report[1])


def llama_cpp_peers(folder: Path, draft: str, lengths: list[int]) -> list[Peer]:
    drafting = [str(folder / "llama-speculative-simple"), "-md", draft, "--spec-type", "draft-simple"]
    return [
        Peer("llama.cpp plain", [str(folder / "llama-completion"), "-no-cnv"], LLAMA_PLAIN_REPORT),
        *(
            Peer(f"llama.cpp, drafts of {length}", [*drafting, "--spec-draft-n-max", str(length)], LLAMA_DRAFT_REPORT)
            for length in lengths
        ),
    ]


def cells_for(name: str, quern: list[str], peers: list[Peer], flags: list[str], rounds: int) -> list[str]:
    pairs = []
    peer_speeds = [0.0] * len(peers)
    for _ in range(rounds):
        pairs.append((reply_of([*quern, *flags, "--spec-type", "none"]), reply_of([*quern, *flags])))
        peer_speeds = [max(best, peer.speed(flags)) for best, peer in zip(peer_speeds, peers, strict=True)]
    if len({reply.text for pair in pairs for reply in pair}) != 1:
        sys.exit(f"the replies to the prompt '{name}' differ")
    plain, fast = (max(replies, key=lambda reply: reply.speed) for replies in zip(*pairs, strict=True))
    cells = [name, str(fast.tokens), str(fast.tokens - fast.accepted), f"{fast.accepted} of {fast.drafted}"]
    cells += [f"{plain.speed:.1f}", f"{fast.speed:.1f}", f"{fast.speed / plain.speed:.2f}x"]
    if peers:
        cells += [*(f"{speed:.1f}" for speed in peer_speeds), f"{fast.speed / max(peer_speeds):.2f}x"]
    return cells


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quern", default=str(Path(__file__).resolve().parents[1] / "build/quern"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompts", nargs="+", choices=list(PROMPTS), help="all, or beside llama.cpp essay and code")
    parser.add_argument("--tokens", type=int, default=256, help="the most in a reply")
    parser.add_argument("--draft", help="a draft model")
    parser.add_argument("--llama-cpp", type=Path, help="the folder of its programs")
    parser.add_argument("--llama-cpp-drafts", nargs="+", type=int, default=[1, 3], help="the lengths to try")
    parser.add_argument("flags", nargs="+", help="for quern run")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.llama_cpp and not options.draft:
        parser.error("--llama-cpp needs --draft")

    peers = llama_cpp_peers(options.llama_cpp, options.draft, options.llama_cpp_drafts) if options.llama_cpp else []
    quern = [options.quern, "run", *(["-md", options.draft] if options.draft else []), *(["-no-cnv"] if peers else [])]
    heads = ["Prompt", "Tokens", "Steps", "Guesses right", "Plain, tok/s", "Speculating, tok/s", "Gain"]
    heads += [*(peer.name for peer in peers), "Against its best"] if peers else []
    print_row(heads)
    print("|---" * len(heads) + "|")
    for name in options.prompts or (["essay", "code"] if peers else PROMPTS):
        # Greedy text from a small model soon repeats itself, which would flatter the lookup on free prose. But two
        # engines write alike only when they are greedy.
        temperature = "0.8" if name in ("story", "essay") and not peers else "0"
        prompt = CHATML.format(PROMPTS[name]) if peers else PROMPTS[name]
        flags = ["-p", prompt, "-n", str(options.tokens), "-s", "1", "--temp", temperature, *options.flags]
        print_row(cells_for(name, quern, peers, flags, options.rounds))


if __name__ == "__main__":
    main()
