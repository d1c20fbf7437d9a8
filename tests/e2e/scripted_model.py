"""A real model file that recites set lines, since each token's successor depends on that token alone.

Where scripts part, the first is followed unless a request's logit biases favour another; see `say`.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np

import gguf

TEMPLATE = Path(__file__).with_name("thinking.jinja")
END = "<|im_end|>"
CONTROLS = ["<|im_start|>", END]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
BLANK_LINE = "\n\n"
MARKDOWN = (
    "## Flour\nIt takes **two** stones, *water* and `time`:\n\n1. Grind\n   - slowly\n2. Sift\n\n"
    "```python\nif a < b:\n    mill()\n```\n\n| Grain | Cups |\n|---|---|\n| Rye | 3 |\n\n"
)
MATHS = (
    "From $5 to $10, or $x^2$ and \\(y_1\\).\n$$\na\n=\nb\n$$\n$\\href{javascript:alert(1)}{x}$ $\\frac{<b>}$\n\n"
    "- [x] ~~ground~~\n- [ ] sifted by setup.py at http://localhost/\n\n| Cups |\n|--:|\n| 3 |\n"
)
MARKUP = "<img src=x onerror=\"document.title='ran'\"> [bad](javascript:alert(1)) ![far](http://localhost/x.png)"
OSLO = [
    "\n<function=weather>\n<parameter=days>\n3\n</parameter>\n<parame",
    "ter=city>\nOslo\n</parameter>\n</function>\n",
]
ROME = "\n<function=weather>\n<parameter=city>\nRome\n</parameter>\n</function>\n"

# The template ends a prompt in one newline if the model is to think, and in a blank line if not.
SCRIPTS = {
    "thought": ["\n", "Let me", " think.", "</think>", BLANK_LINE],
    "greeting": [BLANK_LINE, "Hello", " there", "!!", END],
    "call": [BLANK_LINE, "<tool_call>", *OSLO, "</tool_call>", END],
    "fenced": [BLANK_LINE, "```json", "\nnot JSON", END],
    "age": [BLANK_LINE, '{"age":', "42}", END],
    "question": [BLANK_LINE, "Is it", " Ann", "?\n", "Yes", END],
    "split": [BLANK_LINE, b"bor \xd1", b"\x89 \xf0", b"\x9f\x98", b"\x80.", END],
    "broken": [BLANK_LINE, b"bad \xff", b" cut \xe2\x82", END],
    "markdown": [BLANK_LINE, MARKDOWN, MARKUP, END],
    "maths": [BLANK_LINE, MATHS, END],
    "endless": [BLANK_LINE, "and on ", "and on "],
    "hasty": [" think.", " No time.", "<tool_call>"],
    "twice": ["</tool_call>", "\n<tool_call>" + ROME, "</tool_", "call>", END],
    "patch": ["<tool_call>", '\n<function=patch>\n<parameter=input>\n-"a', '"\n+b\n</parameter>\n</function>\n'],
    # A forced call has its parameters in the schema's order, which those of "call" are not.
    "forced": ["<tool_call>", ROME, "</tool_call>"],
}


def as_bytes(piece):
    return piece.encode() if isinstance(piece, str) else piece


PIECES = list(
    dict.fromkeys([bytes([byte]) for byte in range(256)] + [as_bytes(p) for s in SCRIPTS.values() for p in s])
)
PIECES += [piece.encode() for piece in CONTROLS + MARKERS if piece.encode() not in PIECES]


def token(piece):
    return PIECES.index(as_bytes(piece))


def say(*scripts):
    """The request fields that make the model follow these scripts."""
    return {"logit_bias": {str(token(SCRIPTS[name][1])): 8 for name in scripts}}


def spelled(piece):
    """As a byte-level vocabulary writes it."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return "".join(chr(byte if byte in printable else 256 + others.index(byte)) for byte in piece)


def write_scripted_model(path):
    width = -(-len(PIECES) // 64) * 64
    successors = np.zeros((len(PIECES), width), np.float32)
    for name, script in SCRIPTS.items():
        for before, after in pairwise(script):
            taken = successors[:, token(before)].any()
            strength = (36 if name == "age" else 35) if taken else 40
            successors[token(after), token(before)] = max(strength, successors[token(after), token(before)])

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(1 << 16)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(32)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(32)
    writer.add_value_length(32)
    writer.add_layer_norm_rms_eps(1e-9)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list([spelled(piece) for piece in PIECES])
    kinds = {p.encode(): gguf.TokenType.CONTROL for p in CONTROLS} | {
        p.encode(): gguf.TokenType.USER_DEFINED for p in MARKERS
    }
    writer.add_token_types([kinds.get(piece, gguf.TokenType.NORMAL) for piece in PIECES])
    writer.add_token_merges([" ".join(spelled(BLANK_LINE.encode()))])
    writer.add_eos_token_id(token(END))
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE.read_text())

    writer.add_tensor("token_embd.weight", np.eye(len(PIECES), width, dtype=np.float32))
    writer.add_tensor("output_norm.weight", np.full(width, width**-0.5, np.float32))
    writer.add_tensor("output.weight", successors)
    for name in ("attn_norm", "ffn_norm"):
        writer.add_tensor(f"blk.0.{name}.weight", np.ones(width, np.float32))
    for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((32, width), np.float32))
    for name in ("attn_output", "ffn_down"):
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((width, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
