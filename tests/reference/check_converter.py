"""Runs the files that `quern convert` writes in llama.cpp, and compares its logits with the recordings.

LLAMA_CPP=FOLDER PYTHONPATH=tests/e2e python tests/reference/check_converter.py [NAME...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import checkpoints
import numpy as np
from record import load_in_llama_cpp

# The logits have a standard deviation of about 2.5.
TOLERANCE = 0.02
# These use what llama.cpp does otherwise than the model's own code; docs/models.md has the list.
DIFFERENT = ["deepseek-v2", "gemma2", "gpt-oss", "olmo3", "phi3", "smollm3"]


def largest_error(name: str) -> float:
    recording = checkpoints.load_recording(name)
    with tempfile.TemporaryDirectory() as folder:
        model = load_in_llama_cpp(checkpoints.write_checkpoint(name, Path(folder)), "f32")
        return float(np.abs(recording.sample(model(recording.tokens)) - recording.logits).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in checkpoints.ALL_SPECS if name not in DIFFERENT])
    errors = {name: largest_error(name) for name in parser.parse_args().names}
    for name, error in errors.items():
        print(f"{name:15} {error:.5f}")
    sys.exit(not all(error <= TOLERANCE for error in errors.values()))


if __name__ == "__main__":
    main()
