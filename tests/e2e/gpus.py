"""What the tests of the GPU back ends share."""

import re

from programs import BUILD, run

EMULATED = BUILD / "gpu-emulated/quern"
# But for those that depend on the CUDA emulator's settings, or run nothing on a GPU.
ALL_GPU_TESTS = "-GpuMemory.*:GpuFaults.*:*EveryOrderOfThreads:*CanBeCut*"
REPLY = ["-no-cnv", "--no-display-prompt", "-p", "the miller", "-n", 3, "--temp", 0, "--ignore-eos", "-c", 64, "-t", 1]


def reply(model, *flags, check=True, **emulator):
    env = {f"QUERN_EMULATOR_{name.upper()}": str(value) for name, value in emulator.items()}
    return run(EMULATED, "run", "-m", model, *REPLY, *flags, env=env, check=check)


def run_gpu_tests(vendor, names, env):
    """Runs some of the C++ tests on another vendor's device, and returns their output."""
    env = {"QUERN_TEST_GPU": vendor, **env}
    done = run(BUILD / "tests/gpu_test", f"--gtest_filter={names}", env=env, check=False, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"PASSED  \] [1-9]", done.stdout)
    return done.stdout + done.stderr
