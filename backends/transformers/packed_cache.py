"""All sequences in one row of key-value cells, kept apart by the attention mask.

Sequences share the cells of a common beginning, so a branch or a rewind copies nothing and a batch needs no padding.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.cache_utils import Cache, DynamicCache, DynamicLayer

from backends.cached import Job
from backends.protocol import Logits
from backends.transformers.devices import from_bytes, release_memory, to_bytes
from backends.transformers.forward import Forward

_NO_CELLS = np.empty(0, dtype=np.int64)
_GROWTH = 512  # cells


def can_pack(model: Any) -> bool:
    """Whether every layer is full attention that takes positions and a mask from the caller."""
    return bool(
        model.is_backend_compatible()
        and "position_ids" in inspect.signature(model.forward).parameters
        and model.config._attn_implementation in ("sdpa", "eager")
        and all(type(layer) is DynamicLayer for layer in DynamicCache(config=model.config).layers)
    )


class PackedCache:
    """The cache for a model that passes `can_pack`. All sequences go through one forward pass."""

    slots = 128

    def __init__(self, forward: Forward) -> None:
        self._forward = forward
        self._cells: dict[int, NDArray[np.int64]] = {}  # by slot, then by position
        self._devices: list[torch.device] = []  # of the layers that have cells, which come first
        self.reserve(0)

    def reserve(self, tokens: int) -> bool:
        """The layers grow as they are written."""
        if not tokens:
            kinds = DynamicCache(config=self._forward.model.config).layers
            self._layers = [_Layer() for _ in kinds]  # type: ignore[no-untyped-call]
            self._cache = Cache(layers=list(self._layers))
        return tokens > 0

    def copy(self, source: int, target: int) -> None:
        self._cells[target] = self._cells[source]

    def trim(self, slot: int, length: int) -> bool:
        cells = self._cells.pop(slot, _NO_CELLS)
        if length:
            self._cells[slot] = cells[:length]
        return True

    @torch.inference_mode()
    def save(self, slot: int, limit: int) -> bytes | None:
        cells = self._cells[slot]
        tensors = [each for layer in self._layers for each in (layer.keys, layer.values) if each is not None]
        if sum(each[:, :, 0].nbytes for each in tensors) * len(cells) > limit:
            return None
        self._devices = [each.device for each in tensors[::2]]
        return to_bytes([each[:, :, torch.from_numpy(cells)].cpu() for each in tensors])

    @torch.inference_mode()
    def restore(self, slot: int, state: bytes) -> bool:
        tensors = from_bytes(state)
        cells = self._cells[slot] = self._free_cells(tensors[0].shape[2])
        for layer, device, keys, values in zip(self._layers, self._devices, tensors[::2], tensors[1::2], strict=False):
            layer.target, layer.width = torch.from_numpy(cells), int(cells.max()) + 1
            layer.update(keys.to(device), values.to(device))
        return True

    def evaluate(self, jobs: Sequence[Job]) -> list[Logits]:
        tokens = [token for job in jobs for token in job.tokens]
        fresh = self._free_cells(len(tokens))
        positions: list[int] = []
        wanted: list[int] = []
        for job in jobs:
            own = fresh[len(positions) : len(positions) + len(job.tokens)]
            self._cells[job.slot] = np.concatenate([self._cells.get(job.slot, _NO_CELLS), own])
            positions += range(job.start, job.start + len(job.tokens))
            wanted += range(len(positions) - job.rows, len(positions))
        width = max(int(self._cells[job.slot].max()) for job in jobs) + 1

        target = self._forward.tensor(fresh.tolist())
        for layer in self._layers:
            layer.target, layer.width = target, width
        return self._forward(tokens, positions, wanted, self._cache, attention_mask=self._mask(jobs, width))[0]

    def close(self) -> None:
        device = self._forward.device
        del self._forward, self._cache, self._layers
        release_memory(device)

    def _free_cells(self, count: int) -> NDArray[np.int64]:
        """The lowest cells that no slot holds."""
        taken = np.concatenate([_NO_CELLS, *self._cells.values()])
        free = np.ones(int(taken.max(initial=-1)) + 1 + count, dtype=bool)
        free[taken] = False
        return np.flatnonzero(free)[:count]

    def _mask(self, jobs: Sequence[Job], width: int) -> torch.Tensor | None:
        """[1, 1, tokens, width], added to the attention scores. None for one sequence that fills the row in order."""
        if len(jobs) == 1 and np.array_equal(self._cells[jobs[0].slot], np.arange(width)):
            return None
        blocks = []
        for job in jobs:
            cells = self._cells[job.slot]
            position_of = np.full(width, len(cells))
            position_of[cells] = np.arange(len(cells))
            blocks.append(position_of[None, :] > np.arange(job.start, len(cells))[:, None])
        device, dtype = self._forward.device, self._forward.model.dtype
        hidden = torch.from_numpy(np.concatenate(blocks)).to(device)
        mask = torch.zeros(hidden.shape, dtype=dtype, device=device)
        return mask.masked_fill_(hidden, torch.finfo(dtype).min)[None, None]


class _Layer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Writes new keys and values into the `target` cells, and shows attention the first `width` cells."""

    target: torch.Tensor
    width: int

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        self.keys = self._write(self.keys, key_states)
        self.values = self._write(self.values, value_states)
        self.is_initialized = True
        return self.keys[:, :, : self.width], self.values[:, :, : self.width]

    def get_seq_length(self) -> int:
        return self.width - len(self.target)

    def _write(self, cells: torch.Tensor | None, states: torch.Tensor) -> torch.Tensor:  # [1, heads, cells, size]
        if cells is None or cells.shape[2] < self.width:
            grown = states.new_zeros(1, states.shape[1], (self.width // _GROWTH + 1) * _GROWTH, states.shape[3])
            if cells is not None:
                grown[:, :, : cells.shape[2]] = cells
            cells = grown
        return cells.index_copy_(2, self.target.to(cells.device), states)
