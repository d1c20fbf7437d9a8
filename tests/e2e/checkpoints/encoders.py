"""Tiny embedders and rerankers with random weights. After changing one, run tests/reference/record_encoders.py."""

import json
import string
import zlib
from pathlib import Path

import numpy as np

from . import make_weights, write_checkpoint
from .files import Json, write_json, write_safetensors
from .vocabularies import CORPUS, added_token
from .weights import Weights

WIDTH = 64
HIDDEN = 96
LAYERS = 3
LONGEST = 160
EMBEDDERS = ["bert", "xlm-roberta", "nomic-bert", "modern-bert", "gemma-embedding"]
RERANKERS = ["bert-reranker", "xlm-roberta-reranker", "modern-bert-reranker", "qwen3-reranker"]
REAL_EMBEDDERS = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "e5-small": "intfloat/e5-small-v2",
    "multilingual-minilm": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
REAL_RERANKERS = {"ms-marco": "cross-encoder/ms-marco-MiniLM-L6-v2"}

QUERY = "who grinds the wheat?"
# The second is longer than the windows.
TEXTS = ["the miller", "A quern is a pair of stones, and the miller turns the upper stone by hand all day.", "Café 42!"]
WORLD_TEXTS = [
    "The miller grinds wheat between two stones.",
    "Où est le moulin ? Derrière l'église, à 3,5 km.",
    "Мельник мелет пшеницу.",
    "磨坊主用石磨磨小麦。",
    "粉屋は小麦をひく。ﾊﾝｶｸ",
    "방앗간 주인이 밀을 간다",
    "الطحان يطحن القمح",
    "चक्की वाला गेहूँ पीसता है",
    "İstanbul'da DEĞİRMEN 🌾 ½ ﬁne",
    "def grind(grain):\treturn [x**2 for x in grain]",
]


def pieces() -> list[str]:
    return sorted({*CORPUS.lower().split(), *string.ascii_lowercase, *string.digits, "er", "ing", "on"})


def save_tokenizer(folder: Path, steps: Json, tokens: list[str], pair: str, **roles: str) -> int:
    """`pair` has a word for each part of a pair of texts, which ends in :1 if it has the second type."""
    ends = [roles["cls_token"], roles["sep_token"]]

    def parts(template: str) -> list[Json]:
        words = [(word.removesuffix(":1"), int(word.endswith(":1"))) for word in template.split()]
        return [{"SpecialToken" if word in ends else "Sequence": {"id": word, "type_id": kind}} for word, kind in words]

    processor = {"type": "TemplateProcessing", "single": parts(" A ".join(ends)), "pair": parts(pair)}
    special = {end: {"id": end, "ids": [tokens.index(end)], "tokens": [end]} for end in ends}
    added = [added_token(text, index) for index, text in enumerate(tokens) if text in roles.values()]
    whole = {"added_tokens": added, "post_processor": processor | {"special_tokens": special}, **steps}
    write_json(folder / "tokenizer.json", whole)
    inputs = ["input_ids", "attention_mask", *(["token_type_ids"] if ":1" in pair else [])]
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": inputs, **roles}
    write_json(folder / "tokenizer_config.json", settings)
    return len(tokens)


def write_word_piece(folder: Path, types: bool = True) -> int:
    roles = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    tokens = [*roles.values(), *pieces(), *("##" + piece for piece in pieces())]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    steps = {
        "normalizer": {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {**model, "max_input_chars_per_word": 100, "vocab": {text: i for i, text in enumerate(tokens)}},
    }
    return save_tokenizer(folder, steps, tokens, "[CLS] A [SEP] " + ("B:1 [SEP]:1" if types else "B [SEP]"), **roles)


def write_unigram(folder: Path) -> int:
    roles = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    tokens = [*roles.values(), "▁", *pieces(), *("▁" + piece for piece in pieces())]
    scores = -1 - np.random.RandomState(1).rand(len(tokens)).astype(np.float32)
    splits = [{"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}]
    steps = {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": list(zip(tokens, scores.tolist(), strict=True))},
    }
    return save_tokenizer(folder, steps, tokens, "<s> A </s> </s> B </s>", **roles)


def add_bert(weights: Weights, config: Json, reranks: bool) -> None:
    is_roberta = config["model_type"] != "bert"
    at = "" if not reranks else "roberta." if is_roberta else "bert."
    config |= {"type_vocab_size": 1 if is_roberta else 2, "pad_token_id": int(is_roberta), "layer_norm_eps": 1e-5}
    for table, rows in [
        ("word", "vocab_size"),
        ("position", "max_position_embeddings"),
        ("token_type", "type_vocab_size"),
    ]:
        weights.add(f"{at}embeddings.{table}_embeddings.weight", (config[rows], WIDTH), 1)
    weights.norm(f"{at}embeddings.LayerNorm", WIDTH, bias=True)
    for layer in (f"{at}encoder.layer.{index}" for index in range(LAYERS)):
        for matrix in ("self.query", "self.key", "self.value", "output.dense"):
            weights.linear(f"{layer}.attention.{matrix}", WIDTH, WIDTH, bias=True)
        weights.linear(f"{layer}.intermediate.dense", WIDTH, HIDDEN, bias=True)
        weights.linear(f"{layer}.output.dense", HIDDEN, WIDTH, bias=True)
        for norm in ("attention.output", "output"):
            weights.norm(f"{layer}.{norm}.LayerNorm", WIDTH, bias=True)
    weights.linear("classifier.dense" if reranks and is_roberta else f"{at}pooler.dense", WIDTH, WIDTH, bias=True)
    if reranks:
        weights.linear("classifier.out_proj" if is_roberta else "classifier", WIDTH, 1, bias=True)


def add_nomic_bert(weights: Weights, config: Json, _reranks: bool) -> None:
    weights.add("embeddings.word_embeddings.weight", (config["vocab_size"], WIDTH), 1)
    weights.add("embeddings.token_type_embeddings.weight", (2, WIDTH), 1)
    weights.norm("emb_ln", WIDTH, bias=True)
    for layer in (f"encoder.layers.{index}" for index in range(LAYERS)):
        weights.linear(f"{layer}.attn.Wqkv", WIDTH, 3 * WIDTH)
        weights.linear(f"{layer}.attn.out_proj", WIDTH, WIDTH)
        weights.ffn(f"{layer}.mlp", WIDTH, HIDDEN, ("fc12", "fc11", "fc2"))
        for norm in ("norm1", "norm2"):
            weights.norm(f"{layer}.{norm}", WIDTH, bias=True)


def add_modern_bert(weights: Weights, config: Json, reranks: bool) -> None:
    at = "model." if reranks else ""
    config |= {"local_attention": 8, "global_attn_every_n_layers": 2, "local_rope_theta": 100.0, "pad_token_id": 0}
    weights.add(f"{at}embeddings.tok_embeddings.weight", (config["vocab_size"], WIDTH), 1)
    weights.norm(f"{at}embeddings.norm", WIDTH)
    for index in range(LAYERS):
        layer = f"{at}layers.{index}"
        weights.linear(f"{layer}.attn.Wqkv", WIDTH, 3 * WIDTH)
        weights.linear(f"{layer}.attn.Wo", WIDTH, WIDTH)
        weights.linear(f"{layer}.mlp.Wi", WIDTH, 2 * HIDDEN)
        weights.linear(f"{layer}.mlp.Wo", HIDDEN, WIDTH)
        for norm in ("mlp_norm", "attn_norm")[: index + 1]:
            weights.norm(f"{layer}.{norm}", WIDTH)
    weights.norm(f"{at}final_norm", WIDTH)
    if reranks:
        config["classifier_pooling"] = "mean"
        weights.linear("head.dense", WIDTH, WIDTH)
        weights.norm("head.norm", WIDTH)
        weights.linear("classifier", WIDTH, 1, bias=True)


def write_modules(folder: Path, width: int, pooling: str, dense: list[str], normalizes: bool) -> None:
    """`dense` names each dense layer's activation."""
    kinds = ["Transformer", "Pooling", *["Dense"] * len(dense), *["Normalize"] * normalizes]
    modules = [
        {"idx": i, "name": str(i), "path": f"{i}_{kind}" if i else "", "type": f"sentence_transformers.models.{kind}"}
        for i, kind in enumerate(kinds)
    ]
    write_json(folder / "modules.json", modules)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": LONGEST, "do_lower_case": False})
    (folder / "1_Pooling").mkdir()
    modes = {f"pooling_mode_{mode}": mode == pooling for mode in ("cls_token", "mean_tokens")}
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": width, **modes})
    for index, activation in enumerate(dense, 2):
        (place := folder / f"{index}_Dense").mkdir()
        weights = Weights(np.random.RandomState(index))
        outputs, bias = 32 * (5 - index), activation.endswith("Tanh")
        weights.linear("linear", width, outputs, bias)
        write_safetensors(place / "model.safetensors", weights.tensors, "F32")
        sizes = {"in_features": width, "out_features": outputs, "bias": bias}
        write_json(place / "config.json", {**sizes, "activation_function": f"torch.nn.modules.{activation}"})
        width = outputs


def change_json(path: Path, **changes: object) -> Json:
    write_json(path, changed := json.loads(path.read_text()) | changes)
    return dict(changed)


def write_gemma_embedding(folder: Path) -> None:
    write_checkpoint("gemma3", folder)
    (folder / "tokenizer.model").unlink()
    write_word_piece(folder, types=False)
    config = change_json(folder / "config.json", use_bidirectional_attention=True, sliding_window=8)
    write_modules(folder, config["hidden_size"], "mean_tokens", ["linear.Identity"] * 2, normalizes=True)


def write_qwen3_reranker(folder: Path) -> None:
    write_checkpoint("qwen3", folder, make_weights("qwen3"))
    change_json(folder / "config.json", max_position_embeddings=512)
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    # The last two merges give their ids to the two answers.
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    for word in ("yes", "no"):
        merge = merges.pop()
        vocabulary[word] = vocabulary.pop(merge.replace(" ", "") if isinstance(merge, str) else "".join(merge))
        tokenizer["added_tokens"].append(added_token(word, vocabulary[word], special=False))
    write_json(folder / "tokenizer.json", tokenizer)


def write_encoder(name: str, parent: Path) -> Path:
    """Writes the checkpoint `name`, one of EMBEDDERS or RERANKERS, in a folder of that name."""
    (folder := parent / name).mkdir(parents=True)
    if special := {"gemma-embedding": write_gemma_embedding, "qwen3-reranker": write_qwen3_reranker}.get(name):
        special(folder)
        return folder
    family, reranks = name.removesuffix("-reranker"), name in RERANKERS
    model_type, add = {
        "nomic-bert": ("nomic_bert", add_nomic_bert),
        "modern-bert": ("modernbert", add_modern_bert),
    }.get(family, (family, add_bert))
    tokens = write_unigram(folder) if family == "xlm-roberta" else write_word_piece(folder, family != "modern-bert")
    config: Json = {"model_type": model_type, "vocab_size": tokens, "max_position_embeddings": LONGEST + 40}
    config |= {"hidden_size": WIDTH, "intermediate_size": HIDDEN, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
    weights = Weights(np.random.RandomState(zlib.crc32(name.encode())))
    add(weights, config, reranks)
    write_json(folder / "config.json", config | ({"id2label": {"0": "LABEL_0"}} if reranks else {}))
    write_safetensors(folder / "model.safetensors", weights.tensors, "F32")
    if not reranks:
        pooling = "cls_token" if family in ("xlm-roberta", "modern-bert") else "mean_tokens"
        write_modules(folder, WIDTH, pooling, ["activation.Tanh"] * (family == "xlm-roberta"), family != "nomic-bert")
    return folder
