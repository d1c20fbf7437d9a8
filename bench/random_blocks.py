"""Rewrites every matrix of a GGUF file as random blocks of one type.

    random_blocks.py model.gguf IQ2_XS out.gguf [--floats]

Speed does not depend on what weights mean, and quantizing to the IQ types takes hours. With --floats the same weights
are written as F32, which gives a model against which an engine's own rounding can be measured. Needs numpy and gguf.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gguf

Type = gguf.GGMLQuantizationType
# A prime, so that no two rows are alike.
POOL_BLOCKS = 4001
# Where the 16-bit scales of a block lie, if not in its first two bytes. A min scale is as large as centres the weights.
SCALES: dict[str, dict[int, float]] = {
    "Q4_1": {0: 1, 2: -7.5},
    "Q5_1": {0: 1, 2: -15.5},
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "TQ1_0": {52: 1},
    "TQ2_0": {64: 1},
}


def set_scale(blocks: NDArray[np.uint8], kind: Type, scale: float) -> None:
    if kind.name == "MXFP4":
        blocks[:, 0] = 127 + round(np.log2(scale))
    elif kind.name == "NVFP4":
        blocks[:, :4] = blocks[:, :4] % 8 + max(0, 56 + 8 * round(np.log2(scale)))
    elif kind.name == "IQ1_M":
        bits = int(np.array(scale, np.float16).view(np.uint16))
        for quarter in range(4):
            blocks[:, 49 + 2 * quarter] = blocks[:, 49 + 2 * quarter] & 15 | (bits >> 4 * quarter & 15) << 4
    else:
        for offset, factor in SCALES.get(kind.name, {0: 1}).items():
            blocks[:, offset : offset + 2] = np.array([scale * factor], np.float16).view(np.uint8)


def random_matrix(random: np.random.Generator, kind: Type, shape: list[int]) -> NDArray[np.uint8]:
    """Keeps the size of a product near that of its inputs."""
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (POOL_BLOCKS, block_bytes), np.uint8)
    set_scale(blocks, kind, 1)
    set_scale(blocks, kind, shape[-1] ** -0.5 / float(gguf.dequantize(blocks[:256], kind).std()))
    return np.resize(blocks, (*shape[:-1], shape[-1] // block_weights * block_bytes))


def rewrite(source: Path, kind: Type, output: Path, floats: bool = False) -> Path:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(output, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    random = np.random.default_rng(0)
    for tensor in reader.tensors:
        shape = [int(size) for size in reversed(tensor.shape)]
        if tensor.tensor_type == Type.F32 or shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] != 0:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
        elif floats:
            writer.add_tensor(tensor.name, gguf.dequantize(random_matrix(random, kind, shape), kind))
        else:
            writer.add_tensor(tensor.name, random_matrix(random, kind, shape), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("type", choices=[kind.name for kind in Type], metavar="type")
    parser.add_argument("output", type=Path)
    parser.add_argument("--floats", action="store_true")
    args = parser.parse_args()
    rewrite(args.source, gguf.GGMLQuantizationType[args.type], args.output, args.floats)


if __name__ == "__main__":
    main()
