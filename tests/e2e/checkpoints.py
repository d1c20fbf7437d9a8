"""Tiny Hugging Face checkpoints with random weights, and the logits that Transformers gave for them.

A checkpoint depends only on its name. After changing one, run tests/reference/record.py again.
"""

import json
import struct
import zlib
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Tensors = dict[str, Floats]
Json = dict[str, Any]

REFERENCE = Path(__file__).resolve().parents[1] / "reference"

# The name of each recording of real weights, and its repository.
REAL_MODELS = {"gpt2-124m": "openai-community/gpt2", "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct"}

# More rows than any of the tokenizers has tokens, and a multiple of no tile size.
VOCABULARY = 373
MERGES = 60
CORPUS = (
    "the miller turns the stone and the stone grinds the grain into flour for the bread of the town "
    "when the water in the river is low the wheel stands still and the miller waits for the rain "
    "then the children bring their baskets to the mill and sing while they wait in line"
)
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class Spec:
    config: Json
    tokenizer: str  # a GGUF pre-tokenizer's name, or the file that holds a SentencePiece vocabulary
    dtype: str = "BF16"
    shards: int = 1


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


@dataclass
class Weights:
    """Each layer adds about as much as it is given, so a fault in any one of them shows in the logits."""

    random: np.random.RandomState  # unlike Generator, it is promised to give the same stream in every NumPy
    tensors: Tensors = field(default_factory=dict)

    def add(self, name: str, shape: tuple[int, ...], spread: float, mean: float = 0.0) -> None:
        values = self.random.normal(mean, spread, shape).astype(np.float32)
        # Eight significant bits and no tiny values: exact in F32, F16 and BF16 alike.
        values = (values.view(np.uint32) & 0xFFFF0000).view(np.float32)
        self.tensors[name] = np.where(np.abs(values) < 2**-14, np.float32(0), values)

    def norm(self, name: str, size: int, bias: bool = False) -> None:
        self.add(f"{name}.weight", (size,), 0.25, mean=1.0)
        if bias:
            self.add(f"{name}.bias", (size,), 0.25)

    def linear(self, name: str, inputs: int, outputs: int, bias: bool = False, transposed: bool = False) -> None:
        self.add(f"{name}.weight", (inputs, outputs) if transposed else (outputs, inputs), inputs**-0.5)
        if bias:
            self.add(f"{name}.bias", (outputs,), 0.5)


def add_decoder(weights: Weights, config: Json) -> None:
    width, ffn, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head = config.get("head_dim", width // heads)
    weights.add("model.embed_tokens.weight", (VOCABULARY, width), 2 * width**-0.5)
    for layer in range(config["num_hidden_layers"]):
        at = f"model.layers.{layer}"
        weights.norm(f"{at}.input_layernorm", width)
        for part, count in {"q": heads, "k": config["num_key_value_heads"], "v": config["num_key_value_heads"]}.items():
            weights.linear(f"{at}.self_attn.{part}_proj", width, count * head, bias=config["model_type"] == "qwen2")
        if config["model_type"] == "qwen3":
            weights.norm(f"{at}.self_attn.q_norm", head)
            weights.norm(f"{at}.self_attn.k_norm", head)
        weights.linear(f"{at}.self_attn.o_proj", heads * head, width)
        weights.norm(f"{at}.post_attention_layernorm", width)
        weights.linear(f"{at}.mlp.gate_proj", width, ffn)
        weights.linear(f"{at}.mlp.up_proj", width, ffn)
        weights.linear(f"{at}.mlp.down_proj", ffn, width)
    weights.norm("model.norm", width)
    if not config["tie_word_embeddings"]:
        weights.add("lm_head.weight", (VOCABULARY, width), 2 * width**-0.5)


def add_gpt2(weights: Weights, config: Json) -> None:
    width = config["n_embd"]
    weights.add("transformer.wte.weight", (VOCABULARY, width), 2 * width**-0.5)
    weights.add("transformer.wpe.weight", (config["n_positions"], width), 2 * width**-0.5)
    matrices = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    for layer in range(config["n_layer"]):
        at = f"transformer.h.{layer}"
        weights.norm(f"{at}.ln_1", width, bias=True)
        weights.norm(f"{at}.ln_2", width, bias=True)
        for name, (inputs, outputs) in matrices.items():
            weights.linear(f"{at}.{name}", inputs * width, outputs * width, bias=True, transposed=True)
    weights.norm("transformer.ln_f", width, bias=True)


def make_weights(name: str) -> Tensors:
    config = SPECS[name].config
    weights = Weights(np.random.RandomState(zlib.crc32(name.encode())))
    (add_gpt2 if config["model_type"] == "gpt2" else add_decoder)(weights, config)
    return weights.tensors


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8")


def write_safetensors(path: Path, tensors: Tensors, dtype: str) -> None:
    header: Json = {"__metadata__": {"format": "pt"}}
    data = bytearray()
    for name, values in tensors.items():
        if dtype == "BF16":
            stored = (values.view(np.uint32) >> 16).astype("<u2").tobytes()
        else:
            stored = values.astype({"F32": "<f4", "F16": "<f2"}[dtype]).tobytes()
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [len(data), len(data) + len(stored)]}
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


def learn_merges(space: str) -> list[tuple[str, str]]:
    """Plain BPE training. `space` is how the vocabulary spells a space."""
    words = [space + " " + " ".join(word) for word in CORPUS.split()]
    merges = []
    for _ in range(MERGES):
        left, right = Counter(pair for word in words for pair in pairwise(word.split())).most_common(1)[0][0]
        merges.append((left, right))
        words = [f" {word} ".replace(f" {left} {right} ", f" {left}{right} ").strip() for word in words]
    return merges


def added_token(text: str, index: int, special: bool = True) -> Json:
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"id": index, "content": text, "special": special, **plain}


def bos_first(bos: str, index: int) -> Json:
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    return {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
        "special_tokens": {bos: {"id": bos, "ids": [index], "tokens": [bos]}},
    }


def write_byte_level(folder: Path, pre: str) -> Json:
    """Returns the special ids that config.json holds."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    merges = learn_merges("Ġ")
    tokens = [chr(code) for code in (*printable, *range(256, 512 - len(printable)))] + [a + b for a, b in merges]
    markers = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    added = [added_token(text, len(tokens) + i, text in markers) for i, text in enumerate([*markers, "<think>"])]
    end_of_text, end_of_turn = added[0]["id"], added[2]["id"]

    words = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    pattern = LLAMA3_PATTERN if pre == "llama-bpe" else LLAMA3_PATTERN.replace("{1,3}", "")
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    digits = {"type": "Digits", "individual_digits": True}
    steps = [digits, words] if pre == "smollm" else [split, {**words, "use_regex": False}]
    tokenizer = {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "NFC"} if pre == "qwen2" else None,
        "pre_tokenizer": words if pre == "gpt-2" else {"type": "Sequence", "pretokenizers": steps},
        "post_processor": None,
        "decoder": words,
        "model": {
            "type": "BPE",
            "ignore_merges": pre == "llama-bpe",
            "vocab": {text: i for i, text in enumerate(tokens)},
            "merges": merges if pre == "qwen2" else [" ".join(pair) for pair in merges],
        },
    }
    if pre == "llama-bpe":
        tokenizer["post_processor"] = {"type": "Sequence", "processors": [words, bos_first(markers[0], end_of_text)]}
    write_json(folder / "tokenizer.json", tokenizer)
    if pre == "gpt-2":
        return {"bos_token_id": end_of_text, "eos_token_id": end_of_text}

    settings = {"bos_token": markers[0], "eos_token": markers[2]}
    if pre == "qwen2":
        (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    else:
        settings["chat_template"] = CHAT_TEMPLATE
    write_json(folder / "tokenizer_config.json", settings)
    write_json(folder / "generation_config.json", {"eos_token_id": [end_of_turn, end_of_text]})
    return {"bos_token_id": end_of_text, "eos_token_id": end_of_turn}


def proto_field(number: int, value: bytes | int | float) -> bytes:
    """One field of a protocol buffer. Every number and length here fits in one byte."""
    if isinstance(value, bytes):
        return bytes([number << 3 | 2, len(value)]) + value
    if isinstance(value, float):
        return bytes([number << 3 | 5]) + struct.pack("<f", value)
    return bytes([number << 3, value])


def write_sentencepiece(folder: Path, file: str) -> Json:
    """Returns the special ids that config.json holds."""
    merges = learn_merges("▁")
    special = ["<unk>", "<s>", "</s>"]
    tokens = special + [f"<0x{byte:02X}>" for byte in range(256)] + [a + b for a, b in merges]
    tokens += ["▁", *sorted(set(CORPUS) - {" "})]
    if file == "tokenizer.model":
        kinds = [2, 3, 3] + [6] * 256 + [1] * (len(tokens) - 259)
        model = b"".join(
            proto_field(1, proto_field(1, text.encode()) + proto_field(2, -float(i)) + proto_field(3, kinds[i]))
            for i, text in enumerate(tokens)
        )
        bpe_with_byte_fallback = proto_field(3, 2) + b"\x98\x02\x01"
        keep_all_spaces = proto_field(1, b"identity") + proto_field(3, 1) + proto_field(4, 0)
        (folder / file).write_bytes(model + proto_field(2, bpe_with_byte_fallback) + proto_field(3, keep_all_spaces))
    else:
        replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
        vocab = {text: i for i, text in enumerate(tokens)}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [added_token(text, i) for i, text in enumerate(special)],
            "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]},
            "post_processor": bos_first("<s>", 1),
            "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": True, "vocab": vocab, "merges": merges},
        }
        write_json(folder / file, tokenizer)
    template = "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}</s>{% endfor %}"
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "unk_token": "<unk>", "chat_template": template}
    write_json(folder / "tokenizer_config.json", settings)
    return {"bos_token_id": 1, "eos_token_id": 2}


def write_checkpoint(name: str, folder: Path) -> Path:
    """Writes the checkpoint `name`, one of NAMES, and returns `folder`."""
    spec = SPECS[name]
    folder.mkdir(parents=True, exist_ok=True)
    write_tokenizer = write_sentencepiece if spec.tokenizer.startswith("tokenizer.") else write_byte_level
    write_json(folder / "config.json", {**spec.config, **write_tokenizer(folder, spec.tokenizer)})
    write_weights(folder, make_weights(name), spec.dtype, spec.shards)
    return folder


def weights_checksum(name: str) -> int:
    return zlib.crc32(b"".join(values.tobytes() for values in make_weights(name).values()))


@dataclass(frozen=True)
class Recording:
    """A sample of the logits that Transformers computes in float32."""

    tokens: list[int]  # the whole input: no BOS is to be added
    ids: NDArray[np.int32]  # [position, sample]; the first in each row is the likeliest next token
    logits: Floats  # of those ids
    text: str  # what `tokens` spell, for a real model
    checksum: int  # of the weights, for a tiny model

    def sample(self, all_logits: Floats) -> Floats:
        """The same sample of another engine's [position, token] logits."""
        return np.take_along_axis(all_logits, self.ids, axis=1)


def load_recording(name: str) -> Recording:
    """`name` is in NAMES or REAL_MODELS."""
    with np.load(REFERENCE / f"{name}.npz") as file:
        return Recording(file["tokens"].tolist(), file["ids"], file["logits"], str(file["text"]), int(file["checksum"]))
