"""Runs clang-tidy on the files of a build folder, with two savings.

A file that has passed is not checked again until it, a header it reads, its flags or the checks change. And since
nearly all the time goes into library headers, neighbouring files are first checked joined into one. A file with a
finding is then checked alone, and files that use the same private name go into separate batches.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
# Version 22 does not search library headers, which makes it four times as quick. Some systems have only 19.
TIDY = [shutil.which("clang-tidy-22") or "clang-tidy-19", "--quiet", f"--config-file={CONFIG}"]
COMPILER = "clang++-19"
BATCH_FILES = 12


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: tuple[str, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


@functools.cache
def zig_flags(compiler: str) -> list[str]:
    """The target, headers and macros that zig gives its own clang."""
    command = [compiler, "-E", "-v", "-x", "c++", "/dev/null", "-o", "/dev/null"]
    words = shlex.split(next(line for line in run(*command).stdout.splitlines() if " -cc1 " in line))
    wanted = {"-triple": "-target", "-isystem": "-isystem", "-D": "-D"}
    return ["-nostdinc", *(word for flag, value in pairwise(words) if flag in wanted for word in (wanted[flag], value))]


def read_units(build: Path, zig: bool) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if entry["file"].endswith(".rc"):
            continue
        words = shlex.split(entry["command"])
        # The compiler's own warnings are the build's business, and g++ has some that clang lacks.
        flags = [word for word in words[1 : words.index("-o")] if not word.startswith("-W")]
        units.append(Unit(Path(entry["file"]).resolve(), (*flags, *(zig_flags(words[0]) if zig else []), "-w")))
    written = [unit for unit in units if not unit.path.is_relative_to(build.resolve())]  # and not generated
    return sorted(written, key=lambda unit: unit.path)


@functools.cache
def digest_of(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def key_of(unit: Unit, version: str) -> str:
    """The same in every clone. It covers whole files rather than their preprocessed text, as comments matter too."""
    rule = run(COMPILER, *unit.flags, "-M", unit.path).stdout
    inputs = [path for path in shlex.split(rule.replace("\\\n", " ")) if os.path.isfile(path)]
    key = hashlib.sha256(" ".join([version, *unit.flags, str(unit.path)]).replace(str(ROOT), "").encode())
    for path in (str(CONFIG), str(unit.path), *inputs):
        key.update(digest_of(path))
    return key.hexdigest()


def join(batch: list[Unit]) -> list[tuple[Unit, str]]:
    """A header that an earlier file included is left out, so that only a repeat within one file is a finding."""
    seen: set[str] = set()
    lines = []
    for unit in batch:
        own = unit.path.read_text(encoding="utf-8").splitlines()
        lines += [(unit, line) for line in own if line not in seen]
        seen.update(line for line in own if line.startswith("#include"))
    return lines


def fails_alone(unit: Unit) -> bool:
    result = run(*TIDY, unit.path, "--", *unit.flags)
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode != 0


def failures_in(batch: list[Unit]) -> list[Unit]:
    if len(batch) <= 1:
        return list(filter(fails_alone, batch))
    lines = join(batch)
    flags = (*batch[0].flags, "-iquote", str(batch[0].path.parent))
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder) / "joined.cpp"
        joined.write_text("".join(line + "\n" for _, line in lines), encoding="utf-8")

        def faulted(output: str) -> list[Unit | None]:
            """None stands for a header."""
            places = re.findall(r"^(.+?):(\d+):\d+: error", output, re.M)
            return [lines[int(number) - 1][0] if path == str(joined) else None for path, number in places]

        # The compiler finds a clash of private names much sooner than clang-tidy does.
        compiled = run(COMPILER, *flags, "-fsyntax-only", "-ferror-limit=0", joined)
        if compiled.returncode != 0:
            clashing = [unit for unit in batch[1:] if unit in faulted(compiled.stdout)] or batch[len(batch) // 2 :]
            return failures_in([unit for unit in batch if unit not in clashing]) + failures_in(clashing)
        result = run(*TIDY, joined, "--", *flags)
        suspects = faulted(result.stdout)
    if result.returncode != 0 and (None in suspects or not suspects):
        print(result.stdout, flush=True)
        return batch
    return [unit for unit in batch if unit in suspects and fails_alone(unit)]


def make_batches(units: list[Unit]) -> list[list[Unit]]:
    groups: dict[tuple[Path, tuple[str, ...]], list[Unit]] = defaultdict(list)
    for unit in units:
        # Macros and target pragmas would change the meaning of the files that follow.
        alone = re.search(r"^#\s*(define|pragma|if)|_TARGET|\.inc\"", unit.path.read_text(encoding="utf-8"), re.M)
        groups[unit.path if alone else unit.path.parent, unit.flags].append(unit)
    batches = [group[at : at + BATCH_FILES] for group in groups.values() for at in range(0, len(group), BATCH_FILES)]
    return sorted(batches, key=len, reverse=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only the files under these")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("--zig", action="store_true", help="the folder is a cross build with zig")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    version = run(TIDY[0], "--version").stdout.splitlines()[0]
    units = [
        unit
        for unit in read_units(args.build, args.zig)
        if any(unit.path.is_relative_to(p.resolve()) for p in args.paths)
    ]

    with ThreadPoolExecutor(args.jobs) as pool:
        stamps = dict(zip(units, pool.map(lambda unit: args.cache / key_of(unit, version), units), strict=True))
        changed = [unit for unit in units if not stamps[unit].exists()]
        batches = make_batches(changed)
        failed = 0
        for batch, failures in zip(batches, pool.map(failures_in, batches), strict=True):
            failed += len(failures)
            for unit in set(batch) - set(failures):
                stamps[unit].touch()
    print(f"{len(units)} files: {len(changed)} checked, {failed} with findings")
    return 1 if failed or not units else 0


if __name__ == "__main__":
    sys.exit(main())
