"""What llama-cpp-python has no bindings for, from the ggml library that it loads: its devices' memory."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import Any

import llama_cpp

GPU, INTEGRATED_GPU = 1, 2  # of enum ggml_backend_dev_type


def _function(name: str, result: Any, *arguments: Any) -> Any:
    # Except on Windows, a library's handle also finds the functions of those that it depends on.
    libraries = [ctypes.CDLL("ggml-base"), ctypes.CDLL("ggml")] if os.name == "nt" else [llama_cpp.llama_cpp._lib]
    return ctypes.CFUNCTYPE(result, *arguments)((name, next(each for each in libraries if hasattr(each, name))))


_device_count = _function("ggml_backend_dev_count", c_size_t)
_device = _function("ggml_backend_dev_get", c_void_p, c_size_t)
_device_type = _function("ggml_backend_dev_type", c_int, c_void_p)
_device_memory = _function("ggml_backend_dev_memory", None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))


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
