"""A model in llama.cpp's memory."""

import ctypes
import os
import re
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import llama_cpp

from backends.errors import NoMemoryError, PlaygroundError
from backends.llama_cpp import ggml

_READ = 1 << 30  # bytes; a smaller model is read, not mapped, which takes a moment and makes a CPU's steps faster
_NO_DEVICES = (ctypes.c_void_p * 1)()  # a list that ends at once; without one, llama.cpp takes every GPU

Overrides: TypeAlias = Mapping[str, int | str]


def start_llama_cpp() -> None:
    llama_cpp.llama_log_set(ggml.receive, ctypes.c_void_p(0))
    llama_cpp.llama_backend_init()


class Weights:
    """Owns the model and the contexts made from it, which have to be freed before it."""

    def __init__(self, name: str, parts: Sequence[Path], gpu_layers: int, overrides: Overrides) -> None:
        """`overrides` replace values in the file's header."""
        settings = llama_cpp.llama_model_default_params()
        settings.n_gpu_layers = gpu_layers
        self.on_gpu = gpu_layers != 0
        if not self.on_gpu:
            settings.devices = ctypes.addressof(_NO_DEVICES)
            if sum(part.stat().st_size for part in parts) <= _READ:
                settings.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        self._overrides = (llama_cpp.llama_model_kv_override * (len(overrides) + 1))()  # an empty one ends the list
        for override, (key, value) in zip(self._overrides, overrides.items(), strict=False):
            override.key = key.encode()
            if isinstance(value, str):
                override.tag, override.value.val_str = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_STR, value.encode()
            else:
                override.tag, override.value.val_i64 = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_INT, value
        settings.kv_overrides = self._overrides
        with ggml.listening(ggml.ERROR) as errors:
            self.model: Any = llama_cpp.llama_model_load_from_file(os.fsencode(parts[0]), settings)
        if not self.model:
            raise _load_failure(name, errors)
        self.contexts: dict[int, Any] = {}  # by the id of their user; emptied when they are freed
        self._free = weakref.finalize(self, free, self.model, self.contexts)
        self._free.atexit = False  # another thread may still be evaluating
        self.keep_open = threading.Lock()  # for the tokenizer, which any thread may call at any time

    def check_open(self) -> None:
        if not self._free.alive:
            raise PlaygroundError("model: it has been closed. Load it again.")

    def close(self) -> None:
        with self.keep_open:
            self._free()


def _load_failure(name: str, errors: list[str]) -> PlaygroundError:
    if any(re.search("(unable|failed) to allocate|out of memory", error) for error in errors):
        return NoMemoryError(
            f"model: cannot load {name}: it does not fit in memory. Lower gpu_layers, or choose a smaller quantisation."
        )
    cause = errors[-3:][0] if errors else "llama.cpp gave no cause"
    return PlaygroundError(
        f"model: cannot load {name}: {cause}. If it is truncated, download it again; "
        "if its architecture is new, update llama-cpp-python."
    )


def free(model: Any, contexts: dict[int, Any]) -> None:
    """The model is None if it is somebody else's to free."""
    while contexts:
        llama_cpp.llama_free(contexts.popitem()[1])
    if model:
        llama_cpp.llama_model_free(model)
