"""What llama-cpp-python has no bindings for, or keeps to itself: its devices' memory, and its log.

llama.cpp gives the cause of a failure, and its doubts about a file, only among the hundreds of lines of that log.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from ctypes import POINTER, c_int, c_size_t, c_void_p
from typing import Any

import llama_cpp

GPU, INTEGRATED_GPU = 1, 2  # of enum ggml_backend_dev_type
WARNING, ERROR = 3, 4  # of enum ggml_log_level

_listeners: ContextVar[tuple[tuple[int, list[str]], ...]] = ContextVar("listeners", default=())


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


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def receive(level: int, text: bytes, data: object) -> None:
    for wanted, lines in _listeners.get():
        if level == wanted:
            lines.append(text.decode(errors="replace").split(": ", 1)[-1].strip())  # without the function's name


@contextmanager
def listening(level: int) -> Iterator[list[str]]:
    """The lines that this thread's calls log meanwhile. Another thread may be loading another model."""
    lines: list[str] = []
    token = _listeners.set((*_listeners.get(), (level, lines)))
    try:
        yield lines
    finally:
        _listeners.reset(token)
