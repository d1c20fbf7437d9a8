"""Trained drafters in files of their own: named with -md or -hfd, or found beside the model on a mock hub."""

import re

import checkpoints
import numpy as np
import pytest
from mock_hub import REPO, Fault, running_hub
from model_files import ModelFile
from programs import BUILD, QUERN, quern, quern_error, run
from test_ranks import mpirun
from test_speculation import REPLY, check_speculates, with_mtp_head

import gguf

MODEL = "stone-Q8_0.gguf"
DFLASH = "dflash-stone-Q8_0.gguf"
EAGLE3 = "eagle3-stone-F16.gguf"


def write_drafter(model, kind, path, head=32, **changes):
    """The least that a drafter has: one layer of random weights, which shares the model's table and head."""
    file = ModelFile(model)
    width = file.keys[f"{file.keys['general.architecture'][0]}.embedding_length"][0]
    keys = {"block_count": 1, "embedding_length": width, "target_hidden_size": width, "feed_forward_length": 8}
    keys |= {"attention.head_count": 1, "attention.key_length": head, "attention.layer_norm_rms_epsilon": 1e-5}
    file.keys = {key: value for key, value in file.keys.items() if key.startswith("tokenizer.")}
    for key, value in (keys | changes).items():
        file.set(f"{kind}.{key}", value)
    file.set("general.architecture", kind)
    file.set("tokenizer.ggml.mask_token_id", 9)
    file.keys[f"{kind}.target_layers"] = [[0, 1, 1], gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.INT32]

    shapes = {"fc": (width, 3 * width), "output_norm": (width,)}
    layer = {"attn_norm": (width,), "ffn_norm": (width,), "attn_output": (width, head)}
    layer |= {"ffn_gate": (8, width), "ffn_up": (8, width), "ffn_down": (width, 8)}
    layer |= {f"attn_{part}": (head, 2 * width if kind == "eagle3" else width) for part in "qkv"}
    if kind == "eagle3":
        layer["attn_norm_2"] = (width,)
    else:
        shapes["enc.output_norm"] = (width,)
        layer |= {"attn_q_norm": (head,), "attn_k_norm": (head,)}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(1)
    file.tensors = {
        f"{name}.weight": random.normal(0, 0.2, shape).astype(np.float32 if len(shape) == 1 else np.float16)
        for name, shape in shapes.items()
    }
    return file.write(path)


@pytest.fixture(scope="module")
def drafters(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drafters")
    return {kind: write_drafter(model, kind, folder / f"{kind}.gguf") for kind in ("eagle3", "dflash")}


@pytest.fixture(scope="module")
def text(model):
    return quern("run", "-m", model, *REPLY, "--spec-type", "none").stdout


@pytest.fixture
def hub(model, drafters, tmp_path, monkeypatch):
    with running_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("QUERN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "shared"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("HF_HUB_OFFLINE", "LLAMA_CACHE"):
            monkeypatch.delenv(name, raising=False)
        files = {MODEL: model, DFLASH: drafters["dflash"], EAGLE3: drafters["eagle3"]}
        hub.files = {name: path.read_bytes() for name, path in files.items()}
        yield hub


@pytest.fixture
def drafter_of(text):
    """Runs with the flags, checks the text, and gives the name of the file that drafted, if any, and the notes."""

    def drafter(*flags):
        done = quern("run", *flags, *REPLY)
        assert done.stdout == text
        found = re.search(r"drafts by (\S+)", done.stderr)
        return found and found[1], done.stderr

    return drafter


@pytest.mark.parametrize("kind", ["eagle3", "dflash"])
def test_a_named_drafter_drafts(model, drafters, kind):
    check_speculates(model, "-md", drafters[kind], "--spec-type", f"draft-{kind}")
    check_speculates(model, "-md", drafters[kind])


@pytest.mark.parametrize("kind", ["eagle3", "dflash"])
def test_a_drafter_reads_a_model_with_several_residual_streams(tiny, kind, tmp_path):
    model = tiny("qwen4exp")
    check_speculates(model, "-md", write_drafter(model, kind, tmp_path / "drafter.gguf"))


def test_an_mtp_head_in_a_file_of_its_own(tiny, model, tmp_path):
    whole = tmp_path / "whole.gguf"
    folder = checkpoints.write_checkpoint("qwen35", tmp_path / "checkpoint", with_mtp_head("qwen35"))
    quern("convert", folder, "-o", whole, "--outtype", "f16")
    file = ModelFile(whole)
    last = f"blk.{file.keys['qwen35.block_count'][0] - 1}."
    file.tensors = {name: data for name, data in file.tensors.items() if name[:4] != "blk." or name.startswith(last)}
    head = file.write(tmp_path / "head.gguf")
    counts = check_speculates(whole, "--spec-type", "draft-mtp")
    for source in (head, whole):
        assert check_speculates(tiny("qwen35"), "-md", source, "--spec-type", "draft-mtp") == counts
    assert "is an MTP head, not a model" in quern_error("run", "-m", head, "-p", "a")
    assert "the draft model: " in quern_error("run", "-m", model, "-md", head, "-p", "a")


def test_files_in_the_wrong_place_are_named(model, drafters, tmp_path):
    assert "is a DFlash drafter, not a model" in quern_error("run", "-m", drafters["dflash"], "-p", "a")
    message = quern_error("run", "-m", model, "-md", drafters["eagle3"], "--spec-type", "draft-dflash", "-p", "a")
    assert "it is an EAGLE-3 drafter, but a DFlash drafter is wanted" in message
    other = write_drafter(model, "eagle3", tmp_path / "other.gguf", target_hidden_size=7)
    assert "the drafter is for another" in quern_error("run", "-m", model, "-md", other, "-p", "a")


def test_a_repository_s_drafter_is_downloaded_once(hub, drafter_of, tmp_path):
    assert drafter_of("-hf", REPO)[0] == DFLASH
    assert hub.downloads() == [MODEL, DFLASH]
    assert (tmp_path / "cache/models" / REPO / "files" / DFLASH).read_bytes() == hub.files[DFLASH]
    hub.requests.clear()
    for flags in (["-hf", REPO], [REPO], ["-hf", f"{REPO}:Q8_0", "--offline"]):
        assert drafter_of(*flags)[0] == DFLASH
    assert hub.requests == []
    assert drafter_of("-hf", REPO, "--spec-type", "draft-eagle3")[0] == EAGLE3


def test_a_drafter_is_removed_with_the_last_model(hub, drafter_of):
    assert drafter_of("-hf", REPO)[0] == DFLASH
    quern("rm", f"{REPO}:Q8_0")
    assert quern("list").stdout == ""


def test_no_drafter_is_downloaded_unless_it_would_be_used(hub, drafter_of):
    quern("info", "-hf", REPO)
    for flags in (["--spec-type", "none"], ["--spec-type", "ngram"], ["--draft-max", 0], ["--offline"]):
        drafter, notes = drafter_of("-hf", REPO, *flags)
        assert drafter is None
        assert "warning" not in notes
    assert hub.downloads() == [MODEL]
    assert "has none" in quern_error("run", "-hf", REPO, "--spec-type", "draft-mtp", "-p", "a")


def test_a_drafter_in_the_shared_cache_serves_offline(hub, drafter_of, tmp_path):
    folder = tmp_path / "shared" / f"models--{REPO.replace('/', '--')}"
    commit = "a" * 40
    for path, data in {
        "refs/main": commit.encode(),
        **{f"snapshots/{commit}/{name}": hub.files[name] for name in (MODEL, EAGLE3)},
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    assert drafter_of("-hf", REPO, "--offline")[0] == EAGLE3
    assert hub.requests == []


def test_a_found_drafter_that_fails_gives_way(hub, drafter_of):
    hub.files[DFLASH] = b"no GGUF file"
    hub.faults[EAGLE3] = [Fault(status=404)]
    drafter, notes = drafter_of("-hf", REPO)
    assert drafter is None
    assert f"a drafter is left out: {DFLASH}" in notes
    assert f"a drafter is left out: {EAGLE3}" in notes
    assert drafter_of("-hf", REPO)[0] == EAGLE3
    assert DFLASH in quern_error("run", "-hf", REPO, "--spec-type", "draft-dflash", "-p", "a")


def test_a_found_drafter_that_gives_nan_is_dropped(hub, drafters, drafter_of, tmp_path):
    file = ModelFile(drafters["dflash"])
    file.tensors["output_norm.weight"][0] = np.nan
    hub.files[DFLASH] = file.write(tmp_path / "nan.gguf").read_bytes()
    assert "the drafter is no longer used" in drafter_of("-hf", REPO, "--draft-fixed")[1]


def test_a_found_drafter_gives_way_if_memory_is_short(hub, model, text, tmp_path):
    """Its cache would take 8 GB. The model is padded, since a drafter that is larger than it is passed over."""
    wide = write_drafter(model, "dflash", tmp_path / "wide.gguf", head=4096).read_bytes()
    hub.files = {MODEL: hub.files[MODEL] + bytes(len(wide)), DFLASH: wide}
    done = run("prlimit", f"--as={4 << 30}", QUERN, "run", "-hf", REPO, *REPLY, "-c", 500_000, "-t", 1)
    assert done.stdout == text
    assert "a drafter is left out: not enough memory" in done.stderr


def test_hfd_takes_a_drafter_only_where_it_is_meant(hub, model, drafter_of):
    assert drafter_of("-m", model, "-hfd", REPO)[0] == MODEL
    assert drafter_of("-m", model, "-hfd", REPO, "--spec-type", "draft-eagle3")[0] == EAGLE3
    assert drafter_of("-hf", REPO, "-hfd", REPO)[0] == DFLASH


def test_a_repository_of_drafters_is_no_model(hub, model, drafter_of):
    hub.files = {"Stone-DFlash-Q8_0.gguf": hub.files[DFLASH]}
    assert "give it with -hfd" in quern_error("run", "-hf", REPO, "-p", "a")
    assert drafter_of("-m", model, "-hfd", REPO)[0] == "Stone-DFlash-Q8_0.gguf"


def test_a_drafter_never_costs_the_model_its_gpu(hub, model, drafters):
    def on_gpu(*flags):
        short = ["-no-cnv", "-p", "a", "-n", 3, "-c", 64, "-t", 1, "--draft-fixed"]
        return run(BUILD / "gpu-emulated/quern", "run", *flags, *short, check=False).stderr

    assert f"emulated GPU (cuda0), drafts by {EAGLE3}" in on_gpu("-hf", REPO)
    assert hub.downloads() == [MODEL, EAGLE3]
    assert "which the GPU lacks" in on_gpu("-m", model, "-md", drafters["dflash"])
    assert re.search(
        r"on emulated GPU.*drafts by.*drafts: \d", on_gpu("-m", model, "-md", drafters["eagle3"], "-ngl", 1), re.DOTALL
    )


@pytest.mark.skipif(not (BUILD / "libquern-mpi.so").exists(), reason="Open MPI was not found")
def test_ranks_run_without_a_drafter(hub, model, drafters, text):
    assert run(*mpirun(2), QUERN, "run", "-hf", REPO, *REPLY, "-t", 1).stdout == text
    assert hub.downloads() == [MODEL]
    refused = run(*mpirun(2), QUERN, "run", "-m", model, "-md", drafters["dflash"], "-p", "a", check=False)
    assert "a DFlash drafter cannot span ranks" in refused.stderr
