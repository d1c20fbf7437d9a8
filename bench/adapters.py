"""Times 16 sequences that use four random LoRA adapters of rank 16, in turns with the same sequences using none.

pip install numpy gguf
Each adapter changes every matrix of every layer.
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from server_client import common_flags, request, serving

import gguf

ADAPTERS = 4
RANK = 16
SEQUENCES = 16
PROMPT = 16
REPLY = 64


def write_adapter(model: gguf.GGUFReader, path: Path, seed: int) -> str:
    chance = np.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, model.fields["general.architecture"].contents())
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for tensor in model.tensors:
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2 and min(tensor.shape) > RANK:
            for half, shape in (("a", (RANK, int(tensor.shape[0]))), ("b", (int(tensor.shape[1]), RANK))):
                writer.add_tensor(f"{tensor.name}.lora_{half}", chance.normal(0, 0.01, shape).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return str(path)


def seconds_for(port: int, adapted: bool) -> float:
    def complete(index: int) -> None:
        lora = [{"id": index % ADAPTERS, "scale": 1}] if adapted else []
        body = {"prompt": list(range(100 + index, 100 + index + PROMPT)), "n_predict": REPLY, "lora": lora}
        reply = json.loads(request(port, "/completion", {**body, "ignore_eos": True, "cache_prompt": False}))
        if reply["tokens_predicted"] != REPLY:
            raise SystemExit(f"a reply has {reply['tokens_predicted']} tokens")

    start = time.perf_counter()
    with ThreadPoolExecutor(SEQUENCES) as pool:
        list(pool.map(complete, range(SEQUENCES)))
    return time.perf_counter() - start


def main() -> None:
    args = common_flags(__doc__, "the GGUF file of a dense model").parse_args()

    command = [args.quern, "serve", "-m", args.model, "-t", args.threads, "-c", "4096", "--spec-type", "none"]
    with tempfile.TemporaryDirectory() as folder:
        model = gguf.GGUFReader(args.model)
        paths = [write_adapter(model, Path(folder, f"{seed}.gguf"), seed) for seed in range(ADAPTERS)]
        with serving(command) as plain, serving([*command, "--lora", ",".join(paths)]) as adapted:
            times = [(seconds_for(plain, False), seconds_for(adapted, True)) for _ in range(args.rounds)]
    without, with_them = (SEQUENCES * REPLY / min(column) for column in zip(*times, strict=True))
    print(f"{without:.1f} tokens a second without adapters, {with_them:.1f} with: {with_them / without:.2f}x")


if __name__ == "__main__":
    main()
