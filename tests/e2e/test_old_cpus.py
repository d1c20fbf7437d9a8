"""Runs the one release binary on emulated CPUs."""

import platform

import pytest
from checkpoints import CORPUS
from programs import QUERN, quern, run

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the binary is not for x86-64")

# qemu64 has nothing past SSE3, and Sandy Bridge has AVX without AVX2.
CPUS = {"qemu64": "portable", "SandyBridge": "portable", "Haswell": "avx2"}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("name", "outtype"), [("llama3", "q4_0"), ("gpt2", "f16"), ("qwen35moe", "q8_0")])
def test_the_reply_is_the_same(tiny, cpu, name, outtype):
    flags = ["run", "-m", tiny(name, outtype), "-p", CORPUS[:40], "-n", 8, "--seed", 3, "--ignore-eos", "-t", 2]
    emulated = run("qemu-x86_64", "-cpu", cpu, QUERN, *flags)
    assert emulated.stdout == quern(*flags).stdout
    assert CPUS[cpu] in emulated.stderr


def test_a_cap_above_the_cpu_is_harmless(model):
    done = run("qemu-x86_64", "-cpu", "qemu64", QUERN, "info", model, "--isa", "avx2")
    assert "portable" in done.stdout


def test_conversion_writes_the_same_bytes(tiny, tmp_path):
    native = tiny("qwen2", "q4_0")
    run("qemu-x86_64", "-cpu", "qemu64", QUERN, "convert", native.parent / "qwen2", "-o", tmp_path, "--outtype", "q4_0")
    assert (tmp_path / "qwen2-Q4_0.gguf").read_bytes() == native.read_bytes()
