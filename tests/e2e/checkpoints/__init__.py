"""Tiny Hugging Face checkpoints with random weights, and the logits that another implementation gave for them.

A checkpoint depends only on its name. After changing one, run tests/reference/record.py again.
"""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .decoders import DECODERS, add_decoder
from .families import FAMILIES
from .files import Floats, Json, Tensors, write_json, write_safetensors, write_weights
from .specs import ALL_SPECS, HYBRID_NAMES, HYBRID_SPECS, NAMES, SPECS, THOROUGH_NAMES, VOCABULARY, Spec
from .vocabularies import CHAT_TEMPLATE, CORPUS, write_tokenizer
from .weights import Weights

__all__ = [
    "ALL_SPECS",
    "CHAT_TEMPLATE",
    "CORPUS",
    "HYBRID_NAMES",
    "HYBRID_SPECS",
    "NAMES",
    "REAL_MODELS",
    "REFERENCE",
    "SPECS",
    "THOROUGH_NAMES",
    "VOCABULARY",
    "Floats",
    "Json",
    "Recording",
    "Spec",
    "Tensors",
    "load_recording",
    "make_weights",
    "weights_checksum",
    "write_checkpoint",
    "write_json",
    "write_safetensors",
    "write_weights",
]

REFERENCE = Path(__file__).resolve().parents[2] / "reference"

# The name of each recording of real weights, and its repository.
REAL_MODELS = {"gpt2-124m": "openai-community/gpt2", "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct"}


def make_weights(name: str) -> Tensors:
    """Named as in a checkpoint with no vision tower."""
    config = ALL_SPECS[name].config
    weights = Weights(np.random.RandomState(zlib.crc32(name.encode())))
    (DECODERS | FAMILIES).get(config["model_type"], add_decoder)(weights, config)
    return weights.tensors


def beside_vision_tower(tensors: Tensors, prefix: str) -> Tensors:
    outer = "language_model." if prefix.startswith("language_model.") else ""
    moved = {
        prefix + name.removeprefix("model.") if name.startswith("model.") else outer + name: values
        for name, values in tensors.items()
    }
    return {**moved, ("" if outer else "model.") + "vision_tower.patch_embed.weight": np.ones((4, 3, 2, 2), np.float32)}


def write_checkpoint(name: str, folder: Path, tensors: Tensors | None = None, text_only: bool = False) -> Path:
    """Writes the checkpoint `name`, one of ALL_SPECS, and returns `folder`. `tensors` replace its own."""
    spec = ALL_SPECS[name]
    folder.mkdir(parents=True, exist_ok=True)
    config = {**spec.config, **write_tokenizer(folder, spec.tokenizer)}
    tensors = tensors or make_weights(name)
    if spec.wrapper and not text_only:
        config = {"model_type": spec.wrapper, "text_config": config, "vision_config": spec.tower or {"hidden_size": 4}}
        tensors = beside_vision_tower(tensors, spec.prefix)
    write_json(folder / "config.json", config)
    write_weights(folder, tensors, spec.dtype, spec.shards)
    return folder


def weights_checksum(name: str) -> int:
    return zlib.crc32(b"".join(values.tobytes() for values in make_weights(name).values()))


@dataclass(frozen=True)
class Recording:
    """A sample of the logits that Transformers or llama.cpp computes in float32."""

    tokens: list[int]  # the whole input: no BOS is to be added
    ids: NDArray[np.int32]  # [position, sample]; the first in each row is the likeliest next token
    logits: Floats  # of those ids
    text: str  # what `tokens` spell, for a real model
    checksum: int  # of the weights, for a tiny model

    def sample(self, all_logits: Floats) -> Floats:
        """The same sample of another engine's [position, token] logits."""
        return np.take_along_axis(all_logits, self.ids, axis=1)


def load_recording(name: str) -> Recording:
    """`name` is in ALL_SPECS or REAL_MODELS, or is llama_cpp/ and the name of a recipe in tests/support/recipes."""
    with np.load(REFERENCE / f"{name}.npz") as file:
        return Recording(file["tokens"].tolist(), file["ids"], file["logits"], str(file["text"]), int(file["checksum"]))
