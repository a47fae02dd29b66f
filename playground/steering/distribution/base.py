"""A distribution that holds its whole array of logits."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import mul
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends import Logits
from playground.steering.distribution.arithmetic import (
    RULED_OUT,
    Sums,
    dot,
    log_sum_exp,
    sum_without,
)
from playground.steering.distribution.leaders import FEW, POOL, Leaders, find_leaders

Ids: TypeAlias = NDArray[np.int64]


class Distribution:
    """Immutable. -inf is a token that has been ruled out."""

    _leaders = Leaders([], [], math.inf)

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self.size = len(logits)

    def listed(self, tokens: Iterable[int]) -> list[float]:
        """Some tokens' logits, without the need to make the whole array."""
        cells = self.logits.data
        return [cells[token] for token in tokens]

    def at(self, ids: Ids) -> Logits:
        return self.logits[ids]

    @cached_property
    def normaliser(self) -> float:
        """log Σ exp(logits)."""
        return self._sums.peak + math.log(self._sums.total)

    @cached_property
    def probabilities(self) -> Logits:
        probabilities: Logits = np.exp(self.logits - np.float32(self.normaliser))
        return probabilities

    @cached_property
    def entropy(self) -> float:
        return max(0.0, math.log(self._sums.total) - self._sums.moment / self._sums.total)

    @property
    def empty(self) -> bool:
        return not self.leaders().ids

    def logprobs(self, ids: Ids) -> NDArray[np.float64]:
        logits = self.at(ids).astype(np.float64)
        return logits - self.normaliser if self.normaliser > RULED_OUT else logits

    def logprob(self, token: int) -> float:
        (logit,) = self.listed([token])
        return logit - self.normaliser if logit > RULED_OUT else logit

    def divergence_from(self, other: Distribution) -> float:
        """KL(self ‖ other). `other` allows every token that this allows."""
        if self is other:
            return 0.0
        with np.errstate(invalid="ignore"):
            ratios = self.logits - other.logits
            ratios -= np.float32(self.normaliser - other.normaliser)  # first, or a huge bias drowns the mean's digits
        return max(0.0, dot(self.probabilities, ratios))

    def top(self, count: int) -> Ids:
        """Up to `count` allowed tokens, best first, and by id among equals."""
        return np.array(self.leaders(count).ids[:count], dtype=np.int64)

    def leaders(self, count: int = 1) -> Leaders:
        """At least `count` of them, if so many are allowed."""
        if count > len(self._leaders.ids) and self._leaders.floor > RULED_OUT:
            self._leaders = self._search(count)
        return self._leaders

    def allowed(self) -> Ids:
        return self.top(self.size) if self._leaders.floor == RULED_OUT else np.flatnonzero(self.logits > -np.inf)

    @property
    def count(self) -> int:
        """Of the allowed tokens."""
        whole = self._leaders.floor == RULED_OUT
        return len(self._leaders.ids) if whole else int(np.count_nonzero(self.logits > -np.inf))

    def allows_more_than(self, count: int) -> bool:
        return (len(self.leaders(count + 1).ids) if count <= FEW else self.count) > count

    def changed(self, ids: Ids, values: Logits | float) -> Distribution:
        """With new logits for some distinct tokens."""
        if len(ids) <= FEW:
            new = values.tolist() if isinstance(values, np.ndarray) else [values] * len(ids)
            return self.patched(dict(zip(ids.tolist(), new, strict=True)))
        logits = self.logits.copy()
        logits[ids] = values
        return Distribution(logits)

    def patched(self, logits: dict[int, float]) -> Distribution:
        """The same, for logits that float32 holds exactly."""
        return views.Patched(self, logits)

    def keeping(self, ids: Ids) -> Distribution:
        """With every token but these ruled out."""
        if len(ids) <= FEW:
            tokens = ids.tolist()
            return views.Few(self.size, Leaders.among(dict(zip(tokens, self.listed(tokens), strict=True)), RULED_OUT))
        logits = np.full(self.size, RULED_OUT, dtype=np.float32)
        logits[ids] = self.logits[ids]
        return Distribution(logits)

    def keeping_best(self, count: int) -> Distribution:
        if count > FEW:
            return self.keeping(self.top(count))
        ids, logits, _ = self.leaders(count)
        return views.Few(self.size, Leaders(ids[:count], logits[:count], RULED_OUT))

    def divided(self, temperature: float) -> Distribution:
        return views.Divided(self, temperature)

    def _normaliser_without(self, tokens: Collection[int]) -> float:
        peak, total, tail, _ = self._sums
        rest = total - sum([math.exp(logit - peak) for logit in self.listed(tokens)])
        if rest > 0.05 * tail + 1e-9 * total:  # otherwise the subtraction has lost too many digits
            return peak + math.log(rest)
        return log_sum_exp(np.delete(self.logits, list(tokens)))

    @cached_property
    def _sums(self) -> Sums:
        best, logits, _ = self.leaders(POOL)
        peak = logits[0] if best else float(self.logits.max())
        if not math.isfinite(peak):
            return Sums(peak, 1.0, 0.0, 0.0)
        return self._add_up(best[:POOL], peak, [logit - peak for logit in logits[:POOL]])

    def _add_up(self, best: list[int], peak: float, gaps: list[float]) -> Sums:
        shifted = self.logits - peak
        weights = np.exp(shifted)
        head, tail = list(map(math.exp, gaps)), sum_without(weights, best)
        return Sums(peak, sum(head) + tail, tail, sum(map(mul, head, gaps)) + dot(weights, shifted))

    def _search(self, count: int) -> Leaders:
        return find_leaders(self.logits, count)


from playground.steering.distribution import views  # noqa: E402 - they are subclasses of Distribution
