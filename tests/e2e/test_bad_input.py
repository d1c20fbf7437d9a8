"""Each fault gives a message that names its cause and exit status 1."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from model_files import ModelFile
from programs import QUERN, quern, quern_error, run

import gguf

ENDLESS = ["-p", "the mill", "--ignore-eos"]


def run_error(path, *flags):
    done = quern("run", "-m", path, "-p", "the mill", "-n", 4, *flags, check=False)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    return done.stderr


@pytest.fixture
def bad(tmp_path):
    return tmp_path / "bad.gguf"


def test_a_file_that_is_cut_off(model, bad):
    whole = model.read_bytes()
    last = gguf.GGUFReader(model).tensors[-1]
    end = last.data_offset + last.n_bytes
    for size in [0, 3, 20, 1000, len(whole) // 2, last.data_offset + 1, end - 1]:
        bad.write_bytes(whole[:size])
        message = run_error(bad)
        assert "incomplete" in message and str(size) in message and str(bad) in message
        assert size <= 1000 or str(end) in message


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "web page"),
        (b'\x40\0\0\0\0\0\0\0{"__metadata__":{}}', "safetensors"),
        (bytes(range(256)), "not a GGUF file"),
        (b"GGUF\x09\0\0\0" + bytes(16), "version 9"),
    ],
)
@pytest.mark.parametrize("command", ["run", "bench", "batched-bench", "tokenize", "info"])
def test_a_foreign_file(bad, command, contents, cause):
    bad.write_bytes(contents)
    assert cause in quern_error(command, "-m", bad, stdin="text")


def test_no_file(tmp_path):
    assert "absent.gguf" in run_error(tmp_path / "absent.gguf")
    assert "neither a GGUF model nor safetensors" in run_error(tmp_path)
    assert "-m FILE or -hf" in quern_error("run", "-p", "hello")


def test_a_missing_part(model, tmp_path):
    file = ModelFile(model)
    file.write(tmp_path / "m.gguf", split_max_tensors=len(file.tensors) // 3 + 1)
    (tmp_path / "m-00003-of-00003.gguf").unlink()
    assert "m-00003-of-00003.gguf" in run_error(tmp_path / "m-00001-of-00003.gguf")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("general.architecture", "abacus", '"abacus" is not supported'),
        ("llama.block_count", 3, "blk.2."),
        ("llama.block_count", 4_000_000_000, "block_count"),
        ("llama.embedding_length", 96, "has the shape"),
        ("llama.feed_forward_length", 32, "ffn_"),
        ("llama.attention.head_count", 0, "head_count"),
        ("llama.attention.head_count_kv", 2, "head_count"),
        ("llama.context_length", 0, "context_length"),
        ("llama.rope.freq_base", float("nan"), "freq_base"),
        ("llama.attention.layer_norm_rms_epsilon", -1.0, "epsilon"),
        ("llama.embedding_length", None, "llama.embedding_length"),
        ("tokenizer.ggml.model", "runes", "runes"),
        ("tokenizer.ggml.pre", "runes", "runes"),
        ("tokenizer.ggml.tokens", None, "tokenizer.ggml.tokens"),
        ("tokenizer.chat_template", "\n{% for %}", "line 2"),
    ],
)
def test_a_wrong_key(model, bad, key, value, cause):
    file = ModelFile(model)
    if value is None:
        del file.keys[key]
    else:
        file.set(key, value)
    assert cause in run_error(file.write(bad))


def test_a_missing_or_misshapen_tensor(model, bad):
    for name in ["token_embd.weight", "blk.1.attn_k.weight", "blk.0.ffn_norm.weight"]:
        file = ModelFile(model)
        file.tensors[name] = file.tensors[name][:32]
        assert name in run_error(file.write(bad))
        del file.tensors[name]
        assert name in run_error(file.write(bad))


def test_a_type_that_cannot_be_run(tiny, bad):
    file = ModelFile(tiny("llama3"))
    file.tensors["blk.0.attn_q.weight"] = np.zeros((256, 256), np.int32)
    file.types["blk.0.attn_q.weight"] = gguf.GGMLQuantizationType.I32
    assert "blk.0.attn_q.weight has the type I32" in run_error(file.write(bad))

    contents = bytearray(bad.read_bytes())
    contents[contents.index(b"blk.0.attn_q.weight") + len("blk.0.attn_q.weight") + 4 + 2 * 8] = 200
    bad.write_bytes(contents)
    assert "blk.0.attn_q.weight has the unknown type 200" in run_error(bad)


@pytest.mark.parametrize("flags", ["", "--isa portable", "-ctk q8_0 -ctv q8_0", "-ctk q4_0 -ctv q4_0"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("outtype", ["f16", "q4_0"])
@pytest.mark.parametrize("name", ["blk.0.attn_k", "blk.0.attn_v", "blk.0.ffn_gate", "blk.1.ffn_down", "output_norm"])
def test_one_broken_weight(tiny, bad, name, outtype, value, flags):
    file = ModelFile(tiny("smollm", outtype))
    data = file.tensors[f"{name}.weight"]
    (data.view(np.float16) if data.dtype == np.uint8 else data).flat[0] = value  # a Q4_0 block begins with its scale
    message = run_error(file.write(bad), *flags.split())
    assert f"{name}.weight" in message and "NaN" in message


def test_a_prompt_longer_than_the_context(model):
    message = quern_error("run", "-m", model, "-c", 4096, "-no-cnv", stdin="7" * 6000)
    assert "6000" in message and "4096" in message
    assert "context holds 8" in run_error(model, "-c", 8)


def test_a_context_longer_than_the_position_table(tiny):
    assert "only 256 positions" in run_error(tiny("gpt2"), "-c", 257)


def test_too_little_memory(model):
    assert "not enough memory" in run_error(model, "-c", 1_000_000_000)


def test_any_limit_on_address_space(model):
    """Whichever allocation is the one to fail, no signal follows."""
    outcomes = set()
    for mebibytes in range(40, 400, 12):
        flags = ["run", "-m", model, *ENDLESS, "-n", 2, "-t", 2, "-c", 100_000]
        done = run("prlimit", f"--as={mebibytes << 20}", QUERN, *flags, check=False)
        if done.returncode != 127:  # the system could not even load the libraries
            assert done.returncode == 0 or (done.returncode == 1 and "memory" in done.stderr), done.stderr
            outcomes.add(done.returncode)
    assert outcomes == {0, 1}


def test_a_model_that_shrinks_while_it_runs(tiny, bad):
    shutil.copy(tiny("llama2"), bad)  # its embedding is not its output matrix, and so stays in the file
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([QUERN, "run", "-m", bad, "-i", "-n", "2"], **pipes) as process:
        assert "context" in process.stderr.readline()
        os.truncate(bad, 0)
        _, message = process.communicate("the mill\n", timeout=60)
    assert process.returncode == 1
    assert "cut short" in message


def test_output_that_nobody_reads(model):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([QUERN, "run", "-m", model, *ENDLESS], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 1
    assert "Broken pipe" in done.stderr


def test_a_conversion_that_runs_out_of_room(model, tmp_path):
    done = run("prlimit", "--fsize=100000", QUERN, "convert", model.parent / "smollm", "-o", tmp_path, check=False)
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--frobnicate"], "unknown flag --frobnicate"),
        (["stray"], "unexpected argument 'stray'"),
        (["-c"], "-c needs a value"),
        (["-c", "-5"], "-c: -5 is out of range"),
        (["-n", "many"], "-n: 'many' is not a whole number"),
        (["-ub", "0"], "-ub: 0 is out of range"),
        (["-t", "99999999999999999999"], "out of range"),
        (["--temp", "nan"], "--temp: 'nan' is not a number"),
        (["--top-p", "7"], "top"),
        (["-l", "99999+1"], "99999"),
        (["-ctk", "q3"], "not one of f16, q8_0, q4_0"),
        (["--isa", "mmx"], "mmx"),
        (["--rope-scale", "-2"], "not a positive number"),
        (["--ignore-eos=1"], "takes no value"),
        (["-f", "prompt.txt"], "both as text and as a file"),
        (["-sysf", "absent.txt"], "absent.txt"),
        (["-hf", "owner/repo"], "give only one"),
        (["--chat-template", "zephyr"], 'template "zephyr" is neither Jinja nor a known name'),
        (["--chat-template-kwargs", "[1]"], "not a JSON object"),
    ],
)
def test_a_wrong_flag(model, flags, cause):
    assert cause in run_error(model, *flags)


def test_a_wrong_command():
    assert "no command" in quern_error()
    assert "unknown command 'walk'" in quern_error("walk")
    assert "quern run -m" in quern_error("-m", "model.gguf")
