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
from backends.llama_cpp.pools import PoolSizes
from backends.llama_cpp.weights import NoMemoryError, Weights
from backends.long_rope import CacheFullError
from backends.protocol import Logits

_ALL = -1  # in place of a sequence
_NO_ROOM = 1  # from llama_decode


class Context:
    """The pool starts small and doubles when needed, so a long context costs nothing until used."""

    def __init__(self, weights: Weights, threads: int, sizes: PoolSizes) -> None:
        model = weights.model
        self.recurrent = bool(llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))
        # llama.cpp writes over a cell that has left its sequence's sliding window, though a rewind needs it again, and
        # says nothing. It spares cells that two sequences hold, so such a model's slots each have a twin.
        self._twins = not self.recurrent and llama_cpp.llama_model_n_swa(model) > 0
        self.slots = 16 if self.recurrent else 64 if self._twins else 128  # each slot's state is made in advance
        self._weights, self._threads, self._sizes = weights, threads, sizes
        self._size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._cells = 0
        self._batch: Any = llama_cpp.llama_batch_init(CHUNK, 0, 1)
        weakref.finalize(self, llama_cpp.llama_batch_free, self._batch).atexit = False

    def reserve(self, tokens: int) -> bool:
        cells = self._sizes.holding(tokens) if tokens else 0
        if 0 < cells <= self._cells:
            return True
        if old := self._weights.contexts.pop(id(self), None):  # first, as there may be no memory for two
            llama_cpp.llama_free(old)
        self._cells = 0
        if cells:
            self._weights.contexts[id(self)] = self._allocate(cells)
            self._memory: Any = llama_cpp.llama_get_memory(self._weights.contexts[id(self)])
            self._cells = cells
        return False

    def copy(self, source: int, target: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self._update_twin(target, 0)

    def trim(self, slot: int, length: int) -> bool:
        if id(self) not in self._weights.contexts:
            return not length
        if self._twins:
            llama_cpp.llama_memory_seq_rm(self._memory, self.slots + slot, length or -1, -1)
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, slot, length or -1, -1))

    def save(self, slot: int, limit: int) -> bytes | None:
        """A sequence's state leaves out the cells behind a sliding window. So such a model saves the whole pool."""
        context, saved = self._weights.contexts[id(self)], _ALL if self._twins else slot
        if (self._twins and slot) or (size := llama_cpp.llama_state_seq_get_size(context, saved)) > limit:
            return None
        state = (ctypes.c_uint8 * size)()
        return bytes(state) if llama_cpp.llama_state_seq_get_data(context, state, size, saved) == size else None

    def restore(self, slot: int, state: bytes) -> bool:
        """A whole pool comes back only into an empty one, and then keeps slot 0 alone."""
        others = range(1, self.slots) if self._twins else ()
        if others and (slot or any(llama_cpp.llama_memory_seq_pos_max(self._memory, each) >= 0 for each in others)):
            return False
        context, saved = self._weights.contexts[id(self)], _ALL if self._twins else slot
        data: Any = ctypes.cast(state, ctypes.POINTER(ctypes.c_uint8))  # type: ignore[arg-type]
        restored = llama_cpp.llama_state_seq_set_data(context, data, len(state), saved)
        for other in others:
            self.trim(other, 0)
        return bool(restored)

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        self.reserve(1)
        batch, context, wanted = self._batch, self._weights.contexts[id(self)], []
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
            raise CacheFullError if self.reserve(2 * self._cells) else CacheLostError
        if status:
            raise PlaygroundError(f"model: llama.cpp failed with code {status}. Lower gpu_layers, or free some memory.")
        for job in jobs:
            self._update_twin(job.slot, job.start)
        rows = (ctypes.string_at(llama_cpp.llama_get_logits_ith(context, index), 4 * self._size) for index in wanted)
        return [np.frombuffer(row, dtype=np.float32) for row in rows]

    def close(self) -> None:
        self._weights.close()

    def _allocate(self, cells: int) -> Any:
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = cells
        settings.n_batch = settings.n_ubatch = CHUNK
        settings.n_seq_max = self.slots * (1 + self._twins)
        settings.n_threads = settings.n_threads_batch = self._threads
        settings.kv_unified = True
        settings.swa_full = True  # room for keys that have left a sliding window
        if context := llama_cpp.llama_init_from_model(self._weights.model, settings):
            return context
        raise NoMemoryError(
            f"model: there is no memory for a cache of {cells} tokens. "
            "Shorten the prompt, or lower max_tokens or gpu_layers."
        )

    def _update_twin(self, slot: int, start: int) -> None:
        if self._twins:
            llama_cpp.llama_memory_seq_cp(self._memory, slot, self.slots + slot, start, -1)
