"""Models that the tests share. Each is made once in a run, and no test may change one."""

import functools
import os
from pathlib import Path

import checkpoints
import pytest
from checkpoints import encoders, vision
from programs import DEV_CACHE, quern
from scripted_model import write_scripted_model
from servers import Server


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the GGUF file of a checkpoint in ALL_SPECS."""
    folder = tmp_path_factory.mktemp("tiny")

    @functools.cache
    def convert(name, outtype="f16"):
        path = folder / f"{name}-{outtype}.gguf"
        quern("convert", checkpoints.write_checkpoint(name, folder / name), "-o", path, "--outtype", outtype)
        return path

    return convert


@pytest.fixture(scope="session")
def model(tiny):
    """A model with a ChatML template and no BOS token."""
    return tiny("smollm")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """Gives the GGUF file of a tiny embedder or reranker."""
    parent = tmp_path_factory.mktemp("encoders")

    @functools.cache
    def convert(name):
        quern("convert", encoders.write_encoder(name, parent), "-o", parent / f"{name}.gguf", "--outtype", "f32")
        return parent / f"{name}.gguf"

    return convert


@pytest.fixture(scope="session")
def sighted(tmp_path_factory):
    """The folder of a tiny model that takes pictures, with its GGUF file and its projector's."""
    folder = tmp_path_factory.mktemp("sighted")
    checkpoint = vision.write_vision_model("qwen3vl", tmp_path_factory.mktemp("checkpoint"))
    quern("convert", checkpoint, "-o", folder / "model.gguf", "--outtype", "f32")
    quern("convert", checkpoint, "-o", folder / "mmproj.gguf", "--outtype", "f32", "--mmproj")
    return folder


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """Gives the GGUF file of a model with real weights. The download is kept between runs, but not its conversion."""
    folder = tmp_path_factory.mktemp("real")
    downloads = DEV_CACHE / "models"
    repos = checkpoints.REAL_MODELS | encoders.REAL_EMBEDDERS | encoders.REAL_RERANKERS | vision.REAL_VISION_MODELS

    @functools.cache
    def convert(name, *more):
        flags = ["-hf", repos[name], "-o", folder / f"{name}{''.join(more)}.gguf", "--outtype", "f16", *more]
        return quern("convert", *flags, env={"QUERN_CACHE": str(downloads)}, check=False, timeout=1200)

    def find(name, *flags):
        if os.environ.get("QUERN_SKIP_REAL_MODELS") == "1":
            pytest.skip("QUERN_SKIP_REAL_MODELS is set")
        done = convert(name, *flags)
        assert done.returncode == 0, f"{done.stderr}With no network, QUERN_SKIP_REAL_MODELS=1 skips these tests."
        return Path(done.stdout.strip())

    yield find
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def scripted_model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("scripted") / "scripted.gguf")


@pytest.fixture(scope="module")
def scripted(scripted_model):
    """A server whose model says what scripted_model.py tells it to."""
    with Server(scripted_model, "--temp", 0, "-c", 4096, "--alias", "scripted", "--embeddings") as server:
        yield server
