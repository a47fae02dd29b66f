"""Finds the best tokens without sorting the vocabulary."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from backends import Logits
from playground.steering.distribution.arithmetic import (
    RULED_OUT,
    divide,
)

FEW = 512  # tokens; more than this are cheaper as an array
POOL = 64  # best tokens found in one pass; most questions are answered from them


class Leaders(NamedTuple):
    """The best tokens that have been found, in order."""

    ids: list[int]
    logits: list[float]
    floor: float  # no other token's logit exceeds it

    @classmethod
    def among(cls, logits: Mapping[int, float], floor: float) -> Leaders:
        ids = sorted([token for token, logit in logits.items() if logit > floor])
        ids.sort(key=logits.__getitem__, reverse=True)  # equal ones stay in the order of their ids
        return cls(ids, [logits[token] for token in ids], floor)

    def divided(self, temperature: float) -> Leaders:
        *logits, floor = divide([*self.logits, self.floor], temperature)
        return Leaders(self.ids, logits, floor)


def find_leaders(logits: Logits, count: int) -> Leaders:
    """At least `count` of them, if so many are allowed."""
    count = max(count, POOL)
    bests = logits
    if len(logits) >= 64 * count:
        # Each of `count` columns holds a token as good as the worst column's best, so that is a safe cut.
        columns = 16 * count
        bests = logits[: len(logits) // columns * columns].reshape(-1, columns).max(axis=0)
    cut = np.partition(bests, -count)[-count] if count < len(bests) else np.float32(RULED_OUT)
    floor = np.nextafter(cut, np.float32(RULED_OUT))
    ids = (logits > floor).nonzero()[0]
    if len(ids) > FEW:
        ids = ids[(-logits[ids]).argsort(kind="stable")]
        return Leaders(ids.tolist(), logits[ids].tolist(), float(floor))
    tokens = sorted(ids.tolist(), key=logits.data.__getitem__, reverse=True)
    return Leaders(tokens, list(map(logits.data.__getitem__, tokens)), float(floor))
