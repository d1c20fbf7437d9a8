"""A model in each block format against the same weights as floats, decoded by the gguf package."""

import numpy as np
import pytest
from model_files import logits_of, same_bits
from random_blocks import rewrite
from test_decoders import TYPES

import gguf

TOKENS = np.random.RandomState(2).randint(0, 300, 20).tolist()


@pytest.mark.parametrize("name", [name for name in TYPES if name not in ("F32", "F16", "BF16")])
def test_a_model_in_each_format(tiny, name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    model = rewrite(tiny("llama3"), kind, tmp_path / "blocks.gguf")
    assert sum(tensor.tensor_type == kind for tensor in gguf.GGUFReader(model).tensors) > 10
    logits = logits_of(model, TOKENS)
    exact = logits_of(rewrite(tiny("llama3"), kind, tmp_path / "floats.gguf", floats=True), TOKENS)
    assert (logits - exact).std() < 0.04 * exact.std()
    assert same_bits(logits_of(model, TOKENS, step=1, isa="avx2"), logits)
