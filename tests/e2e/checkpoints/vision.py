"""Tiny models that take pictures, with random weights. After changing one, run tests/reference/record_pictures.py."""

import json
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import make_weights
from .files import Json, write_json, write_safetensors
from .specs import ALL_SPECS
from .vocabularies import added_token, write_tokenizer
from .weights import Weights

WIDTH = 32
HIDDEN = 40
LAYERS = 3
PATCH = 4
REAL = "smolvlm-256m"
REAL_VISION_MODELS = {REAL: "HuggingFaceTB/SmolVLM-256M-Instruct"}

# A chat is a list of texts and of pictures' sizes. These are cut into tiles, enlarged and shrunk.
Chat = list[str | tuple[int, int]]
CHATS: list[Chat] = [
    [(150, 97), "what does the miller grind"],
    ["the stone", (13, 21), (64, 300), "and the wheel"],
]
REAL_CHATS: list[Chat] = [[(640, 150), "What color is the circle?"]]

TOWER = {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "patch_size": PATCH}
LAYERED = {**TOWER, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
COLORS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.5, 0.4]}
GRID = [(row, column) for row in range(1, 5) for column in range(1, 5)]


def drawing(width: int, height: int, tint: int = 0) -> NDArray[np.uint8]:
    """A red circle and a blue square on a pale, rippled ground."""
    y, x = np.mgrid[:height, :width]
    pixels = np.stack([200 + (x * 7 + y * 3 * color + tint) % 56 for color in range(3)], axis=-1)
    radius = min(width, height) // 3
    pixels[(x - width // 4) ** 2 + (y - height // 2) ** 2 < radius**2] = (220, 20, 30)
    pixels[np.maximum(abs(x - 3 * width // 4), abs(y - height // 2)) < radius // 2] = (20, 40, 210)
    return pixels.astype(np.uint8)


def add_siglip(weights: Weights, start: str, positions: int, kernel: tuple[int, ...]) -> None:
    weights.add(f"{start}embeddings.patch_embedding.weight", (WIDTH, *kernel), 0.15)
    weights.add(f"{start}embeddings.patch_embedding.bias", (WIDTH,), 0.5)
    weights.add(f"{start}embeddings.position_embedding.weight", (positions, WIDTH), 1)
    for layer in (f"{start}encoder.layers.{index}" for index in range(LAYERS)):
        for matrix in ("q", "k", "v", "out"):
            weights.linear(f"{layer}.self_attn.{matrix}_proj", WIDTH, WIDTH, bias=True)
        weights.linear(f"{layer}.mlp.fc1", WIDTH, HIDDEN, bias=True)
        weights.linear(f"{layer}.mlp.fc2", HIDDEN, WIDTH, bias=True)
        for norm in (1, 2):
            weights.norm(f"{layer}.layer_norm{norm}", WIDTH, bias=True)
    weights.norm(f"{start}post_layernorm", WIDTH, bias=True)


# Each adds its tower, and returns its config.json, its image processor, and its tokens by role.
def smolvlm(weights: Weights, text_width: int) -> tuple[Json, Json, Json]:
    add_siglip(weights, "model.vision_model.", 16, (3, PATCH, PATCH))
    weights.linear("model.connector.modality_projection.proj", 4 * WIDTH, text_width)
    config = {"model_type": "idefics3", "scale_factor": 2, "vision_config": {**LAYERED, "image_size": 16}}
    processor = {"size": {"longest_edge": 48}, "max_image_size": {"longest_edge": 16}, **COLORS}
    tokens = {"image": "<image>", "fake": "<fake_token_around_image>", "whole": "<global-img>"}
    return config, processor, tokens | {f"at_{row}{column}": f"<row_{row}_col_{column}>" for row, column in GRID}


def gemma3(weights: Weights, text_width: int) -> tuple[Json, Json, Json]:
    add_siglip(weights, "model.vision_tower.vision_model.", 144, (3, PATCH, PATCH))
    weights.add("model.multi_modal_projector.mm_soft_emb_norm.weight", (WIDTH,), 0.25)
    weights.add("model.multi_modal_projector.mm_input_projection_weight", (WIDTH, text_width), 0.3)
    tower = {**LAYERED, "image_size": 48, "vision_use_head": False}
    config = {"model_type": "gemma3", "mm_tokens_per_image": 36, "vision_config": tower}
    tokens = {"image": "<image_soft_token>", "boi": "<start_of_image>", "eoi": "<end_of_image>"}
    return config, {"size": {"height": 48, "width": 48}, **COLORS}, tokens


def gemma4(weights: Weights, text_width: int) -> tuple[Json, Json, Json]:
    start = "model.vision_tower."
    weights.linear(f"{start}patch_embedder.input_proj", 3 * PATCH**2, WIDTH)
    weights.add(f"{start}patch_embedder.position_embedding_table", (2, 256, WIDTH), 0.5)
    matrices = {f"self_attn.{name}": (WIDTH, WIDTH) for name in "qkvo"}
    matrices |= {"mlp.gate": (WIDTH, HIDDEN), "mlp.up": (WIDTH, HIDDEN), "mlp.down": (HIDDEN, WIDTH)}
    for layer in (f"{start}encoder.layers.{index}" for index in range(LAYERS)):
        for name, sizes in matrices.items():
            weights.linear(f"{layer}.{name}_proj.linear", *sizes)
            for bound, mean in {"input_min": -1.5, "input_max": 2, "output_min": -2, "output_max": 1.5}.items():
                weights.add(f"{layer}.{name}_proj.{bound}", (1,), 0.2, mean)
                weights.tensors[f"{layer}.{name}_proj.{bound}"].shape = ()
        for norm in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
            weights.norm(f"{layer}.{norm}_layernorm", WIDTH)
        for name in "qk":
            weights.add(f"{layer}.self_attn.{name}_norm.weight", (WIDTH // 2,), 0.15, 0.6)
    weights.add(f"{start}std_bias", (WIDTH,), 4)
    weights.add(f"{start}std_scale", (WIDTH,), 0.25, 1)
    weights.linear("model.embed_vision.embedding_projection", WIDTH, text_width)
    tower = {**LAYERED, "num_key_value_heads": 2, "head_dim": WIDTH // 2, "position_embedding_size": 256}
    config = {"model_type": "gemma4", "vision_config": tower | {"use_clipped_linears": True, "standardize": True}}
    tokens = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>"}
    return config, {"patch_size": PATCH, "max_soft_tokens": 70}, tokens


def qwen(weights: Weights, text_width: int, model_type: str = "qwen3_vl") -> tuple[Json, Json, Json]:
    start = "model.visual."
    taps = [1] if model_type == "qwen3_vl" else []
    weights.add(f"{start}patch_embed.proj.weight", (WIDTH, 3, 2, PATCH, PATCH), 0.1)
    weights.add(f"{start}patch_embed.proj.bias", (WIDTH,), 0.5)
    weights.add(f"{start}pos_embed.weight", (25, WIDTH), 1)
    matrices = {"attn.qkv": (WIDTH, 3 * WIDTH), "attn.proj": (WIDTH, WIDTH)}
    matrices |= {"mlp.linear_fc1": (WIDTH, HIDDEN), "mlp.linear_fc2": (HIDDEN, WIDTH)}
    for layer in (f"{start}blocks.{index}" for index in range(LAYERS)):
        for name, sizes in matrices.items():
            weights.linear(f"{layer}.{name}", *sizes, bias=True)
        for norm in (1, 2):
            weights.norm(f"{layer}.norm{norm}", WIDTH, bias=True)
    for merger, normed in [("merger", WIDTH), ("deepstack_merger_list.0", 4 * WIDTH)][: 1 + len(taps)]:
        weights.norm(f"{start}{merger}.norm", normed, bias=True)
        weights.linear(f"{start}{merger}.linear_fc1", 4 * WIDTH, 4 * WIDTH, bias=True)
        weights.linear(f"{start}{merger}.linear_fc2", 4 * WIDTH, text_width, bias=True)
    tower = {**TOWER, "depth": LAYERS, "num_heads": 2, "num_position_embeddings": 25, "out_hidden_size": text_width}
    config = {"model_type": model_type, "vision_config": tower | {"deepstack_visual_indexes": taps}}
    processor = {"patch_size": PATCH, "size": {"shortest_edge": 10 * 64, "longest_edge": 60 * 64}, **COLORS}
    return config, processor, {"image": "<|image_pad|>", "vision_start": "<|vision_start|>", "end": "<|vision_end|>"}


def lfm2(weights: Weights, text_width: int) -> tuple[Json, Json, Json]:
    add_siglip(weights, "model.vision_tower.vision_model.", 36, (3 * PATCH**2,))
    weights.norm("model.multi_modal_projector.layer_norm", 4 * WIDTH, bias=True)
    weights.linear("model.multi_modal_projector.linear_1", 4 * WIDTH, 64, bias=True)
    weights.linear("model.multi_modal_projector.linear_2", 64, text_width, bias=True)
    tower = {**LAYERED, "model_type": "siglip2_vision_model", "num_patches": 36, "vision_use_head": False}
    config = {"model_type": "lfm2_vl", "projector_hidden_size": 64, "vision_config": tower}
    processor = {"encoder_patch_size": PATCH, "tile_size": 32, "max_tiles": 4, **COLORS}
    processor |= {"min_image_tokens": 8, "max_image_tokens": 16}
    tokens = {"image": "<image>", "start": "<|image_start|>", "end": "<|image_end|>", "small": "<|img_thumbnail|>"}
    return config, processor, tokens | {f"at_{row}{column}": f"<|img_row_{row}_col_{column}|>" for row, column in GRID}


# The language model's name in ALL_SPECS, and the tower.
VISION_MODELS = {
    "smolvlm": ("smollm", smolvlm),
    "gemma3": ("gemma3-vision", gemma3),
    "gemma4": ("gemma4", gemma4),
    "gemma4-large": ("gemma4-moe", gemma4),
    "qwen3vl": ("qwen3vl", qwen),
    "qwen35": ("qwen35", lambda weights, width: qwen(weights, width, "qwen3_5")),
    "lfm2vl": ("lfm2", lfm2),
}


def add_tokens(folder: Path, texts: list[str]) -> dict[str, int]:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    first = 1 + max(len(tokenizer["model"]["vocab"]) - 1, *(token["id"] for token in tokenizer["added_tokens"]))
    ids = {text: first + index for index, text in enumerate(texts)}
    tokenizer["added_tokens"] += [added_token(text, index) for text, index in ids.items()]
    write_json(folder / "tokenizer.json", tokenizer)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    if isinstance(settings["bos_token"], dict):  # a form that Transformers no longer reads
        write_json(folder / "tokenizer_config.json", settings | {"bos_token": settings["bos_token"]["content"]})
    return ids


def write_vision_model(name: str, parent: Path) -> Path:
    text_name, add_tower = VISION_MODELS[name]
    spec = ALL_SPECS[text_name]
    folder = parent / name
    folder.mkdir()
    text = {**spec.config, **write_tokenizer(folder, spec.tokenizer)}
    if name == "gemma4-large":
        text["use_bidirectional_attention"] = "vision"
    weights = Weights(np.random.RandomState(zlib.crc32(name.encode())))
    config, processor, tokens = add_tower(weights, text["hidden_size"])
    ids = add_tokens(folder, list(tokens.values()))
    config |= {f"{role}_token_id": ids[token] for role, token in tokens.items() if not role.startswith("at_")}
    config |= {"text_config": text, "tie_word_embeddings": text.get("tie_word_embeddings", True)}
    start = "model.text_model." if name == "smolvlm" else "model.language_model."
    language = {key.replace("model.", start, 1): values for key, values in make_weights(text_name).items()}
    write_json(folder / "config.json", config)
    write_json(folder / "preprocessor_config.json", processor)
    write_safetensors(folder / "model.safetensors", weights.tensors | language, "BF16")
    return folder
