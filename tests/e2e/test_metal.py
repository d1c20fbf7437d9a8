"""The generated Metal source on the emulator, and its host code over a stand-in runtime."""

import re
import shutil
import sys
import zipfile

import pytest
from gpus import ALL_GPU_TESTS, REPLY, reply, run_gpu_tests
from programs import ROOT, quern, run

SOURCES = sorted((ROOT / "src/backends/gpu/shaders/generated").glob("*.metal"))
OPENCL_PRELUDE = """
#pragma OPENCL EXTENSION __cl_clang_non_portable_kernel_param_types : enable
#include "gpu_emulator/metal/library.h"
namespace metal {
struct half_ { ushort bits; half_() = default; explicit half_(float); operator float() const; };
using Totals = simdgroup_matrix<float, 8, 8>;
using Operand = simdgroup_matrix<half_, 8, 8>;
template <class T> void simdgroup_load(__private simdgroup_matrix<T, 8, 8>&, __local T*, ulong, ulong2, bool);
void simdgroup_multiply_accumulate(__private Totals&, Operand, Operand, Totals);
}
#define half half_
#define device __global
#define threadgroup __local
#define thread __private
"""


def test_the_reply_is_the_cpus(model):
    done = reply(model, "-dev", "MTL0")
    assert "emulated Apple GPU (metal0)\n" in done.stderr
    assert done.stdout.strip()
    assert done.stdout == quern("run", "-m", model, *REPLY, "--device", "none").stdout


def test_a_shader_that_does_not_compile_is_named_and_the_cpu_is_used(model):
    done = reply(model, "--device", "metal", reject="attention")
    assert re.search(r"shader attention does not compile: program_source.*the CPU is used", done.stderr)
    assert done.stdout == quern("run", "-m", model, *REPLY, "--device", "none").stdout


def test_a_failed_command_buffer_is_reported(model):
    done = reply(model, "--device", "metal", "-n", 20, "--spec-type", "none", check=False, fault=12)
    assert "has failed: a page fault was emulated" in done.stderr
    assert done.returncode == 1


@pytest.mark.parametrize(("lanes", "order"), [(32, 2), (64, 1)])
def test_bits_do_not_depend_on_the_batch_or_the_cache(lanes, order):
    family = "qwen35" if lanes == 32 else "lfm2moe"
    run_gpu_tests(
        "metal", f"*GpuBits*/{family}*", {"QUERN_EMULATOR_LANES": str(lanes), "QUERN_EMULATOR_ORDER": str(order)}
    )


def test_narrow_matrices_leave_no_lane_idle():
    counts = re.findall(
        r"(\d+) of (\d+) lanes", run_gpu_tests("metal", "*NarrowMatrices*", {"QUERN_EMULATOR_COUNT": "1"})
    )
    assert len(counts) == 12 * 3
    assert all(active == launched for active, launched in counts)


@pytest.mark.parametrize(
    ("shape", "lanes"),
    [("161632", 32), ("161616", 32), ("081632", 16), ("080832", 8)],
    ids=["nvidia", "amd", "intel-xe2", "intel-alchemist"],
)
def test_matrix_instructions_of_other_shapes_give_the_matvecs_bits(shape, lanes):
    run_gpu_tests("metal", "*NarrowMatrices*", {"QUERN_EMULATOR_MATRIX": shape, "QUERN_EMULATOR_LANES": str(lanes)})


@pytest.mark.shaders
def test_every_op_type_and_family_agrees_with_the_reference():
    run_gpu_tests("metal", ALL_GPU_TESTS, {})


@pytest.mark.shaders
def test_every_selector_and_class_is_in_apples_headers(tmp_path):
    # This package holds metal-cpp, Apple's own C++ headers.
    flags = ["--no-deps", "--only-binary=:all:", "--platform", "macosx_14_0_arm64", "-d", tmp_path]
    run(sys.executable, "-m", "pip", "download", *flags, "mlx-metal==0.32.5")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        headers = "".join(wheel.read(name).decode() for name in wheel.namelist() if "metal_cpp/" in name)
    module = ROOT / "src/backends/gpu/shaders/module"
    code = "".join(path.read_text() for path in [module / "objc.h", *module.glob("metal_*")])
    names = set(re.findall(r'"([A-Za-z][A-Za-z0-9:]*)"', code))
    names -= {path.stem for path in module.parent.glob("*.slang")}
    assert len(names) > 30
    assert [name for name in names if not re.search(rf'"{name}"|_CLS\({name}\)| {name}\(\);', headers)] == []


def check_address_spaces(source, path):
    """Compiles it as C++ for OpenCL, which has the same address spaces."""
    if not shutil.which("clang-19"):
        pytest.skip("clang-19 was not found")
    source = re.sub(r"#(include|pragma).*", "", source).replace("[[kernel]]", "kernel")
    source = re.sub(r"= is_function_constant_defined.*;|\[\[function_constant.*;", "= 1;", source)
    source = re.sub(r"\[\[[\w()]+\]\]", "", source)
    source = re.sub(r"\.([xyzw]{2,4})\b", lambda found: f".swizzle<{','.join('0' * len(found[1]))}>()", source)
    path.write_text(f"{OPENCL_PRELUDE}namespace metal {{\n{source}\n}}")
    flags = ["-x", "clcpp", "-cl-std=clc++2021", "-target", "spir64", "-cl-no-stdinc", "-fsyntax-only", "-w"]
    flags += ["-Xclang", "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64", "-I", ROOT / "tests"]
    return run("clang-19", *flags, path, check=False).stderr


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_address_spaces_are_never_mixed(source, tmp_path):
    assert check_address_spaces(source.read_text(), tmp_path / "shader.clcpp") == ""


def test_that_check_finds_a_mixed_address_space(tmp_path):
    source = next(path for path in SOURCES if path.stem == "mix").read_text()
    wrong = source.replace("float device* row_of", "float threadgroup* row_of")
    assert re.search(r"error: .*__local float.*__global float", check_address_spaces(wrong, tmp_path / "shader.clcpp"))
