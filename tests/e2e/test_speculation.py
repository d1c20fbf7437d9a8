"""Speculation in `quern run` and `quern serve`: every source gives the text that none gives."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import checkpoints
import numpy as np
import pytest
from model_files import ModelFile, logits_of, same_bits
from programs import QUERN, ROOT, quern, quern_error, run
from servers import Server

# With a few tokens far ahead of the rest, even random weights guess right at times.
NARROW = [part for token in (70, 71, 72) for part in ("-l", f"{token}+30")]
REPLY = ["-no-cnv", "-p", "the mill", "-n", 60, "-s", 3, *NARROW]


def reply(model, *flags):
    """The text, and how many guesses were right of how many."""
    done = quern("run", "-m", model, *REPLY, *flags)
    counts = re.search(r"drafts: (\d+) of (\d+)", done.stderr)
    return done.stdout, *(map(int, counts.groups()) if counts else (0, 0))


def check_speculates(model, *flags):
    text, right, drafted = reply(model, "--draft-fixed", *flags)
    assert (text, 0, 0) == reply(model, *flags, "--spec-type", "none")
    assert 0 < right <= drafted
    return right, drafted


@pytest.mark.parametrize("name", ["smollm", "gemma3", "lfm2moe", "kimi-linear", "qwen4exp"])
def test_lookup_is_on_by_default(tiny, name):
    check_speculates(tiny(name))


def test_a_model_is_its_own_perfect_draft(model):
    right, drafted = check_speculates(model, "-md", model, "--spec-type", "draft-simple", "--draft-max", 4)
    assert right == drafted == 47


def test_a_quantized_draft_beside_the_lookup(model, tiny):
    check_speculates(model, "-md", tiny("smollm", "q4_0"))


def test_limits_on_the_length(model):
    assert reply(model, "--draft-fixed", "--draft-max", 0)[2] == 0
    assert reply(model, "--draft-fixed", "--spec-draft-n-max", 99, "--spec-draft-n-min", 60)[2] == 0


def with_mtp_head(name):
    """The checkpoint's tensors, with its last layer once more as a draft block."""
    tensors = checkpoints.make_weights(name)
    last = f"model.layers.{checkpoints.ALL_SPECS[name].config['num_hidden_layers'] - 1}."
    block = {
        "mtp.layers.0." + key.removeprefix(last): values for key, values in tensors.items() if key.startswith(last)
    }
    for index, norm in enumerate(["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"]):
        block[f"mtp.{norm}.weight"] = np.full_like(tensors["model.norm.weight"], index / 4)
    return {**tensors, **block}


@pytest.mark.parametrize("name", ["qwen35", "qwen35moe"])
def test_a_mtp_head_is_imported_and_used(tiny, tmp_path, name):
    path = tmp_path / "model.gguf"
    folder = checkpoints.write_checkpoint(name, tmp_path / "checkpoint", with_mtp_head(name))
    quern("convert", folder, "-o", path, "--outtype", "f16")
    file = ModelFile(path)
    block = file.keys[f"{name}.block_count"][0] - file.keys[f"{name}.nextn_predict_layers"][0]
    norms = [file.tensors[f"blk.{block}.nextn.{norm}.weight"][0] for norm in ("enorm", "hnorm", "shared_head_norm")]
    assert norms == [1, 1.25, 1.5]
    assert same_bits(logits_of(path, [5, 6, 7]), logits_of(tiny(name), [5, 6, 7]))
    check_speculates(path, "--spec-type", "draft-mtp")
    # The lookup has nothing to go on after a prompt of distinct tokens.
    assert reply(path, "--draft-fixed", "-n", 3)[2] == 1
    assert reply(tiny(name), "--draft-fixed", "-n", 3)[2] == 0


def test_a_draft_model_with_other_tokens_is_refused(model, tmp_path):
    other = ModelFile(model)
    other.set("tokenizer.ggml.tokens", other.keys["tokenizer.ggml.tokens"][0][::-1])
    message = quern_error("run", "-m", model, "-p", "a", "-md", other.write(tmp_path / "other.gguf"))
    assert "the draft model: its vocabulary is not the main model's" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-md", "absent.gguf"], "the draft model: "),
        (["-md", "a.gguf", "-hfd", "a/b"], "give only one"),
        (["--spec-type", "draft-simple"], "give -md"),
        (["--spec-type", "draft-mtp"], "has none"),
        (["--spec-type", "draft-eagle3"], "needs an EAGLE-3 drafter"),
        (["--spec-type", "draft-dspark"], "draft-dspark"),
        (["--draft-max", 999], "longest draft"),
        (["--draft-min", 17], "shortest draft"),
    ],
)
def test_bad_flags(model, flags, cause):
    assert cause in quern_error("run", "-m", model, "-p", "a", *flags)


@pytest.mark.parametrize("name", ["smollm", "qwen35"])
def test_the_server_speculates_among_requests_and_under_a_grammar(tiny, name):
    def answers(*flags):
        def ask(seed):
            body = {"prompt": "the mill", "n_predict": 50, "seed": seed, "grammar": 'root ::= ("ab" | "ac")+ "."'}
            return server.json("/completion", {**body, "logit_bias": [[".", False]]})

        with Server(tiny(name), *flags) as server, ThreadPoolExecutor(3) as pool:
            return list(pool.map(ask, range(3)))

    for plain, fast in zip(answers("--spec-type", "none"), answers("--draft-fixed", "--draft-max", 4), strict=True):
        assert fast["content"] == plain["content"]
        assert 0 < fast["timings"]["draft_n_accepted"] <= fast["timings"]["draft_n"]
        assert "draft_n" not in plain["timings"]


def test_the_benchmark_script(model):
    script = [ROOT / "bench/speculation.py", "--quern", QUERN, "--rounds", 1, "--prompts", "story"]
    table = run(sys.executable, *script, "--", "-m", model, "-n", 20, "--ignore-eos").stdout
    assert table.splitlines()[2].startswith("| story | 20 |")
