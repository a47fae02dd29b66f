"""A backend's row as a distribution, also when a server has reported only part of it."""

from __future__ import annotations

import math

import numpy as np

from backends import PartialRow, Row, Vocabulary
from playground.errors import PlaygroundError
from playground.steering.distribution import Distribution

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


def read_row(row: Row, vocabulary: Vocabulary) -> Distribution:
    if isinstance(row, PartialRow):
        return Estimate(row)
    if padding := vocabulary.padding_ids:
        row = row.copy()
        row[padding] = -np.inf
    distribution = Distribution(row)
    if not distribution.normaliser < math.inf:
        raise PlaygroundError("model: its logits are not numbers, which half precision can cause. Use float32.")
    return distribution
