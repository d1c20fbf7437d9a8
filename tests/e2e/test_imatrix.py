import random

import checkpoints
import numpy as np
import pytest
from programs import quern, quern_error

import gguf

TEXT = " ".join(random.Random(1).choices(checkpoints.CORPUS.split(), k=200))


def make(model, path, *flags):
    quern("imatrix", "-m", model, "-p", TEXT, "-c", 32, "-o", path, *flags)
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(path).tensors}


def test_the_first_layers_sums_are_those_of_its_normalised_embeddings(tiny, tmp_path):
    entries = make(tiny("qwen3", "f32"), tmp_path / "out.gguf", "--chunks", 3)
    tokens = np.array(quern("tokenize", "-m", tiny("qwen3"), "--ids", "-p", TEXT).stdout.strip("[]\n").split(","), int)
    weights = checkpoints.make_weights("qwen3")
    x = weights["model.embed_tokens.weight"][tokens[:96]].astype(np.float64)
    x = x / np.sqrt((x**2).mean(1, keepdims=True)) * weights["model.layers.0.input_layernorm.weight"]
    np.testing.assert_allclose(entries["blk.0.attn_k.weight.in_sum2"].ravel(), (x**2).sum(0), rtol=1e-3)
    assert {int(counts.item()) for name, counts in entries.items() if name.endswith(".counts")} == {96}


@pytest.mark.parametrize("name", ["qwen3moe", "deepseek-v2", "phi3", "qwen35moe"])
def test_every_matrix_has_an_entry_that_quantize_takes(tiny, tmp_path, name):
    entries = make(tiny(name), tmp_path / "imatrix.gguf", "--process-output")
    for tensor in gguf.GGUFReader(tiny(name)).tensors:
        if len(tensor.shape) > 1 and tensor.name != "token_embd.weight" and "conv" not in tensor.name:
            assert entries[f"{tensor.name}.in_sum2"].size == np.prod(tensor.shape) // tensor.shape[1], tensor.name
    quern("quantize", "--imatrix", tmp_path / "imatrix.gguf", tiny(name), tmp_path / "with.gguf", "Q3_K_S")
    make(tiny(name), tmp_path / "again.gguf", "--process-output", "-t", 1, "-ub", 7, "--isa", "portable")
    assert (tmp_path / "again.gguf").read_bytes() == (tmp_path / "imatrix.gguf").read_bytes()


def test_it_replaces_only_an_importance_matrix(model, tmp_path):
    make(model, tmp_path / "out.gguf")
    make(model, tmp_path / "out.gguf")
    (tmp_path / "model.gguf").write_bytes(model.read_bytes())
    (tmp_path / "text.txt").write_text(TEXT)
    for name, complaint in [("model.gguf", "not an importance matrix"), ("text.txt", "a GGUF file"), ("no/a", "no/a")]:
        error = quern_error("imatrix", "-m", model, "-p", TEXT, "-c", 32, "-o", tmp_path / name)
        assert complaint in error and "chunk" not in error
    assert "fewer than one chunk of 32" in quern_error(
        "imatrix", "-m", model, "-p", "a", "-c", 32, "-o", tmp_path / "b"
    )
