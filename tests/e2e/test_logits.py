"""Whole models, from checkpoint to logits."""

import json

import checkpoints
import numpy as np
import pytest
from model_files import ModelFile, logits_of, logits_of_each, same_bits
from programs import quern

import gguf

TOKENS = np.random.RandomState(1).randint(0, checkpoints.VOCABULARY, 150).tolist()


@pytest.mark.parametrize("name", checkpoints.ALL_SPECS)
def test_tiny_models_match_the_reference(tiny, name):
    recording = checkpoints.load_recording(name)
    assert recording.checksum == checkpoints.weights_checksum(name), "the checkpoint has changed; record it again"
    logits = logits_of(tiny(name), recording.tokens)
    # The logits spread over about 2. What error there is comes from keeping keys and values as F16.
    np.testing.assert_allclose(recording.sample(logits), recording.logits, atol=0.02)


@pytest.mark.parametrize("name", checkpoints.REAL_MODELS)
def test_real_models_match_transformers(real, name):
    recording = checkpoints.load_recording(name)
    ids = quern("tokenize", "-m", real(name), "--ids", stdin=recording.text).stdout
    assert json.loads(ids) == recording.tokens
    logits = logits_of(real(name), recording.tokens)
    # GPT-2's weights are rounded to F16 here, which moves all of a position's logits together by up to 0.1.
    errors = recording.sample(logits) - recording.logits
    assert np.abs(errors).max() < 0.2
    assert np.abs(errors - errors.mean(axis=1, keepdims=True)).max() < 0.04
    assert (logits.argmax(axis=1) == recording.ids[:, 0]).mean() > 0.97


def test_a_real_model_answers_and_ends_its_turn(real):
    done = quern("run", "-m", real("smollm2-135m"), "-p", "What is the capital of France?", "--temp", 0, "-n", 200)
    assert "Paris" in done.stdout
    assert "<|" not in done.stdout
    assert "reply: 200 tokens" not in done.stderr


@pytest.mark.parametrize(("outtype", "error"), [("bf16", 0.02), ("q8_0", 0.06), ("q4_0", 0.7)])
@pytest.mark.parametrize("name", ["llama3", "gpt2"])
def test_smaller_types_stay_close(tiny, name, outtype, error):
    recording = checkpoints.load_recording(name)
    logits = logits_of(tiny(name, outtype), recording.tokens)
    assert np.abs(recording.sample(logits) - recording.logits).mean() < error


@pytest.mark.parametrize("outtype", ["f16", "q4_0"])
@pytest.mark.parametrize("name", checkpoints.THOROUGH_NAMES)
def test_bits_depend_on_no_setting(tiny, name, outtype):
    path = tiny(name, outtype)
    usual = logits_of(path, TOKENS)
    for options in [{"threads": 1, "step": 1}, {"threads": 3, "step": 7}, {"step": 64, "isa": "portable"}]:
        assert same_bits(logits_of(path, TOKENS, **options), usual), options


@pytest.mark.parametrize("name", ["llama2", "qwen2", "gpt2"])
def test_the_embedding_is_the_output_matrix_if_there_is_none(tiny, name, tmp_path):
    file = ModelFile(tiny(name, "q8_0"))
    file.tensors["output.weight"] = file.tensors["token_embd.weight"]
    file.types["output.weight"] = file.types["token_embd.weight"]
    untied = logits_of(file.write(tmp_path / "untied.gguf"), TOKENS)
    del file.tensors["output.weight"]
    assert same_bits(logits_of(file.write(tmp_path / "tied.gguf"), TOKENS), untied)


def test_prompts_of_every_length(tiny):
    path = tiny("qwen3", "q4_0")
    prompts = [TOKENS[:length] for length in range(1, 71)]
    scalar = logits_of(path, prompts[-1], step=1, isa="portable")
    for logits in logits_of_each(path, prompts):
        assert same_bits(logits, scalar[: len(logits)]), len(logits)


@pytest.mark.parametrize("outtype", ["Q8_0", "Q4_0"])
def test_an_output_matrix_with_leftover_rows(tiny, outtype, tmp_path):
    """Qwen3-0.6B has 151,669 rows. Here they repeat the small model's, so each logit is known."""
    rows = np.arange(151_669) % checkpoints.VOCABULARY
    file = ModelFile(tiny("qwen3-yarn", outtype))
    file.types["output.weight"] = gguf.GGMLQuantizationType[outtype]
    file.tensors["output.weight"] = gguf.quantize(
        checkpoints.make_weights("qwen3-yarn")["lm_head.weight"], file.types["output.weight"]
    )
    small = logits_of(file.write(tmp_path / "small.gguf"), TOKENS[:19], isa="portable")
    file.keys = {key: value for key, value in file.keys.items() if "tokenizer" not in key and "vocab" not in key}
    for name in ["token_embd.weight", "output.weight"]:
        file.tensors[name] = file.tensors[name][rows]
    for logits in logits_of_each(file.write(tmp_path / "large.gguf"), [TOKENS[:1], TOKENS[:19]]):
        assert same_bits(logits, small[: len(logits), rows])


def test_any_part_of_a_split_model_gives_the_same_logits(model, tmp_path):
    file = ModelFile(model)
    file.write(tmp_path / "m.gguf", split_max_tensors=len(file.tensors) // 3 + 1)
    for part in (1, 2):
        assert same_bits(logits_of(tmp_path / f"m-0000{part}-of-00003.gguf", TOKENS), logits_of(model, TOKENS))
