"""A backend's row as a distribution, also when a server has reported only part of it."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from backends import PartialRow, Row, Vocabulary
from playground.errors import PlaygroundError
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers

_LEAST_UNSEEN = 1e-9  # a server's rounding can make the reported tokens add up to more than 1


class Estimate(Distribution):
    """Reported tokens have their real log-probabilities. The others share what is left evenly."""

    def __init__(self, row: PartialRow) -> None:
        self.unknown = np.isnan(row.logprobs)
        self.seen = min(1 - _LEAST_UNSEEN, float(np.exp(row.logprobs[~self.unknown], dtype=np.float64).sum()))
        share = min(row.ceiling, math.log((1 - self.seen) / np.count_nonzero(self.unknown)))
        self.slack = row.ceiling - share  # how much higher an unknown token's logit could really be
        super().__init__(np.where(self.unknown, np.float32(share), row.logprobs))
        self.normaliser = 0.0


class Unreported:
    """The tokens whose logits, in one step's layers, rest on an estimate."""

    def __init__(self, layers: Layers) -> None:
        estimates = _estimates(layers)
        self.mask = np.zeros(layers.model.size, dtype=bool)
        for estimate in estimates:
            self.mask |= estimate.unknown
        self.slack = max((estimate.slack for estimate in estimates), default=0.0)  # guidance aside

    def reaching(self, distribution: Distribution, ids: Ids) -> Ids:
        """Those that could be as good as the worst of `ids`."""
        return np.flatnonzero(self.mask & (distribution.logits >= distribution.at(ids).min() - self.slack))


def is_partial(rows: Sequence[Row]) -> bool:
    """Whether a server has left any token out."""
    return any(isinstance(row, PartialRow) for row in rows)


def seen(layers: Layers) -> float | None:
    """The least probability that the reported tokens hold in any of a step's rows. None if all are known."""
    return min((estimate.seen for estimate in _estimates(layers)), default=None)


def reported(layers: Layers, ids: list[int]) -> list[int]:
    """Those of the tokens whose numbers are real."""
    return np.compress(~Unreported(layers).mask[ids], ids).tolist() if _estimates(layers) else ids


def read_row(row: Row, vocabulary: Vocabulary) -> Distribution:
    """With padding ruled out. Raises for logits that are not numbers."""
    if isinstance(row, PartialRow):
        return Estimate(row)
    if padding := vocabulary.padding_ids:
        row = row.copy()
        row[padding] = -np.inf
    if not row.max() < math.inf:
        raise PlaygroundError("model: its logits are not numbers, which half precision can cause. Use float32.")
    return Distribution(row)


def _estimates(layers: Layers) -> list[Estimate]:
    rows = (layers.model, *(layer.negative for layer in layers.layers))
    return [row for row in rows if isinstance(row, Estimate)]
