"""Runs the aarch64 build on emulated CPUs, beside the native one. `make test-arm64` selects these."""

import random

import pytest
from checkpoints import THOROUGH_NAMES
from programs import BUILD, DEV_CACHE, run, tool

pytestmark = pytest.mark.arm64

ARM = BUILD / "arm64"
# Debian 12's QEMU has no Neoverse V1, and its `smopa` is wrong. From 10.1, SME cannot be had without SME2.
QEMU_VERSIONS = {"i8mm": "10.2", "sme": "9.2", "sme2": "10.2"}

# The ISA that each must choose, and its name in QEMU.
CPUS = {
    "a53": ("neon", "cortex-a53"),
    "a76": ("dotprod", "cortex-a76"),
    "v1": ("i8mm", "neoverse-v1"),
    "sme-512": ("sme", "max,sme-default-vector-length=64"),
    "sme2-128": ("sme2", "max,sme-default-vector-length=16"),
    "sme2-256": ("sme2", "max,sme-default-vector-length=32"),
    "sme2-512": ("sme2", "max,sme-default-vector-length=64"),
    "sme2-2048": ("sme2", "max,sme-default-vector-length=256"),
}


def emulate(cpu, program, *args, **options):
    isa, model = CPUS[cpu]
    qemu = "qemu-aarch64"
    if isa in QEMU_VERSIONS:
        qemu = DEV_CACHE / f"qemu-{QEMU_VERSIONS[isa]}/bin/qemu-execve-aarch64"
        if not qemu.exists():
            pytest.skip("this CPU needs a newer QEMU; with micromamba installed, `make test-arm64` gets one")
    return run(qemu, "-cpu", model, "-L", DEV_CACHE / "arm64", ARM / program, *args, **options)


def assert_same_logits(cpu, model, folder):
    """Three sequences of unequal lengths share steps, on two threads."""
    ids = random.Random(1)
    prompts = "\n".join(" ".join(str(ids.randrange(200)) for _ in range(length)) for length in (37, 2, 19))
    tool("dump_logits", model, folder / "native", 2, 24, "", 3, stdin=prompts)
    emulate(cpu, "tests/dump_logits", model, folder / "arm", 2, 24, "", 3, stdin=prompts)
    assert (folder / "arm").read_bytes() == (folder / "native").read_bytes() != b""


@pytest.mark.parametrize("cpu", CPUS)
def test_each_cpu_chooses_its_isa(cpu, model):
    assert f"{CPUS[cpu][0]} kernels" in emulate(cpu, "quern", "info", model).stdout


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize(("name", "outtype"), [("llama3", "q4_0"), ("gpt2", "f32"), ("qwen35moe", "q8_0")])
def test_each_cpu_gives_the_native_bits(tiny, tmp_path, cpu, name, outtype):
    assert_same_logits(cpu, tiny(name, outtype), tmp_path)


@pytest.mark.parametrize("name", THOROUGH_NAMES)
def test_each_family_gives_the_native_bits(tiny, tmp_path, name):
    assert_same_logits("sme2-512", tiny(name), tmp_path)


@pytest.mark.parametrize("cpu", ["sme2-128", "sme2-256", "sme2-512", "sme2-2048"])
def test_kernels_equal_the_portable_ones(cpu):
    """A CPU with SME2 runs every ISA."""
    some = "*" if cpu == "sme2-512" else "*EdgeSizes*"
    emulate(cpu, "tests/kernels_test", f"--gtest_filter={some}-Scheduling.*:*LongPrompts*:*EveryBatch*", timeout=900)
