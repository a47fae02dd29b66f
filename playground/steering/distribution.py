"""Logits over the vocabulary, with the figures that stages and the trace keep asking for."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends import Logits

Ids: TypeAlias = NDArray[np.int64]

_POOL = 64  # best tokens found in one pass; most questions are answered from them
_FEW = 512  # a change to this many tokens or fewer is tracked without a pass over the vocabulary


class Distribution:
    """Immutable. -inf is a token that has been ruled out."""

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self._best: Ids = np.empty(0, dtype=np.int64)  # in order; every other token has a logit of `_floor` or less
        self._floor = math.inf

    @cached_property
    def normaliser(self) -> float:
        """log Σ exp(logits)."""
        return log_sum_exp(self.logits[self._best] if self._floor == -math.inf else self.logits)

    @cached_property
    def probabilities(self) -> Logits:
        probabilities: Logits = np.exp(self.logits - np.float32(self.normaliser))
        return probabilities

    @cached_property
    def entropy(self) -> float:
        return max(0.0, -self._mean(self.logits - np.float32(self.normaliser)))

    @property
    def empty(self) -> bool:
        return not len(self.top(1))

    def logprobs(self, ids: Ids | list[int]) -> NDArray[np.float64]:
        logits = self.logits[ids].astype(np.float64)
        return logits - self.normaliser if self.normaliser > -math.inf else logits

    def logprob(self, token: int) -> float:
        logit = float(self.logits[token])
        return logit - self.normaliser if logit > -math.inf else logit

    def divergence_from(self, other: Distribution) -> float:
        """KL(self ‖ other). `other` allows every token that this allows."""
        if self is other:
            return 0.0
        with np.errstate(invalid="ignore"):
            ratios = self.logits - other.logits
            ratios -= np.float32(self.normaliser - other.normaliser)  # first, or a huge bias drowns the mean's digits
        return max(0.0, self._mean(ratios))

    def top(self, count: int) -> Ids:
        """Up to `count` allowed tokens, best first, and by id among equals."""
        if count > len(self._best) and self._floor > -math.inf:
            self._search(max(count, _POOL))
        return self._best[:count]

    def leaders(self) -> tuple[Ids, float]:
        """The best tokens, and a logit that no other token exceeds."""
        self.top(1)
        return self._best, self._floor

    def allowed(self) -> Ids:
        return self._best if self._floor == -math.inf else np.flatnonzero(self.logits > -np.inf)

    def changed(self, ids: Ids, values: Logits | float) -> Distribution:
        """With new logits for some distinct tokens."""
        logits = self.logits.copy()
        logits[ids] = values
        result = Distribution(logits)
        if len(ids) <= _FEW:
            best, floor = self.leaders()
            result._rank(np.union1d(best, ids), floor)
            untouched = 1 - float(np.exp(self.logprobs(ids)).sum())
            if untouched > 0.05 and floor > -math.inf:  # otherwise the subtraction has lost too many digits
                rest = self.normaliser + math.log(untouched)
                result.normaliser = float(np.logaddexp(rest, log_sum_exp(logits[ids])))
        return result

    def keeping(self, ids: Ids) -> Distribution:
        """With every token but these ruled out."""
        logits = np.full_like(self.logits, -np.inf)
        logits[ids] = self.logits[ids]
        result = Distribution(logits)
        if len(ids) <= _FEW:
            result._rank(ids, -math.inf)
        return result

    def divided(self, temperature: float) -> Distribution:
        result = Distribution(self.logits / np.float32(temperature))
        result._best, result._floor = self._best, float(np.float32(self._floor) / np.float32(temperature))
        return result

    def _mean(self, values: Logits) -> float:
        """Of `values` under this distribution. A value counts only where its token is allowed."""
        with np.errstate(invalid="ignore"):
            mean = float(np.einsum("i,i->", self.probabilities, values))  # not BLAS, whose threads fight the model's
        if math.isnan(mean):
            ids = self.allowed()
            return float((self.probabilities[ids] * values[ids]).sum())
        return mean

    def _search(self, count: int) -> None:
        logits = self.logits
        if len(logits) >= 64 * count:
            # Each of `count` columns holds a token as good as the worst column's best, so that is a safe cut.
            columns = 8 * count
            bests = logits[: len(logits) // columns * columns].reshape(-1, columns).max(axis=0)
            cut = np.partition(bests, -count)[-count]
        else:
            cut = np.partition(logits, -count)[-count] if count < len(logits) else np.float32(-np.inf)
        floor = np.nextafter(cut, np.float32(-np.inf))
        self._rank(np.flatnonzero(logits > floor), float(floor))

    def _rank(self, ids: Ids, floor: float) -> None:
        ids = ids[self.logits[ids] > floor]
        self._best, self._floor = ids[np.lexsort((ids, -self.logits[ids]))], floor


def log_sum_exp(values: Logits | NDArray[np.float64]) -> float:
    peak = values.max(initial=-np.inf)
    if not np.isfinite(peak):
        return float(peak)
    shifted = values - peak
    return float(peak) + math.log(np.exp(shifted, out=shifted).sum())
