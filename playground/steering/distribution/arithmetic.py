"""Sums over logits, rounded alike whether they are held in a list or in an array."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Logits

RULED_OUT = -math.inf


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
