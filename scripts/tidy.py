"""Runs clang-tidy on the files of a build folder, with two savings.

A file that has passed is not checked again until it, a header it reads, its flags or the checks change. And since
nearly all the time goes into library headers, neighbouring files are first checked joined into one. Only a batch that
fails, for a finding or because two files use the same private name, is taken apart.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={CONFIG}"]
COMPILER = "clang++-19"
BATCH_FILES = 12


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: tuple[str, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def read_units(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        # The compiler's own warnings are the build's business, and g++ has some that clang lacks.
        flags = [word for word in words[1 : words.index("-o")] if not word.startswith("-W")]
        units.append(Unit(Path(entry["file"]).resolve(), (*flags, "-w")))
    return sorted(units, key=lambda unit: unit.path)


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


def joined_text(batch: list[Unit]) -> str:
    """A header that an earlier file included is left out, so that only a repeat within one file is a finding."""
    seen: set[str] = set()
    lines = []
    for unit in batch:
        own = unit.path.read_text(encoding="utf-8").splitlines()
        lines += [line for line in own if line not in seen]
        seen.update(line for line in own if line.startswith("#include"))
    return "\n".join(lines) + "\n"


def passes_joined(batch: list[Unit]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        joined = Path(folder) / "joined.cpp"
        joined.write_text(joined_text(batch), encoding="utf-8")
        flags = (*batch[0].flags, "-iquote", str(batch[0].path.parent))
        # The compiler finds a clash of names much sooner than clang-tidy does.
        return (
            run(COMPILER, *flags, "-fsyntax-only", joined).returncode == 0
            and run(*TIDY, joined, "--", *flags).returncode == 0
        )


def failures_in(batch: list[Unit]) -> list[Unit]:
    if len(batch) == 1:
        result = run(*TIDY, batch[0].path, "--", *batch[0].flags)
        if result.returncode == 0:
            return []
        print(result.stdout, flush=True)
        return batch
    if passes_joined(batch):
        return []
    return failures_in(batch[: len(batch) // 2]) + failures_in(batch[len(batch) // 2 :])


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
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    version = run(TIDY[0], "--version").stdout.splitlines()[0]
    units = [unit for unit in read_units(args.build) if any(unit.path.is_relative_to(p.resolve()) for p in args.paths)]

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
