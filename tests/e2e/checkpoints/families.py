"""The tensors of the families that are not in decoders.py."""

from collections.abc import Callable

import numpy as np

from .decoders import add_mla
from .files import Json
from .specs import VOCABULARY
from .weights import NUMBERED, Weights


def add_gpt2(weights: Weights, config: Json) -> None:
    width = config["n_embd"]
    weights.add("transformer.wte.weight", (VOCABULARY, width), 2 * width**-0.5)
    weights.add("transformer.wpe.weight", (config["n_positions"], width), 2 * width**-0.5)
    matrices = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for layer in range(config["n_layer"]):
        at = f"transformer.h.{layer}"
        weights.norm(f"{at}.ln_1", width, bias=True)
        weights.norm(f"{at}.ln_2", width, bias=True)
        for name, (inputs, outputs) in matrices.items():
            weights.linear(f"{at}.{name}", inputs * width, outputs * width, bias=True, transposed=True)
    weights.norm("transformer.ln_f", width, bias=True)


def add_short_convolution(weights: Weights, at: str, config: Json) -> None:
    width = config["hidden_size"]
    weights.linear(f"{at}.in_proj", width, 3 * width)
    weights.convolution(f"{at}.conv", width, config["conv_L_cache"])
    weights.linear(f"{at}.out_proj", width, width)


def add_lfm2(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    for layer, at in weights.stack(config, "embedding_norm"):
        weights.norm(f"{at}.operator_norm", width)
        if layer in config["full_attn_idxs"] if "full_attn_idxs" in config else config["layer_types"][layer] != "conv":
            weights.attention(f"{at}.self_attn", config, "layernorm", "out_proj")
        else:
            add_short_convolution(weights, f"{at}.conv", config)
        weights.norm(f"{at}.ffn_norm", width)
        if config["model_type"] == "lfm2" or layer < config["num_dense_layers"]:
            weights.ffn(f"{at}.feed_forward", width, config["intermediate_size"], NUMBERED)
        else:
            count = config["num_experts"]
            weights.linear(f"{at}.feed_forward.gate", width, count)
            weights.add(f"{at}.feed_forward.expert_bias", (count,), 0.1)
            weights.experts(f"{at}.feed_forward", count, width, config["moe_intermediate_size"], NUMBERED)


def add_lfm3(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    for layer, at in weights.stack(config, "embedding_norm"):
        for name in ("operator_norm", "post_operator_norm", "ffn_norm", "post_ffn_norm"):
            weights.norm(f"{at}.{name}", width)
        if config["layer_types"][layer] == "conv":
            add_short_convolution(weights, f"{at}.conv", config)
        else:
            weights.attention(f"{at}.self_attn", config, "norm")
            weights.linear(f"{at}.self_attn.gate_proj", width, config["num_attention_heads"])
        weights.ffn(f"{at}.feed_forward", width, config["intermediate_size"], NUMBERED)


def add_delta_net(weights: Weights, at: str, config: Json) -> None:
    width, size, heads = config["hidden_size"], config["linear_key_head_dim"], config["linear_num_value_heads"]
    channels = (2 * config["linear_num_key_heads"] + heads) * size
    parts = {"qkv": channels, "z": heads * size, "a": heads, "b": heads}
    if config["model_type"] == "qwen3_next":
        parts = {"qkvz": channels + heads * size, "ba": 2 * heads}
    for part, outputs in parts.items():
        weights.linear(f"{at}.in_proj_{part}", width, outputs)
    weights.convolution(f"{at}.conv1d", channels, config["linear_conv_kernel_dim"])
    weights.add(f"{at}.dt_bias", (heads,), 1.0)
    weights.add(f"{at}.A_log", (heads,), 1.5, mean=-2.5)  # memories from a token or two to the whole prompt
    weights.add(f"{at}.norm.weight", (size,), 0.25, mean=1.0)
    weights.linear(f"{at}.out_proj", heads * size, width)


def add_qwen_mixer(weights: Weights, at: str, layer: int, config: Json) -> None:
    if (layer + 1) % config.get("full_attention_interval", 4) == 0:
        weights.attention(f"{at}.self_attn", config, "norm", gated=True)
    else:
        add_delta_net(weights, f"{at}.linear_attn", config)


def add_qwen_experts(weights: Weights, at: str, config: Json) -> None:
    width = config["hidden_size"]
    weights.linear(f"{at}.mlp.gate", width, config["num_experts"])
    weights.joined_experts(f"{at}.mlp", config["num_experts"], width, config["moe_intermediate_size"])
    weights.ffn(f"{at}.mlp.shared_expert", width, config["shared_expert_intermediate_size"])
    weights.linear(f"{at}.mlp.shared_expert_gate", width, 1)


def add_qwen35(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    weights.norm_mean = 0
    for layer, at in weights.stack(config):
        weights.norm(f"{at}.input_layernorm", width)
        add_qwen_mixer(weights, at, layer, config)
        weights.norm(f"{at}.post_attention_layernorm", width)
        if "num_experts" in config:
            add_qwen_experts(weights, at, config)
        else:
            weights.ffn(f"{at}.mlp", width, config["intermediate_size"])
    weights.linear("mtp.fc", 2 * width, width)  # a draft block that is not whole is to be left out


def add_stream_mixer(weights: Weights, at: str, config: Json) -> None:
    streams = config["hc_count"] * config["hidden_size"]
    weights.norm(f"{at}.hc_norm", streams)
    weights.linear(f"{at}.input_mix_weight_down", streams, config["hc_lowrank"])
    weights.linear(f"{at}.input_mix_weight_up", config["hc_lowrank"], streams)


def add_ngram_embedding(weights: Weights, at: str, config: Json) -> None:
    """Four heads. Their sizes are the primes from ngram_vocab_size_base on, and the table is padded to 128 rows."""
    width, streams = config["hidden_size"], config["hc_count"] * config["hidden_size"]
    constants = {
        "layer_multipliers": [23703573157769, 20109073645365, 8052911324071],
        "ngram_heads_vocab_sizes": [23, 29, 31, 37],
        "ngram_heads_offsets": [0, 23, 52, 83],
    }
    weights.tensors |= {f"{at}.ple_embedding.{name}": np.array(values, np.int64) for name, values in constants.items()}
    for shard in range(2):
        weights.add(f"{at}.ple_embedding.ngram_embedding.shard_{shard}.weight", (64, width // 4), 1.0)
    weights.linear(f"{at}.key_proj", width, streams)
    weights.linear(f"{at}.value_proj", width, width)
    for name in ("key", "query", "conv"):
        weights.norm(f"{at}.norm_{name}", streams)
    weights.convolution(f"{at}.conv1d", streams, 4)


def add_qwen4_exp(weights: Weights, config: Json) -> None:
    width, head = config["hidden_size"], config["indexer_head_dim"]
    weights.norm_mean = 0
    for layer, at in weights.stack(config):
        for module in (f"{at}.attn_hyper_connection", f"{at}.mlp_hyper_connection"):
            add_stream_mixer(weights, module, config)
            weights.linear(f"{module}.block_inject_weight", config["hc_count"] * width, config["hc_count"])
        add_qwen_mixer(weights, at, layer, config)
        add_qwen_experts(weights, at, config)
        if layer + 1 in config["ple_layer_ids"]:
            add_ngram_embedding(weights, f"{at}.ple", config)
        if config["layer_types"][layer] == "full_attention":
            weights.linear(f"{at}.self_attn.indexer.index_qk_proj", width, (config["indexer_n_heads"] + 1) * head)
            weights.norm(f"{at}.self_attn.indexer.q_layernorm", head)
            weights.norm(f"{at}.self_attn.indexer.k_layernorm", head)
    del weights.tensors["model.norm.weight"]
    add_stream_mixer(weights, "model.hyper_connection_mixer", config)


def add_gemma_norms(weights: Weights, at: str, width: int) -> None:
    for name in ("input", "post_attention", "pre_feedforward", "post_feedforward"):
        weights.norm(f"{at}.{name}_layernorm", width)


def add_gemma3(weights: Weights, config: Json) -> None:
    weights.norm_mean = 0
    for _, at in weights.stack(config):
        add_gemma_norms(weights, at, config["hidden_size"])
        weights.attention(f"{at}.self_attn", config, "" if config["model_type"] == "gemma2" else "norm")
        weights.ffn(f"{at}.mlp", config["hidden_size"], config["intermediate_size"])


def add_muse_glimmer(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    for _, at in weights.stack(config):
        weights.norm_mean = 0
        add_gemma_norms(weights, at, width)
        weights.norm_mean = 1  # as the last norm has it
        weights.attention(f"{at}.self_attn", config)
        weights.linear(f"{at}.self_attn.gate_proj", width, config["num_attention_heads"] * config["head_dim"])
        weights.ffn(f"{at}.mlp", width, config["intermediate_size"])


def add_gemma4_attention(weights: Weights, at: str, config: Json, is_global: bool) -> None:
    """Layers that share another's keys and values get their own too, unused, as in the published checkpoints."""
    own = {**config, "head_dim": config["global_head_dim" if is_global else "head_dim"]}
    keys_are_values = is_global and config.get("attention_k_eq_v")
    if keys_are_values:
        own["num_key_value_heads"] = config["num_global_key_value_heads"]
    weights.attention(at, own, "norm")
    # Scores are not scaled, so this norm is what keeps attention from falling on one token.
    weights.add(f"{at}.q_norm.weight", (own["head_dim"],), 0.05, mean=0.2)
    if keys_are_values:
        del weights.tensors[f"{at}.v_proj.weight"]


def add_gemma4(weights: Weights, config: Json) -> None:
    width, depth, own = config["hidden_size"], config["num_hidden_layers"], config["hidden_size_per_layer_input"]
    for layer, at in weights.stack(config):
        add_gemma_norms(weights, at, width)
        add_gemma4_attention(weights, f"{at}.self_attn", config, config["layer_types"][layer] == "full_attention")
        wide = config.get("use_double_wide_mlp") and layer >= depth - config["num_kv_shared_layers"]
        weights.ffn(f"{at}.mlp", width, config["intermediate_size"] * (2 if wide else 1))
        weights.add(f"{at}.layer_scalar", (1,), 0.1, mean=0.7)
        if own:
            weights.linear(f"{at}.per_layer_input_gate", width, own)
            weights.linear(f"{at}.per_layer_projection", own, width)
            weights.norm(f"{at}.post_per_layer_input_norm", width)
        if config.get("enable_moe_block"):
            count = config["num_experts"]
            weights.linear(f"{at}.router.proj", width, count)
            weights.add(f"{at}.router.scale", (width,), 0.25 * width**0.5, mean=width**0.5)
            weights.add(f"{at}.router.per_expert_scale", (count,), 0.25, mean=1.0)
            weights.joined_experts(at, count, width, config["moe_intermediate_size"])
            for name in ("post_feedforward_layernorm_1", "pre_feedforward_layernorm_2", "post_feedforward_layernorm_2"):
                weights.norm(f"{at}.{name}", width)
    if own:
        weights.add("model.embed_tokens_per_layer.weight", (VOCABULARY, depth * own), own**-0.5)
        weights.linear("model.per_layer_model_projection", width, depth * own)
        weights.norm("model.per_layer_projection_norm", own)


def add_kda(weights: Weights, at: str, config: Json) -> None:
    width, linear = config["hidden_size"], config["linear_attn_config"]
    heads, size = linear["num_heads"], linear["head_dim"]
    for part in "qkv":
        weights.linear(f"{at}.{part}_proj", width, heads * size)
        weights.convolution(f"{at}.{part}_conv1d", heads * size, linear["short_conv_kernel_size"])
    weights.linear(f"{at}.f_a_proj", width, size)
    weights.linear(f"{at}.f_b_proj", size, heads * size)
    weights.add(f"{at}.dt_bias", (heads * size,), 1.5, mean=-3.5)
    weights.linear(f"{at}.b_proj", width, heads)
    if linear.get("use_full_rank_gate"):
        weights.add(f"{at}.A_log", (size,), 0.4)  # K3 pads it, and reads one value for each head
        weights.linear(f"{at}.g_proj", width, heads * size)
    else:
        weights.add(f"{at}.A_log", (1, 1, heads, 1), 0.4)
        weights.linear(f"{at}.g_a_proj", width, size)
        weights.linear(f"{at}.g_b_proj", size, heads * size)
    weights.norm(f"{at}.o_norm", size)
    weights.linear(f"{at}.o_proj", heads * size, width)


def add_kimi_experts(weights: Weights, at: str, config: Json) -> None:
    width, count, size = config["hidden_size"], config["num_experts"], config["moe_intermediate_size"]
    latent = config.get("routed_expert_hidden_size")
    weights.linear(f"{at}.gate", width, count)
    weights.add(f"{at}.gate.e_score_correction_bias", (count,), 0.1)
    weights.experts(at, count, latent or width, size, NUMBERED)
    weights.ffn(f"{at}.shared_experts", width, size * config["num_shared_experts"])
    if latent:
        weights.linear(f"{at}.routed_expert_down_proj", width, latent)
        weights.norm(f"{at}.routed_expert_norm", latent)
        weights.linear(f"{at}.routed_expert_up_proj", latent, width)


def add_kimi(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    scorers = ["model.output_attn_res"]
    for layer, at in weights.stack(config):
        weights.norm(f"{at}.input_layernorm", width)
        attends = layer + 1 in config["linear_attn_config"]["full_attn_layers"]
        (add_mla if attends else add_kda)(weights, f"{at}.self_attn", config)
        weights.norm(f"{at}.post_attention_layernorm", width)
        if layer < config["first_k_dense_replace"]:
            weights.ffn(f"{at}.mlp", width, config["intermediate_size"])
        else:
            add_kimi_experts(weights, f"{at}.block_sparse_moe", config)
        scorers += [f"{at}.self_attention_res", f"{at}.mlp_res"]
    for name in scorers if "attn_res_block_size" in config else []:
        weights.norm(f"{name}_norm", width)
        weights.linear(f"{name}_proj", width, 1)


def add_mamba(weights: Weights, at: str, width: int, heads: int, size: int, group_features: int) -> None:
    channels = heads * size + 2 * group_features
    weights.linear(f"{at}.in_proj", width, heads * size + channels + heads)
    weights.convolution(f"{at}.conv1d", channels, 4)
    weights.add(f"{at}.conv1d.bias", (channels,), 0.25)
    weights.add(f"{at}.dt_bias", (heads,), 1.0, mean=-1.0)
    weights.add(f"{at}.A_log", (heads,), 1.5, mean=-1.5)
    weights.add(f"{at}.D", (heads,), 0.5, mean=1.0)
    weights.norm(f"{at}.norm", heads * size)
    weights.linear(f"{at}.out_proj", heads * size, width)


def add_granite_experts(weights: Weights, config: Json) -> None:
    width, size, count = config["hidden_size"], config["intermediate_size"], config["num_local_experts"]
    for layer, at in weights.two_norm_stack(config):
        if "layer_types" in config and config["layer_types"][layer] == "mamba":
            sizes = config["mamba_n_heads"], config["mamba_d_head"], config["mamba_n_groups"] * config["mamba_d_state"]
            add_mamba(weights, f"{at}.mamba", width, *sizes)
        else:
            weights.attention(f"{at}.self_attn", config)
        if count:
            weights.linear(f"{at}.block_sparse_moe.router.layer", width, count)
            weights.add(f"{at}.block_sparse_moe.input_linear.weight", (count, 2 * size, width), width**-0.5)
            weights.add(f"{at}.block_sparse_moe.output_linear.weight", (count, width, size), size**-0.5)
        if shared := config.get("shared_intermediate_size"):
            weights.linear(f"{at}.shared_mlp.input_linear", width, 2 * shared)
            weights.linear(f"{at}.shared_mlp.output_linear", shared, width)


def add_ungated(weights: Weights, at: str, width: int, size: int) -> None:
    weights.linear(f"{at}.up_proj", width, size)
    weights.linear(f"{at}.down_proj", size, width)


def add_nemotron_h(weights: Weights, config: Json) -> None:
    width = config["hidden_size"]
    for layer, at in weights.stack(config, "norm_f"):
        kind, mixer = config["hybrid_override_pattern"][layer], f"{at}.mixer"
        weights.norm(f"{at}.norm", width)
        if kind == "M":
            sizes = config["mamba_num_heads"], config["mamba_head_dim"], config["n_groups"] * config["ssm_state_size"]
            add_mamba(weights, mixer, width, *sizes)
        elif kind == "*":
            weights.attention(mixer, config)
        elif kind == "-":
            add_ungated(weights, mixer, width, config["intermediate_size"])
        else:
            count, latent = config["n_routed_experts"], config["moe_latent_size"]
            weights.router(f"{mixer}.gate", width, count)
            for expert in range(count):
                add_ungated(weights, f"{mixer}.experts.{expert}", latent, config["moe_intermediate_size"])
            add_ungated(weights, f"{mixer}.shared_experts", width, config["moe_shared_expert_intermediate_size"])
            weights.linear(f"{mixer}.fc1_latent_proj", width, latent)
            weights.linear(f"{mixer}.fc2_latent_proj", latent, width)
    weights.tensors = {
        name.replace("model.", "backbone.").replace("embed_tokens", "embeddings"): values
        for name, values in weights.tensors.items()
    }


# By model_type.
FAMILIES: dict[str, Callable[[Weights, Json], None]] = {
    "gemma2": add_gemma3,
    "gemma3_text": add_gemma3,
    "gemma4_text": add_gemma4,
    "gpt2": add_gpt2,
    "granitemoe": add_granite_experts,
    "granitemoehybrid": add_granite_experts,
    "kimi_linear": add_kimi,
    "lfm2": add_lfm2,
    "lfm2_moe": add_lfm2,
    "lfm3": add_lfm3,
    "muse_glimmer_text": add_muse_glimmer,
    "nemotron_h": add_nemotron_h,
    "qwen3_next": add_qwen35,
    "qwen3_5_moe_text": add_qwen35,
    "qwen3_5_text": add_qwen35,
    "qwen4_exp_text": add_qwen4_exp,
}
