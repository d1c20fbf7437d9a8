"""Checks that each folder under src/ includes only the folders that it is built on.

Only src/base/os may include the headers of the operating system.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include itself and the rows above its own. Folders in one row never include each other.
ROWS = [
    ["base"],
    ["formats"],
    ["gguf"],
    ["program", "pictures"],
    ["models", "text", "backends", "quantize"],
    ["convert"],
    ["engine", "hub"],
    ["runtime"],
    ["server"],
    ["cli", "capi"],
]
ROW_OF = {folder: index for index, row in enumerate(ROWS) for folder in row}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')
SYSTEM_HEADER = re.compile(
    r"(sys|arpa|net|netinet|linux|asm|mach|mach-o)/.*|(aio|dirent|dlfcn|fcntl|fnmatch|ftw|glob|grp|iconv|io|ifaddrs|langinfo"
    r"|libgen|malloc|netdb|poll|pthread|pty|pwd|regex|sched|semaphore|signal|spawn|strings|syslog|termios|unistd"
    r"|utime|windows|wordexp)\.h"
)


def faults_in(path: Path, source: Path) -> Iterator[str]:
    folder = path.relative_to(source).parts[0]
    if folder not in ROW_OF:
        yield f"{path}: {folder}/ has no row in {Path(__file__).name}"
        return
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        if not match or (folder, match[2]) == ("capi", "quern.h"):
            continue
        bracket, header = match.groups()
        used = header.split("/")[0]
        if bracket == '"' and (used not in ROW_OF or ".." in header):
            yield f'{path}:{number}: write "{header}" as a path from src/'
        elif SYSTEM_HEADER.fullmatch(header) and not path.is_relative_to(source / "base/os"):
            yield f"{path}:{number}: only base/os/ may include <{header}>"
        elif used in ROW_OF and used != folder and ROW_OF[used] >= ROW_OF[folder]:
            yield f"{path}:{number}: {folder}/ may not include {used}/"


def main() -> int:
    source = Path(sys.argv[1] if len(sys.argv) > 1 else "src")
    files = sorted(path for path in source.rglob("*") if path.suffix in (".h", ".cpp", ".cu", ".inc"))
    faults = [fault for path in files for fault in faults_in(path, source)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
