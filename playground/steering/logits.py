"""Sums over logits and their best tokens, rounded alike in a list and in an array, and found without a sort."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Logits

RULED_OUT = -math.inf
ROUNDING = 1e-4  # of a logit in float32
FEW = 512  # tokens; more than this are cheaper as an array
POOL = 64  # best tokens found in one pass; most questions are answered from them


class Sums(NamedTuple):
    """Of the weights exp(logit - peak)."""

    peak: float
    total: float
    tail: float  # the part of the total that was added up in float32; the best tokens' part is in float64
    moment: float = math.nan  # Σ weight · (logit - peak)


def as_float32(values: Iterable[float]) -> list[float]:
    """Rounded as the arrays are, so that a view and its whole array agree to the bit."""
    return array("f", values).tolist()


def log_sum_exp(values: Logits | NDArray[np.float64]) -> float:
    """log Σ exp(values), which is -inf for none."""
    peak = values.max(initial=-np.inf)
    if not np.isfinite(peak):
        return float(peak)
    shifted = values - peak
    return float(peak) + math.log(np.exp(shifted, out=shifted).sum())


def log_sum(logits: list[float]) -> float:
    """`log_sum_exp` for a short list."""
    peak = max(logits, default=RULED_OUT)
    return peak + math.log(sum([math.exp(logit - peak) for logit in logits])) if peak > RULED_OUT else peak


def divide(logits: Iterable[float], temperature: float) -> list[float]:
    """With the rounding that dividing a float32 array has."""
    (divisor,) = as_float32([temperature])
    return as_float32([logit / divisor for logit in logits])


def sum_without(weights: Logits, tokens: list[int]) -> float:
    """Sets those tokens' weights to 0."""
    cells = weights.data
    for token in tokens:
        cells[token] = 0
    return float(weights.sum())


def dot(weights: Logits, values: Logits) -> float:
    """A value counts only where it has weight, as a token that is ruled out may have one that is not finite."""
    total = float(np.einsum("i,i->", weights, values))  # not BLAS, whose threads fight the model's
    return total if math.isfinite(total) else float(np.einsum("i,i->", weights, np.where(weights > 0, values, 0)))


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
