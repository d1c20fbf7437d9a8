"""Writes JSON and safetensors files."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tensors = dict[str, NDArray[Any]]
Json = dict[str, Any]


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")


def write_safetensors(path: Path, tensors: Tensors, dtype: str) -> None:
    header: Json = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in tensors.items():
        kind = {"uint8": "U8", "int64": "I64"}.get(values.dtype.name, dtype)
        if kind == "BF16":
            stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        else:
            stored = values.astype({"F32": "<f4", "F16": "<f2", "U8": "u1", "I64": "<i8"}[kind]).tobytes()
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_weights(folder: Path, tensors: Tensors, dtype: str, shards: int) -> None:
    if shards == 1:
        write_safetensors(folder / "model.safetensors", tensors, dtype)
        return
    places = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(places.values()):
        write_safetensors(folder / file, {name: tensors[name] for name in tensors if places[name] == file}, dtype)
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": places})
