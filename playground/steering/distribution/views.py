"""Distributions that differ from another in a simple way, and answer from its sums and best tokens."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from backends import Logits
from playground.steering.distribution.arithmetic import (
    RULED_OUT,
    Sums,
    divide,
    log_sum,
    sum_without,
)
from playground.steering.distribution.base import Distribution, Ids
from playground.steering.distribution.leaders import FEW, Leaders


class _View(Distribution):
    """Makes its whole array only for someone who asks for it."""

    def at(self, ids: Ids) -> Logits:
        return self.logits[ids] if len(ids) > FEW else np.array(self.listed(ids.tolist()), dtype=np.float32)

    @cached_property
    def entropy(self) -> float:
        return Distribution(self.logits).entropy


class Divided(_View):
    """The logits of `base`, over a temperature."""

    def __init__(self, base: Distribution, temperature: float) -> None:
        self._base, self._temperature, self.size = base, temperature, base.size

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        return self._base.logits / np.float32(self._temperature)

    def listed(self, tokens: Iterable[int]) -> list[float]:
        return divide(self._base.listed(tokens), self._temperature)

    def _add_up(self, best: list[int], peak: float, gaps: list[float]) -> Sums:
        weights = self._base.logits / np.float32(self._temperature)
        weights -= peak
        tail = sum_without(np.exp(weights, out=weights), best)
        return Sums(peak, sum(map(math.exp, gaps)) + tail, tail)

    def _search(self, count: int) -> Leaders:
        return self._base.leaders(count).divided(self._temperature)


class Patched(_View):
    """A few tokens have logits of their own, and the others have those of `base`."""

    def __init__(self, base: Distribution, own: dict[int, float]) -> None:
        self._base, self._own, self.size = base, own, base.size

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        return _written(self._base.logits.copy(), self._own)

    def listed(self, tokens: Iterable[int]) -> list[float]:
        tokens = list(tokens)
        return list(map(self._own.get, tokens, self._base.listed(tokens)))

    @cached_property
    def normaliser(self) -> float:
        self._rest = self._base._normaliser_without(self._own)
        return log_sum([self._rest, *self._own.values()])

    def divergence_from(self, other: Distribution) -> float:
        if self._base is not other:
            return super().divergence_from(other)
        own = _divergence(self._own, self.normaliser, other)
        return max(0.0, own + math.exp(self._rest - self.normaliser) * (other.normaliser - self.normaliser))

    def patched(self, logits: dict[int, float]) -> Distribution:
        return Patched(self._base, self._own | logits)

    def divided(self, temperature: float) -> Distribution:
        own = dict(zip(self._own, divide(self._own.values(), temperature), strict=True))
        result = Patched(self._base.divided(temperature), own)
        result._leaders = self._leaders.divided(temperature)
        return result

    def _search(self, count: int) -> Leaders:
        for depth in (count, count + len(self._own)):
            ids, logits, floor = self._base.leaders(depth)
            leaders = Leaders.among(dict(zip(ids, logits, strict=True)) | self._own, floor)
            if len(leaders.ids) >= count:
                break
        return leaders


class Few(_View):
    """Every token but the leaders is ruled out."""

    def __init__(self, size: int, leaders: Leaders) -> None:
        self.size, self._leaders = size, leaders
        self._own = dict(zip(leaders.ids, leaders.logits, strict=True))

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        return _written(np.full(self.size, RULED_OUT, dtype=np.float32), self._own)

    def listed(self, tokens: Iterable[int]) -> list[float]:
        return [self._own.get(token, RULED_OUT) for token in tokens]

    @cached_property
    def normaliser(self) -> float:
        return log_sum(self._leaders.logits)

    def divergence_from(self, other: Distribution) -> float:
        return max(0.0, _divergence(self._own, self.normaliser, other))

    def patched(self, logits: dict[int, float]) -> Distribution:
        return Few(self.size, Leaders.among(self._own | logits, RULED_OUT))

    def divided(self, temperature: float) -> Distribution:
        return Few(self.size, self._leaders.divided(temperature))


def _written(logits: Logits, own: dict[int, float]) -> Logits:
    logits[list(own)] = list(own.values())
    return logits


def _divergence(logits: dict[int, float], normaliser: float, other: Distribution) -> float:
    """Some tokens' part of a KL divergence."""
    shift, pairs = normaliser - other.normaliser, zip(logits.values(), other.listed(logits), strict=True)
    return sum([math.exp(own - normaliser) * (own - theirs - shift) for own, theirs in pairs if own > RULED_OUT])
