"""The part of quern.h that the package uses. ctypes releases the GIL during every call."""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

from ._errors import Error

NATIVE = Path(__file__).with_name("_native")


class LoadOptions(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("context", c_int32),
        ("threads", c_int32),
        ("sequences", c_int32),
        ("cpu_only", c_int32),
        ("draft_model", c_char_p),
        ("adapters", POINTER(c_char_p)),
        ("adapter_count", c_size_t),
        ("projector", c_char_p),
        ("cancel", c_void_p),
    ]


class Response(ctypes.Structure):
    _fields_ = [("tag", c_int64), ("status", c_int32), ("is_last", c_int32), ("text", c_void_p), ("length", c_size_t)]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(NATIVE / "libquern.so"))
    for name, result, *arguments in (
        ("error_message", c_char_p, c_void_p),
        ("error_field", c_char_p, c_void_p),
        ("error_free", None, c_void_p),
        ("load", c_void_p, c_char_p, POINTER(LoadOptions), POINTER(c_void_p)),
        ("free", None, c_void_p),
        ("context_size", c_int32, c_void_p),
        ("embedding_size", c_int32, c_void_p),
        ("requests_new", c_void_p, c_void_p, POINTER(c_void_p)),
        ("requests_free", None, c_void_p),
        ("requests_add", c_void_p, c_void_p, c_char_p, c_char_p, c_size_t, c_int64),
        ("requests_next", c_void_p, c_void_p, c_int32, POINTER(POINTER(Response))),
        ("cancel_new", c_void_p),
        ("cancel_raise", None, c_void_p),
        ("cancel_free", None, c_void_p),
    ):
        function = getattr(loaded, f"quern_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


def check(error: int | None) -> None:
    if error:
        message, field = library().quern_error_message(error), library().quern_error_field(error)
        library().quern_error_free(error)
        raise Error(message.decode(errors="replace"), field.decode(errors="replace"))


def find_certificates() -> None:
    """The bundled libcurl looks where Debian keeps them. On other systems it is pointed to Python's."""
    if not Path("/etc/ssl/certs/ca-certificates.crt").exists():
        import ssl

        if path := ssl.get_default_verify_paths().cafile:
            os.environ.setdefault("SSL_CERT_FILE", path)
