"""The tests of a side-by-side comparison, by name."""

import re
from dataclasses import dataclass

# Each sequence of a batch has a prompt of this many tokens, which is not timed, and then decodes this many.
BATCH_PROMPT = 8
BATCH_GENERATED = 12


@dataclass(frozen=True)
class Work:
    prompt: int = 0
    generated: int = 0
    depth: int = 0
    sequences: int = 0  # 0 if it is not a batch

    @staticmethod
    def named(name: str) -> "Work":
        """pp512 is a prompt; tg32 is decoding, and tg32@4096 the same after 4,096 tokens; b16 decodes 16 sequences."""
        if match := re.fullmatch(r"pp(\d+)", name):
            return Work(prompt=int(match[1]))
        if match := re.fullmatch(r"tg(\d+)(?:@(\d+))?", name):
            return Work(generated=int(match[1]), depth=int(match[2] or 0))
        if match := re.fullmatch(r"b(\d+)", name):
            return Work(generated=BATCH_GENERATED, sequences=int(match[1]))
        raise ValueError(f"{name} is no test; they look like pp512, tg32, tg32@4096, b16 and start")
