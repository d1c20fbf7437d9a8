"""Compares the weight decoders with the gguf package's, on random blocks."""

import numpy as np
import pytest
from programs import tool

import gguf

TYPES = ["F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "MXFP4"]
TYPES += ["Q2_K", "Q3_K", "IQ4_XS", "IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_S", "IQ1_M"]
TYPES += ["TQ1_0", "TQ2_0", "NVFP4"]


@pytest.mark.parametrize("name", TYPES)
def test_random_blocks(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.RandomState(kind).randint(0, 256, (64, 512 // weights * size), np.uint8)
    writer = gguf.GGUFWriter(tmp_path / "blocks.gguf", "none")
    writer.add_tensor("blocks", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    tool("decode_tensors", tmp_path / "blocks.gguf", tmp_path / "floats.gguf")
    decoded = gguf.GGUFReader(tmp_path / "floats.gguf").tensors[0].data
    with np.errstate(all="ignore"):  # some random scales are infinite
        expected = gguf.dequantize(blocks, kind)
    finite = np.isfinite(expected)
    assert finite.mean() > 0.8
    np.testing.assert_array_equal(decoded[finite], expected[finite])
    assert not np.isfinite(decoded[~finite]).any()
