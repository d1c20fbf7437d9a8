"""`quern perplexity`, against the same sums done here from the logits."""

import json
import re
import struct

import numpy as np
import pytest
from checkpoints import CORPUS, VOCABULARY
from model_files import ModelFile, log_softmax, logits_of_each
from programs import quern, quern_error

CONTEXT = 33
FIRST = CONTEXT // 2
ROW = np.dtype([("step", "<f4"), ("base", "<f4"), ("codes", "<u2", VOCABULARY + VOCABULARY % 2)])


def chunks_of(model):
    tokens = json.loads(quern("tokenize", "-m", model, "--ids", "-p", CORPUS).stdout)
    return np.reshape(tokens[: len(tokens) // CONTEXT * CONTEXT], (-1, CONTEXT))


def predictions(model, bos=False):
    """The log-probabilities at every scored position, and the tokens that came next."""
    chunks = chunks_of(model)
    if bos:
        chunks[:, 0] = chunks[0, 0]
    rows = np.concatenate([logits[FIRST:-1] for logits in logits_of_each(model, chunks)])
    return log_softmax(rows), chunks[:, FIRST + 1 :].ravel()


def perplexity(model, *flags):
    return quern("perplexity", "-m", model, "-f", "-", "-c", CONTEXT, *flags, stdin=CORPUS + "\n").stdout


def figure(label, output):
    return float(re.search(re.escape(label) + r"\s*[:=]\s*(\S+)", output)[1])


@pytest.fixture
def base(model, tmp_path):
    perplexity(model, "--kl-divergence-base", tmp_path / "base.logits")
    return tmp_path / "base.logits"


@pytest.mark.parametrize(("name", "bos"), [("smollm", False), ("llama2", True)])
def test_perplexity(tiny, name, bos):
    rows, following = predictions(tiny(name), bos)
    losses = -rows[np.arange(len(rows)), following]
    assert figure("PPL", perplexity(tiny(name))) == pytest.approx(np.exp(losses.mean()), rel=1e-5)
    first = np.exp(losses[: CONTEXT - 1 - FIRST].mean())
    assert figure("PPL", perplexity(tiny(name), "--chunks", 1, "-ub", 5)) == pytest.approx(first, rel=1e-5)


def test_the_logits_file_has_llama_perplexitys_layout(model, base):
    contents, chunks = base.read_bytes(), chunks_of(model)
    header = b"_logits_" + struct.pack("<3i", CONTEXT, VOCABULARY, len(chunks)) + chunks.astype("<i4").tobytes()
    assert contents.startswith(header)
    rows = np.frombuffer(contents[len(header) :], ROW)
    stored = rows["base"][:, None] + rows["step"][:, None] * rows["codes"][:, :VOCABULARY]
    np.testing.assert_allclose(stored, np.maximum(predictions(model)[0], rows["base"][:, None]), atol=3e-4)


def test_divergence(tiny, model, base):
    exact, rough = predictions(model)[0], predictions(tiny("smollm", "q4_0"))[0]
    divergences = (np.exp(exact) * (exact - rough)).sum(axis=1)
    output = perplexity(tiny("smollm", "q4_0"), "--kl-divergence-base", base, "--kl-divergence")
    assert figure("Mean    KLD", output) == pytest.approx(divergences.mean(), abs=1e-4)
    assert figure("Median  KLD", output) == pytest.approx(np.median(divergences), abs=2e-4)
    assert figure("Same top p", output) == pytest.approx(100 * np.mean(exact.argmax(1) == rough.argmax(1)), abs=1e-3)


@pytest.mark.parametrize(
    ("flags", "low", "high"),
    [
        ("", -1e-4, 1e-4),
        ("-ctk q8_0 -ctv q8_0", 2e-5, 5e-3),
        ("--rope-freq-base 100", 1e-2, 10),
    ],
)
def test_flags_reach_the_model(model, base, flags, low, high):
    output = perplexity(model, "--kl-divergence-base", base, "--kl-divergence", *flags.split())
    assert low < figure("Mean    KLD", output) < high


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("llama-linear", "--rope-scaling linear --rope-scale 4"),
        ("llama-linear", "--rope-freq-scale 0.25"),
        ("qwen3-yarn", "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 1024"),
    ],
)
def test_rope_flags_stand_in_for_keys(tiny, name, flags, tmp_path):
    file = ModelFile(tiny(name))
    file.keys = {key: value for key, value in file.keys.items() if "rope.scaling" not in key}
    plain = file.write(tmp_path / "plain.gguf")
    assert perplexity(plain, *flags.split()) == perplexity(tiny(name)) != perplexity(plain)
    assert perplexity(tiny(name), "--rope-scaling", "none") == perplexity(plain)


def test_too_little_text(model):
    assert "fewer than one chunk of 512" in quern_error("perplexity", "-m", model, "-p", CORPUS)
    assert "at least 3" in quern_error("perplexity", "-m", model, "-p", CORPUS, "-c", 2)
    assert "no text" in quern_error("perplexity", "-m", model)


def test_a_wrong_logits_file(model, base):
    def error_for(contents):
        base.write_bytes(contents)
        return quern_error("perplexity", "-m", model, "--kl-divergence", "--kl-divergence-base", base)

    good = base.read_bytes()
    assert "incomplete" in error_for(good[:-1])
    assert "not a logits file" in error_for(good[1:])
    assert "incomplete" in error_for(good[:8] + struct.pack("<3i", *[2**31 - 1] * 3) + good[20:])
    assert "damaged" in error_for(good[:8] + struct.pack("<i", -1) + good[12:])
    assert "the token 9999" in error_for(good[:20] + struct.pack("<i", 9999) + good[24:])
    assert "a model with 372 tokens" in error_for(good[:12] + struct.pack("<i", 372) + good[16:])
    assert "--kl-divergence-base" in quern_error("perplexity", "-m", model, "--kl-divergence")
