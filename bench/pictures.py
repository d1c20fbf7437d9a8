"""Times a picture's way to the first token of a reply, with the servers taking turns.

pip install pillow
Each round has a new JPEG of random pixels, so that no cache is hit. The time includes sending and decoding it.
"""

import base64
import io
import json
import random
import time
from contextlib import ExitStack

from PIL import Image
from server_client import common_flags, request, serving


def random_picture(seed: int, width: int, height: int) -> str:
    coarse = Image.frombytes("RGB", (32, 24), random.Random(seed).randbytes(32 * 24 * 3))
    file = io.BytesIO()
    coarse.resize((width, height)).save(file, "JPEG")
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def first_token(port: int, picture: str) -> tuple[float, int]:
    """Gives the seconds, and the prompt's tokens."""
    content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": "What is this?"}]
    body = {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
    start = time.perf_counter()
    reply = json.loads(request(port, "/v1/chat/completions", body))
    return time.perf_counter() - start, reply["usage"]["prompt_tokens"]


def main() -> None:
    parser = common_flags(__doc__, "a GGUF file")
    parser.add_argument("projector", help="its mmproj file")
    parser.add_argument("--llama-server", required=True)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 480), metavar=("WIDTH", "HEIGHT"))
    args = parser.parse_args()

    flags = ["-m", args.model, "--mmproj", args.projector, "-t", args.threads, "-c", "4096"]
    commands = {"Quern": [args.quern, "serve"], "llama.cpp": [args.llama_server]}
    results: dict[str, list[tuple[float, int]]] = {name: [] for name in commands}
    with ExitStack() as stack:
        ports = {name: stack.enter_context(serving([*command, *flags])) for name, command in commands.items()}
        for seed in range(args.rounds):
            for name, port in ports.items():
                results[name].append(first_token(port, random_picture(seed, *args.size)))
    print("| Engine | Prompt tokens | Seconds | Quern's speed, against it |\n|---|--:|--:|--:|")
    for name, times in results.items():
        seconds, tokens = min(times)
        print(f"| {name} | {tokens} | {seconds:.2f} | {seconds / min(results['Quern'])[0]:.2f}x |")


if __name__ == "__main__":
    main()
