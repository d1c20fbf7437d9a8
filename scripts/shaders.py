"""Compiles the Slang shaders to SPIR-V and Metal source in their folder `generated`, so that a build needs no Slang.

    shaders.py SLANGC    compiles them
    shaders.py --check   fails if they were compiled from other sources

The shaders get the structs and constants of arguments.h and layouts.h by translation, so each is written once.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import spirv

GPU = Path(__file__).resolve().parents[1] / "src/backends/gpu"
SHADERS = GPU / "shaders"
GENERATED = SHADERS / "generated"
DIGEST = GENERATED / "sources.sha256"

DEFINITION = re.compile(
    r"^(?:inline constexpr int \w+ = .*?;|(?:template [^\n]*\n)?(?:struct|enum) .*?\};)$", re.M | re.S
)
HOST_ONLY = re.compile(r"struct (Layout|TileShape)\b|enum (TileSize|LayoutId|class Kernel)\b")
# In order. Addresses of bytes become integers, and Slang reserves `in` and `out`.
REWRITES = [
    (r"^inline constexpr", "static const"),
    (r"template <class (\w+)>\nstruct (\w+)", r"struct \2<\1>"),
    (r"alignas\(\d+\) |\bconst (?=\w+\*)| const(?=\*)|  bool operator==.*\n|(?<=heads) = 1(?=;)", ""),
    (r"\buint8_t\*", "uint64_t"),
    (r"\bLayoutId\b", "int"),
    (r" (in|out);", r" \1_;"),
]


def enum_as_integers(match: re.Match[str]) -> str:
    """An enum becomes constants: in a struct of its name, or beside the field that it declares."""
    names = re.findall(r"\w+", match["names"])
    constants = " ".join(f"static const int {name} = {value};" for value, name in enumerate(names))
    return f"{constants} int {match['field']};" if match["field"] else f"struct {match['type']} {{ {constants} }};"


def arguments_in_slang() -> str:
    headers = "".join((GPU / name).read_text(encoding="utf-8") for name in ("layouts.h", "arguments.h"))
    code = re.sub(r" *//.*", "", headers)
    text = "\n".join(found for found in DEFINITION.findall(code) if not HOST_ONLY.match(found))
    text = re.sub(r"enum (?:class )?(?P<type>\w+) \{(?P<names>[^}]*)\} ?(?P<field>\w*);", enum_as_integers, text)
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.M)
    return f"#pragma once\n{text}\n"


def digest() -> str:
    sources = [path.read_text(encoding="utf-8") for path in sorted(SHADERS.glob("*.slang*"))]
    return hashlib.sha256("\0".join([arguments_in_slang(), *sources]).encode()).hexdigest() + "\n"


def compile_shader(slangc: str, source: Path, work: Path) -> None:
    def output(target: str, *flags: str) -> bytes:
        # With `precise` nothing is contracted, so two shaders with the same arithmetic give the same bits.
        common = ["-fp-mode", "precise", "-entry", "main", "-stage", "compute", "-target", target]
        path = work / f"{source.stem}.{target}"
        subprocess.run([slangc, source, "-I", work, *common, *flags, "-o", path], check=True)
        return path.read_bytes()

    # Drivers do the optimising.
    (GENERATED / f"{source.stem}.spv").write_bytes(spirv.finished(output("spirv", "-O0", "-fvk-use-c-layout")))
    metal = output("metal", "-DMETAL", "-line-directive-mode", "none", "-warnings-disable", "40100")
    # Slang writes helpers for matrices, which the shaders do not call.
    metal = re.sub(rb"\n\s*\n", b"\n", re.sub(rb"template<.*\n.* _slang_simdgroup_(?:.*\n)*?}\n", b"", metal))
    (GENERATED / f"{source.stem}.metal").write_bytes(b"#pragma STDC FP_CONTRACT OFF\n" + metal)


def main() -> int:
    if sys.argv[1:] == ["--check"]:
        if DIGEST.read_text(encoding="utf-8") == digest():
            return 0
        print("The shaders or their arguments have changed; run `make shaders`.")
        return 1
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        work = Path(folder)
        (work / "arguments.slangh").write_text(arguments_in_slang(), encoding="utf-8")
        list(pool.map(lambda source: compile_shader(sys.argv[1], source, work), SHADERS.glob("*.slang")))
    DIGEST.write_text(digest(), encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
