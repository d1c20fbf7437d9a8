"""The commands on an emulated GPU, and the real module's machine code."""

import re
import sysconfig
from pathlib import Path

import openai
import pytest
import servers
from model_files import ModelFile
from programs import BUILD, quern, run

EMULATED = BUILD / "gpu-emulated/quern"
REPLY = ["-no-cnv", "-p", "the miller", "-n", 3, "--temp", 0, "--ignore-eos", "-c", 64, "-t", 1]


def reply(model, *flags, check=True, **emulator):
    env = {f"QUERN_EMULATOR_{name.upper()}": str(value) for name, value in emulator.items()}
    return run(EMULATED, "run", "-m", model, *REPLY, *flags, env=env, check=check)


@pytest.fixture(scope="module")
def expected(model):
    return quern("run", "-m", model, *REPLY, "--device", "none").stdout


@pytest.mark.parametrize(
    ("flags", "where"),
    [
        ("", "64, emulated GPU, cuda kernels"),
        ("--device hip -ngl 99", "64, emulated GPU, hip kernels"),
        ("-dev CUDA0 -ngl 2", "thread; later layers on emulated GPU"),
        ("-ngl 0", "1 thread\n"),
        ("--device none", "1 thread\n"),
    ],
)
def test_the_reply_is_the_cpus(model, expected, flags, where):
    done = reply(model, *flags.split())
    assert done.stdout == expected
    assert where in done.stderr


def test_a_model_that_does_not_fit_is_split(real):
    done = run(EMULATED, "info", real("smollm2-135m"), "-c", 512, env={"QUERN_EMULATOR_MEMORY": str(420 << 20)})
    assert "later layers on emulated GPU" in done.stdout


def test_a_gpu_that_miscalculates_is_not_used(model, expected):
    done = reply(model, "--device", "cuda", wrong=1)
    assert done.stdout == expected
    assert re.search(r"differs from the CPU.*Q4_0.*the CPU is used", done.stderr)


def test_a_fault_ends_the_reply_with_a_message(model, expected):
    # The check before use has five steps, on a device of its own.
    done = reply(model, "-n", 9, "--spec-type", "none", check=False, fault=7)
    assert "has failed: an illegal memory access" in done.stderr
    assert done.returncode == 1
    assert done.stdout.startswith(expected.rstrip("\n"))


def test_devices_are_listed_and_checked(model):
    assert re.search(r"cuda0: emulated GPU.*\n.*hip0: ", run(EMULATED, "run", "--list-devices").stdout)
    assert "no cuda device 3" in reply(model, "--device", "cuda3", check=False).stderr
    assert "'metal' is not" in reply(model, "--device", "metal", check=False).stderr


def test_bench_names_the_device_and_counts_launches(tiny):
    done = run(EMULATED, "bench", "-m", tiny("lfm2"), "-p", 0, "-n", 2, "-r", 1, "--profile", "--no-warmup")
    assert "| cuda " in done.stdout
    assert re.search(r"1 tokens, \d+ launches", done.stderr)


def test_a_batch_takes_no_more_launches_than_one_token(tiny):
    flags = ["-npp", 1, "-ntg", 2, "-npl", "1,4,16", "--profile"]
    done = run(EMULATED, "batched-bench", "-m", tiny("llama3"), *flags)
    launches = dict(re.findall(r"(\d+) tokens, (\d+) launches", done.stderr))
    layers = ModelFile(tiny("llama3")).keys["llama.block_count"][0]
    # Beside the layers: the embeddings, the last norm, the head, and the choice of the likeliest tokens.
    assert launches == dict.fromkeys(["1", "4", "16"], str(6 * layers + 4))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_hot_kernels_have_the_intended_instructions(architecture):
    tools = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
    if not (BUILD / "libquern-cuda.so").exists():
        pytest.skip("nvcc was not found")
    flags = ["-sass", "-arch", architecture, BUILD / "libquern-cuda.so"]
    listing = run(tools / "cuobjdump", *flags, env={"NVDISASM_PATH": str(tools)}).stdout
    kernels = dict(re.findall(r"Function : \S*entryINS0_\d+(\w+?)E\S*\n(.*?)(?=Function :|\Z)", listing, re.S))
    for name in ["MultiplyNarrow", "MultiplyWide", "Attention", "DeltaRule", "Convolve", "Prepare"]:
        assert not re.search(r"\b(STL|LDL)\b", kernels[name]), f"{name} spills"
    for name in ["MultiplyNarrow", "MultiplyWide"]:
        for instruction in [r"LDG?\.E\.128", r"IMMA\.16832\.S8\.S8", r"IMMA\.16816\.S8\.S8", r"HMMA\.16816\.F32"]:
            assert re.search(instruction, kernels[name]), f"{name} has no {instruction}"
    assert re.search(r"LDG?\.E\.128", kernels["Attention"])


def test_the_server_streams_from_a_gpu_and_reports_its_failure(model, expected, monkeypatch):
    monkeypatch.setenv("QUERN_EMULATOR_FAULT", "7")
    body = {"prompt": "the miller", "n_predict": 3, "temperature": 0, "ignore_eos": True}
    with servers.Server(model, "-c", 64, "-np", 2, program=[EMULATED]) as server:
        assert "emulated GPU" in server.log
        assert server.json("/completion", body)["content"] in expected
        with pytest.raises(openai.InternalServerError, match="has failed"):
            server.chat("once", max_tokens=9, ignore_eos=True)
