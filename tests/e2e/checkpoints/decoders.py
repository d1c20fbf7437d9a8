"""The tensors of Llama and of the families that keep its names."""

from collections.abc import Callable

from .files import Json
from .weights import NAMED, NUMBERED, Weights


def add_decoder(weights: Weights, config: Json) -> None:
    kind, width, ffn = config["model_type"], config["hidden_size"], config["intermediate_size"]
    for _, at in weights.stack(config):
        weights.norm(f"{at}.input_layernorm", width)
        weights.attention(f"{at}.self_attn", config, "norm" if kind.startswith("qwen3") else "", bias=kind == "qwen2")
        weights.norm(f"{at}.post_attention_layernorm", width)
        if kind == "mixtral":
            weights.linear(f"{at}.block_sparse_moe.gate", width, config["num_local_experts"])
            weights.experts(f"{at}.block_sparse_moe", config["num_local_experts"], width, ffn, NUMBERED)
        elif kind == "qwen3_moe":
            weights.linear(f"{at}.mlp.gate", width, config["num_experts"])
            weights.experts(f"{at}.mlp", config["num_experts"], width, config["moe_intermediate_size"])
        elif kind == "qwen3_vl_moe_text":
            count, size = config["num_experts"], config["moe_intermediate_size"]
            weights.linear(f"{at}.mlp.gate", width, count)
            weights.add(f"{at}.mlp.experts.gate_up_proj", (count, width, 2 * size), width**-0.5)
            weights.add(f"{at}.mlp.experts.down_proj", (count, size, width), size**-0.5)
        else:
            weights.ffn(f"{at}.mlp", width, ffn)
        if config.get("attention_bias"):
            weights.biases(f"{at}.self_attn", "q_proj", "k_proj", "v_proj", "o_proj")
        if config.get("mlp_bias"):
            weights.biases(f"{at}.mlp", *NAMED)


def add_mla(weights: Weights, at: str, config: Json) -> None:
    width, heads, rank = config["hidden_size"], config["num_attention_heads"], config["kv_lora_rank"]
    own, shared, value = config["qk_nope_head_dim"], config["qk_rope_head_dim"], config["v_head_dim"]
    if query_rank := config.get("q_lora_rank"):
        weights.linear(f"{at}.q_a_proj", width, query_rank)
        weights.norm(f"{at}.q_a_layernorm", query_rank)
        weights.linear(f"{at}.q_b_proj", query_rank, heads * (own + shared))
    else:
        weights.linear(f"{at}.q_proj", width, heads * (own + shared))
    weights.linear(f"{at}.kv_a_proj_with_mqa", width, rank + shared)
    weights.norm(f"{at}.kv_a_layernorm", rank)
    weights.linear(f"{at}.kv_b_proj", rank, heads * (own + value))
    if config.get("mla_use_output_gate"):
        weights.linear(f"{at}.g_proj", width, heads * value)
    weights.linear(f"{at}.o_proj", heads * value, width)


def add_deepseek(weights: Weights, config: Json) -> None:
    width, count, size = config["hidden_size"], config["n_routed_experts"], config["moe_intermediate_size"]
    for layer, at in weights.two_norm_stack(config):
        if "kv_lora_rank" in config:
            add_mla(weights, f"{at}.self_attn", config)
        else:
            weights.attention(f"{at}.self_attn", config, "norm", bias=True)
        if layer < config["first_k_dense_replace"]:
            weights.ffn(f"{at}.mlp", width, config["intermediate_size"])
            continue
        has_softmax = config["model_type"] in ("deepseek_v2", "mistral4")
        (weights.linear if has_softmax else weights.router)(f"{at}.mlp.gate", width, count)
        (weights.joined_experts if config["model_type"] == "mistral4" else weights.experts)(
            f"{at}.mlp", count, width, size
        )
        weights.ffn(f"{at}.mlp.shared_experts", width, size * config["n_shared_experts"])


def add_gpt_oss(weights: Weights, config: Json) -> None:
    width, count, size = config["hidden_size"], config["num_local_experts"], config["intermediate_size"]
    for _, at in weights.two_norm_stack(config):
        weights.attention(f"{at}.self_attn", config, bias=True)
        weights.biases(f"{at}.self_attn", "o_proj")
        weights.add(f"{at}.self_attn.sinks", (config["num_attention_heads"],), 1.5, mean=2.0)
        weights.linear(f"{at}.mlp.router", width, count, bias=True)
        weights.add(f"{at}.mlp.experts.gate_up_proj", (count, width, 2 * size), width**-0.5)
        weights.add(f"{at}.mlp.experts.gate_up_proj_bias", (count, 2 * size), 4.0)  # some reach the clamps
        weights.add(f"{at}.mlp.experts.down_proj", (count, size, width), size**-0.5 / 8)
        weights.add(f"{at}.mlp.experts.down_proj_bias", (count, width), 0.5)


def add_fused(weights: Weights, config: Json) -> None:
    """Phi-3 and GLM-4."""
    width, size = config["hidden_size"], config["intermediate_size"]
    for _, at in weights.two_norm_stack(config):
        if config["model_type"] == "phi3":
            keys = width // config["num_attention_heads"] * config["num_key_value_heads"]
            weights.linear(f"{at}.self_attn.qkv_proj", width, width + 2 * keys)
            weights.linear(f"{at}.self_attn.o_proj", width, width)
        else:
            weights.attention(f"{at}.self_attn", config, bias=True)
            weights.norm(f"{at}.post_self_attn_layernorm", width)
            weights.norm(f"{at}.post_mlp_layernorm", width)
        weights.linear(f"{at}.mlp.gate_up_proj", width, 2 * size)
        weights.linear(f"{at}.mlp.down_proj", size, width)


def add_attention_normed_across_heads(weights: Weights, at: str, config: Json) -> None:
    weights.attention(at, config)
    for part in "qk":
        weights.norm(f"{at}.{part}_norm", len(weights.tensors[f"{at}.{part}_proj.weight"]))


def add_olmo2(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    for _, at in weights.stack(config):
        add_attention_normed_across_heads(weights, f"{at}.self_attn", config)
        weights.norm(f"{at}.post_attention_layernorm", width)
        weights.ffn(f"{at}.mlp", width, config["intermediate_size"])
        weights.norm(f"{at}.post_feedforward_layernorm", width)


def add_minimax_m2(weights: Weights, config: Json) -> None:
    width, count = config["hidden_size"], config["num_local_experts"]
    for _, at in weights.two_norm_stack(config):
        add_attention_normed_across_heads(weights, f"{at}.self_attn", config)
        weights.linear(f"{at}.block_sparse_moe.gate", width, count)
        weights.add(f"{at}.block_sparse_moe.e_score_correction_bias", (count,), 0.1)
        weights.experts(f"{at}.block_sparse_moe", count, width, config["intermediate_size"], NUMBERED)


def add_laguna(weights: Weights, config: Json) -> None:
    width, count = config["hidden_size"], config["num_experts"]
    for layer, at in weights.two_norm_stack(config):
        heads = config["num_attention_heads_per_layer"][layer]
        weights.attention(f"{at}.self_attn", {**config, "num_attention_heads": heads}, "norm")
        weights.linear(f"{at}.self_attn.g_proj", width, heads)
        if config["mlp_layer_types"][layer] == "dense":
            weights.ffn(f"{at}.mlp", width, config["intermediate_size"])
            continue
        weights.linear(f"{at}.mlp.gate", width, count)
        weights.add(f"{at}.mlp.experts.e_score_correction_bias", (count,), 0.1)
        weights.experts(f"{at}.mlp", count, width, config["moe_intermediate_size"])
        weights.ffn(f"{at}.mlp.shared_expert", width, config["shared_expert_intermediate_size"])


# By model_type. Those that are in no table are made by add_decoder.
DECODERS: dict[str, Callable[[Weights, Json], None]] = {
    "deepseek_v2": add_deepseek,
    "deepseek_v3": add_deepseek,
    "glm4": add_fused,
    "glm4_moe": add_deepseek,
    "glm4_moe_lite": add_deepseek,
    "gpt_oss": add_gpt_oss,
    "laguna": add_laguna,
    "minimax_m2": add_minimax_m2,
    "mistral4": add_deepseek,
    "olmo2": add_olmo2,
    "olmo3": add_olmo2,
    "phi3": add_fused,
}
