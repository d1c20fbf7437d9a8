"""Safetensors to GGUF, read back with the gguf package. test_logits.py checks what the converted models compute."""

import json
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

import checkpoints
import numpy as np
import pytest
import sentencepiece
import tokenizers
from checkpoints import Json, Tensors
from programs import QUERN, quern, quern_error

import gguf

Type = gguf.GGMLQuantizationType
FP4_LEVELS = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
TEXT = "the miller's  wheel turns 1234 times\n\nwhile the children sing, café"


def convert(folder: Path, kind: str = "f16") -> Path:
    output = folder.with_suffix(".gguf")
    assert "warning" not in quern("convert", folder, "-o", output, "--outtype", kind).stderr
    return output


def refusal(folder: Path, kind: str = "f16") -> str:
    message: str = quern_error("convert", folder, "-o", folder.with_suffix(".gguf"), "--outtype", kind)
    assert list(folder.parent.iterdir()) == [folder]
    return message


def tensors_in(path: Path) -> dict[str, Any]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def keys_in(path: Path) -> Json:
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items()}


def change_json(path: Path, **changes: Any) -> None:
    checkpoints.write_json(path, {**json.loads(path.read_text(encoding="utf-8")), **changes})


def make(name: str, parent: Path, tensors: Tensors | None = None, **settings: Any) -> Path:
    folder = checkpoints.write_checkpoint(name, parent / "model", tensors, text_only=True)
    change_json(folder / "config.json", **settings)
    return folder


def assert_same_file(a: Path, b: Path) -> None:
    same = convert(a).read_bytes() == convert(b).read_bytes()
    assert same


@pytest.mark.parametrize("name", checkpoints.ALL_SPECS)
def test_uses_every_tensor_under_a_name_that_gguf_knows(name: str, tmp_path: Path) -> None:
    assert checkpoints.weights_checksum(name) == checkpoints.load_recording(name).checksum, "the recording is stale"
    output = convert(checkpoints.write_checkpoint(name, tmp_path / "model"), "q4_0")
    keys = keys_in(output)
    assert len(keys["tokenizer.ggml.tokens"]) == checkpoints.VOCABULARY
    known = {pattern.format(bid=layer) for pattern in gguf.TENSOR_NAMES.values() for layer in range(8)}
    unknown = {
        tensor for tensor in tensors_in(output) if tensor.rpartition(".")[0] not in known and tensor not in known
    }
    assert not unknown or name in ("kimi-k3", "qwen4exp")  # which are newer than some releases of the package


@pytest.mark.parametrize("kind", [Type.F32, Type.F16, Type.BF16, Type.Q8_0], ids=lambda kind: kind.name)
def test_rounds_as_llama_cpp_does(kind: Type, tmp_path: Path) -> None:
    weights = checkpoints.make_weights("qwen3moe")
    written = tensors_in(convert(make("qwen3moe", tmp_path), kind.name))
    experts = np.stack([weights[f"model.layers.1.mlp.experts.{i}.down_proj.weight"] for i in range(8)])
    expected = {
        "blk.0.attn_q.weight": (weights["model.layers.0.self_attn.q_proj.weight"], kind),
        "blk.1.ffn_down_exps.weight": (experts, kind),
        "blk.1.ffn_gate_inp.weight": (weights["model.layers.1.mlp.gate.weight"], Type.F32),
        "output_norm.weight": (weights["model.norm.weight"], Type.F32),
        "output.weight": (weights["lm_head.weight"], kind),
    }
    for name, (values, stored) in expected.items():
        assert written[name].tensor_type == stored, name
        assert np.array_equal(written[name].data, gguf.quantize(values, stored)), name


def test_keeps_rows_that_fill_no_block_in_f16(tmp_path: Path) -> None:
    weights = checkpoints.make_weights("llama2")
    for name, values in weights.items():
        if ".mlp." in name:
            weights[name] = values[:, :40] if "down" in name else values[:40]
    written = tensors_in(convert(make("llama2", tmp_path, weights, intermediate_size=40), "q8_0"))
    assert written["blk.0.ffn_down.weight"].tensor_type == Type.F16
    assert written["blk.0.ffn_up.weight"].tensor_type == Type.Q8_0


def test_writes_a_tied_head_only_if_it_differs(tmp_path: Path) -> None:
    weights = checkpoints.make_weights("smollm")
    embeddings = weights["model.embed_tokens.weight"]
    assert_same_file(
        make("smollm", tmp_path / "a"), make("smollm", tmp_path / "b", {**weights, "lm_head.weight": embeddings})
    )
    assert "output.weight" not in tensors_in(tmp_path / "b" / "model.gguf")
    assert "output.weight" in tensors_in(convert(make("smollm", tmp_path, {**weights, "lm_head.weight": -embeddings})))


@pytest.mark.parametrize("name", [name for name, spec in checkpoints.ALL_SPECS.items() if spec.wrapper])
def test_leaves_out_a_vision_tower(name: str, tmp_path: Path) -> None:
    wrapper = checkpoints.ALL_SPECS[name].wrapper
    # Mistral's wrapper serves several families.
    alone = make(name, tmp_path / "a", **({} if wrapper == "mistral3" else {"model_type": wrapper}))
    assert_same_file(alone, checkpoints.write_checkpoint(name, tmp_path / "model"))


def test_takes_an_ngram_table_whole_or_in_shards(tmp_path: Path) -> None:
    weights = checkpoints.make_weights("qwen4exp")
    table = "model.layers.1.ple.ple_embedding.ngram_embedding"
    rows = np.vstack([weights.pop(f"{table}.shard_{shard}.weight") for shard in range(2)])
    shards = {f"{table}.shard_{shard}.weight": part for shard, part in enumerate(np.array_split(rows, 11))}
    # As Transformers saves it.
    types = ["linear_attention"] * 3 + ["indexed_attention"]
    whole = make("qwen4exp", tmp_path / "a", weights | {f"{table}.weight": rows}, layer_types=types)
    assert_same_file(whole, make("qwen4exp", tmp_path / "b", weights | shards))


def test_takes_experts_joined_or_separate(tmp_path: Path) -> None:
    weights = checkpoints.make_weights("qwen3moe")
    for at in ("model.layers.0.mlp.experts", "model.layers.1.mlp.experts"):
        gate, up, down = (
            [weights.pop(f"{at}.{i}.{part}_proj.weight") for i in range(8)] for part in ("gate", "up", "down")
        )
        weights |= {f"{at}.gate_up_proj": np.concatenate([gate, up], axis=1), f"{at}.down_proj": np.stack(down)}
    assert_same_file(make("qwen3moe", tmp_path / "a"), make("qwen3moe", tmp_path / "b", weights))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("qwen3", {"rope_theta": None, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
        ("lfm2", {"full_attn_idxs": None, "layer_types": ["conv", "full_attention"] * 2}),
        ("qwen35", {"layer_types": None}),
        ("nemotron-h", {"time_step_limit": [0.0, float("inf")]}),
        ("nemotron-h", {"time_step_limit": [0.0, {"__float__": "Infinity"}]}),
        ("nemotron-h", {"num_hidden_layers": None, "layers_block_type": ["mamba", "mlp", "full_attention", "mamba"]}),
        ("gemma3", {"layer_types": None, "sliding_window_pattern": 3}),
        (
            "gemma3-vision",
            {"rope_scaling": None, "rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 8}}},
        ),
        (
            "gemma4-moe",
            {
                "global_head_dim": None,
                "num_global_key_value_heads": None,
                "per_layer_config": {"2": {"head_dim": 64, "num_key_value_heads": 1}},
            },
        ),
    ],
)
def test_reads_older_and_newer_spellings_of_a_setting(name: str, settings: Json, tmp_path: Path) -> None:
    assert_same_file(make(name, tmp_path / "a"), make(name, tmp_path / "b", **settings))


@pytest.mark.parametrize("kind", ["f16", "q4_k_m"])
def test_carries_mxfp4_experts_over_exactly(kind: str, tmp_path: Path) -> None:
    random = np.random.RandomState(1)
    weights = checkpoints.make_weights("kimi-k3")
    meant = {}
    for name in [name for name in weights if ".experts." in name]:
        rows, columns = weights.pop(name).shape
        codes = random.randint(0, 16, (rows, columns), dtype=np.uint8)
        exponents = random.randint(118, 124, (rows, columns // 32), dtype=np.uint8)
        weights |= {f"{name}_packed": codes[:, 0::2] | codes[:, 1::2] << 4, f"{name}_scale": exponents}
        meant[name] = FP4_LEVELS[codes] * np.repeat(2.0 ** (exponents.astype(int) - 127), 32, axis=1)
    packing = {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"}
    folder = make("kimi-k3", tmp_path, weights, model_type="kimi_k3", quantization_config=packing)
    written = tensors_in(convert(folder, kind))["blk.2.ffn_up_exps.weight"]
    expected = [meant[f"model.layers.2.block_sparse_moe.experts.{i}.w3.weight"] for i in range(8)]
    assert written.tensor_type == Type.MXFP4
    assert np.array_equal(gguf.dequantize(written.data, Type.MXFP4), expected)


@pytest.mark.parametrize("kind", ["f16", "q4_k_m"])
def test_carries_the_mxfp4_blocks_of_gpt_oss_over_exactly(kind: str, tmp_path: Path) -> None:
    random = np.random.RandomState(1)
    weights = checkpoints.make_weights("gpt-oss")
    meant = {}
    for name in [name for name in weights if name.endswith("_proj")]:
        experts, columns, rows = weights.pop(name).shape
        codes = random.randint(0, 16, (experts, rows, columns // 32, 32), dtype=np.uint8)
        exponents = random.randint(118, 124, codes.shape[:3], dtype=np.uint8)
        weights |= {f"{name}_blocks": codes[..., 0::2] | codes[..., 1::2] << 4, f"{name}_scales": exponents}
        meant[name] = (FP4_LEVELS[codes] * 2.0 ** (exponents[..., None].astype(int) - 127)).reshape(experts, rows, -1)
    folder = make("gpt-oss", tmp_path, weights, quantization_config={"quant_method": "mxfp4"})
    written = tensors_in(convert(folder, kind))
    both, down = (meant[f"model.layers.1.mlp.experts.{part}_proj"] for part in ("gate_up", "down"))
    for part, expected in {"gate": both[:, 0::2], "up": both[:, 1::2], "down": down}.items():
        tensor = written[f"blk.1.ffn_{part}_exps.weight"]
        assert tensor.tensor_type == Type.MXFP4
        assert np.array_equal(gguf.dequantize(tensor.data, Type.MXFP4), expected), part


def ids_of(model: Path, text: str) -> list[int]:
    ids: list[int] = json.loads(quern("tokenize", "-m", model, "-p", text, "--ids").stdout)
    return ids


def reference_ids(folder: Path, text: str) -> list[int]:
    reference: Any = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    if hasattr(reference, "compile"):  # a step that tokenizers 1.0 added
        reference = reference.compile()
    return list(reference.encode(text).ids)


@pytest.mark.parametrize(
    "name", ["gpt2", "smollm", "llama3", "qwen2", "mistral", "lfm2moe", "qwen35", "gemma3-vision", "gemma4"]
)
def test_tokens_match_tokenizer_json(name: str, tmp_path: Path) -> None:
    folder = make(name, tmp_path)
    assert ids_of(convert(folder), TEXT) == reference_ids(folder, TEXT)


def test_tokens_match_sentencepiece(tmp_path: Path) -> None:
    folder = make("llama2", tmp_path)
    reference = sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))
    assert ids_of(convert(folder), TEXT) == reference.encode(TEXT, add_bos=True)


def test_recovers_merges_from_tiktoken_ranks(tmp_path: Path) -> None:
    """Both tokenizers were trained on the same text, so they hold the same merges."""
    keys = keys_in(convert(make("kimi-linear", tmp_path / "a")))
    listed = keys_in(convert(make("gpt2", tmp_path / "b")))
    assert keys["tokenizer.ggml.merges"] == listed["tokenizer.ggml.merges"]
    assert sorted(keys["tokenizer.ggml.tokens"][:256]) == sorted(listed["tokenizer.ggml.tokens"][:256])
    assert (keys["tokenizer.ggml.pre"], keys["tokenizer.ggml.add_bos_token"]) == ("kimi-k2", False)


def test_marks_special_tokens_and_keeps_the_template(tmp_path: Path) -> None:
    folder = make("qwen2", tmp_path)
    change_json(folder / "generation_config.json", eos_token_id=[318, 5])
    keys = keys_in(convert(folder))
    kinds = dict(zip(keys["tokenizer.ggml.tokens"], keys["tokenizer.ggml.token_type"], strict=True))
    assert [kinds[text] for text in ("a", "<|im_end|>", "<think>", "[PAD372]")] == [1, 3, 4, 5]
    assert keys["tokenizer.ggml.tokens"][keys["tokenizer.ggml.eos_token_id"]] == "<|im_end|>"
    assert keys["tokenizer.ggml.eot_token_id"] == 5
    assert keys["tokenizer.chat_template"] == checkpoints.CHAT_TEMPLATE


def test_limits_the_context_to_a_window_that_gguf_lacks(tmp_path: Path) -> None:
    assert keys_in(convert(make("mistral", tmp_path, sliding_window=100)))["llama.context_length"] == 100


@pytest.mark.parametrize("magnitude", [0.8, 1.0, 1.5])
def test_keeps_a_stated_magnitude_of_yarn(magnitude: float, tmp_path: Path) -> None:
    rope = {**checkpoints.specs.YARN_ROPE, "attention_factor": magnitude}
    stated = keys_in(convert(make("qwen3-yarn", tmp_path, rope_parameters=rope)))["qwen3.rope.scaling.yarn_attn_factor"]
    # Up to 1, the key multiplies the usual magnitude.
    assert stated * (1 if stated > 1 else 1 + 0.1 * np.log(4)) == pytest.approx(magnitude)


def test_names_a_tensor_that_nothing_uses(tmp_path: Path) -> None:
    assert "12 tensor(s), such as model.layers.1." in refusal(make("qwen2", tmp_path / "a", num_hidden_layers=1))
    weights = checkpoints.make_weights("qwen2")
    head = weights["lm_head.weight"][:2]
    assert "score.weight" in refusal(make("qwen2", tmp_path / "b", {**weights, "score.weight": head}))
    spare = {"v_head.summary.weight": head, "model.layers.2.eh_proj.weight": head}
    assert_same_file(
        make("qwen2", tmp_path / "c"), make("qwen2", tmp_path / "d", weights | spare, num_nextn_predict_layers=1)
    )


# Of the kinds that published checkpoints and fine-tuning tools write.
NOTES = {
    "_name_or_path": "mill/stone",
    "architectures": ["SomethingForCausalLM"],
    "attention_dropout": 0.1,
    "initializer_range": 0.02,
    "pretraining_tp": 1,
    "max_window_layers": 28,
    "rope_interleaved": False,
    "unsloth_fixed": True,
    "trained_by": "someone",
    "transformers.js_config": {"kv_cache_dtype": {"q4f16": "float16"}},
    "id2label": {"0": "LABEL_0"},
    "label2id": {"LABEL_0": 0},
    "num_beams": 1,
    "top_k": 50,
    "image_token_id": 7,
    "router_aux_loss_coef": 0.001,
}


@pytest.mark.parametrize("name", ["llama2", "gpt2", "lfm2", "kimi-linear"])
def test_passes_over_what_cannot_change_the_result(name: str, tmp_path: Path) -> None:
    assert_same_file(make(name, tmp_path / "a"), make(name, tmp_path / "b", **NOTES))


def test_copies_the_makers_advice_on_sampling(tmp_path: Path) -> None:
    folder = make("qwen2", tmp_path)
    advice = {"temperature": 0.25, "top_k": 7, "top_p": 0.5, "min_p": 0.125, "repetition_penalty": 1.5}
    change_json(folder / "generation_config.json", **advice, suppress_tokens=[0, 9])
    keys = keys_in(convert(folder))
    names = ["temp", "top_k", "top_p", "min_p", "penalty_repeat"]
    assert [keys[f"general.sampling.{name}"] for name in names] == list(advice.values())
    assert keys["tokenizer.ggml.suppress_tokens"] == [0, 9]
    change_json(folder / "generation_config.json", do_sample=False)
    assert keys_in(convert(folder))["general.sampling.temp"] == 0


def test_keeps_every_ending_and_the_template_for_tools(tmp_path: Path) -> None:
    folder = make("qwen2", tmp_path)
    change_json(folder / "generation_config.json", eos_token_id=[318, 5, 6, 7])
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text("{{ tools }}", encoding="utf-8-sig")
    keys = keys_in(convert(folder))
    assert keys["tokenizer.ggml.eos_token_ids"] == [5, 6, 7]
    assert keys["tokenizer.chat_template.tool_use"] == "{{ tools }}"


def make_embedder(parent: Path, pooling: Json, *more_modules: str) -> Path:
    """Its tokenizer appends <|endoftext|>, though its EOS is <|im_end|>."""
    folder = make("qwen3", parent)
    single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}]
    pair = [*single, {"Sequence": {"id": "B", "type_id": 1}}]
    tokens = {"<|endoftext|>": {"id": "<|endoftext|>", "ids": [316], "tokens": ["<|endoftext|>"]}}
    appends = {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens}
    change_json(folder / "tokenizer.json", post_processor=appends)
    modules = enumerate(["Transformer", "Pooling", "Normalize", *more_modules])
    listed = [{"path": f"{i}_{name}", "type": f"sentence_transformers.models.{name}"} for i, name in modules]
    checkpoints.write_json(folder / "modules.json", listed)
    (folder / "1_Pooling").mkdir()
    checkpoints.write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": 256, **pooling})
    return folder


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True}, 3),
        ({"pooling_mode": "lasttoken"}, 3),
        ({"pooling_mode_mean_tokens": True}, 1),
    ],
)
def test_an_embedder_ends_and_pools_as_its_files_say(pooling: Json, expected: int, tmp_path: Path) -> None:
    folder = make_embedder(tmp_path, pooling)
    assert keys_in(convert(folder))["qwen3.pooling_type"] == expected
    assert ids_of(folder.with_suffix(".gguf"), TEXT) == reference_ids(folder, TEXT)
    assert reference_ids(folder, TEXT)[-1] == 316


def test_names_a_step_of_an_embedder_that_quern_lacks(tmp_path: Path) -> None:
    assert "first token" in refusal(make_embedder(tmp_path / "a", {"pooling_mode_cls_token": True}))
    assert "models.Dense" in refusal(make_embedder(tmp_path / "b", {"pooling_mode": "mean"}, "Dense"))


def with_added_tokens(name: str, tmp_path: Path, **flags: bool) -> Path:
    folder = make(name, tmp_path)
    added = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    change_json(folder / "tokenizer.json", added_tokens=[token | flags for token in added])
    return folder


@pytest.mark.parametrize(("name", "token"), [("qwen2", "<|im_end|>"), ("mistral", "</s>")])
@pytest.mark.parametrize("side", ["lstrip", "rstrip"])
def test_a_token_swallows_the_spaces_beside_it(name: str, token: str, side: str, tmp_path: Path) -> None:
    folder = with_added_tokens(name, tmp_path, **{side: True})
    model = convert(folder)
    text = f"the mill \n\u00a0{token}\u2003\t the {token}  {token} wheel"
    assert ids_of(model, text) == reference_ids(folder, text)
    assert ids_of(model, f"a {token} b") == ids_of(model, f"a{token} b" if side == "lstrip" else f"a {token}b")


def test_a_token_that_must_be_a_whole_word_is_refused(tmp_path: Path) -> None:
    assert "single_word" in refusal(with_added_tokens("qwen2", tmp_path, single_word=True))


METASPACE = {"type": "Metaspace", "replacement": "▁", "split": False}


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("qwen2", {"normalizer": None}),
        ("llama3", {"normalizer": {"type": "NFC"}}),
        ("mistral", {"normalizer": None, "pre_tokenizer": METASPACE | {"prepend_scheme": "first"}}),
        ("mistral", {"normalizer": None, "pre_tokenizer": METASPACE | {"prepend_scheme": "always"}}),
    ],
)
def test_text_is_prepared_as_tokenizer_json_says(name: str, changes: Json, tmp_path: Path) -> None:
    folder = make(name, tmp_path)
    change_json(folder / "tokenizer.json", **changes)
    model = convert(folder)
    for text in ("the cafe\u0301</s>the</s> mill", " the mill"):
        assert ids_of(model, text) == reference_ids(folder, text)


@pytest.mark.parametrize(
    ("name", "settings", "complaint"),
    [
        ("llama2", {"model_type": "t5"}, 'type "t5"'),
        ("llama2", {"hidden_size": None}, "hidden_size is missing"),
        ("llama2", {"hidden_size": "128"}, "hidden_size must be a whole number"),
        ("llama2", {"num_attention_heads": 0}, "num_attention_heads is 0"),
        ("llama2", {"num_key_value_heads": 3}, "must divide num_attention_heads"),
        ("llama2", {"num_hidden_layers": 3}, "no tensor model.layers.2.input_layernorm.weight"),
        ("llama2", {"num_hidden_layers": 10**7}, "num_hidden_layers must be at most"),
        (
            "llama2",
            {"intermediate_size": 64},
            "gate_proj.weight has shape [352, 128], but config.json implies [64, 128]",
        ),
        ("llama2", {"hidden_act": "relu"}, "hidden_act"),
        ("llama2", {"is_causal": False}, "is_causal"),
        ("llama2", {"never_heard_of": 0.5}, "never_heard_of is not supported"),
        ("llama2", {"no_rope_layers": [1, 0]}, "no_rope_layers is not supported"),
        ("llama2", {"use_qk_norm": True}, "use_qk_norm is not supported"),
        ("llama2", {"rope_parameters": {"llama_4_scaling_beta": 0.1}}, "rope_parameters.llama_4_scaling_beta"),
        ("qwen35", {"output_gate_type": "sigmoid"}, "output_gate_type"),
        ("llama2", {"rope_scaling": {"rope_type": "xdrope"}}, "xdrope"),
        ("phi3", {"rope_scaling": {"rope_type": "longrope", "long_factor": [1]}}, "long_factor must have 16 entries"),
        ("gpt-oss", {"swiglu_limit": 10}, "swiglu_limit"),
        ("deepseek-v3", {"n_group": 3}, "must divide the 8 experts"),
        ("deepseek-v3", {"rope_interleave": False}, "rope_interleave"),
        ("deepseek-v2", {"norm_topk_prob": True}, "norm_topk_prob"),
        ("glm4-moe-lite", {"mlp_layer_types": ["sparse", "dense"]}, "mlp_layer_types.1"),
        ("nemotron-h", {"hybrid_override_pattern": "M-*X"}, "may hold only"),
        ("nemotron-h", {"time_step_limit": [0.0, 0.5]}, "time_step_limit"),
        ("nemotron-h", {"n_groups": 4}, "do not make 4 equal groups"),
        ("granitehybrid", {"layer_types": ["mamba"]}, "an entry for each layer"),
        ("laguna", {"moe_router_logit_softcapping": 5.0}, "moe_router_logit_softcapping"),
        ("muse-glimmer", {"layer_rope_theta": [1e4] * 4}, "layer_rope_theta"),
        ("llama2", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama2", {"quantization_config": {"quant_method": "awq"}}, "already quantized (awq)"),
        ("qwen3moe", {"norm_topk_prob": False}, "norm_topk_prob"),
        ("qwen3moe", {"num_experts_per_tok": 9}, "more than the 8 experts"),
        ("lfm2", {"full_attn_idxs": [4]}, "full_attn_idxs.0 is not one of the layers"),
        ("lfm2moe", {"layer_types": ["conv"]}, "an entry for each layer"),
        ("qwen35", {"linear_num_key_heads": 4}, "must divide linear_num_value_heads"),
        ("gemma3", {"layer_types": ["full_attention", "sliding_attention"] * 2}, "regular intervals"),
        ("gemma4", {"num_kv_shared_layers": 2}, "num_kv_shared_layers"),
        ("gemma4", {"num_kv_shared_layers": 7}, "num_kv_shared_layers"),
        ("kimi-linear", {"num_expert_group": 2}, "num_expert_group"),
        ("qwen4exp", {"output_gate_type": "silu"}, "output_gate_type"),
        ("qwen4exp", {"ple_layer_ids": [1, 2]}, "ple_layer_ids"),
        ("qwen4exp", {"indexer_budget": 25}, "indexer_budget"),
        ("qwen4exp", {"ngram_size": 5}, "layer_multipliers has shape [3]"),
    ],
)
def test_names_a_bad_setting(name: str, settings: Json, complaint: str, tmp_path: Path) -> None:
    assert complaint in refusal(make(name, tmp_path, **settings))


@pytest.mark.parametrize(
    ("name", "file", "change", "complaint"),
    [
        ("qwen2", "model.safetensors", 4, "is incomplete"),
        ("qwen2", "model.safetensors", 100, "ends inside its header"),
        ("qwen2", "model.safetensors", -1, "is incomplete: tensor lm_head.weight"),
        ("qwen2", "model.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("qwen2", "model.safetensors", b"<!DOCTYPE html><html></html>", "not a safetensors file"),
        ("qwen2", "model.safetensors", None, "no .safetensors file"),
        ("llama3", "model-00002-of-00003.safetensors", None, "model-00002-of-00003.safetensors, which is missing"),
        ("qwen2", "config.json", None, "no config.json"),
        ("qwen2", "config.json", 40, "config.json is not valid JSON"),
        ("qwen2", "tokenizer.json", None, "no tokenizer.json"),
        ("qwen2", "tokenizer.json", b'{"model": {"type": "WordLevel"}}', "WordPiece and Unigram"),
        ("llama2", "tokenizer.model", 1001, "tokenizer.model: it is cut off"),
        ("kimi-linear", "tiktoken.model", b"AA== 0\n!! 1\n", "tiktoken.model: line 2"),
    ],
)
def test_names_a_bad_file(name: str, file: str, change: int | bytes | None, complaint: str, tmp_path: Path) -> None:
    """`change` is the length to cut the file to, its new contents, or None to remove it."""
    path = make(name, tmp_path) / file
    if change is None:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:change] if isinstance(change, int) else change)
    assert complaint in refusal(path.parent)


@pytest.mark.parametrize(("value", "complaint"), [(np.nan, "NaN"), (np.inf, "infinity"), (2.0**20, "too big for F16")])
def test_names_a_bad_weight(value: float, complaint: str, tmp_path: Path) -> None:
    weights = checkpoints.make_weights("qwen2")
    weights["model.layers.1.mlp.up_proj.weight"][7, 9] = value
    message = refusal(make("qwen2", tmp_path, weights))
    assert "model.layers.1.mlp.up_proj.weight" in message
    assert complaint in message


def test_names_the_types_on_offer(tmp_path: Path) -> None:
    assert "Q8_0" in refusal(make("qwen2", tmp_path), "iq2_xs").upper()


def test_never_overwrites_the_checkpoint(tmp_path: Path) -> None:
    folder = make("qwen2", tmp_path)
    assert "would overwrite the input" in quern_error("convert", folder, "-o", folder / "model.safetensors")


def test_an_interrupted_conversion_leaves_the_older_file(tmp_path: Path) -> None:
    def limit_file_size() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    output = tmp_path / "out.gguf"
    output.write_bytes(b"GGUF older")
    command: list[str | Path] = [QUERN, "convert", make("qwen2", tmp_path), "-o", output]
    done = subprocess.run(command, capture_output=True, preexec_fn=limit_file_size)
    assert b"Converting" in done.stderr
    assert done.returncode != 0
    assert output.read_bytes() == b"GGUF older"


def test_a_folder_is_converted_once_and_again_when_it_changes(tmp_path: Path) -> None:
    folder = make("qwen2", tmp_path)
    cache = tmp_path / "cache"

    def converts(source: str | Path) -> bool:
        return "Converting" in quern("info", "-m", source, env={"QUERN_CACHE": str(cache)}).stderr

    assert [converts(folder), converts(folder), converts(f"{folder}:f16")] == [True, False, True]
    os.utime(folder / "model.safetensors", (0, 0))
    assert converts(folder)
    assert len(list(cache.rglob("*.gguf"))) == 1
