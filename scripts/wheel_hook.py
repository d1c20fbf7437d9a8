"""Builds Quern for a wheel, and puts it in quern/_native with every library that it needs but glibc's.

QUERN_BUILD names the build folder. patchelf gives each library a name of its own, so that none is mistaken for another
version in the same process, as Python's own OpenSSL would be.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# glibc, and the unwinder, of which a process must have only one.
FROM_THE_SYSTEM = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|gcc_s)\.so|ld-linux).*")
LIBCURL = "libcurl.so.4"  # it is opened by this name, at the first download


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (/\S+)", output_of("ldd", program))
    return {name: Path(path) for name, path in found if not FROM_THE_SYSTEM.fullmatch(name)}


def copy_licences(libraries: list[Path], folder: Path) -> None:
    for line in output_of("dpkg-query", "--search", *(f"*/{path.resolve().name}" for path in libraries)).splitlines():
        package = line.split(":")[0]
        if (notice := Path("/usr/share/doc", package, "copyright")).exists():
            shutil.copy(notice, folder / f"LICENSE.{package}")


def bundle(installed: Path, native: Path) -> None:
    """Everything lies in one folder, which is where each file looks for the others."""
    libcurl = Path(output_of("pkg-config", "--variable=libdir", "libcurl").strip(), LIBCURL)
    own = [
        Path(shutil.copy(path, native)) for path in (installed / "bin/quern", installed / "lib/libquern.so", libcurl)
    ]
    # A GPU's modules use its owner's driver. MPI's would have to match the user's mpirun, and is left out.
    modules = [Path(shutil.copy(path, native)) for path in installed.glob("lib/quern/*") if "mpi" not in path.name]
    libraries = {name: path for program in own for name, path in libraries_of(program).items()}
    new_names = {}
    for name, path in libraries.items():
        new_names[name] = name.replace(".so", f"-{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.so")
        own.append(Path(shutil.copy(path, native / new_names[name])))
        output_of("patchelf", "--set-soname", new_names[name], own[-1])
    for path in own + modules:
        needed = set(output_of("patchelf", "--print-needed", path).split())
        for name in sorted(needed & new_names.keys()):
            output_of("patchelf", "--replace-needed", name, new_names[name], path)
        if path in own or needed & new_names.keys():
            output_of("patchelf", "--set-rpath", "$ORIGIN", path)
    shutil.copytree(installed / "share/doc/quern", native / "doc")
    if shutil.which("dpkg-query"):
        copy_licences([libcurl, *libraries.values()], native / "doc")


class NativeFiles(BuildHookInterface):  # type: ignore[misc,type-arg,unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library, glibc = platform.libc_ver()
        if library != "glibc":
            raise SystemExit("Quern's wheel is for Linux with glibc. On this system, build it with make.")
        if not shutil.which("patchelf"):
            raise SystemExit("The wheel needs patchelf. 'scripts/setup.sh wheel' installs all that it needs.")
        self.work = tempfile.TemporaryDirectory()
        installed, native = Path(self.work.name, "installed"), Path(self.work.name, "native")
        native.mkdir()
        build = Path(self.root, os.environ.get("QUERN_BUILD", "build"))
        subprocess.run([Path(self.root, "scripts/build.sh"), build, "product"], check=True)
        output_of("cmake", "--install", build, "--prefix", installed, "--strip")
        bundle(installed, native)
        build_data["force_include"][str(native)] = "quern/_native"
        build_data.update(pure_python=False, tag=f"py3-none-manylinux_{glibc.replace('.', '_')}_{platform.machine()}")
