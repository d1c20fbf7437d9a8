"""The shaders on Mesa's software driver, and in AMD's real compiler."""

import re
from pathlib import Path

import pytest
import servers
from gpus import ALL_GPU_TESTS, REPLY, run_gpu_tests
from programs import BUILD, DEV_CACHE, quern, run

pytestmark = pytest.mark.skipif(not (BUILD / "libquern-vulkan.so").exists(), reason="Vulkan's headers were not found")


def driver(name):
    """The variables that leave one of Mesa's drivers as the only one."""
    manifests = sorted(Path("/usr/share/vulkan/icd.d").glob(f"{name}_icd*.json"))
    if not manifests:
        pytest.skip("mesa-vulkan-drivers is not installed")
    return {"VK_ICD_FILENAMES": ":".join(map(str, manifests))}


@pytest.fixture
def software(monkeypatch):
    for name, value in {**driver("lvp"), "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}.items():
        monkeypatch.setenv(name, value)


def run_on_driver(names, lanes):
    output = run_gpu_tests("vulkan", names, {"LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)})
    assert "Validation" not in output


def test_the_reply_is_the_cpus_and_the_validation_layers_are_silent(software, model):
    done = quern("run", "-m", model, *REPLY, "--device", "vulkan")
    assert re.search(r"llvmpipe.*\(vulkan0\)\n", done.stderr)
    assert done.stdout.strip()
    assert done.stdout == quern("run", "-m", model, *REPLY, "--device", "none").stdout


def test_a_software_device_runs_only_when_it_is_named(software, model):
    assert "vulkan0: llvmpipe" in quern("run", "--list-devices").stdout
    assert "vulkan" not in quern("run", "-m", model, *REPLY).stderr
    assert "(vulkan0)" in quern("info", model, "-dev", "Vulkan0").stdout


def test_a_missing_driver_is_named_only_if_vulkan_was_asked_for(model, tmp_path):
    env = {"VK_ICD_FILENAMES": str(tmp_path / "absent.json")}
    assert "vulkan" not in quern("run", "-m", model, *REPLY, env=env).stderr
    done = quern("run", "-m", model, *REPLY, "--device", "vulkan", env=env, check=False)
    assert "there is no vulkan device: no driver could be loaded" in done.stderr


def test_bits_do_not_depend_on_the_batch_or_the_cache(software):
    run_on_driver("*GpuBits*/lfm2moe*:*GpuBits*/qwen35*:GpuSampling.*", lanes=8)


@pytest.mark.parametrize("family", ["navi21", "gfx1100"])
def test_amds_compiler_makes_the_intended_instructions(family):
    env = {**driver("radeon"), "RADV_FORCE_FAMILY": family, "RADV_DEBUG": "shaders,shaderstats,nocache"}
    q4_0, q8_0, q4_k, q6_k, iq2_xs, f16 = 0, 7, 8, 10, 18, 23
    listing = run(BUILD / "tests/compile_shaders", q4_0, q8_0, q4_k, q6_k, iq2_xs, f16, env=env).stderr
    shaders = dict(re.findall(r"^== (.*)\n((?:(?!== ).*\n)*)", listing, re.M))
    assert len(shaders) == 7 + 3 * 6
    for name, code in shaders.items():
        assert "\nScratch size: 0\n" in code, f"{name} spills"
        if name.startswith("mat"):
            assert re.search(r"global_load_(dwordx4|b128)", code), name
            assert ("v_dot4" in code) == (name.split()[1] != str(f16)), name


@pytest.mark.shaders
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_every_op_type_and_family_agrees_with_the_reference(software, lanes):
    run_on_driver(ALL_GPU_TESTS, lanes)


@pytest.mark.shaders
def test_cooperative_matrices_agree_with_the_reference(monkeypatch, tmp_path):
    # Debian's driver lacks them, and its layers do not know them.
    mesa = DEV_CACHE / "mesa/share/vulkan"
    if not mesa.exists():
        pytest.skip("conda-forge's Mesa is not installed")
    monkeypatch.setenv("VK_ICD_FILENAMES", str(next(mesa.glob("icd.d/lvp_icd*.json"))))
    layer = (mesa / "explicit_layer.d/VkLayer_khronos_validation.json").read_text()
    (tmp_path / "layer.json").write_text(layer.replace('"libVkLayer', f'"{DEV_CACHE}/mesa/lib/libVkLayer'))
    monkeypatch.setenv("VK_LAYER_PATH", str(tmp_path))
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    listing = run(BUILD / "tests/compile_shaders", 0, env={"LP_NATIVE_VECTOR_WIDTH": "256"}).stderr
    assert "== matmul_matrices 0" in listing
    run_on_driver("GpuOps.Agree*Tile:GpuOps.Give*:*NarrowMatrices*:*GpuBits*/lfm2moe*", lanes=8)


@pytest.mark.shaders
def test_real_weights_answer_through_the_server(software, real):
    with servers.Server(real("smollm2-135m"), "-c", 128, "--device", "vulkan") as server:
        assert "(vulkan0)" in server.log
        body = {"prompt": "The capital of France is", "n_predict": 2, "temperature": 0}
        assert "Paris" in server.json("/completion", body)["content"]
