"""A `llama_cpp.Llama` that its owner has loaded, as the host of a logits processor."""

from __future__ import annotations

import threading
import weakref
from typing import Any

import llama_cpp

from backends.cached import CachedBackend
from backends.hosts import Host
from backends.llama_cpp.context import LlamaContext, PoolSizes
from backends.llama_cpp.model import TOLERANCE
from backends.llama_cpp.tokenizer import read_vocabulary
from backends.llama_cpp.weights import Weights, free
from backends.protocol import Backend
from backends.vocabulary import Vocabulary

_READ: weakref.WeakKeyDictionary[Any, tuple[Weights, Vocabulary]] = weakref.WeakKeyDictionary()


def llama_host(llama: Any) -> Host:
    """Peeks take a second context on its weights, which would lack a LoRA that was applied to the first."""
    if llama not in _READ:
        borrowed = _BorrowedWeights(llama)
        _READ[llama] = borrowed, read_vocabulary(borrowed, None)
    weights, vocabulary = _READ[llama]

    def open_model() -> Backend:
        context = LlamaContext(weights, llama.n_threads, PoolSizes())
        weakref.finalize(context, _free_context, weights, id(context)).atexit = False
        return CachedBackend(
            llama.model_path, vocabulary, llama.n_ctx(), TOLERANCE, {}, context, recurrent=context.recurrent
        )

    return Host(llama.model_path, vocabulary, open_model=None if llama.lora_path else open_model)


class _BorrowedWeights(Weights):
    """Closing frees only our contexts. The `Llama` does that before it frees its model."""

    def __init__(self, llama: Any) -> None:
        self.model, self.contexts, self.keep_open = llama.model, {}, threading.Lock()
        self.on_gpu = llama.model_params.n_gpu_layers != 0
        self._free = weakref.finalize(self, free, None, self.contexts)
        self._free.atexit = False
        llama._stack.callback(self.close)


def _free_context(weights: Weights, user: int) -> None:
    if context := weights.contexts.pop(user, None):
        llama_cpp.llama_free(context)
