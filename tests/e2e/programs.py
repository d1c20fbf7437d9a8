"""Finds and runs the programs under test. QUERN_BUILD names their build folder."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("QUERN_BUILD", ROOT / "build")).resolve()
QUERN = BUILD / "quern"
DEV_CACHE = Path(os.environ.get("QUERN_DEV_CACHE", Path.home() / ".cache/quern-dev"))
# Most tests expect the CPU's bits, so a real GPU is hidden from them.
os.environ |= {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}


def run(program, *args, stdin=b"", env=None, check=True, timeout=300):
    """Runs a program; stdout and stderr come back as text. No run may end by a signal."""
    command = [str(part) for part in (program, *args)]
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(command, input=data, capture_output=True, env={**os.environ, **(env or {})}, timeout=timeout)
    done.stdout, done.stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    assert done.returncode >= 0, f"signal {-done.returncode}: {done.stderr}"
    assert done.returncode == 0 or not check, done.stderr
    return done


def quern(*args, **options):
    return run(QUERN, *args, **options)


def quern_error(*args, **options):
    """The message of a command that must fail."""
    done = quern(*args, check=False, **options)
    assert done.returncode == 1, done.stderr
    return done.stderr


def tool(name, *args, **options):
    """Runs one of the programs in tests/tools."""
    return run(BUILD / "tests" / name, *args, **options)
