"""Shows the likeliest tokens after a text, then streams its continuation, with nothing but ctypes.

python3 next_tokens.py MODEL TEXT
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_char, c_char_p, c_float, c_int, c_int32, c_size_t, c_void_p

quern = ctypes.CDLL("libquern.so.0")
OnText = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(c_char), c_size_t, c_int)


class ReplyOptions(ctypes.Structure):
    """Fields that are left off the end keep their defaults."""

    _fields_ = (("size", c_size_t), ("max_tokens", c_int32), ("temperature", c_float))


for function in (quern.quern_load, quern.quern_tokenize, quern.quern_logits, quern.quern_complete):
    function.restype = c_void_p
quern.quern_error_message.restype = c_char_p
quern.quern_token_text.restype = POINTER(c_char)


def check(error: int | None) -> None:
    if error:
        message = quern.quern_error_message(c_void_p(error)).decode(errors="replace")
        quern.quern_error_free(c_void_p(error))
        sys.exit(message)


def show(_user: int | None, text: "ctypes._Pointer[c_char]", length: int, _is_reasoning: int) -> int:
    print(ctypes.string_at(text, length).decode(), end="", flush=True)
    return 0


def main(name: str, prompt: str) -> None:
    model, text, count = c_void_p(), prompt.encode(), c_size_t()
    check(quern.quern_load(name.encode(), None, byref(model)))

    check(quern.quern_tokenize(model, text, c_size_t(len(text)), 1, None, c_size_t(0), byref(count)))
    tokens = (c_int32 * count.value)()
    check(quern.quern_tokenize(model, text, c_size_t(len(text)), 1, tokens, count, byref(count)))
    logits = (c_float * quern.quern_vocabulary_size(model))()
    check(quern.quern_logits(model, tokens, count, None, logits))
    for token in sorted(range(len(logits)), key=lambda token: -logits[token])[:5]:
        piece = quern.quern_token_text(model, token, byref(count))
        print(f"{token:6} {logits[token]:8.3f} {ctypes.string_at(piece, count.value)!r}")

    options = ReplyOptions(ctypes.sizeof(ReplyOptions), max_tokens=20)
    check(quern.quern_complete(model, text, byref(options), OnText(show), None, None))
    print()
    quern.quern_free(model)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
