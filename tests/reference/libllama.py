"""Runs a GGUF file in llama.cpp's shared library, as it was in November 2026.

LLAMA_CPP names a checkout of llama.cpp in which build/bin/libllama.so has been built.
"""

import ctypes
import functools
import os
import tempfile
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from checkpoints import Floats
from model_files import ModelFile

DECODE = 1
MTP_CONTEXT = 1


def integers(names: str) -> list:
    return [(name, c_int32) for name in names.split()]


class ModelParams(ctypes.Structure):
    _fields_ = [("before", c_void_p * 9), ("flags", c_bool * 5), ("load_mtp", c_bool), ("rest", c_void_p * 16)]


class ContextParams(ctypes.Structure):
    _fields_ = [
        *integers("n_ctx n_batch n_ubatch n_seq_max n_rs_seq n_outputs_max n_outputs_max_per_seq n_threads"),
        *integers("n_threads_batch ctx_type rope_scaling_type pooling_type attention_type flash_attn_type"),
        ("rope", c_float * 7),
        ("callback", c_void_p * 2),
        *integers("type_k type_v"),
        ("rest", c_void_p * 32),
    ]


class Rows(ctypes.Structure):
    _fields_ = [("data", c_void_p), ("count", c_size_t), ("width", c_size_t)]


def checkout() -> Path:
    return Path(os.environ["LLAMA_CPP"])


@ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)
def log_errors(level: int, text: bytes, _: int) -> None:
    if level == 4:
        print("llama.cpp:", text.decode(errors="replace"), end="")


@functools.cache
def library() -> ctypes.CDLL:
    llama = ctypes.CDLL(str(checkout() / "build/bin/libllama.so"))
    llama.llama_model_default_params.restype = ModelParams
    llama.llama_context_default_params.restype = ContextParams
    handle = type("Handle", (c_void_p,), {})  # which, unlike c_void_p, is not turned into an int
    for name in ("model_load_from_file", "init_from_model", "batch_ext_init", "model_get_vocab"):
        getattr(llama, f"llama_{name}").restype = handle
    llama.llama_get_logits.restype = llama.llama_get_embeddings_nextn.restype = POINTER(c_float)
    llama.llama_log_set(log_errors, None)
    llama.llama_backend_init()
    return llama


def decode(model: c_void_p, tokens: list[int], states: Floats | None, wants_states: bool) -> Floats:
    """The logits, or the last hidden states. With `states`, it runs the MTP head on them."""
    llama = library()
    params = llama.llama_context_default_params()
    params.n_ctx = params.n_batch = len(tokens)
    params.n_threads = params.n_threads_batch = 1
    params.flash_attn_type = params.type_k = params.type_v = 0  # F32 throughout
    params.ctx_type = 0 if states is None else MTP_CONTEXT
    context = llama.llama_init_from_model(model, params)
    if not context:
        raise RuntimeError("llama.cpp cannot make a context")
    llama.llama_set_embeddings_nextn(context, c_bool(wants_states), c_bool(False))
    batch = llama.llama_batch_ext_init(context)
    for position, token in enumerate(tokens):
        llama.llama_batch_ext_add_token(batch, 0, token)
        llama.llama_batch_ext_set_pos(batch, position, ctypes.byref(c_int32(position)))
        llama.llama_batch_ext_set_output_logits(batch, position, c_bool(True))
        if states is not None:
            llama.llama_batch_ext_set_embd_state(
                batch, position, Rows(states[position].ctypes.data, 1, states.shape[1])
            )
    if llama.llama_process(context, DECODE, batch) != 0:
        raise RuntimeError("llama.cpp cannot decode")
    if wants_states:
        rows, width = llama.llama_get_embeddings_nextn(context), llama.llama_model_n_embd(model)
    else:
        rows, width = llama.llama_get_logits(context), llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
    result = np.ctypeslib.as_array(rows, (len(tokens), width)).copy()
    llama.llama_batch_ext_free(batch)
    llama.llama_free(context)
    return result


def logits_in_llama_cpp(path: Path, tokens: list[int], mtp: bool = False) -> Floats:
    """[position, token], as dump_logits gives them. The file's tokenizer, if it has one, is left out."""
    file = ModelFile(path)
    file.keys = {key: value for key, value in file.keys.items() if not key.startswith("tokenizer.")}
    file.set("tokenizer.ggml.model", "none")
    file.keys.pop(key := f"{file.keys['general.architecture'][0]}.vocab_size", None)
    file.keys[key] = [len(file.tensors["token_embd.weight"]), *file.keys[key.replace("vocab_size", "block_count")][1:]]
    llama = library()
    params = llama.llama_model_default_params()
    params.load_mtp = mtp
    with tempfile.TemporaryDirectory() as folder:
        model = llama.llama_model_load_from_file(bytes(file.write(Path(folder) / "model.gguf")), params)
        if not model:
            raise RuntimeError(f"llama.cpp cannot load {path.name}")
        states = None
        if mtp:
            last = decode(model, tokens, None, wants_states=True)
            states = np.vstack([np.zeros_like(last[:1]), last[:-1]])
        logits = decode(model, tokens, states, wants_states=False)
        llama.llama_model_free(model)
    return logits
