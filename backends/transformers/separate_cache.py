"""A transformers cache for each sequence, for models that cannot share one: sliding windows, ALiBi, recurrent state."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import (
    DummyLayer,
    DynamicCache,
    DynamicLayer,
    DynamicSlidingWindowLayer,
    LinearAttentionAndFullAttentionLayer,
)

from backends.cached import Job
from backends.errors import PlaygroundError
from backends.protocol import Logits
from backends.transformers.devices import from_bytes, release_memory, to_bytes
from backends.transformers.forward import Forward


class SeparateCache:
    """The cache for a model that `PackedCache` cannot serve. Each sequence takes a forward pass of its own."""

    slots = 32

    def __init__(self, forward: Forward, *, token_by_token: bool = False) -> None:
        self._forward = forward
        self._caches: dict[int, Any] = {}
        kinds = {type(layer) for layer in DynamicCache(config=forward.model.config).layers}
        self.recurrent = not kinds <= {DynamicLayer, DynamicSlidingWindowLayer, DummyLayer}  # the last holds nothing
        self._token_by_token = token_by_token or not self._carries_state()

    def reserve(self, tokens: int) -> bool:
        return True

    @torch.no_grad()  # a copy made in inference mode could not be written by a pass outside it
    def copy(self, source: int, target: int) -> None:
        original = self._caches[source]
        shared = {id(tensor): tensor for layer in _growing(original) for tensor in (layer.keys, layer.values)}
        self._caches[target] = copy.deepcopy(original, shared)

    def trim(self, slot: int, length: int) -> bool:
        if not length:
            self._caches.pop(slot, None)
        elif not self.recurrent:
            self._caches[slot].crop(length - self._caches[slot].get_seq_length())
        return not self.recurrent or not length

    def save(self, slot: int, limit: int) -> bytes | None:
        layers = getattr(self._caches[slot], "layers", ())
        size = sum(each.nbytes for layer in layers for each in vars(layer).values() if torch.is_tensor(each))
        return to_bytes(self._caches[slot]) if layers and size <= limit else None

    @torch.inference_mode()
    def restore(self, slot: int, state: bytes) -> bool:
        self._caches[slot] = from_bytes(state)
        return True

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        rows = []
        for job in jobs:
            if job.start and self._token_by_token:
                for offset, token in enumerate(job.tokens):
                    wanted = offset >= len(job.tokens) - job.rows
                    rows += self._append(Job(job.slot, job.start + offset, (token,), int(wanted)))
            else:
                rows += self._append(job)
        return rows

    def close(self) -> None:
        device = self._forward.device
        del self._forward, self._caches
        release_memory(device)

    def _append(self, job: Job) -> list[Logits]:
        cache = self._caches.get(job.slot)
        if cache is None and not self.recurrent:
            # With no config, sliding layers keep every key too. The mask applies the window, and trimming works.
            cache = DynamicCache()
        wanted = list(range(len(job.tokens) - job.rows, len(job.tokens)))
        with self._lent(cache):
            rows, cache = self._forward(job.tokens, range(job.start, job.start + len(job.tokens)), wanted, cache)
        if cache is None:
            raise PlaygroundError("model: this architecture has no standard cache. Use a GGUF conversion of it.")
        self._caches[job.slot] = cache
        return rows

    @contextmanager
    def _lent(self, cache: Any) -> Iterator[None]:
        """A pass replaces each layer's keys and values with a longer copy, and a prompt's slot would keep the old ones.

        So the slots that hold a beginning of these very tensors let go of them, and afterwards view the new ones.
        """
        layers = _growing(cache)
        borrowers = [
            (theirs, theirs[0].keys.shape[-2])
            for other in self._caches.values()
            if layers and other is not cache and _begins((theirs := _growing(other))[0].keys, layers[0].keys)
        ]
        for theirs, _ in borrowers:
            for layer in theirs:
                layer.keys = layer.values = None
        yield  # a failure empties every slot
        for theirs, length in borrowers:
            for layer, longer in zip(theirs, layers, strict=True):
                layer.keys, layer.values = longer.keys[..., :length, :], longer.values[..., :length, :]

    def _carries_state(self) -> bool:
        """Whether a pass of several tokens goes on from the recurrent state that the cache holds.

        Some layers, such as Mamba's, read it in a pass of one token and silently start afresh in a longer one, and no
        config tells which. So the same pass is made from two states. Both round alike, whatever the number format.
        """
        tokens = tuple(self._forward.vocabulary_size * place // 9 for place in range(1, 9))

        def continued(overwritten: str = "") -> list[Logits]:
            self.copy(0, 1)
            with torch.inference_mode():
                for state in _states(self._caches[1], overwritten):
                    state.fill_(1)
            return self._append(Job(1, 4, tokens[4:], 4))

        try:
            self._append(Job(0, 0, tokens[:4], 0))
            if self.recurrent and type(self._caches[0]) is not DynamicCache:  # a class of its own hides its state
                return False
            kinds = [kind for kind in ("conv_states", "recurrent_states") if _states(self._caches[0], kind)]
            return not any(np.array_equal(continued(), continued(kind)) for kind in kinds)
        finally:
            self._caches.clear()


def _states(cache: Any, kind: str) -> list[torch.Tensor]:
    layers = getattr(cache, "layers", ())
    return [state for layer in layers for state in getattr(layer, kind, {}).values() if state is not None]


def _growing(cache: Any) -> list[Any]:
    """The layers in use that keep every token's keys. They replace their tensors, and never write into them."""
    kinds = (DynamicLayer, LinearAttentionAndFullAttentionLayer)
    return [layer for layer in getattr(cache, "layers", ()) if type(layer) in kinds and layer.keys is not None]


def _begins(part: torch.Tensor, whole: torch.Tensor) -> bool:
    return part.data_ptr() == whole.data_ptr() and part.shape[-2] <= whole.shape[-2]
