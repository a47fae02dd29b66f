"""A transformers cache for each sequence, for models that cannot share one: sliding windows, ALiBi, recurrent state."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from backends.cached import Job
from backends.errors import PlaygroundError
from backends.protocol import Logits
from backends.transformers.forward import Forward


class SeparateCache:
    """The cache for a model that `PackedCache` cannot serve. Each sequence takes a forward pass of its own."""

    slots = 32

    def __init__(self, model: Any, vocabulary_size: int, tolerance: float) -> None:
        self._forward = Forward(model, vocabulary_size)
        self._caches: dict[int, Any] = {}
        kinds = {type(layer) for layer in DynamicCache(config=model.config).layers}
        self._attention_only = kinds <= {DynamicLayer, DynamicSlidingWindowLayer}
        self._token_by_token = self._continuation_error(vocabulary_size) > tolerance and not self._attention_only

    def reserve(self, tokens: int) -> bool:
        return True

    @torch.inference_mode()
    def copy(self, source: int, target: int) -> None:
        original = self._caches[source]
        if self._attention_only:  # these layers replace their tensors and never write into them
            self._caches[target] = copy.copy(original)
            self._caches[target].layers = [copy.copy(layer) for layer in original.layers]
        else:
            self._caches[target] = copy.deepcopy(original)

    def trim(self, slot: int, length: int) -> bool:
        if not length:
            self._caches.pop(slot, None)
        elif self._attention_only:
            self._caches[slot].crop(length - self._caches[slot].get_seq_length())
        return self._attention_only or not length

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
        del self._forward, self._caches
        torch.cuda.empty_cache()

    def _append(self, job: Job) -> list[Logits]:
        cache = self._caches.get(job.slot)
        if cache is None and self._attention_only:
            # With no config, sliding layers keep every key too. The mask applies the window, and trimming works.
            cache = DynamicCache()
        wanted = list(range(len(job.tokens) - job.rows, len(job.tokens)))
        rows, cache = self._forward(job.tokens, range(job.start, job.start + len(job.tokens)), wanted, cache)
        if cache is None:
            raise PlaygroundError("model: this architecture has no standard cache. Use a GGUF conversion of it.")
        self._caches[job.slot] = cache
        return rows

    def _continuation_error(self, vocabulary_size: int) -> float:
        """How far logits move when a text comes in two passes, not one.

        Some recurrent layers, such as Mamba's, carry their state into a pass of one token and silently start afresh
        on a longer one. Nothing in a model's config tells which kind it has.
        """
        tokens = tuple(vocabulary_size * place // 17 for place in range(1, 17))
        whole = self._append(Job(0, 0, tokens, 8))
        self._append(Job(1, 0, tokens[:8], 0))
        continued = self._append(Job(1, 8, tokens[8:], 8))
        self._caches.clear()
        return float(np.abs(np.array(whole) - np.array(continued)).max())
