"""A model in llama.cpp's memory."""

from __future__ import annotations

import ctypes
import os
import re
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import llama_cpp

from backends.errors import PlaygroundError

_READ = 1 << 30  # bytes; a smaller model is read, not mapped, which takes a moment and makes a CPU's steps faster
_LOG_ERROR = 4
_errors: deque[str] = deque(maxlen=3)


class NoMemoryError(PlaygroundError):
    """llama.cpp could not allocate the weights or a cache."""


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, data: object) -> None:
    """llama.cpp gives the cause of a failure only in its log, which is otherwise hundreds of lines of chatter."""
    if level == _LOG_ERROR:
        _errors.append(text.decode(errors="replace").strip())


def start_llama_cpp() -> None:
    llama_cpp.llama_log_set(_log, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()


class Weights:
    """Owns the model and the contexts made from it, which have to be freed before it."""

    def __init__(self, name: str, parts: Sequence[Path], gpu_layers: int, overrides: Mapping[str, int]) -> None:
        """`overrides` replace numbers in the file's header."""
        settings = llama_cpp.llama_model_default_params()
        settings.n_gpu_layers = gpu_layers
        if not gpu_layers and sum(part.stat().st_size for part in parts) <= _READ:
            settings.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        self._overrides = (llama_cpp.llama_model_kv_override * (len(overrides) + 1))()  # an empty one ends the list
        for override, (key, value) in zip(self._overrides, overrides.items(), strict=False):
            override.tag, override.key = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_INT, key.encode()
            override.value.val_i64 = value
        settings.kv_overrides = self._overrides
        _errors.clear()
        self.model: Any = llama_cpp.llama_model_load_from_file(os.fsencode(parts[0]), settings)
        if not self.model:
            raise _load_failure(name)
        self.contexts: dict[int, Any] = {}  # by the id of their user; emptied when they are freed
        self._free = weakref.finalize(self, _free, self.model, self.contexts)
        self._free.atexit = False  # another thread may still be evaluating

    def check_open(self) -> None:
        if not self._free.alive:
            raise PlaygroundError("model: it has been closed. Load it again.")

    def close(self) -> None:
        self._free()


def _load_failure(name: str) -> PlaygroundError:
    if any(re.search("(unable|failed) to allocate|out of memory", error) for error in _errors):
        return NoMemoryError(
            f"model: cannot load {name}: it does not fit in memory. Lower gpu_layers, or choose a smaller quantisation."
        )
    cause = _errors[0].partition(": ")[2] if _errors else "llama.cpp gave no cause"
    return PlaygroundError(
        f"model: cannot load {name}: {cause}. If it is truncated, download it again; "
        "if its architecture is new, update llama-cpp-python."
    )


def _free(model: Any, contexts: dict[int, Any]) -> None:
    while contexts:
        llama_cpp.llama_free(contexts.popitem()[1])
    llama_cpp.llama_model_free(model)
