"""Every family against llama.cpp; and more on the hybrid, expert and windowed ones.

test_logits.py compares the families that can be imported with Transformers.
"""

import re

import checkpoints
import numpy as np
import pytest
from model_files import ModelFile, logits_of, same_bits
from programs import ROOT, quern, tool

# llama.cpp's median error on the same Q8_0 files. Random weights magnify rounding, and some families more than others.
LLAMA_CPP_ERRORS = {
    "gemma3": 0.074,
    "gemma3-vision": 0.085,
    "gemma4": 0.169,
    "gemma4-moe": 0.146,
    "kimi-k3": 0.8,
    "kimi-linear": 0.504,
    "lfm2": 0.161,
    "lfm2moe": 0.19,
    "mixtral": 0.158,
    "qwen35": 0.259,
    "qwen35moe": 0.342,
    "qwen3moe": 0.103,
}


RECORDED = sorted(path.stem for path in (checkpoints.REFERENCE / "llama_cpp").iterdir())


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    """The folder of the models in tests/support/recipes."""
    folder = tmp_path_factory.mktemp("recipes")
    tool("write_tiny_models", folder)
    return folder


@pytest.mark.parametrize("name", RECORDED)
def test_matches_llama_cpp(recipes, name):
    recording = checkpoints.load_recording(f"llama_cpp/{name}")
    logits = logits_of(recipes / f"{name}.gguf", recording.tokens, mtp=name.endswith("_mtp"))
    # The logits spread over about 1. What error there is comes from keeping keys and values as F16.
    np.testing.assert_allclose(recording.sample(logits), recording.logits, atol=0.01)


@pytest.mark.parametrize("name", ["deepseek32", "deepseek4", "glm5_next", "glm_dsa", "inkling2_loop", "qwen4exp"])
def test_a_long_prompt_has_the_same_bits_token_by_token(recipes, name):
    """Long enough that an indexer's entries fill several work items, and its tokens several rounds."""
    tokens = np.random.RandomState(0).randint(0, 101, 300).tolist()
    usual = logits_of(recipes / f"{name}.gguf", tokens)
    for options in [{"threads": 1, "step": 1}, {"threads": 3, "step": 45, "isa": "portable"}]:
        assert same_bits(logits_of(recipes / f"{name}.gguf", tokens, **options), usual), options


def test_every_family_is_recorded_and_listed_in_the_docs(recipes):
    def family_of(path):
        return re.search(rb"([\w-]+)\.block_count", path.read_bytes())[1].decode()

    families = {family_of(path) for path in recipes.iterdir()}
    assert {family_of(recipes / f"{name}.gguf") for name in RECORDED} == families
    table = (ROOT / "docs/models.md").read_text().split("\n## ")[0]
    assert set(re.findall(r"`(.+?)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)))) == families


def with_mtp_head(name):
    """The checkpoint's tensors with a draft block made of its last layers, under the names that its makers use."""
    tensors = checkpoints.make_weights(name)
    norm, join = np.ones(128, np.float32), np.eye(128, 256, dtype=np.float32)
    if name == "nemotron-h-moe":
        layers = {"backbone.layers.1.": "mtp.layers.0.", "backbone.layers.2.": "mtp.layers.1."}
        own = {"mtp.layers.0.enorm": norm, "mtp.layers.0.hnorm": norm, "mtp.layers.0.eh_proj": join}
        own["mtp.layers.1.final_layernorm"] = norm
    elif name == "qwen3next":
        layers = {"model.layers.3.": "mtp.layers.0."}
        own = {"mtp.pre_fc_norm_embedding": norm, "mtp.pre_fc_norm_hidden": norm, "mtp.fc": join, "mtp.norm": norm}
    else:
        layers = {"model.layers.1.": "model.layers.2."}
        copies = {"embed_tokens": tensors["model.embed_tokens.weight"], "shared_head.head": tensors["lm_head.weight"]}
        parts = {"enorm": norm, "hnorm": norm, "eh_proj": join, "shared_head.norm": norm, **copies}
        own = {f"model.layers.2.{part}": values for part, values in parts.items()}
    for old, new in layers.items():
        tensors |= {new + key.removeprefix(old): values for key, values in tensors.items() if key.startswith(old)}
    return tensors | {f"{key}.weight": values for key, values in own.items()}


@pytest.mark.parametrize("name", ["deepseek-v3", "glm4moe", "nemotron-h-moe", "qwen3next"])
def test_an_mtp_head_is_imported_and_changes_no_text(tiny, tmp_path, name):
    path = tmp_path / "model.gguf"
    quern(
        "convert",
        checkpoints.write_checkpoint(name, tmp_path / "in", with_mtp_head(name)),
        "-o",
        path,
        "--outtype",
        "f16",
    )
    # With a few tokens far ahead of the rest, even random weights guess right at times.
    flags = ["-no-cnv", "-p", "the mill", "-n", 40, "-s", 3, "-l", "70+30", "-l", "71+30"]
    done = quern("run", "-m", path, *flags, "--spec-type", "draft-mtp", "--draft-fixed")
    assert int(re.search(r"drafts: (\d+) of", done.stderr)[1]) > 0
    assert done.stdout == quern("run", "-m", tiny(name), *flags, "--spec-type", "none").stdout


def errors_by_position(path, name):
    recording = checkpoints.load_recording(name)
    return np.abs(recording.sample(logits_of(path, recording.tokens)) - recording.logits).max(axis=1)


@pytest.mark.parametrize("name", checkpoints.HYBRID_NAMES)
def test_eight_bit_files_stay_close_to_the_reference(tiny, name):
    # Rounding may tip a choice of experts, so this looks at the typical position.
    assert np.median(errors_by_position(tiny(name, "q8_0"), name)) < 1.5 * LLAMA_CPP_ERRORS[name]


@pytest.mark.parametrize("name", ["gemma3", "gemma4", "gemma4-moe"])
def test_a_window_is_exact_to_the_token(tiny, name, tmp_path):
    file = ModelFile(tiny(name))
    key = f"{file.keys['general.architecture'][0]}.attention.sliding_window"
    window = file.keys[key][0]
    file.set(key, window + 1)
    errors = errors_by_position(file.write(tmp_path / "wider.gguf"), name)
    assert errors[:window].max() < 0.02
    assert errors[window:].max() > 0.1


@pytest.mark.parametrize("name", ["lfm2", "qwen35", "gemma4", "kimi-linear"])
@pytest.mark.parametrize("cache", ["f16", "q8_0"])
def test_a_turn_reuses_the_chat_although_the_template_drops_the_reply(tiny, name, cache, tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_text("{% for m in messages if m.role == 'user' %}{{ m.content }}\n{% endfor %}?")
    flags = ["-i", "--chat-template-file", template, "-n", 80, "--ignore-eos", "-c", 1024, "-ctk", cache, "-ctv", cache]
    done = quern("run", "-m", tiny(name), *flags, stdin=("1 2 3 4 5 " * 10 + "6\n") * 3)
    turns = [tuple(map(int, turn)) for turn in re.findall(r"prompt: (\d+) tokens, (\d+) cached", done.stderr)]
    assert len(turns) == 3
    for (earlier, _), (_, cached) in zip(turns, turns[1:], strict=False):
        assert earlier - 8 <= cached < earlier
