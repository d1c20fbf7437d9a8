"""The converter finds a pre-tokenizer's name from the steps in tokenizer.json."""

import json
from pathlib import Path
from typing import Any

import pytest
from checkpoints import write_checkpoint
from pre_tokenizers import STEPS, pre_tokenizer
from programs import quern, quern_error

import gguf


def with_splits(tmp_path: Path, splits: dict[str, Any], ignore_merges: bool = False) -> Path:
    folder = write_checkpoint("llama3", tmp_path / "model")
    description = json.loads((folder / "tokenizer.json").read_text())
    description["pre_tokenizer"] = splits
    description["model"]["ignore_merges"] = ignore_merges
    (folder / "tokenizer.json").write_text(json.dumps(description))
    return folder


@pytest.mark.parametrize(
    ("name", "ignore_merges", "needs_key"),
    [
        *[(name, True, False) for name in ("llama-bpe", "tekken", "gpt-4o")],
        *[(name, False, False) for name in ("smollm", "dbrx", "minimax-m2", "deepseek-llm", "deepseek-v3", "laguna")],
        ("tekken", False, True),
        ("qwen2", True, True),
    ],
)
def test_steps_are_recognised(name: str, ignore_merges: bool, needs_key: bool, tmp_path: Path) -> None:
    quern("convert", with_splits(tmp_path, pre_tokenizer(name), ignore_merges), "-o", tmp_path / "model.gguf")
    keys = {key: field.contents() for key, field in gguf.GGUFReader(tmp_path / "model.gguf").fields.items()}
    assert keys["tokenizer.ggml.pre"] == name
    assert keys.get("tokenizer.ggml.ignore_merges") == (ignore_merges if needs_key else None)


@pytest.mark.parametrize("change", [{"behavior": "Removed", "invert": True}, {"behavior": "Contiguous"}])
def test_a_known_pattern_that_is_used_in_another_way_is_refused(change: dict[str, Any], tmp_path: Path) -> None:
    splits = pre_tokenizer("deepseek-v3")
    splits["pretokenizers"][0] = STEPS["deepseek-v3"][0] | change
    message = quern_error("convert", with_splits(tmp_path, splits), "-o", tmp_path / "model.gguf")
    assert "pre_tokenizer is not one that Quern knows" in message
