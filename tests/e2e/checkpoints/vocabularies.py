"""Tiny tokenizers, in each of the forms that checkpoints hold them in."""

import base64
import struct
from collections import Counter
from itertools import pairwise
from pathlib import Path

from .files import Json, write_json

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
PATTERNS = {
    "llama-bpe": LLAMA3_PATTERN,
    "lfm2": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s",
    "qwen2": LLAMA3_PATTERN.replace("{1,3}", ""),
    "qwen35": r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+",
}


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
    split = {"type": "Split", "pattern": {"Regex": PATTERNS.get(pre)}, "behavior": "Isolated", "invert": False}
    digits = {"type": "Digits", "individual_digits": True}
    steps = [digits, words] if pre == "smollm" else [split, {**words, "use_regex": False}]
    tokenizer = {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "NFC"} if pre.startswith("qwen") else None,
        "pre_tokenizer": words if pre == "gpt-2" else {"type": "Sequence", "pretokenizers": steps},
        "post_processor": None,
        "decoder": words,
        "model": {
            "type": "BPE",
            "ignore_merges": pre in ("llama-bpe", "lfm2"),
            "vocab": {text: i for i, text in enumerate(tokens)},
            "merges": merges if pre == "qwen2" else [" ".join(pair) for pair in merges],
        },
    }
    if pre in ("llama-bpe", "lfm2"):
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
        if file == "gemma":
            split = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
            tokenizer |= {"normalizer": replace, "pre_tokenizer": split}
        write_json(folder / "tokenizer.json", tokenizer)
    template = "{{ bos_token }}{% for message in messages %}{{ message.role }}: {{ message.content }}</s>{% endfor %}"
    settings = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "unk_token": "<unk>", "chat_template": template}
    write_json(folder / "tokenizer_config.json", settings)
    return {"bos_token_id": 1, "eos_token_id": 2}


def write_tiktoken(folder: Path) -> Json:
    """Returns the special ids that config.json holds."""
    tokens = [bytes([byte]) for byte in range(256)] + [(a + b).replace("_", " ").encode() for a, b in learn_merges("_")]
    lines = [f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens)]
    (folder / "tiktoken.model").write_text("".join(lines))
    markers = ["[BOS]", "[EOS]", "<|im_end|>", "<|im_start|>"]
    added = {len(tokens) + i: {"content": text, "special": True} for i, text in enumerate(markers)}
    settings = {"added_tokens_decoder": added, "bos_token": "[BOS]", "eos_token": "[EOS]"}
    write_json(folder / "tokenizer_config.json", {**settings, "chat_template": CHAT_TEMPLATE})
    return {"bos_token_id": len(tokens), "eos_token_id": len(tokens) + 2}


def write_tokenizer(folder: Path, kind: str) -> Json:
    """`kind` is a Spec's tokenizer. Returns the special ids that config.json holds."""
    if kind == "tiktoken.model":
        return write_tiktoken(folder)
    if kind in ("tokenizer.model", "tokenizer.json", "gemma"):
        return write_sentencepiece(folder, kind)
    return write_byte_level(folder, kind)
