"""Times a one-token reply from a server that alternates between two loaded models, and from a server with one."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

from server_client import common_flags, request, serving


def milliseconds(port: int, model: str) -> float:
    started = time.perf_counter()
    request(port, "/v1/completions", {"model": model, "prompt": "The miller", "max_tokens": 1})
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    args = common_flags(__doc__, "a GGUF file, of which two copies are served", rounds=100).parse_args()

    command = [args.quern, "serve", "-t", args.threads]
    with tempfile.TemporaryDirectory() as folder:
        for name in "ab":
            shutil.copy(args.model, Path(folder, f"{name}.gguf"))
        with serving([*command, "-m", args.model]) as one, serving([*command, "--models-dir", folder]) as two:
            rounds = [[milliseconds(port, name) for port in (one, two) for name in "ab"] for _ in range(args.rounds)]
    _, alone, _, second = map(statistics.median, zip(*rounds, strict=True))
    print(f"median: {alone:.2f} ms with one model, {second:.2f} ms for the second of two, {second - alone:+.2f} ms")


if __name__ == "__main__":
    main()
