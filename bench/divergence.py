"""Prints a Markdown table of each engine's KL divergence from a float model, on the same files.

    divergence.py --text text.txt --ik IK/build/bin float.gguf:Q4_0.gguf,Q8_0.gguf ...

Run it with a Python that has llama-cpp-python. The float model's predictions are Quern's, which the tests compare with
Transformers'.
"""

import argparse
import itertools
import re
import tempfile
from pathlib import Path

import llama_cpp as api
import numpy as np
from engines import BUILD, output_of

CONTEXT = 512
# llama-perplexity leaves out tokens that the base finds less likely than this.
LEAST_LOG_PROBABILITY = -16


def by_perplexity_tool(command: list[object], model: str, base: Path) -> float | None:
    """None if the engine cannot run the file."""
    try:
        text = output_of(*command, "-m", model, "-c", CONTEXT, "--kl-divergence-base", base, "--kl-divergence")
    except RuntimeError:
        return None
    found = re.search(r"Mean +KLD: +(\S+)", text)
    return float(found[1]) if found else None


def by_llama_cpp(model: str, base: Path, threads: int, cache: list[str]) -> float:
    """src/cli/measure/logits_file.h has the layout of `base`."""
    context, vocabulary, chunks = map(int, np.fromfile(base, np.int32, 3, offset=8))
    tokens = np.fromfile(base, np.int32, chunks * context, offset=20).reshape(chunks, context)
    row = np.dtype([("step", "f4"), ("base", "f4"), ("codes", "u2", vocabulary + vocabulary % 2)])
    rows = np.fromfile(base, row, offset=20 + tokens.nbytes).reshape(chunks, -1)
    keys, values = (getattr(api, f"GGML_TYPE_{name.upper()}") for name in cache)
    peer = api.Llama(
        model,
        n_ctx=context,
        logits_all=True,
        n_threads_batch=threads,
        flash_attn=True,
        type_k=keys,
        type_v=values,
        verbose=False,
    )
    total = 0.0
    for chunk, stored in zip(tokens, rows, strict=True):
        peer.reset()
        peer.eval(chunk.tolist())
        logits = peer.scores[context // 2 : context - 1].astype(np.float64)
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        wanted = stored["base"][:, None] + stored["step"][:, None] * stored["codes"][:, :vocabulary]
        total += (np.exp(wanted) * (wanted - logits))[wanted > LEAST_LOG_PROBABILITY].sum()
    return total / rows.size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="+", metavar="FLOAT_MODEL:MODEL,...")
    parser.add_argument("--text", required=True)
    parser.add_argument("--chunks", type=int, default=8)
    parser.add_argument("--quern", type=Path, default=BUILD / "quern")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-perplexity")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--cache", action="append", metavar="KEYS,VALUES", help="cache types, as in q4_0,f16; each use adds rows"
    )
    args = parser.parse_args()

    flags = ["-t", args.threads, "-f", args.text, "--chunks", args.chunks]
    quern = [args.quern, "perplexity", *flags]
    ik = [args.ik / "llama-perplexity", *flags] if args.ik else None
    print("| Model | Quern | llama.cpp | ik_llama.cpp | ik -rtr 1 | Quern / llama.cpp |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "base.logits")
        for row in args.rows:
            floats, models = row.rsplit(":", 1)
            output_of(*quern, "-m", floats, "-c", CONTEXT, "--kl-divergence-base", base)
            for model, cache in itertools.product(models.split(","), args.cache or ["f16,f16"]):
                keys, values = cache.split(",")
                types = ["-ctk", keys, "-ctv", values]
                ours = by_perplexity_tool([*quern, *types], model, base)
                theirs = by_llama_cpp(model, base, args.threads, [keys, values])
                if ours is None:
                    raise SystemExit(f"Quern cannot run {model}")
                forks = [
                    by_perplexity_tool([*ik, *types, *more], model, base) if ik else None for more in ([], ["-rtr"])
                ]
                cells = ["-" if value is None else f"{value:.6f}" for value in (ours, theirs, *forks)]
                name = Path(model).stem + (f", cache {cache}" if args.cache else "")
                print("|", " | ".join([name, *cells, f"{ours / theirs:.2f}x"]), "|", flush=True)


if __name__ == "__main__":
    main()
