"""Times the embedding of 512 texts of 8 to 256 tokens, with the engines taking turns.

pip install numpy onnxruntime tokenizers
Each engine starts from the texts, and its time includes tokenizing them. ONNX Runtime runs the float model on batches
that are sorted by length, at the best of several batch sizes, and the others are compared with its vectors.
"""

import argparse
import base64
import json
import random
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from server_client import request, serving
from tokenizers import Tokenizer

Vectors = NDArray[np.float32]

TEXTS = 512
# Each is one token in BERT's vocabulary.
WORDS = "the miller turns a stone by hand and bread was made from wheat every day in each village near water or wind"


def make_texts() -> list[str]:
    chance = random.Random(0)
    return [" ".join(chance.choices(WORDS.split(), k=chance.randint(8, 256) - 2)) for _ in range(TEXTS)]


def from_server(port: int, texts: list[str]) -> Vectors:
    reply = json.loads(request(port, "/v1/embeddings", {"input": texts, "encoding_format": "base64"}))
    return np.array([np.frombuffer(base64.b64decode(item["embedding"]), np.float32) for item in reply["data"]])


def from_onnx(session: Any, tokenizer: Any, batch: int, texts: list[str]) -> Vectors:
    ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    order = sorted(range(len(texts)), key=lambda index: len(ids[index]))
    vectors: dict[int, Any] = {}
    for group in (order[first : first + batch] for first in range(0, len(order), batch)):
        tokens = np.array([ids[index] + [0] * (len(ids[group[-1]]) - len(ids[index])) for index in group])
        mask = (tokens != 0).astype(np.int64)
        states = session.run(None, {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens})[0]
        vectors |= dict(zip(group, np.einsum("btf,bt->bf", states, mask.astype(np.float32)), strict=True))
    return np.array([vectors[index] / np.linalg.norm(vectors[index]) for index in range(len(texts))], np.float32)


def onnx_engines(folder: Path, threads: int) -> dict[str, Callable[[list[str]], Vectors]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder / "onnx/model.onnx", options)
    description = json.loads((folder / "tokenizer.json").read_text()) | {"padding": None, "truncation": None}
    tokenizer = Tokenizer.from_str(json.dumps(description)).compile()
    return {f"ONNX Runtime, batches of {size}": partial(from_onnx, session, tokenizer, size) for size in (1, 8, 32)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="for quern serve -m")
    parser.add_argument("--quern", default="build/quern")
    parser.add_argument("--onnx", type=Path, required=True, help="a folder with onnx/model.onnx and tokenizer.json")
    parser.add_argument("--llama", nargs=2, metavar=("LLAMA_SERVER", "GGUF"))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    texts = make_texts()
    commands = {"Quern": [args.quern, "serve", "-m", args.model]}
    if args.llama:
        commands["llama.cpp"] = [args.llama[0], "-m", args.llama[1], "--embeddings"]
    with ExitStack() as stack:
        engines = onnx_engines(args.onnx, args.threads)
        for name, command in commands.items():
            engines[name] = partial(from_server, stack.enter_context(serving([*command, "-t", str(args.threads)])))
        best = dict.fromkeys(engines, float("inf"))
        vectors = {}
        for name, engine in list(engines.items()) * args.rounds:
            start = time.perf_counter()
            vectors[name] = engine(texts)
            best[name] = min(best[name], time.perf_counter() - start)
    reference = next(iter(vectors.values()))
    print("| Engine | Texts a second | Quern's speed, against it | Least cosine |\n|---|--:|--:|--:|")
    for name, seconds in best.items():
        cosine = (vectors[name] * reference).sum(1).min()
        print(f"| {name} | {TEXTS / seconds:.1f} | {seconds / best['Quern']:.2f}x | {cosine:.5f} |")


if __name__ == "__main__":
    main()
