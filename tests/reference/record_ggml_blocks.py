"""Records what ggml's decoders make of random blocks, for the types that the gguf package cannot decode.

python tests/reference/record_ggml_blocks.py PATH/TO/libggml-base.so

The recording comes from the ggml in llama-cpp-python 0.3.38.
"""

import ctypes
import sys
from pathlib import Path
from typing import Any

import numpy as np

BLOCKS = 64
# The weights and the bytes in a block, which starts with an F16 scale.
SIZES = {"Q1_0": (128, 18), "Q2_0": (64, 18)}


def main() -> None:
    ggml = ctypes.CDLL(sys.argv[1])
    random = np.random.RandomState(0)
    arrays: dict[str, Any] = {}
    for name, (weights, size) in SIZES.items():
        blocks = random.randint(0, 256, (BLOCKS, size), np.uint8)
        blocks[:, :2] = random.randn(BLOCKS, 1).astype(np.float16).view(np.uint8)
        floats = np.zeros((BLOCKS, weights), np.float32)
        getattr(ggml, f"dequantize_row_{name.lower()}")(blocks.ctypes, floats.ctypes, ctypes.c_int64(floats.size))
        arrays |= {f"{name}_blocks": blocks, f"{name}_floats": floats}
    np.savez_compressed(Path(__file__).with_name("ggml-blocks.npz"), **arrays)


if __name__ == "__main__":
    main()
