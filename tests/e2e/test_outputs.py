"""No command's output damages a user's file."""

import shutil

import numpy as np
import pytest
from checkpoints import CORPUS
from model_files import ModelFile
from programs import QUERN, quern, quern_error, run


@pytest.fixture
def files(model, tmp_path):
    """A folder with a model, another model, a text and an importance matrix."""
    shutil.copy(model, tmp_path / "in.gguf")
    shutil.copy(model, tmp_path / "base.gguf")
    (tmp_path / "text.txt").write_text(CORPUS)
    statistics = ModelFile(model)
    statistics.set("general.type", "imatrix")
    statistics.write(tmp_path / "imatrix.gguf")
    return tmp_path


def assert_kept(path, *command):
    before = path.read_bytes()
    message = quern_error(*command)
    assert str(path) in message and "choose another name" in message
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["base.gguf", "in.gguf", "text.txt"])
def test_logits_replace_no_other_file(files, name):
    flags = ["-m", files / "in.gguf", "-f", files / "text.txt", "-c", 16]
    assert_kept(files / name, "perplexity", *flags, "--kl-divergence-base", files / name)


def test_logits_replace_older_logits_and_an_empty_file(files):
    output = files / "logits"
    output.touch()
    sizes = []
    for chunks in (2, 1):
        quern(
            "perplexity",
            "-m",
            files / "in.gguf",
            "-p",
            CORPUS,
            "-c",
            16,
            "--chunks",
            chunks,
            "--save-all-logits",
            output,
        )
        sizes.append(output.stat().st_size)
    assert sizes[0] > sizes[1] > 0


@pytest.mark.parametrize("name", ["text.txt", "imatrix.gguf"])
def test_a_model_replaces_no_other_kind_of_file(model, files, name):
    assert_kept(files / name, "quantize", files / "in.gguf", files / name, "Q8_0")
    assert_kept(files / name, "convert", model.parent / "smollm", "-o", files / name)


def test_quantize_keeps_a_link_and_a_mode(files):
    (files / "link.gguf").symlink_to("base.gguf")
    (files / "base.gguf").chmod(0o600)
    quern("quantize", files / "in.gguf", files / "link.gguf", "Q8_0")
    quern("quantize", files / "in.gguf", files / "plain.gguf", "Q8_0")
    assert (files / "link.gguf").is_symlink()
    assert (files / "base.gguf").stat().st_mode & 0o777 == 0o600
    assert (files / "base.gguf").read_bytes() == (files / "plain.gguf").read_bytes()


@pytest.mark.parametrize("closed", ["2>&-", "<&- 2>&-", ">&- 2>&-", "<&- >&- 2>&-"])
def test_progress_stays_out_of_the_file_whichever_streams_are_closed(model, tmp_path, closed):
    file = ModelFile(model)
    file.tensors["large.weight"] = np.ones((5000, 1024), np.float32)  # enough for lines of progress
    source = file.write(tmp_path / "in.gguf")
    assert "100%" in quern("quantize", source, tmp_path / "open.gguf", "COPY").stderr
    command = [QUERN, "quantize", source, tmp_path / "closed.gguf", "COPY"]
    done = run("sh", "-c", f'"$@" {closed}', "sh", *command, check=False)
    assert done.returncode == (">&-" in closed.split())  # the file's path cannot be printed
    same = (tmp_path / "closed.gguf").read_bytes() == (tmp_path / "open.gguf").read_bytes()
    assert same
