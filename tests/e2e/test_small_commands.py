"""`quern tokenize`, `quern info`, how `quern convert` names things, and the help."""

import json
import re

import pytest
from model_files import ModelFile
from programs import QUERN, ROOT, quern, quern_error, run

COMMANDS = ["run", "serve", "bench", "batched-bench", "perplexity", "tokenize", "info", "check", "convert", "quantize"]
COMMANDS += ["batch", "pull", "ps"]
TEXT = "the miller's café<|im_end|>\n  1850\n"


def ids(model, *flags, **options):
    return json.loads(quern("tokenize", "-m", model, "--ids", *flags, **options).stdout)


def test_tokenize_flags(tiny, tmp_path):
    model = tiny("llama3")
    spellings = ModelFile(model).keys["tokenizer.ggml.tokens"][0]
    expected = ids(model, "-p", TEXT)
    assert "".join(spellings[token] for token in expected) == "<|endoftext|>theĠmiller'sĠcafÃ©<|im_end|>ĊĠĠ1850Ċ"
    (tmp_path / "text").write_text(TEXT, encoding="utf-16")
    assert ids(model, "-f", tmp_path / "text") == ids(model, "--stdin", stdin=TEXT) == expected
    assert ids(model, "-p", TEXT, "--no-bos") == expected[1:]
    assert spellings.index("<|im_end|>") in set(expected) - set(ids(model, "-p", TEXT, "--no-parse-special"))
    assert ids(model, "-p", "", "--no-bos") == []


def test_pieces_are_listed(model):
    lines = quern("tokenize", "-m", model, "-p", "7é<|im_end|>", "--show-count").stdout.splitlines()
    assert [line[6:] for line in lines[:-1]] == [" -> '7'", r" -> '\xC3'", r" -> '\xA9'", " -> '<|im_end|>'"]
    assert lines[-1] == "Total number of tokens: 4"


def test_a_file_with_only_a_vocabulary(model, tmp_path):
    file = ModelFile(model)
    file.tensors = {}
    vocabulary = file.write(tmp_path / "vocabulary.gguf")
    assert ids(vocabulary, "-p", TEXT) == ids(model, "-p", TEXT)
    assert "tokenizer.ggml.tokens" in quern("info", vocabulary).stdout
    assert "only a vocabulary" in quern_error("run", "-m", vocabulary, "-p", TEXT)


def test_info(model):
    output = quern("info", "-m", model, "-c", 1024, "--isa", "portable").stdout
    assert re.search(r"llama.block_count +2\n", output)
    assert re.search(r"blk.1.ffn_down.weight +F16 +\[416, 192\] +156.0 KiB\n", output)
    assert re.search(r"kernels .*portable", output)
    # Two layers, each with 64 keys and 64 values of two bytes.
    assert "512 B for each token in use; 512.0 KiB for all 1024" in output


def test_info_lists_a_file_that_cannot_be_run(model, tmp_path):
    file = ModelFile(model)
    file.set("general.architecture", "abacus")
    done = quern("info", file.write(tmp_path / "abacus.gguf"), check=False)
    assert done.returncode == 1
    assert "token_embd.weight" in done.stdout and "abacus" in done.stderr


def test_convert_names_its_file(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert quern("convert", f"{model.parent}/smollm/").stdout == "smollm-Q8_0.gguf\n"
    assert [path.name for path in tmp_path.iterdir()] == ["smollm-Q8_0.gguf"]
    assert "no folder ./smolm" in quern_error("convert", "./smolm")
    assert "is a file" in quern_error("convert", model)
    assert "name one checkpoint" in quern_error("convert")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_docs_have_every_flag_in_the_help(command):
    assert f"\n  {command} " in quern("--help").stdout
    pages = {
        "run": ["sampling", "speculation"],
        "serve": ["server", "many-models", "sampling", "speculation"],
        "batch": ["batches", "server", "sampling", "speculation"],
        "ps": ["many-models"],
        "quantize": ["quantize"],
    }.get(command, [])
    docs = "".join((ROOT / f"docs/{page}.md").read_text() for page in ["commands", *pages])
    flags = re.findall(r"^  (-[\w-]+)", quern(command, "--help").stdout, re.M)
    assert "--isa" in flags
    assert [flag for flag in flags if not re.search(rf"[` ]{flag}[` ]", docs)] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [("b", "batch bench batched-bench"), ("run --top", "--top-k --top-p --top-n-sigma --top-nsigma")],
)
def test_bash_completes_commands_and_flags(line, expected):
    script = f"""source {ROOT}/scripts/completion.bash
        COMP_WORDS=(quern {line}) COMP_CWORD={len(line.split())}
        _quern {QUERN} {line.split()[-1]} other
        echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script).stdout.strip() == expected
