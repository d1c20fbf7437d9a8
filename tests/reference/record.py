"""Records logits from other implementations, so that the tests have an outside reference without needing them.

pip install numpy gguf torch transformers
LLAMA_CPP=FOLDER PYTHONPATH=tests/e2e python tests/reference/record.py [NAME...]

Every recording comes from Transformers except kimi-k3, a family that it lacks. That one comes from llama.cpp, run on
the F32 file that `quern convert` writes, so it checks Quern's engine but not its converter.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import checkpoints
import numpy as np
import programs
from checkpoints import Floats, Tensors
from libllama import logits_in_llama_cpp
from numpy.typing import NDArray

Model = Callable[[list[int]], Floats]

FROM_LLAMA_CPP = ["kimi-k3"]
POSITIONS = 70
SAMPLES = 12
TEXT = (
    "A quern is a pair of stones for grinding grain by hand. The upper stone turns on the lower one, and flour "
    "falls from the rim. In 1850, a family's daily bread took about 2 hours of this work.\n\n"
    "def grind(grain):\n    return [seed.crush() for seed in grain]  # café"
)


def load_in_transformers(source: str, with_tower: bool = False) -> Model:
    import torch
    import transformers

    kind = transformers.AutoModelForImageTextToText if with_tower else transformers.AutoModelForCausalLM
    if transformers.AutoConfig.from_pretrained(source).model_type == "mistral4":  # which that class does not know
        kind = transformers.Mistral4ForCausalLM
    model, report = kind.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    # Transformers would fill in a missing tensor at random.
    missing = [name for name in report["missing_keys"] if not with_tower or "language_model" in name or "head" in name]
    if missing:
        raise ValueError(f"{source} lacks {missing}")
    model.requires_grad_(False)
    return lambda tokens: np.asarray(model(torch.tensor([tokens])).logits[0], dtype=np.float32)


def load_in_llama_cpp(folder: Path, weight_type: str = "f32") -> Model:
    file = folder / "model.gguf"
    programs.quern("convert", folder, "-o", file, "--outtype", weight_type)
    return lambda tokens: logits_in_llama_cpp(file, tokens)


def load_tiny(name: str, tensors: Tensors, parent: str) -> Model:
    folder = Path(tempfile.mkdtemp(dir=parent))
    if name in FROM_LLAMA_CPP:
        return load_in_llama_cpp(checkpoints.write_checkpoint(name, folder, tensors))
    with_tower = checkpoints.ALL_SPECS[name].tower is not None
    return load_in_transformers(str(checkpoints.write_checkpoint(name, folder, tensors, not with_tower)), with_tower)


def nudged(tensors: Tensors, random: np.random.RandomState) -> Tensors:
    """Moves some of the embeddings' weights by one step of BF16: several times the error of an engine that uses F16."""
    name = next(iter(tensors))
    bits = tensors[name].view(np.uint32)
    return {**tensors, name: np.where(random.rand(*bits.shape) < 0.15, bits ^ 0x10000, bits).view(np.float32)}


def avoid_close_routes(model: Model, neighbours: list[Model], tokens: list[int], random: np.random.RandomState) -> None:
    """Where two experts nearly tie, rounding picks between them, and correct engines differ. So this replaces each
    token at which the logits of a slightly different model jump."""
    for _ in range(4 * POSITIONS):
        logits = model(tokens)
        moves = np.max([np.abs(other(tokens) - logits).max(axis=1) for other in neighbours], axis=0)
        jumps = np.flatnonzero(moves > 3 * np.quantile(moves, 0.25))
        if jumps.size == 0:
            return
        tokens[jumps[0]] = random.randint(checkpoints.VOCABULARY)
    raise ValueError("found no prompt that is free of close routes")


def save(
    name: str, tokens: list[int], logits: Floats, ids: NDArray[np.intp], text: str = "", checksum: int = 0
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
    random = np.random.RandomState(0)
    tokens = random.randint(0, checkpoints.VOCABULARY, POSITIONS).tolist()
    tensors = checkpoints.make_weights(name)
    with tempfile.TemporaryDirectory() as folder:
        model = load_tiny(name, tensors, folder)
        if any(".experts." in tensor or "_moe." in tensor for tensor in tensors):
            neighbours = [load_tiny(name, nudged(tensors, random), folder) for _ in range(6)]
            avoid_close_routes(model, neighbours, tokens, random)
        logits = model(tokens)
    runs = np.arange(POSITIONS * (SAMPLES - 1)).reshape(POSITIONS, -1) % checkpoints.VOCABULARY
    ids = np.column_stack([logits.argmax(axis=1), runs])
    save(name, tokens, logits, ids, checksum=checkpoints.weights_checksum(name))


def record_real(name: str) -> None:
    """Keeps each position's best tokens."""
    from transformers import AutoTokenizer

    repo = checkpoints.REAL_MODELS[name]
    tokens = AutoTokenizer.from_pretrained(repo)(TEXT)["input_ids"]
    logits = load_in_transformers(repo)(tokens)
    save(name, tokens, logits, np.argsort(-logits, axis=1)[:, :SAMPLES], text=TEXT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*checkpoints.ALL_SPECS, *checkpoints.REAL_MODELS])
    for name in parser.parse_args().names:
        (record_real if name in checkpoints.REAL_MODELS else record_tiny)(name)
        print("recorded", name)


if __name__ == "__main__":
    main()
