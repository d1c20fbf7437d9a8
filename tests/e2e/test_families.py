"""The hybrid, expert and windowed families. test_logits.py compares their F16 files with the recordings."""

import re

import checkpoints
import numpy as np
import pytest
from model_files import ModelFile, logits_of
from programs import quern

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
