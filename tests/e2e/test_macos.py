"""What can be checked of the macOS build without a Mac."""

import os
import re
import tarfile

import pytest
from programs import BUILD, ROOT, run

SYSTEM_LIBRARIES = {"/usr/lib/libSystem.B.dylib", "/usr/lib/libncurses.5.4.dylib"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("macos")
    with tarfile.open(next((BUILD / "macos").glob("quern-*.tar.gz"))) as archive:
        archive.extractall(folder, filter="data")
    return next(folder.iterdir())


def objdump(path, *flags):
    return run("llvm-objdump-19", "--macho", *flags, path).stdout


@pytest.mark.cross
@pytest.mark.parametrize("name", ["bin/quern", "lib/libquern.dylib", "lib/quern/libquern-metal.dylib"])
def test_each_binary_is_signed_and_needs_only_the_system(installed, name):
    headers = objdump(installed / name, "--private-headers")
    assert "ARM64" in headers and "LC_CODE_SIGNATURE" in headers and "minos 13.0" in headers
    assert set(re.findall(r"cmd LC_LOAD_DYLIB\n.*\n +name (\S+)", headers)) <= SYSTEM_LIBRARIES
    assert all(path.startswith("@loader_path") for path in re.findall(r" path (\S+)", headers))


@pytest.mark.cross
def test_the_program_and_the_library_can_find_the_metal_module(installed):
    assert "_quern_gpu_module" in objdump(installed / "lib/quern/libquern-metal.dylib", "--exports-trie")
    for binary in (installed / "bin/quern", installed / "lib/libquern.dylib"):
        paths = objdump(binary, "--rpaths").replace("@loader_path", str(binary.parent)).splitlines()
        assert any(os.path.exists(f"{path}/libquern-metal.dylib") for path in paths)


@pytest.mark.cross
def test_the_library_exports_the_whole_header(installed):
    declared = set(re.findall(r"(quern_\w+)\(", (ROOT / "include/quern.h").read_text()))
    assert set(re.findall(r" _(quern_\w+)", objdump(installed / "lib/libquern.dylib", "--exports-trie"))) == declared


@pytest.mark.cross
def test_the_kernels_of_apple_silicon_are_there(installed):
    code = run("llvm-objdump-19", "-d", "--no-show-raw-insn", "--mattr=+all", installed / "bin/quern").stdout
    for instruction in ("sdot", "smmla", "smopa", "fmopa", r"luti4|zt0|\{ z\d+\.\w - z"):
        assert re.search(instruction, code), instruction


def test_setup_asks_homebrew_only_for_what_is_missing(tmp_path):
    for name, script in {
        "uname": "echo Darwin",
        "brew": '[ "$1" = list ] && printf "boost\\ncmake\\n" || echo brew "$@"',
        "npm": 'echo npm "$@"',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "QUERN_DEV_CACHE": str(tmp_path)}
    brew, npm = (line.split() for line in run(ROOT / "scripts/setup.sh", "build", env=env).stdout.splitlines())
    assert brew[:2] == ["brew", "install"] and "llvm" in brew and "cmake" not in brew
    assert any(word.startswith("markdown-it@") for word in npm)
    assert "scripts/setup.sh build" in run("make", "-n", "-C", ROOT, env=env).stdout
