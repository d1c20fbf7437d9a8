"""Records llama.cpp's logits for the tiny models of tests/support/recipes, and prints how far Quern's are from them.

LLAMA_CPP=FOLDER PYTHONPATH=tests/e2e python tests/reference/record_llama_cpp.py [NAME...]
"""

import argparse
import tempfile
import zlib
from pathlib import Path

import numpy as np
from libllama import logits_in_llama_cpp
from model_files import logits_of
from programs import tool
from record import POSITIONS, save

SAMPLES = 3
# llama.cpp refuses the heads of the first three, and ignores the lengths of the last. Each has a twin that it runs.
LEFT_OUT = ["qwen2", "lfm2", "lfm2moe", "llama4_short_chunks"]
# Where two experts or two of an indexer's scores nearly tie, rounding picks between them, and correct engines differ.
# These need another prompt.
SEEDS = {"deepseek32": 1, "deepseek4": 1, "inkling2_loop": 4, "minimax_m2": 1}
# Prompts that need more than the usual length: here, two blocks of 128 tokens.
LENGTHS = {"deepseek4": 270}


def record(path: Path) -> float:
    """A recipe whose name ends in _mtp is recorded for its MTP head."""
    mtp = path.stem.endswith("_mtp")
    length = LENGTHS.get(path.stem, POSITIONS)
    tokens = (
        np.random.RandomState(SEEDS.get(path.stem, zlib.crc32(path.stem.encode()))).randint(0, 101, length).tolist()
    )
    logits = logits_in_llama_cpp(path, tokens, mtp)
    runs = np.arange(length * (SAMPLES - 1)).reshape(length, -1) % logits.shape[1]
    save(f"llama_cpp/{path.stem}", tokens, logits, np.column_stack([logits.argmax(axis=1), runs]))
    return float(np.abs(logits_of(path, tokens, mtp=mtp) - logits).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    with tempfile.TemporaryDirectory() as folder:
        tool("write_tiny_models", folder)
        for path in sorted(Path(folder).iterdir()):
            if path.stem in names if names else path.stem not in LEFT_OUT:
                print(f"{path.stem:24} {record(path):.4f}", flush=True)


if __name__ == "__main__":
    main()
