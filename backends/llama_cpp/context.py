"""A llama.cpp context as a Cache: one pool of cells, which its sequences share where they begin alike."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import llama_cpp
import numpy as np

from backends.cached import CHUNK, CacheLostError, Job
from backends.errors import NoMemoryError, PlaygroundError
from backends.llama_cpp import ggml
from backends.llama_cpp.weights import Weights
from backends.long_rope import CacheFullError
from backends.on_disk.gguf_header import GgufHeader
from backends.protocol import Logits

_PADDING = 256  # llama.cpp rounds a pool up to a multiple of this
_NO_LIMIT = 1 << 31
_LOWEST_THRESHOLD = 8192
_ALL = -1  # in place of a sequence
_NO_ROOM = 1  # from llama_decode
_GPU_MARGIN = 256 << 20  # bytes; CUDA takes scratch memory during a pass, and ends the process if there is none


@dataclass(frozen=True)
class PoolSizes:
    fewest: int = 2048
    most: int = _NO_LIMIT

    def above(self, cells: int) -> list[int]:
        """The sizes that a full pool may grow to, the best first: twice as large, and then ever smaller steps."""
        steps = min(cells, self.most - cells) // _PADDING
        return [cells + (steps >> halvings) * _PADDING for halvings in range(steps.bit_length())]


@dataclass(frozen=True)
class Pools:
    """`long` is for texts over `original_context` tokens, if the model has LongRoPE.

    llama.cpp takes the long factors when the pool is larger than the original context, however short the texts in it
    are. So short texts get a pool that stays under a threshold, and long ones a pool over it.
    """

    usual: PoolSizes = PoolSizes()
    long: PoolSizes | None = None
    original_context: int = 0
    overrides: dict[str, int] = field(default_factory=dict)  # for the header, to move llama.cpp's threshold

    @classmethod
    def of(cls, header: GgufHeader, context_size: int) -> Pools:
        if not any(name.endswith("rope_factors_long.weight") for name in header.tensor_sizes):
            return cls()
        key = "rope.scaling.original_context_length"
        original = header.number(key) or header.number("context_length")
        if context_size <= original:
            return cls(overrides={f"{header.architecture}.{key}": _NO_LIMIT})
        # The pool for one long text is this large anyway, so the short ones may have everything below it.
        fewest_long = max(_LOWEST_THRESHOLD, 1 << (original + 2 * _PADDING - 1).bit_length())  # a power of two
        threshold = fewest_long - _PADDING
        overrides = {f"{header.architecture}.{key}": threshold}
        return cls(PoolSizes(most=threshold), PoolSizes(fewest=fewest_long), original, overrides)


class LlamaContext:
    """The pool starts small and grows when it is full, so a long context costs nothing until used.

    Rounding depends on which cells a text has. Growing moves none, so no answer depends on the pool's size, which
    earlier runs have decided.
    """

    def __init__(self, weights: Weights, threads: int, sizes: PoolSizes) -> None:
        model = weights.model
        self.recurrent = bool(llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))
        # llama.cpp writes over a cell that has left its sequence's sliding window, though a rewind needs it again, and
        # says nothing. It spares cells that two sequences hold, so such a model's slots each have a twin.
        self._twins = not self.recurrent and llama_cpp.llama_model_n_swa(model) > 0
        self.slots = 16 if self.recurrent else 64 if self._twins else 128  # each slot's state is made in advance
        self._filler = self.slots  # one more sequence, for `_grow`
        self._sequences = self.slots + 1  # their twins come after them
        self._weights, self._threads, self._sizes = weights, threads, sizes
        self._size = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._cells = 0
        self._batch: Any = llama_cpp.llama_batch_init(CHUNK, 0, 1)
        weakref.finalize(self, llama_cpp.llama_batch_free, self._batch).atexit = False

    def reserve(self, tokens: int) -> bool:
        """`tokens` is what a run may come to, and most end far sooner. So only `evaluate` grows the pool."""
        if tokens and self._cells:
            return True
        self._free()
        if tokens:
            self.allocate([self._sizes.fewest])
        return False

    def allocate(self, sizes: Sequence[int]) -> None:
        """Makes an empty pool of the first size that fits. Only the last may take a GPU's margin."""
        self._free()  # first, as there may be no memory for two
        settings = llama_cpp.llama_context_default_params()
        settings.n_batch = settings.n_ubatch = CHUNK
        settings.n_seq_max = self._sequences * (1 + self._twins)
        settings.n_threads = settings.n_threads_batch = self._threads
        settings.kv_unified = True
        settings.swa_full = True  # room for keys that have left a sliding window
        settings.op_offload = self._weights.on_gpu
        before = self._gpu_memory()
        for cells in sizes:
            settings.n_ctx = cells
            if context := llama_cpp.llama_init_from_model(self._weights.model, settings):
                self._weights.contexts[id(self)] = context
                crowded = any(
                    left < min(had, _GPU_MARGIN) for had, left in zip(before, self._gpu_memory(), strict=False)
                )
                if not crowded or cells == sizes[-1]:
                    self._memory: Any = llama_cpp.llama_get_memory(context)
                    self._cells = llama_cpp.llama_n_ctx(context)
                    return
                self._free()
        remedy = "load the model with fewer gpu_layers" if self._weights.on_gpu else "choose a smaller model"
        raise NoMemoryError(
            f"model: there is no memory for a cache of {sizes[-1]:,} tokens. Use a shorter text, or {remedy}."
        )

    def copy(self, source: int, target: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self._update_twin(target, 0)

    def trim(self, slot: int, length: int) -> bool:
        if id(self) not in self._weights.contexts:
            return not length
        if self._twins:
            llama_cpp.llama_memory_seq_rm(self._memory, self._sequences + slot, length or -1, -1)
        return bool(llama_cpp.llama_memory_seq_rm(self._memory, slot, length or -1, -1))

    def save(self, slot: int, limit: int) -> bytes | None:
        """A sequence's state leaves out the cells behind a sliding window. So such a model saves the whole pool."""
        return None if self._twins and slot else self._state(_ALL if self._twins else slot, limit)

    def restore(self, slot: int, state: bytes) -> bool:
        """A whole pool comes back only into an empty one, and then keeps slot 0 alone."""
        others = range(1, self.slots) if self._twins else ()
        if others and (slot or any(llama_cpp.llama_memory_seq_pos_max(self._memory, each) >= 0 for each in others)):
            return False
        restored = self._set_state(_ALL if self._twins else slot, state)
        for other in others:
            self.trim(other, 0)
        return restored

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        self.reserve(1)
        while (rows := self._decode(jobs)) is None:
            self._grow()
        return rows

    def close(self) -> None:
        self._weights.close()

    def _decode(self, jobs: Sequence[Job]) -> list[Logits] | None:
        """None, with the pool as it was, if it has too few free cells."""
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
            return None
        if status:
            raise PlaygroundError(f"model: llama.cpp failed with code {status}. Lower gpu_layers, or free some memory.")
        for job in jobs:
            self._update_twin(job.slot, job.start)
        rows = (ctypes.string_at(llama_cpp.llama_get_logits_ith(context, index), 4 * self._size) for index in wanted)
        return [np.frombuffer(row, dtype=np.float32) for row in rows]

    def _grow(self) -> None:
        """A pool cannot be resized, so its state goes through main memory into a new one.

        llama.cpp closes a state's gaps. They come to less than a chunk, and are filled for the move.
        """
        if not (sizes := self._sizes.above(self._cells)):
            raise CacheFullError
        filled = 0
        for count in (CHUNK >> halvings for halvings in range(1, CHUNK.bit_length())):
            if self._decode([Job(self._filler, filled, (0,) * count, rows=0)]) is not None:
                filled += count
        state = self._state(_ALL, sys.maxsize)
        self.allocate(sizes)
        if state is None or not self._set_state(_ALL, state):
            llama_cpp.llama_memory_clear(self._memory, True)
            raise CacheLostError
        self.trim(self._filler, 0)

    def _state(self, sequence: int, limit: int) -> bytes | None:
        context = self._weights.contexts[id(self)]
        if (size := llama_cpp.llama_state_seq_get_size(context, sequence)) > limit:
            return None
        try:
            state = bytes(size)  # written in place, as a copy could take gigabytes more
        except MemoryError:
            return None
        return state if llama_cpp.llama_state_seq_get_data(context, _pointer(state), size, sequence) == size else None

    def _set_state(self, sequence: int, state: bytes) -> bool:
        context = self._weights.contexts[id(self)]
        return bool(llama_cpp.llama_state_seq_set_data(context, _pointer(state), len(state), sequence))

    def _free(self) -> None:
        if context := self._weights.contexts.pop(id(self), None):
            llama_cpp.llama_free(context)
        self._cells = 0

    def _gpu_memory(self) -> list[int]:
        return ggml.free_memory(ggml.GPU) if self._weights.on_gpu else []

    def _update_twin(self, slot: int, start: int) -> None:
        if self._twins:
            llama_cpp.llama_memory_seq_cp(self._memory, slot, self._sequences + slot, start, -1)


def _pointer(data: bytes) -> Any:
    return ctypes.cast(data, ctypes.POINTER(ctypes.c_uint8))  # type: ignore[arg-type]
