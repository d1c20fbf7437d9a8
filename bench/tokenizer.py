"""Times `quern tokenize` beside Hugging Face's `tokenizers` on one thread, with 1 MB of a text and with 10.

    tokenizer.py model.gguf tokenizer.json text.txt

Quern's time is that of the whole process, less that of one with an empty text. The text should be at least 10 MB, since
a repeated one would flatter the caches of both.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from compare import HERE

os.environ["TOKENIZERS_PARALLELISM"] = "false"
from tokenizers import Tokenizer


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "tokenizer", "text"):
        parser.add_argument(name)
    parser.add_argument("--quern", type=Path, default=HERE.parent / "build/quern")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    def by_quern(text: str) -> float:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(text)
            file.flush()
            command = [args.quern, "tokenize", "-m", args.model, "-f", file.name, "--ids", "--no-escape"]
            return seconds_of(partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True))

    whole = Path(args.text).read_bytes()
    start = min(by_quern("a") for _ in range(args.rounds))
    print("| Text | Quern, s | tokenizers, s | Speed ratio |\n|---|--:|--:|--:|")
    for megabytes in (1, 10):
        text = whole[: megabytes * 10**6].decode(errors="ignore")
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(by_quern(text) - start)
            peer: Any = Tokenizer.from_file(args.tokenizer)
            if hasattr(peer, "compile"):  # from version 1.0
                peer = peer.compile()
            theirs.append(seconds_of(partial(peer.encode, text)))
        print(f"| {megabytes} MB | {min(ours):.3f} | {min(theirs):.3f} | {min(theirs) / min(ours):.1f}x |")


if __name__ == "__main__":
    main()
