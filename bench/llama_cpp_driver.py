"""Times llama.cpp through llama-cpp-python's low-level API, as llama-bench and llama-batched-bench do.

compare.py runs this with the peer's own interpreter. It prints a JSON object of tokens per second for each test.
"""

import json
import random
import sys
import time

import llama_cpp as api
from work import BATCH_PROMPT, Work

STEP_TOKENS = 512


class Context:
    def __init__(self, model: object, threads: int, tokens_each: int, sequences: int) -> None:
        options = api.llama_context_default_params()
        options.n_ctx, options.n_seq_max = tokens_each * sequences, sequences
        options.n_threads = options.n_threads_batch = threads
        options.swa_full = False
        self.handle = api.llama_init_from_model(model, options)
        self.batch = api.llama_batch_init(STEP_TOKENS, 0, 1)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
        self.lengths = [0] * sequences

    def extend(self, count: int) -> None:
        """Adds `count` random tokens to every sequence, with logits for the last of each."""
        rows = [(sequence, i) for sequence in range(len(self.lengths)) for i in range(count)]
        for first in range(0, len(rows), STEP_TOKENS):
            part = rows[first : first + STEP_TOKENS]
            self.batch.n_tokens = len(part)
            for row, (sequence, i) in enumerate(part):
                self.batch.token[row] = random.randrange(self.vocabulary)
                self.batch.pos[row] = self.lengths[sequence] + i
                self.batch.n_seq_id[row] = 1
                self.batch.seq_id[row][0] = sequence
                self.batch.logits[row] = i == count - 1
            if api.llama_decode(self.handle, self.batch) != 0:
                raise RuntimeError("llama_decode failed")
        api.llama_synchronize(self.handle)
        self.lengths = [length + count for length in self.lengths]

    def clear(self) -> None:
        api.llama_memory_clear(api.llama_get_memory(self.handle), False)
        self.lengths = [0] * len(self.lengths)


def speeds(model: object, threads: int, work: Work) -> dict[str, float]:
    """Also gives the speed of the prompt that comes before a test at some depth."""
    start = BATCH_PROMPT if work.sequences else work.depth
    context = Context(model, threads, start + work.prompt + work.generated + 8, work.sequences or 1)
    context.extend(1)  # a warm-up
    context.clear()
    prepared = time.perf_counter()
    context.extend(start)
    began = time.perf_counter()
    context.extend(work.prompt)
    for _ in range(work.generated):
        context.extend(1)
    seconds = time.perf_counter() - began
    api.llama_free(context.handle)
    speed = (work.prompt + work.generated) * (work.sequences or 1) / seconds
    return {"own": speed, f"pp{work.depth}": work.depth / (began - prepared)}


def main() -> None:
    path, threads, *names = sys.argv[1:]
    api.llama_backend_init()
    if b"AVX2 = 1" not in api.llama_print_system_info() and b"NEON = 1" not in api.llama_print_system_info():
        sys.exit("this llama.cpp was built without vector instructions, and is no baseline")
    began = time.perf_counter()
    model = api.llama_model_load_from_file(path.encode(), api.llama_model_default_params())
    if not model:
        sys.exit(f"llama.cpp cannot load {path}")
    if names == ["start"]:
        Context(model, int(threads), 512, 1).extend(8)
        print(json.dumps({"start": 1 / (time.perf_counter() - began)}))
    else:
        found: dict[str, float] = {}
        for name in sorted(names, key=lambda name: "@" not in name):
            if name not in found:
                found |= speeds(model, int(threads), Work.named(name))
                found[name] = found["own"]
        print(json.dumps({name: found[name] for name in names}))


if __name__ == "__main__":
    main()
