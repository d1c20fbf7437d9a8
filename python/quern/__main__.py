"""The `quern` command, which becomes the program in this package."""

import os
import signal
import sys

from ._library import NATIVE, find_certificates


def main() -> None:
    find_certificates()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(NATIVE / "quern", [str(NATIVE / "quern"), *sys.argv[1:]])


if __name__ == "__main__":
    main()
