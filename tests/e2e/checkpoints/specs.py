"""The settings of each tiny checkpoint."""

from dataclasses import dataclass
from typing import Any

from .files import Json

# More rows than any of the tokenizers has tokens, and a multiple of no tile size.
VOCABULARY = 373


@dataclass(frozen=True)
class Spec:
    config: Json
    tokenizer: str  # a GGUF pre-tokenizer's name, "gemma", or the file that holds the vocabulary
    dtype: str = "BF16"
    shards: int = 1
    # A model with a vision tower has this model_type, `config` as its text_config, and its layers under `prefix`.
    wrapper: str = ""
    prefix: str = "model."
    # For a model that Transformers has only with its tower: the settings of a small one.
    tower: Json | None = None


def decoder(model_type: str, width: int, ffn: int, heads: int, kv_heads: int, **more: Any) -> Json:
    return {
        "model_type": model_type,
        "vocab_size": VOCABULARY,
        "num_hidden_layers": 2,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": False,
        **more,
    }


LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN_ROPE = {"rope_type": "yarn", "rope_theta": 10000.0, "factor": 4.0, "original_max_position_embeddings": 1024}
GPT2 = {"model_type": "gpt2", "vocab_size": VOCABULARY, "n_layer": 2, "n_embd": 96, "n_head": 3, "n_positions": 256}

SPECS = {
    "llama2": Spec(decoder("llama", 128, 352, 4, 4), "tokenizer.model", dtype="F16"),
    "llama3": Spec(
        decoder("llama", 256, 512, 4, 2, rope_theta=500000.0, rope_scaling=LLAMA3_ROPE, tie_word_embeddings=True),
        "llama-bpe",
        shards=3,
    ),
    "smollm": Spec(decoder("llama", 192, 416, 3, 1, rope_theta=100000, tie_word_embeddings=True), "smollm"),
    "mistral": Spec(decoder("mistral", 160, 288, 4, 1, head_dim=32, sliding_window=None), "tokenizer.json"),
    "llama-linear": Spec(
        decoder("llama", 128, 256, 4, 2, rope_scaling={"type": "linear", "factor": 4.0}), "tokenizer.model"
    ),
    "qwen2": Spec(decoder("qwen2", 224, 320, 7, 1, rope_theta=1000000.0, rms_norm_eps=1e-6), "qwen2"),
    "qwen3": Spec(decoder("qwen3", 256, 256, 4, 2, head_dim=128, rope_theta=1e6, tie_word_embeddings=True), "qwen2"),
    "qwen3-yarn": Spec(decoder("qwen3", 128, 256, 4, 2, head_dim=32, rope_parameters=YARN_ROPE), "qwen2"),
    "gpt2": Spec(GPT2, "gpt-2", dtype="F32"),
}
NAMES = list(SPECS)


def hybrid(model_type: str, layers: int, **more: Any) -> Json:
    return decoder(model_type, 128, 224, 4, 2, num_hidden_layers=layers, **more)


def layer_types(letters: str) -> list[str]:
    names = {"F": "full_attention", "S": "sliding_attention", "L": "linear_attention", "C": "conv"}
    return [names[letter] for letter in letters]


def without(config: Json, *keys: str) -> Json:
    return {key: value for key, value in config.items() if key not in keys}


def lfm2(model_type: str, **more: Any) -> Json:
    config = hybrid(model_type, 4, norm_eps=1e-5, conv_L_cache=3, conv_bias=False, **more)
    return without(config, "rms_norm_eps", "tie_word_embeddings")  # tied by default


def qwen35(model_type: str, key_heads: int, value_heads: int, **more: Any) -> Json:
    rope = {"rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [3, 3, 2], "mrope_interleaved": True}
    return hybrid(
        model_type,
        4,
        head_dim=64,
        rms_norm_eps=1e-6,
        rope_parameters={"rope_type": "default", **rope},
        linear_num_key_heads=key_heads,
        linear_num_value_heads=value_heads,
        linear_key_head_dim=32,
        linear_value_head_dim=32,
        linear_conv_kernel_dim=4,
        **more,
    )


def gemma(model_type: str, letters: str, **more: Any) -> Json:
    settings = {"head_dim": 32, "sliding_window": 24, "rms_norm_eps": 1e-6, "tie_word_embeddings": True}
    return hybrid(model_type, len(letters), layer_types=layer_types(letters), **{**settings, **more})


def kimi(layers: int, attending: list[int], kda: Json, **more: Any) -> Json:
    """`attending` counts layers from 1."""
    others = [layer for layer in range(1, layers + 1) if layer not in attending]
    linear = {"num_heads": 4, "head_dim": 32, "short_conv_kernel_size": 4, "full_attn_layers": attending}
    return hybrid(
        "kimi_linear",
        layers,
        num_key_value_heads=4,
        linear_attn_config={**linear, "kda_layers": others, **kda},
        mla_use_nope=True,
        kv_lora_rank=64,
        qk_nope_head_dim=32,
        qk_rope_head_dim=16,
        v_head_dim=48,
        first_k_dense_replace=1,
        num_experts=8,
        num_experts_per_token=3,
        moe_intermediate_size=64,
        moe_renormalize=True,
        moe_router_activation_func="sigmoid",
        num_expert_group=1,
        topk_group=1,
        pad_token_id=None,
        **more,
    )


EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
GEMMA4_ROPE = {
    "full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}

# Families with recurrent state, experts or windows. The delta nets have more value heads than key heads, and every
# window is shorter than the recorded prompts.
HYBRID_SPECS = {
    "mixtral": Spec(hybrid("mixtral", 2, num_local_experts=4, num_experts_per_tok=2), "tokenizer.model", shards=2),
    "qwen3moe": Spec(hybrid("qwen3_moe", 2, head_dim=64, rope_theta=1e6, norm_topk_prob=True, **EXPERTS), "qwen2"),
    "lfm2": Spec(lfm2("lfm2", block_ff_dim=320, block_multiple_of=32, full_attn_idxs=[1, 3]), "llama-bpe"),
    "lfm2moe": Spec(lfm2("lfm2_moe", layer_types=layer_types("CCFC"), num_dense_layers=1, **EXPERTS), "lfm2"),
    "qwen35": Spec(
        qwen35("qwen3_5_text", 2, 6, layer_types=layer_types("LLLF"), tie_word_embeddings=True),
        "qwen35",
        wrapper="qwen3_5",
        prefix="model.language_model.",
    ),
    "qwen35moe": Spec(
        qwen35("qwen3_5_moe_text", 2, 4, full_attention_interval=2, shared_expert_intermediate_size=96, **EXPERTS),
        "qwen35",
    ),
    "gemma3": Spec(
        gemma("gemma3_text", "SSFS", query_pre_attn_scalar=32, final_logit_softcapping=8.0), "tokenizer.model"
    ),
    "gemma3-vision": Spec(
        gemma("gemma3_text", "SFSF", query_pre_attn_scalar=48, rope_scaling={"rope_type": "linear", "factor": 8.0}),
        "gemma",
        wrapper="gemma3",
        prefix="language_model.model.",
    ),
    "gemma4": Spec(
        gemma(
            "gemma4_text",
            "SSFSSF",
            num_key_value_heads=1,
            global_head_dim=64,
            rope_parameters=GEMMA4_ROPE,
            num_kv_shared_layers=3,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=32,
            vocab_size_per_layer_input=VOCABULARY,
            final_logit_softcapping=8.0,
        ),
        "gemma",
        wrapper="gemma4",
        prefix="model.language_model.",
    ),
    "gemma4-moe": Spec(
        gemma(
            "gemma4_text",
            "SSF",
            global_head_dim=64,
            num_global_key_value_heads=1,
            attention_k_eq_v=True,
            rope_parameters=GEMMA4_ROPE,
            num_kv_shared_layers=0,
            hidden_size_per_layer_input=0,
            enable_moe_block=True,
            num_experts=8,
            top_k_experts=3,
            moe_intermediate_size=64,
            final_logit_softcapping=30.0,
        ),
        "gemma",
    ),
    "kimi-linear": Spec(kimi(4, [3], {}, num_shared_experts=1, routed_scaling_factor=2.446), "tiktoken.model"),
    "kimi-k3": Spec(
        kimi(
            5,
            [3, 5],
            {"gate_lower_bound": -5.0, "use_full_rank_gate": True},
            q_lora_rank=96,
            mla_use_output_gate=True,
            num_shared_experts=2,
            routed_scaling_factor=1.0,
            routed_expert_hidden_size=96,
            latent_moe_use_norm=True,
            hidden_act="situ",
            # Far below the real 4 and 25, so that these small activations meet the bounds.
            activation_situ_beta=1.5,
            activation_situ_linear_beta=2.5,
            attn_res_block_size=2,
        ),
        "tiktoken.model",
        wrapper="kimi_k3",
        prefix="language_model.model.",
    ),
}
HYBRID_NAMES = list(HYBRID_SPECS)


def yarn(**more: Any) -> Json:
    """The original context is shorter than the recorded prompts."""
    return {"rope_type": "yarn", "rope_theta": 1e4, "factor": 128.0, "original_max_position_embeddings": 32, **more}


def windowed(model_type: str, letters: str, **more: Any) -> Json:
    return hybrid(model_type, len(letters), layer_types=layer_types(letters), sliding_window=24, **more)


def deepseek(model_type: str, **more: Any) -> Json:
    experts = {"n_routed_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 64, "n_shared_experts": 2}
    routing = {"first_k_dense_replace": 1, "routed_scaling_factor": 1.5, "n_group": 4, "topk_group": 2}
    return hybrid(model_type, 2, **{**experts, **routing, **more})


def latent(model_type: str, **more: Any) -> Json:
    sizes = {"q_lora_rank": 96, "kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 32, "v_head_dim": 48}
    return deepseek(model_type, num_key_value_heads=4, **{**sizes, **more})


def granite(model_type: str, layers: int = 2, **more: Any) -> Json:
    scales = {"embedding_multiplier": 4.0, "residual_multiplier": 0.6, "attention_multiplier": 0.125}
    return hybrid(model_type, layers, logits_scaling=1.25, tie_word_embeddings=True, **scales, **more)


def granite_hybrid(**more: Any) -> Json:
    mamba = {"mamba_n_heads": 8, "mamba_d_head": 32, "mamba_d_state": 16, "mamba_n_groups": 1, "mamba_chunk_size": 16}
    kinds = ["mamba", "attention", "mamba"]
    return granite(
        "granitemoehybrid",
        3,
        layer_types=kinds,
        shared_intermediate_size=96,
        mamba_expand=2,
        mamba_d_conv=4,
        **mamba,
        **more,
    )


def nemotron(pattern: str, **more: Any) -> Json:
    mamba = {"mamba_num_heads": 6, "mamba_head_dim": 32, "ssm_state_size": 16, "n_groups": 2, "chunk_size": 16}
    config = hybrid(
        "nemotron_h",
        len(pattern),
        hybrid_override_pattern=pattern,
        head_dim=32,
        conv_kernel=4,
        layer_norm_epsilon=1e-5,
        **mamba,
        **more,
    )
    return without(config, "rms_norm_eps")


def qwen3_vl(model_type: str, **more: Any) -> Spec:
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [6, 5, 5], "mrope_interleaved": True}
    config = hybrid(f"{model_type}_text", 2, head_dim=32, rope_parameters=rope, **more)
    tower = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "deepstack_visual_indexes": []}
    return Spec(config, "qwen2", wrapper=model_type, prefix="model.language_model.", tower=tower)


LONG_ROPE = {
    "type": "longrope",
    "short_factor": [1 + pair / 16 for pair in range(12)],
    "long_factor": [1.5 + pair for pair in range(12)],
}
MISTRAL_ROPE = yarn(mscale=1.0, mscale_all_dim=1.0, llama_4_scaling_beta=0.3)
LAGUNA_ROPE = {
    "full_attention": yarn(partial_rotary_factor=0.5, beta_fast=4.0),
    "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
}
FEW_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}

# These take only the quick tests: import, and the comparison with Transformers.
MORE_SPECS = {
    "gpt-oss": Spec(
        windowed("gpt_oss", "SF", head_dim=64, rope_scaling=yarn(truncate=False), **FEW_EXPERTS), "llama-bpe"
    ),
    "phi3": Spec(hybrid("phi3", 2, sliding_window=24, pad_token_id=None), "tokenizer.model"),
    "phi3-longrope": Spec(
        hybrid(
            "phi3",
            2,
            partial_rotary_factor=0.75,
            rope_scaling=LONG_ROPE,
            original_max_position_embeddings=32,
            pad_token_id=None,
        ),
        "llama-bpe",
    ),
    "ministral3": Spec(
        hybrid("ministral3", 2, head_dim=32, rope_parameters=MISTRAL_ROPE),
        "llama-bpe",
        wrapper="mistral3",
        prefix="language_model.model.",
    ),
    "deepseek-v2": Spec(
        latent(
            "deepseek_v2",
            q_lora_rank=None,
            topk_method="group_limited_greedy",
            rope_scaling=yarn(mscale=0.707, mscale_all_dim=0.707),
        ),
        "llama-bpe",
    ),
    "deepseek-v3": Spec(
        latent("deepseek_v3", scoring_func="sigmoid", rope_scaling=yarn(mscale=1.0, mscale_all_dim=1.0)), "llama-bpe"
    ),
    "glm4-moe-lite": Spec(latent("glm4_moe_lite", n_group=1, topk_group=1), "llama-bpe"),
    "mistral4": Spec(
        latent("mistral4", rope_parameters={**MISTRAL_ROPE, "llama_4_scaling_beta": 0.1}),
        "llama-bpe",
        wrapper="mistral3",
        prefix="language_model.model.",
    ),
    "qwen3next": Spec(
        {
            **qwen35("qwen3_next", 2, 6, full_attention_interval=2, shared_expert_intermediate_size=96, **EXPERTS),
            "rope_parameters": {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25},
        },
        "qwen2",
    ),
    "qwen4exp": Spec(
        qwen35(
            "qwen4_exp_text",
            2,
            4,
            layer_types=layer_types("LLLF"),
            shared_expert_intermediate_size=96,
            output_gate_type="sigmoid",
            hc_count=3,
            hc_lowrank=32,
            indexer_n_heads=8,
            indexer_kv_heads=1,
            indexer_head_dim=32,
            indexer_budget=24,
            indexer_compress_ratio=4,
            ple_layer_ids=[2],
            heads_per_ngram=2,
            ngram_vocab_size_base=23,
            split_ngram_parts=2,
            **EXPERTS,
        ),
        "qwen35",
    ),
    "nemotron-h": Spec(nemotron("M-*M"), "llama-bpe"),
    "nemotron-h-moe": Spec(
        nemotron(
            "M*E",
            n_routed_experts=8,
            num_experts_per_tok=3,
            moe_intermediate_size=64,
            moe_shared_expert_intermediate_size=96,
            moe_latent_size=96,
            n_shared_experts=1,
            n_group=1,
            norm_topk_prob=True,
            routed_scaling_factor=1.5,
        ),
        "llama-bpe",
    ),
    "granite": Spec(granite("granite", attention_bias=True, mlp_bias=True), "gpt-2"),
    "granitemoe": Spec(granite("granitemoe", **FEW_EXPERTS), "gpt-2"),
    "granitehybrid": Spec(granite_hybrid(position_embedding_type="nope", **FEW_EXPERTS), "gpt-2"),
    "granitehybrid-dense": Spec(
        granite_hybrid(position_embedding_type="rope", num_local_experts=0, num_experts_per_tok=0)
        | {"intermediate_size": 96},
        "gpt-2",
    ),
    "gemma2": Spec(
        gemma("gemma2", "SF", query_pre_attn_scalar=16, attn_logit_softcapping=3.0, final_logit_softcapping=8.0),
        "tokenizer.model",
    ),
    "glm4": Spec(hybrid("glm4", 2, head_dim=32, attention_bias=True, pad_token_id=None), "llama-bpe"),
    "glm4moe": Spec(deepseek("glm4_moe", head_dim=64, attention_bias=True, use_qk_norm=True), "llama-bpe"),
    "muse-glimmer": Spec(
        windowed("muse_glimmer_text", "SSSF", head_dim=32, qk_scale_factor=1.5, output_multiplier=1.25),
        "llama-bpe",
        wrapper="muse_glimmer",
        prefix="model.language_model.",
        tower={"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2},
    ),
    "minimax-m2": Spec(
        hybrid("minimax_m2", 2, head_dim=64, rotary_dim=32, scoring_func="sigmoid", **FEW_EXPERTS), "llama-bpe"
    ),
    "laguna": Spec(
        windowed(
            "laguna",
            "FS",
            head_dim=32,
            num_attention_heads_per_layer=[4, 6],
            mlp_layer_types=["dense", "sparse"],
            rope_parameters=LAGUNA_ROPE,
            shared_expert_intermediate_size=96,
            moe_routed_scaling_factor=1.5,
            **EXPERTS,
        ),
        "llama-bpe",
    ),
    "olmo2": Spec(hybrid("olmo2", 2), "llama-bpe"),
    "olmo3": Spec(windowed("olmo3", "SF", rope_scaling=yarn(rope_theta=5e5, attention_factor=1.2)), "llama-bpe"),
    "smollm3": Spec(hybrid("smollm3", 3, no_rope_layers=[1, 0, 1], pad_token_id=None), "llama-bpe"),
    "lfm3": Spec(
        without(windowed("lfm3", "CFS", head_dim=32, norm_eps=1e-5, conv_L_cache=7, pad_token_id=None), "rms_norm_eps"),
        "lfm2",
    ),
    "qwen3vl": qwen3_vl("qwen3_vl"),
    "qwen3vlmoe": qwen3_vl("qwen3_vl_moe", **{**EXPERTS, "moe_intermediate_size": 96}),
}
ALL_SPECS = {**SPECS, **HYBRID_SPECS, **MORE_SPECS}
# For slow tests. Between them, these use every op.
THOROUGH_NAMES = [*SPECS, *HYBRID_SPECS, "gpt-oss", "deepseek-v3", "nemotron-h-moe", "gemma2", "laguna"]
