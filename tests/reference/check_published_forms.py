"""Runs the files that llama.cpp's own converter writes, which are the ones that people download.

For each entry below, Transformers makes a tiny random model and saves it, llama.cpp converts that, and the largest
difference from Transformers' logits is printed for Quern and for llama.cpp.

pip install numpy torch transformers sentencepiece pyyaml
LLAMA_CPP=FOLDER PYTHONPATH=tests/e2e:FOLDER:FOLDER/gguf-py python tests/reference/check_published_forms.py [NAME...]
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import checkpoints
import conversion
import numpy as np
import torch
import transformers
from checkpoints import Json
from checkpoints.specs import (
    EXPERTS,
    FEW_EXPERTS,
    VOCABULARY,
    deepseek,
    hybrid,
    latent,
    layer_types,
    windowed,
    without,
    yarn,
)
from libllama import logits_in_llama_cpp
from model_files import ModelFile, logits_of
from record import POSITIONS
from record_llama_cpp import LENGTHS

import gguf

# Where two experts or two of an indexer's scores nearly tie, rounding picks between them. These need another prompt.
SEEDS = {"deepseek32": 2, "deepseek4": 5}
TOLERANCE = 0.02


def plain(model_type: str, layers: int = 2, **more: Any) -> Json:
    return hybrid(model_type, layers, pad_token_id=None) | more


def layer_normed(model_type: str, layers: int = 2, **more: Any) -> Json:
    return without(plain(model_type, layers, **more), "rms_norm_eps")


MHA = {"num_key_value_heads": 4}
TIED = {"tie_word_embeddings": True}
SMALL = {"vocab_size": VOCABULARY, "hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
FALCON = {"model_type": "falcon", **SMALL}
DYNAMIC_ROPE = {"rope_type": "dynamic", "alpha": 1000.0, "factor": 1.0, "rope_theta": 1e4}
HUNYUAN = {"head_dim": 32, "rope_parameters": DYNAMIC_ROPE, "max_position_embeddings": 32768, **TIED}
WIDE_HEAD = {"head_dim": 128, "num_attention_heads": 1, "num_key_value_heads": 1}  # the converter insists
DBRX = {
    "model_type": "dbrx",
    "vocab_size": VOCABULARY,
    "d_model": 128,
    "n_heads": 4,
    "n_layers": 2,
    "attn_config": {"clip_qkv": 1.5, "kv_n_heads": 2, "rope_theta": 1e4},
    "ffn_config": {"ffn_hidden_size": 96, "moe_num_experts": 4, "moe_top_k": 2},
}
MAMBA2 = {"model_type": "mamba2", "num_heads": 8, "head_dim": 32, "state_size": 16, "n_groups": 2, "chunk_size": 16}
INDEXER = {"index_topk": 24, "index_head_dim": 64, "index_n_heads": 8, "pad_token_id": None}
SPARSE = {"scoring_func": "sigmoid", **INDEXER}
DEEPSEEK4 = plain(
    "deepseek_v4",
    3,
    num_key_value_heads=1,
    head_dim=96,
    qk_rope_head_dim=16,
    q_lora_rank=96,
    o_groups=2,
    o_lora_rank=32,
    compress_ratios=[0, 4, 128],
    num_hash_layers=1,
    sliding_window=24,
    swiglu_limit=1.0,
    n_routed_experts=8,
    num_experts_per_tok=3,
    intermediate_size=64,
    moe_intermediate_size=64,
    rope_scaling=yarn(),
    **INDEXER | {"index_topk": 6},
)
GLM5_NEXT = {
    "model_type": "glm5_next",
    "text_config": latent(
        "glm5_next_text",
        qk_rope_head_dim=0,
        mla_use_nope=True,
        layer_types=layer_types("LF"),
        mlp_layer_types=["dense", "sparse"],
        linear_attn_config={"head_dim": 32, "num_heads": 4, "short_conv_kernel_size": 4, "gate_lower_bound": -5.0},
        index_kpool=4,
        swiglu_limit=1.0,
        **SPARSE,
    ),
    "vision_config": {"depth": 1, "hidden_size": 16, "num_heads": 2, "out_hidden_size": 128},
}
INKLING = plain(
    "inkling2_text",
    4,
    unpadded_vocab_size=VOCABULARY,
    layer_types=["hybrid_sliding", "hybrid"] * 2,
    head_dim=32,
    swa_head_dim=16,
    swa_num_attention_heads=6,
    swa_num_key_value_heads=3,
    sliding_window_size=24,
    rel_extent=40,
    log_scaling_n_floor=16,
    qk_l2_clip_threshold=4.5,
    rel_l2_clip_threshold=4.0,
    n_layers_per_attn_res_block=2,
    n_routed_experts=8,
    num_experts_per_tok=3,
    route_scale=1.5,
)
LOOP = {"core_start": 1, "core_end": 3, "num_passes": 3, "gate_rank": 32, "is_varloop": False}

# The families that Quern does not import. Those that it does are taken from checkpoints.ALL_SPECS.
CONFIGS = {
    "afmoe": windowed("afmoe", "SSSF", head_dim=32, mup_enabled=True, route_scale=1.5, route_norm=True, **EXPERTS),
    "arcee": plain("arcee"),
    "chatglm": plain("glm", head_dim=32),
    "cohere2": layer_normed("cohere2", 4, sliding_window=24, logit_scale=0.75, rotary_pct=1.0, **TIED),
    "command-r": layer_normed("cohere", logit_scale=0.75, **TIED),
    "command-r-plus": layer_normed("cohere", logit_scale=0.75, use_qk_norm=True, **TIED),
    "dbrx": DBRX,
    "deepseek32": latent("deepseek_v32", rope_scaling=yarn(mscale=1.0, mscale_all_dim=1.0), **SPARSE),
    "deepseek4": DEEPSEEK4,
    "dots1": deepseek("dots1", norm_topk_prob=True, scoring_func="sigmoid", sliding_window=None, **MHA),
    "ernie4_5": plain("ernie4_5", head_dim=32, **TIED),
    "ernie4_5-moe": plain("ernie4_5_moe", moe_num_experts=8, moe_k=3, moe_intermediate_size=56, **TIED),
    "exaone": plain("exaone", activation_function="silu"),
    "exaone4": plain("exaone4", sliding_window=None, layer_types=["full_attention"] * 2),
    "exaone4-32b": windowed("exaone4", "SSSF"),
    "exaone-moe": windowed("exaone_moe", "SSSF", scoring_func="sigmoid", **EXPERTS),
    "falcon": {**FALCON, "num_kv_heads": 1},
    "falcon-40b": {**FALCON, "new_decoder_architecture": True, "num_kv_heads": 2},
    "gemma": plain("gemma", head_dim=64, **TIED),
    "glm-dsa": latent("glm_moe_dsa", indexer_types=["full", "shared"], **SPARSE),
    "glm5-next": GLM5_NEXT,
    "gptneox": {"model_type": "gpt_neox", **SMALL, "intermediate_size": 224},
    "hunyuan-dense": plain("hunyuan_v1_dense", **HUNYUAN),
    "hunyuan-moe": plain("hunyuan_v1_moe", num_experts=4, moe_topk=[2, 2], **HUNYUAN | WIDE_HEAD),
    "inkling2": INKLING,
    "inkling2_loop": INKLING
    | {"model_type": "inkling2_loop_text", "n_layers_per_attn_res_block": 1, "loop_config": LOOP},
    "jais2": layer_normed("jais2", **MHA),
    "llama4": plain(
        "llama4_text",
        4,
        head_dim=32,
        intermediate_size_mlp=160,
        interleave_moe_layer_step=2,
        attention_chunk_size=24,
        floor_scale=16,
        **FEW_EXPERTS,
    ),
    "mamba2": {**without(SMALL, "num_attention_heads"), **MAMBA2},
    "nemotron": layer_normed("nemotron"),
    "olmo": layer_normed("olmo", clip_qkv=1.5),
    "olmoe": plain("olmoe", num_experts=8, num_experts_per_tok=3, **MHA),
    "phi2": layer_normed("phi", intermediate_size=512, **MHA),
    "qwen2moe": plain("qwen2_moe", shared_expert_intermediate_size=96, **EXPERTS),
    "seed_oss": plain("seed_oss", head_dim=64),
    "stablelm": layer_normed("stablelm", use_qkv_bias=True),
    "starcoder": {"model_type": "gpt_bigcode", "vocab_size": VOCABULARY, "n_embd": 128, "n_layer": 2, "n_head": 4},
    "starcoder2": layer_normed("starcoder2", sliding_window=24),
}
# Settings of published checkpoints that the converter reads and Transformers does not write.
OLDER_SETTINGS = {
    "deepseek4": DEEPSEEK4 | {"rope_parameters": yarn()},
    "gptneox": {"rotary_pct": 0.25},
    "hunyuan-moe": {"moe_intermediate_size": [224, 224], "num_shared_expert": [1, 1]},
}
# The converter drops these. Quern assumes the values that the real models have.
DROPPED_KEYS = {
    "gemma2": {"attention.scale": 0.25},
    "granitehybrid-dense": {"rope.scaling.finetuned": True},
    "llama4": {"attention.sliding_window": 24, "attention.temperature_length": 16},
    "starcoder2": {"attention.sliding_window": 24},
}


def save_random_model(config: Json, folder: Path) -> Any:
    """Each layer adds about as much as it is given, so a fault in any one of them shows."""
    torch.manual_seed(0)
    settings = transformers.AutoConfig.for_model(**json.loads(json.dumps(config)))
    kind = transformers.AutoModelForImageTextToText if "vision_config" in config else transformers.AutoModelForCausalLM
    model = kind.from_config(settings, attn_implementation="eager").eval()
    model.requires_grad_(False)
    for name, values in model.state_dict().items():
        if name.endswith("tid2eid"):
            values.copy_(torch.rand(len(values), config["n_routed_experts"]).argsort()[:, : values.shape[1]])
        elif values.dim() > 1 and "norm" not in name and "statics" not in name:
            values.normal_(0, (2 if "embed" in name or "head" in name else 1) * values.shape[-1] ** -0.5)
        else:
            values.add_(0.2 * torch.randn_like(values))
    model.save_pretrained(folder)
    return model


def write_float_experts(converter: Any, layer: int, matrix: str, key: Any) -> list[str]:
    """Stands in for a method of DeepSeek V4's converter, which takes only experts in MXFP4."""
    names = [f"layers.{layer}.ffn.experts.{i}.{matrix}.weight" for i in range(converter.hparams["n_routed_experts"])]
    stack = np.stack([converter.model_tensors[name]().numpy() for name in names])
    converter.gguf_writer.add_tensor(converter.format_tensor_name(key, layer), stack)
    return names


def published_name(name: str) -> str:
    """Of a tensor of DeepSeek V4, which Transformers saves under names of its own."""
    for saved, published in {"embed_tokens": "embed", "hc_head.hc_": "hc_head_", "attn.norm": "attn.kv_norm"}.items():
        name = name.replace(saved, published)
    return name.removeprefix("model.")


def convert(folder: Path, settings: Json) -> Path:
    config = json.loads((folder / "config.json").read_text()) | settings
    checkpoints.write_json(folder / "config.json", config)
    kind = conversion.get_model_class(config["architectures"][0])
    kind.no_mtp = True
    kind._write_mxfp4_expert_tensor = write_float_experts
    # It would read the settings through Transformers, which changes those of these families.
    own = {"hparams": config} if config["model_type"] in ("gpt_neox", "nemotron_h", "deepseek_v4") else {}
    converter = kind(folder, gguf.LlamaFileType.ALL_F32, folder / "model.gguf", eager=True, **own)
    if config["model_type"] == "deepseek_v4":
        converter.model_tensors = {published_name(name): read for name, read in converter.model_tensors.items()}
    for each in (converter, getattr(converter, "impl", converter)):
        each.set_vocab = lambda: None
    converter.write()
    return folder / "model.gguf"


def check(name: str, folder: Path) -> bool:
    if name in CONFIGS:
        model = save_random_model(CONFIGS[name], folder)
        path = convert(folder, OLDER_SETTINGS.get(name, {}))
        tokens = np.random.RandomState(SEEDS.get(name, 0)).randint(0, VOCABULARY, LENGTHS.get(name, POSITIONS)).tolist()
        expected = model(torch.tensor([tokens])).logits[0].numpy()
        ids = np.broadcast_to(np.arange(VOCABULARY), expected.shape)
    else:
        spec = checkpoints.ALL_SPECS[name]
        names = transformers.models.auto.modeling_auto
        table = (
            names.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
            if spec.wrapper
            else names.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        )
        checkpoints.write_checkpoint(name, folder)
        path = convert(folder, {"architectures": [table[spec.wrapper or spec.config["model_type"]]]})
        recording = checkpoints.load_recording(name)
        tokens, expected, ids = recording.tokens, recording.logits, recording.ids
    try:
        theirs = logits_in_llama_cpp(path, tokens)
    except RuntimeError:  # it tells some variants by the depth of the real model
        theirs = np.full((len(tokens), VOCABULARY), np.nan)
    if name in DROPPED_KEYS:
        file = ModelFile(path)
        for key, value in DROPPED_KEYS[name].items():
            file.set(f"{file.keys['general.architecture'][0]}.{key}", value)
        path = file.write(folder / "with_keys.gguf")
    errors = [
        np.abs(np.take_along_axis(logits, ids, 1) - expected).max() for logits in (logits_of(path, tokens), theirs)
    ]
    print(f"{name:20} Quern {errors[0]:.4f}  llama.cpp {errors[1]:.4f}  spread {expected.std():.1f}", flush=True)
    return errors[0] <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*CONFIGS, *checkpoints.specs.MORE_SPECS])
    results = []
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            results.append(check(name, Path(folder)))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
