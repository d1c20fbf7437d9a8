"""Records logits from Transformers, so that the tests have an outside reference without needing PyTorch.

pip install torch transformers
PYTHONPATH=tests/e2e python tests/reference/record.py [NAME...]
"""

import argparse
import tempfile
from pathlib import Path

import checkpoints
import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForCausalLM, AutoTokenizer

POSITIONS = 70
SAMPLES = 12
TEXT = (
    "A quern is a pair of stones for grinding grain by hand. The upper stone turns on the lower one, and flour "
    "falls from the rim. In 1850, a family's daily bread took about 2 hours of this work.\n\n"
    "def grind(grain):\n    return [seed.crush() for seed in grain]  # café"
)


def run_model(source: str, tokens: list[int]) -> NDArray[np.float32]:
    model, report = AutoModelForCausalLM.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    # Transformers would fill in a missing tensor at random.
    if report["missing_keys"]:
        raise ValueError(f"{source} lacks {report['missing_keys']}")
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens])).logits[0], dtype=np.float32)


def save(
    name: str, tokens: list[int], logits: NDArray[np.float32], ids: NDArray[np.intp], text: str = "", checksum: int = 0
) -> None:
    np.savez_compressed(
        checkpoints.REFERENCE / f"{name}.npz",
        tokens=np.array(tokens, dtype=np.int32),
        ids=ids.astype(np.int32),
        logits=np.take_along_axis(logits, ids, axis=1),
        text=text,
        checksum=checksum,
    )


def record_tiny(name: str) -> None:
    """Keeps each position's best token and a run of others. Between them the runs cover the whole vocabulary."""
    tokens = np.random.RandomState(0).randint(0, checkpoints.VOCABULARY, POSITIONS).tolist()
    with tempfile.TemporaryDirectory() as folder:
        logits = run_model(str(checkpoints.write_checkpoint(name, Path(folder))), tokens)
    runs = np.arange(POSITIONS * (SAMPLES - 1)).reshape(POSITIONS, -1) % checkpoints.VOCABULARY
    ids = np.column_stack([logits.argmax(axis=1), runs])
    save(name, tokens, logits, ids, checksum=checkpoints.weights_checksum(name))


def record_real(name: str) -> None:
    """Keeps each position's best tokens."""
    repo = checkpoints.REAL_MODELS[name]
    tokens = AutoTokenizer.from_pretrained(repo)(TEXT)["input_ids"]
    logits = run_model(repo, tokens)
    save(name, tokens, logits, np.argsort(-logits, axis=1)[:, :SAMPLES], text=TEXT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*checkpoints.NAMES, *checkpoints.REAL_MODELS])
    for name in parser.parse_args().names:
        (record_real if name in checkpoints.REAL_MODELS else record_tiny)(name)
        print("recorded", name)


if __name__ == "__main__":
    main()
