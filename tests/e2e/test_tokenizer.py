"""Compares token ids with Hugging Face's tokenizers and with SentencePiece, on small vocabularies trained here."""

import functools
import io
import json

import pytest
import sentencepiece
import tokenizers
from pre_tokenizers import STEPS, WHOLE_WORDS, pre_tokenizer
from programs import tool
from sample_texts import TEXTS, shuffled_texts

import gguf
from gguf import TokenType

SAMPLES = TEXTS + shuffled_texts(400)
LONG_RUNS = [character * 200_000 for character in "aA \n.中"]
CORPUS = TEXTS + shuffled_texts(1000, seed=1) + [run[:40] for run in LONG_RUNS] * 10

ADDED = {"<|im_end|>": TokenType.CONTROL, "</think>": TokenType.USER_DEFINED}
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]

# One for each pattern that also has rules for ASCII, and one of several steps.
COMMON = ["gpt-2", "smollm", "llama-bpe", "qwen2", "qwen35", "tekken", "gpt-4o", "kimi-k2", "deepseek-v3"]


def byte_alphabet():
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]


ALPHABET = byte_alphabet()


def train(corpus, **options):
    """Tokens may span any word boundary, so that a cut in the wrong place changes the ids."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=model,
        model_type="bpe",
        vocab_size=3000,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        split_by_whitespace=False,
        split_by_unicode_script=False,
        split_by_number=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


@functools.cache
def train_byte_level():
    corpus = ["".join(ALPHABET[byte] for byte in text.encode()) for text in CORPUS]
    model = train(corpus, add_dummy_prefix=False, character_coverage=1.0)
    pieces = [model.id_to_piece(token) for token in range(3, len(model))]
    return ALPHABET + [piece for piece in pieces if len(piece) > 1]


def merges_for(tokens):
    known = set(tokens)
    cuts = ((token[:at], token[at:]) for token in tokens for at in range(1, len(token)))
    return [f"{left} {right}" for left, right in cuts if left in known and right in known]


def write_vocabulary(path, model, tokens, types, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    for key, value in keys.items():
        getattr(writer, f"add_{key}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def reference(tokens, merges, added, normalizer, splits, **model):
    """A function from text to ids, built from a tokenizer.json."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": tokens.index(text), "content": text, **flags} for text in added],
        "normalizer": normalizer,
        "pre_tokenizer": splits,
        "model": {"type": "BPE", "vocab": {text: i for i, text in enumerate(tokens)}, "merges": merges, **model},
    }
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(description))
    if hasattr(tokenizer, "compile"):  # from version 1.0
        tokenizer = tokenizer.compile()
    return lambda text: list(tokenizer.encode(text).ids)


def byte_level(folder, pre, added=ADDED, missing=b""):
    """A GGUF file and the reference for one pre-tokenizer. The reference knows only the markers in `added`."""
    normal = [token for token in train_byte_level() if not any(ALPHABET[byte] in token for byte in missing)]
    tokens = normal + list(ADDED)
    merges = merges_for(normal)
    del merges[::50]  # leaves some tokens that only a look-up of the whole word can give
    types = [TokenType.NORMAL] * len(normal) + list(ADDED.values())
    path = write_vocabulary(folder / "vocabulary.gguf", "gpt2", tokens, types, tokenizer_pre=pre, token_merges=merges)

    if pre == "kimi-k2":  # tiktoken knows no merges but those that the tokens imply
        merges = merges_for(normal)
    normalizer = {"type": "NFC"} if pre.startswith("qwen") else None
    return path, reference(tokens, merges, added, normalizer, pre_tokenizer(pre), ignore_merges=pre in WHOLE_WORDS)


def encode(path, requests):
    return json.loads(tool("encode_texts", path, stdin=json.dumps(requests)).stdout)


def assert_same_ids(path, expected, texts):
    answers = encode(path, [{"text": text} for text in texts])
    wrong = [text[:200] for text, answer in zip(texts, answers, strict=True) if answer["ids"] != expected(text)]
    assert not wrong
    return [answer["decoded"] for answer in answers]


@pytest.mark.parametrize("pre", STEPS)
def test_byte_level_ids_match(tmp_path, pre):
    texts = SAMPLES + ["".join(SAMPLES), "a <|im_end|>\n</think></think> b<|im_end|"]
    decoded = assert_same_ids(*byte_level(tmp_path, pre), texts)
    assert decoded == texts or pre.startswith("qwen")


@pytest.mark.parametrize("pre", COMMON)
def test_long_runs_of_one_character_match(tmp_path, pre):
    assert assert_same_ids(*byte_level(tmp_path, pre), LONG_RUNS) == LONG_RUNS


def test_bytes_with_no_token_are_skipped(tmp_path):
    decoded = assert_same_ids(*byte_level(tmp_path, "smollm", missing=b"\x04\x1c\xf4"), ["..\x04..", *SAMPLES])
    assert decoded[0] == "...."


@pytest.mark.parametrize("pre", COMMON)
def test_only_qwen_composes_accents(tmp_path, pre):
    path, _ = byte_level(tmp_path, pre)
    composed, decomposed = encode(path, [{"text": "caf\u00e9"}, {"text": "cafe\u0301"}])
    assert (composed["ids"] == decomposed["ids"]) == pre.startswith("qwen")


def test_pasted_markers_are_ordinary_characters(tmp_path):
    path, plain = byte_level(tmp_path, "qwen2", added=[])
    pasted = "ends with <|im_end|> or </think>."
    [marked, end] = encode(
        path, [{"text": f"log {pasted}<|im_end|>", "literal": [[4, 4 + len(pasted)]]}, {"text": "<|im_end|>"}]
    )
    assert len(end["ids"]) == 1
    assert marked["ids"] == plain(f"log {pasted}") + end["ids"]


def type_of(model, token):
    tests = {TokenType.UNKNOWN: model.is_unknown, TokenType.CONTROL: model.is_control, TokenType.BYTE: model.is_byte}
    return next((kind for kind, test in tests.items() if test(token)), TokenType.NORMAL)


@pytest.mark.parametrize("space_prefix, byte_fallback", [(True, True), (False, True), (True, False)])
def test_sentencepiece_ids_match(tmp_path, space_prefix, byte_fallback):
    model = train(CORPUS, add_dummy_prefix=space_prefix, byte_fallback=byte_fallback, character_coverage=0.98)
    ids = range(len(model))
    path = write_vocabulary(
        tmp_path / "vocabulary.gguf",
        "llama",
        [model.id_to_piece(token) for token in ids],
        [type_of(model, token) for token in ids],
        token_scores=[model.get_score(token) for token in ids],
        add_space_prefix=space_prefix,
    )
    texts = SAMPLES + ["".join(SAMPLES)] + (LONG_RUNS if space_prefix and byte_fallback else [])
    decoded = assert_same_ids(path, model.encode, texts)
    assert decoded == [text.replace("\u2581", " ") for text in texts] or not byte_fallback


def test_gemma4_ids_match(tmp_path):
    model = train(CORPUS, add_dummy_prefix=False, character_coverage=0.98)
    pieces = [model.id_to_piece(token) for token in range(3, len(model))]
    normal = [piece for piece in pieces if "\n" not in piece] + ["\n", "\n\n", "\n\n\n\n"]
    tokens = ["<bos>", *BYTE_TOKENS, *normal]
    types = [TokenType.CONTROL] + [TokenType.BYTE] * 256 + [TokenType.NORMAL] * len(normal)
    merges = merges_for(normal)
    path = write_vocabulary(tmp_path / "vocabulary.gguf", "gemma4", tokens, types, token_merges=merges, bos_token_id=0)
    mark_spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}
    expected = reference(tokens, merges, ["<bos>"], mark_spaces, None, byte_fallback=True)
    assert_same_ids(path, expected, [*SAMPLES, "".join(SAMPLES), "<bos> a<bos>", *LONG_RUNS])
