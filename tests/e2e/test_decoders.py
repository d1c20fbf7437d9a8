"""Compares the weight decoders with the gguf package's and with a recording of ggml's, on random blocks."""

import numpy as np
import pytest
from programs import ROOT, tool

import gguf

TYPES = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "MXFP4"]
TYPES += ["Q2_K", "Q3_K", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M"]
TYPES += ["TQ1_0", "TQ2_0", "NVFP4"]


def decode(blocks, kind, folder):
    writer = gguf.GGUFWriter(folder / "blocks.gguf", "none")
    writer.add_tensor("blocks", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    tool("decode_tensors", folder / "blocks.gguf", folder / "floats.gguf")
    return gguf.GGUFReader(folder / "floats.gguf").tensors[0].data


@pytest.mark.parametrize(("name", "kind"), [("Q1_0", 41), ("Q2_0", 42)])
def test_types_that_only_ggml_decodes(name, kind, tmp_path, monkeypatch):
    recording = np.load(ROOT / "tests/reference/ggml-blocks.npz")
    blocks, expected = recording[f"{name}_blocks"], recording[f"{name}_floats"]
    monkeypatch.setitem(gguf.GGML_QUANT_SIZES, kind, (expected.shape[1], blocks.shape[1]))
    np.testing.assert_array_equal(decode(blocks, kind, tmp_path), expected)


@pytest.mark.parametrize("name", TYPES)
def test_random_blocks(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.RandomState(kind).randint(0, 256, (64, 512 // weights * size), np.uint8)
    decoded = decode(blocks, kind, tmp_path)
    with np.errstate(all="ignore"):  # some random scales are infinite
        expected = gguf.dequantize(blocks, kind)
    finite = np.isfinite(expected)
    assert finite.mean() > 0.8
    np.testing.assert_array_equal(decoded[finite], expected[finite])
    assert not np.isfinite(decoded[~finite]).any()
