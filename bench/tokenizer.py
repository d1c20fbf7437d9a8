"""Times `quern_tokenize` beside Hugging Face's `tokenizers` on one thread, with 1 MB of a text and with 10.

    tokenizer.py model.gguf tokenizer.json text.txt

Both turn a text in memory into ids in memory, with no words cached from an earlier call. The text should be at least
10 MB, since a repeated one would flatter the caches of both.
"""

import argparse
import ctypes
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from engines import BUILD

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
    parser.add_argument("--library", default=str(BUILD / "libquern.so"))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    quern, model = ctypes.CDLL(args.library), ctypes.c_void_p()
    quern.quern_load.restype = quern.quern_tokenize.restype = ctypes.c_void_p
    if quern.quern_load(args.model.encode(), None, ctypes.byref(model)):
        raise SystemExit(f"Quern cannot load {args.model}")

    def by_quern(text: bytes, tokens: "ctypes.Array[ctypes.c_int32]") -> None:
        size, count = ctypes.c_size_t(len(text)), ctypes.c_size_t()
        if quern.quern_tokenize(model, text, size, 1, tokens, ctypes.c_size_t(len(tokens)), ctypes.byref(count)):
            raise SystemExit("Quern cannot tokenize the text")

    whole = Path(args.text).read_bytes()
    print("| Text | Quern, s | tokenizers, s | Speed ratio |\n|---|--:|--:|--:|")
    for megabytes in (1, 10):
        text = whole[: megabytes * 10**6].decode(errors="ignore")
        tokens = (ctypes.c_int32 * len(text.encode()))()
        ours, theirs = [], []
        for _ in range(args.rounds):
            ours.append(seconds_of(partial(by_quern, text.encode(), tokens)))
            peer: Any = Tokenizer.from_file(args.tokenizer)
            if hasattr(peer, "compile"):  # from version 1.0
                peer = peer.compile()
            theirs.append(seconds_of(partial(peer.encode, text)))
        print(f"| {megabytes} MB | {min(ours):.3f} | {min(theirs):.3f} | {min(theirs) / min(ours):.2f}x |")


if __name__ == "__main__":
    main()
