"""PEFT folders with random weights. After changing one, run tests/reference/record_adapters.py."""

import re
from pathlib import Path

import numpy as np

from . import make_weights
from .files import Json, write_json, write_safetensors
from .weights import Weights

TOKENS = [5, 77, 130, 9, 200, 41, 41, 18]
DENSE = r"self_attn\.(q|k|v|o|qkv)_proj|mlp\.(gate|up|down|gate_up)_proj"
# For each checkpoint: the ends of the names of the modules that change, and more settings.
ADAPTERS: dict[str, tuple[str, Json]] = {
    "llama3": (DENSE, {"alpha_pattern": {"v_proj": 3, "layers.1.mlp.up_proj": 20}}),
    "llama2": (DENSE + "|embed_tokens|lm_head", {}),
    "qwen3": (DENSE, {"use_rslora": True}),
    "gemma3": (DENSE + "|embed_tokens", {}),
    "granite": (DENSE, {}),
    "phi3": (DENSE, {}),
    "gpt2": ("c_attn|c_proj|c_fc", {"fan_in_fan_out": True}),
    "lfm2": (r"(q|k|v|in|out)_proj|w[123]", {}),
    "qwen35": (DENSE + "|in_proj_(qkv|z|a|b)|out_proj", {}),
}


def write_adapter(name: str, folder: Path, seed: int = 0, rank: int = 4) -> Path:
    modules, settings = ADAPTERS[name]
    weights = Weights(np.random.RandomState(seed))
    targets = []
    for tensor, values in make_weights(name).items():
        if not re.search(rf"(^|\.)({modules})\.weight$", tensor) or tensor.startswith("mtp."):
            continue
        module = tensor.removesuffix(".weight")
        targets.append(module := module if name != "gpt2" else "transformer." + module.removeprefix("transformer."))
        is_table = module.endswith("embed_tokens")
        outputs, inputs = values.shape[::-1] if is_table or name == "gpt2" else values.shape
        half = f"base_model.model.{module}.lora_" + ("embedding_{}" if is_table else "{}.weight")
        weights.add(half.format("A"), (rank, inputs), 0.1 if is_table else inputs**-0.5)
        weights.add(half.format("B"), (outputs, rank), 0.1)
    folder.mkdir(parents=True)
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": 6, "target_modules": targets, **settings}
    write_json(folder / "adapter_config.json", config)
    write_safetensors(folder / "adapter_model.safetensors", weights.tensors, "F32")
    return folder
