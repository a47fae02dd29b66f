"""A llama.cpp context as a Cache: one pool of cells, which its sequences share where they begin alike."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import llama_cpp
import numpy as np

from backends.cached import CHUNK, CacheLostError, Job
from backends.errors import PlaygroundError
from backends.protocol import Logits

_FEWEST_CELLS = 2048
_NO_ROOM = 1  # from llama_decode


class Context:
    """Owns the model. The pool starts small and doubles when needed, so a long context costs nothing until used."""

    def __init__(self, model: Any, threads: int) -> None:
        stateful = llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)
        # llama.cpp writes over a cell that has left its sequence's sliding window, though a rewind needs it again, and
        # says nothing. It spares cells that two sequences hold, so such a model's slots each have a twin.
        self._twins = not stateful and llama_cpp.llama_model_n_swa(model) > 0
        self.slots = 16 if stateful else 64 if self._twins else 128  # each slot's recurrent state is made in advance
        self._model = model
        self._threads = threads
        self._size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._cells = 0
        self._batch: Any = llama_cpp.llama_batch_init(CHUNK, 0, 1)
        self._contexts: list[Any] = []  # at most one; a list, so that the finaliser sees the latest
        self._free = weakref.finalize(self, _free, model, self._batch, self._contexts)
        self._free.atexit = False  # another thread may still be evaluating

    def check_open(self) -> None:
        if not self._free.alive:
            raise PlaygroundError("model: it has been closed. Load it again.")

    def reserve(self, tokens: int) -> bool:
        if tokens <= self._cells:
            return True
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = max(_FEWEST_CELLS, 1 << (tokens - 1).bit_length())
        settings.n_batch = settings.n_ubatch = CHUNK
        settings.n_seq_max = self.slots * (1 + self._twins)
        settings.n_threads = settings.n_threads_batch = self._threads
        settings.kv_unified = True
        settings.swa_full = True  # room for keys that have left a sliding window
        context = llama_cpp.llama_init_from_model(self._model, settings)
        if not context:
            raise PlaygroundError(
                f"model: there is no memory for a cache of {settings.n_ctx} tokens. "
                "Shorten the prompt, or lower max_tokens or gpu_layers."
            )
        if self._contexts:
            llama_cpp.llama_free(self._contexts.pop())
        self._contexts.append(context)
        self._memory: Any = llama_cpp.llama_get_memory(context)
        self._cells = settings.n_ctx
        return False

    def copy(self, source: int, target: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self._update_twin(target, 0)

    def trim(self, slot: int, length: int) -> bool:
        if self._twins:
            llama_cpp.llama_memory_seq_rm(self._memory, self.slots + slot, length or -1, -1)
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, slot, length or -1, -1))

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        batch, context, wanted = self._batch, self._contexts[0], []
        count = 0
        for job in jobs:
            for offset, token in enumerate(job.tokens):
                batch.token[count] = token
                batch.pos[count] = job.start + offset
                batch.n_seq_id[count] = 1
                batch.seq_id[count][0] = job.slot
                batch.logits[count] = offset >= len(job.tokens) - job.rows
                if batch.logits[count]:
                    wanted.append(count)
                count += 1
        batch.n_tokens = count
        status = llama_cpp.llama_decode(context, batch)
        if status == _NO_ROOM:
            self.reserve(2 * self._cells)
            raise CacheLostError
        if status:
            raise PlaygroundError(f"model: llama.cpp failed with code {status}. Lower gpu_layers, or free some memory.")
        for job in jobs:
            self._update_twin(job.slot, job.start)
        rows = (ctypes.string_at(llama_cpp.llama_get_logits_ith(context, index), 4 * self._size) for index in wanted)
        return [np.frombuffer(row, dtype=np.float32) for row in rows]

    def close(self) -> None:
        self._free()

    def _update_twin(self, slot: int, start: int) -> None:
        if self._twins:
            llama_cpp.llama_memory_seq_cp(self._memory, slot, self.slots + slot, start, -1)


def _free(model: Any, batch: Any, contexts: list[Any]) -> None:
    for context in contexts:
        llama_cpp.llama_free(context)
    llama_cpp.llama_batch_free(batch)
    llama_cpp.llama_model_free(model)
