"""What llama-cpp-python has no bindings for, from the ggml library that it loads: a file's header, and GPU memory."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llama_cpp

GPU, INTEGRATED_GPU = 1, 2  # of enum ggml_backend_dev_type
_UINT32, _STRING = 4, 8  # of enum gguf_type


class _Reading(ctypes.Structure):
    _fields_ = [("no_alloc", c_bool), ("ctx", c_void_p)]


def _function(name: str, result: Any, *arguments: Any) -> Any:
    # Except on Windows, a library's handle also finds the functions of those that it depends on.
    libraries = [ctypes.CDLL("ggml-base"), ctypes.CDLL("ggml")] if os.name == "nt" else [llama_cpp.llama_cpp._lib]
    return ctypes.CFUNCTYPE(result, *arguments)((name, next(each for each in libraries if hasattr(each, name))))


_open = _function("gguf_init_from_file", c_void_p, c_char_p, _Reading)
_close = _function("gguf_free", None, c_void_p)
_key_count = _function("gguf_get_n_kv", c_int64, c_void_p)
_key = _function("gguf_get_key", c_char_p, c_void_p, c_int64)
_value_type = _function("gguf_get_kv_type", c_int, c_void_p, c_int64)
_number = _function("gguf_get_val_u32", c_uint32, c_void_p, c_int64)
_text = _function("gguf_get_val_str", c_char_p, c_void_p, c_int64)
_tensor_count = _function("gguf_get_n_tensors", c_int64, c_void_p)
_tensor_name = _function("gguf_get_tensor_name", c_char_p, c_void_p, c_int64)
_tensor_size = _function("gguf_get_tensor_size", c_size_t, c_void_p, c_int64)
_device_count = _function("ggml_backend_dev_count", c_size_t)
_device = _function("ggml_backend_dev_get", c_void_p, c_size_t)
_device_type = _function("ggml_backend_dev_type", c_int, c_void_p)
_device_memory = _function("ggml_backend_dev_memory", None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))


@dataclass(frozen=True)
class Header:
    """What a GGUF model says of itself before its weights are loaded."""

    texts: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    tensor_sizes: dict[str, int] = field(default_factory=dict)  # in bytes

    @property
    def architecture(self) -> str:
        return self.texts.get("general.architecture", "")

    def number(self, key: str) -> int:
        """One of the architecture's own, such as `context_length`. 0 if it has none."""
        return self.numbers.get(f"{self.architecture}.{key}", 0)


def read_header(parts: Sequence[Path]) -> Header:
    """A damaged file adds nothing: loading it then gives the cause."""
    header = Header()
    for path in parts:
        if not (file := _open(os.fsencode(path), _Reading(True, None))):
            continue
        try:
            for at in range(_key_count(file)):
                key, kind = _key(file, at).decode(errors="replace"), _value_type(file, at)
                if kind == _UINT32:
                    header.numbers[key] = _number(file, at)
                elif kind == _STRING:
                    header.texts[key] = _text(file, at).decode(errors="replace")
            for at in range(_tensor_count(file)):
                header.tensor_sizes[_tensor_name(file, at).decode(errors="replace")] = _tensor_size(file, at)
        finally:
            _close(file)
    return header


def free_memory(kind: int) -> list[int]:
    """The free bytes of each device of one kind that reports its memory."""
    amounts = []
    for device in map(_device, range(_device_count())):
        if _device_type(device) == kind:
            free, total = c_size_t(), c_size_t()
            _device_memory(device, free, total)
            if total.value:
                amounts.append(free.value)
    return amounts
