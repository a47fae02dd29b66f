"""Logits over the vocabulary, with the figures that stages and the trace keep asking for.

Most stages touch few tokens. They give a `_Patched` view of the distribution before them, which answers from that one's
sums and best tokens, so a step makes only a few passes over the vocabulary however many stages it has.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends import Logits

Ids: TypeAlias = NDArray[np.int64]

_POOL = 64  # best tokens found in one pass; most questions are answered from them
_FEW = 512  # a change to more tokens than this is cheaper as a new array
_NO_IDS: Ids = np.empty(0, dtype=np.int64)
_RULED_OUT = np.float32(-np.inf)


class _Sums(NamedTuple):
    """Of the weights exp(logit - peak)."""

    peak: float
    total: float
    tail: float  # the part of the total that was added up in float32; the best tokens' part is in float64
    moment: float = math.nan  # Σ weight · (logit - peak)


class Distribution:
    """Immutable. -inf is a token that has been ruled out."""

    _best = _NO_IDS  # in order; every other token has a logit of `_floor` or less
    _floor = math.inf

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self.size = len(logits)

    def at(self, ids: Ids) -> Logits:
        """`logits[ids]`, without the need to make the whole array."""
        return self.logits[ids]

    @cached_property
    def normaliser(self) -> float:
        """log Σ exp(logits)."""
        return self._sums.peak + math.log(self._sums.total)

    def normaliser_without(self, ids: Ids) -> float:
        """The same, leaving out some distinct tokens."""
        peak, total, tail, _ = self._sums
        rest = total - float(np.exp(self.at(ids) - np.float64(peak)).sum()) if peak > -math.inf else 0
        if rest > 0.05 * tail + 1e-9 * total:  # otherwise the subtraction has lost too many digits
            return peak + math.log(rest)
        return log_sum_exp(np.delete(self.logits, ids))

    @cached_property
    def probabilities(self) -> Logits:
        probabilities: Logits = np.exp(self.logits - np.float32(self.normaliser))
        return probabilities

    @cached_property
    def entropy(self) -> float:
        return max(0.0, math.log(self._sums.total) - self._sums.moment / self._sums.total)

    @property
    def empty(self) -> bool:
        return not len(self.top(1))

    def logprobs(self, ids: Ids | list[int]) -> NDArray[np.float64]:
        logits = self.at(np.asarray(ids, dtype=np.int64)).astype(np.float64)
        return logits - self.normaliser if self.normaliser > -math.inf else logits

    def logprob(self, token: int) -> float:
        return float(self.logprobs([token])[0])

    def divergence_from(self, other: Distribution) -> float:
        """KL(self ‖ other). `other` allows every token that this allows."""
        if self is other:
            return 0.0
        with np.errstate(invalid="ignore"):
            ratios = self.logits - other.logits
            ratios -= np.float32(self.normaliser - other.normaliser)  # first, or a huge bias drowns the mean's digits
        return max(0.0, _dot(self.probabilities, ratios))

    def top(self, count: int) -> Ids:
        """Up to `count` allowed tokens, best first, and by id among equals."""
        if count > len(self._best) and self._floor > -math.inf:
            self._search(count)
        return self._best[:count]

    def leaders(self) -> tuple[Ids, float]:
        """The best tokens, and a logit that no other token exceeds."""
        self.top(1)
        return self._best, self._floor

    def allowed(self) -> Ids:
        return self._best if self._floor == -math.inf else np.flatnonzero(self.logits > -np.inf)

    def allows_more_than(self, count: int) -> bool:
        if count <= _FEW or self._floor == -math.inf:
            return len(self.top(count + 1)) > count
        return bool(np.count_nonzero(self.logits > -np.inf) > count)

    def changed(self, ids: Ids, values: Logits | float) -> Distribution:
        """With new logits for some distinct tokens."""
        if len(ids) <= _FEW:
            return self._patched(ids, np.full(len(ids), values, dtype=np.float32))
        logits = self.logits.copy()
        logits[ids] = values
        return Distribution(logits)

    def keeping(self, ids: Ids) -> Distribution:
        """With every token but these distinct ones ruled out."""
        if len(ids) <= _FEW:
            return _Patched(None, self.size, ids, self.at(ids))
        logits = np.full(self.size, _RULED_OUT)
        logits[ids] = self.logits[ids]
        return Distribution(logits)

    def divided(self, temperature: float) -> Distribution:
        return _Divided(self, np.float32(temperature))

    def _patched(self, ids: Ids, values: Logits) -> Distribution:
        return _Patched(self, self.size, ids, values)

    @cached_property
    def _sums(self) -> _Sums:
        best = self.top(_POOL)
        peak = self.at(best[:1])[0] if len(best) else self.logits.max()
        if not np.isfinite(peak):
            return _Sums(float(peak), 1.0, 0.0, 0.0)
        return self._add_up(best, peak, self.at(best) - np.float64(peak))

    def _add_up(self, best: Ids, peak: np.float32, gaps: NDArray[np.float64]) -> _Sums:
        shifted = self.logits - peak
        weights = np.exp(shifted)
        weights[best] = 0
        head, tail = np.exp(gaps), float(weights.sum())
        return _Sums(float(peak), float(head.sum()) + tail, tail, float(head @ gaps) + _dot(weights, shifted))

    def _search(self, count: int) -> None:
        logits, count = self.logits, max(count, _POOL)
        if len(logits) >= 64 * count:
            # Each of `count` columns holds a token as good as the worst column's best, so that is a safe cut.
            columns = 16 * count
            bests = logits[: len(logits) // columns * columns].reshape(-1, columns).max(axis=0)
            cut = np.partition(bests, -count)[-count]
        else:
            cut = np.partition(logits, -count)[-count] if count < len(logits) else _RULED_OUT
        floor = np.nextafter(cut, _RULED_OUT)
        ids = (logits > floor).nonzero()[0]
        self._best, self._floor = ids[(-logits[ids]).argsort(kind="stable")], float(floor)


class _Divided(Distribution):
    def __init__(self, base: Distribution, temperature: np.float32) -> None:
        self._base, self._temperature, self.size = base, temperature, base.size

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        return self._base.logits / self._temperature

    @cached_property
    def entropy(self) -> float:
        return Distribution(self.logits).entropy

    def at(self, ids: Ids) -> Logits:
        return self._base.at(ids) / self._temperature

    def _add_up(self, best: Ids, peak: np.float32, gaps: NDArray[np.float64]) -> _Sums:
        weights = self._base.logits / self._temperature
        weights -= peak
        np.exp(weights, out=weights)
        weights[best] = 0
        tail = float(weights.sum())
        return _Sums(float(peak), float(np.exp(gaps).sum()) + tail, tail)

    def _search(self, count: int) -> None:
        self._base.top(count)
        self._best, floor = self._base.leaders()
        self._floor = float(np.float32(floor) / self._temperature)


class _Patched(Distribution):
    """A few tokens have logits of their own. The others have those of `base`, or without one are ruled out."""

    def __init__(self, base: Distribution | None, size: int, ids: Ids, values: Logits) -> None:
        order = ids.argsort()
        self._base, self.size, self._ids, self._values = base, size, ids[order], values[order]
        if base is None:
            self._rank(self._ids, self._values, -math.inf)

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        logits = np.full(self.size, _RULED_OUT) if self._base is None else self._base.logits.copy()
        logits[self._ids] = self._values
        return logits

    @cached_property
    def normaliser(self) -> float:
        rest = -math.inf if self._base is None else self._base.normaliser_without(self._ids)
        return float(np.logaddexp.reduce(self._values, dtype=np.float64, initial=rest))

    @cached_property
    def entropy(self) -> float:
        return Distribution(self.logits if self._base else np.append(self._values, _RULED_OUT)).entropy

    def at(self, ids: Ids) -> Logits:
        if len(ids) > _FEW or not len(self._ids):
            return self.logits[ids]
        places, own = find(ids, self._ids)
        return np.where(own, self._values[places], _RULED_OUT if self._base is None else self._base.at(ids))

    def normaliser_without(self, ids: Ids) -> float:
        return self.changed(ids, -np.inf).normaliser

    def divergence_from(self, other: Distribution) -> float:
        if self._base is not None and self._base is not other:
            return super().divergence_from(other)
        allowed = self._values > -np.inf
        logprobs = self._values[allowed] - np.float64(self.normaliser)
        own = float(np.exp(logprobs) @ (logprobs - other.logprobs(self._ids[allowed])))
        rest = 0.0 if self._base is None else math.exp(other.normaliser_without(self._ids) - self.normaliser)
        return max(0.0, own + rest * (other.normaliser - self.normaliser))

    def divided(self, temperature: float) -> Distribution:
        base = self._base and self._base.divided(temperature)
        return _Patched(base, self.size, self._ids, self._values / np.float32(temperature))

    def _patched(self, ids: Ids, values: Logits) -> Distribution:
        kept = np.ones(len(self._ids), dtype=bool)
        if len(kept):
            places, own = find(ids, self._ids)
            kept[places[own]] = False
        merged = np.concatenate([self._ids[kept], ids]), np.concatenate([self._values[kept], values])
        return _Patched(self._base, self.size, *merged)

    def _search(self, count: int) -> None:
        assert self._base is not None
        for depth in (count, count + len(self._ids)):
            self._base.top(depth)
            best, floor = self._base.leaders()
            others = best[~find(best, self._ids)[1]] if len(self._ids) else best
            self._rank(
                np.concatenate([others, self._ids]), np.concatenate([self._base.at(others), self._values]), floor
            )
            if len(self._best) >= count:
                return

    def _rank(self, ids: Ids, values: Logits, floor: float) -> None:
        order = np.lexsort((ids, -values))[: np.count_nonzero(values > floor)]
        self._best, self._floor = ids[order], floor


def find(ids: Ids, among: Ids) -> tuple[Ids, NDArray[np.bool_]]:
    """Each id's place in `among`, which is sorted and not empty, and whether it is really there."""
    places = among[:-1].searchsorted(ids)
    return places, among[places] == ids


def log_sum_exp(values: Logits | NDArray[np.float64]) -> float:
    peak = values.max(initial=-np.inf)
    if not np.isfinite(peak):
        return float(peak)
    shifted = values - peak
    return float(peak) + math.log(np.exp(shifted, out=shifted).sum())


def _dot(weights: Logits, values: Logits) -> float:
    """A value counts only where it has weight, as a token that is ruled out may have one that is not finite."""
    with np.errstate(invalid="ignore"):
        total = float(np.einsum("i,i->", weights, values))  # not BLAS, whose threads fight the model's
        if not math.isfinite(total):
            total = float(np.einsum("i,i->", weights, np.where(weights > 0, values, 0)))
    return total
