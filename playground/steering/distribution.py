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
_RULED_OUT = np.float32(-np.inf)


class Leaders(NamedTuple):
    """The best tokens that have been found, in order."""

    ids: Ids
    logits: Logits
    floor: float  # no other token's logit exceeds it

    def divided(self, temperature: np.float32) -> Leaders:
        return Leaders(self.ids, self.logits / temperature, float(np.float32(self.floor) / temperature))


class _Sums(NamedTuple):
    """Of the weights exp(logit - peak)."""

    peak: float
    total: float
    tail: float  # the part of the total that was added up in float32; the best tokens' part is in float64
    moment: float = math.nan  # Σ weight · (logit - peak)


class Distribution:
    """Immutable. -inf is a token that has been ruled out."""

    _leaders = Leaders(np.empty(0, dtype=np.int64), np.empty(0, dtype=np.float32), math.inf)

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
        return not len(self.leaders().ids)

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
        return self.leaders(count).ids[:count]

    def leaders(self, count: int = 1) -> Leaders:
        """At least `count` of them, if so many are allowed."""
        if count > len(self._leaders.ids) and self._leaders.floor > -math.inf:
            self._search(count)
        return self._leaders

    def allowed(self) -> Ids:
        return self._leaders.ids if self._leaders.floor == -math.inf else np.flatnonzero(self.logits > -np.inf)

    def allows_more_than(self, count: int) -> bool:
        if count <= _FEW or self._leaders.floor == -math.inf:
            return len(self.leaders(count + 1).ids) > count
        return bool(np.count_nonzero(self.logits > -np.inf) > count)

    def changed(self, ids: Ids, values: Logits | float) -> Distribution:
        """With new logits for some distinct tokens."""
        if not len(ids):
            return self
        if len(ids) <= _FEW:
            order = ids.argsort()
            return self._patched(ids[order], np.full(len(ids), values, dtype=np.float32)[order])
        logits = self.logits.copy()
        logits[ids] = values
        return Distribution(logits)

    def keeping(self, ids: Ids) -> Distribution:
        """With every token but these distinct ones ruled out."""
        if len(ids) <= _FEW:
            return _Few(self.size, _ranked(ids, self.at(ids), -math.inf))
        logits = np.full(self.size, _RULED_OUT)
        logits[ids] = self.logits[ids]
        return Distribution(logits)

    def keeping_best(self, count: int) -> Distribution:
        ids, logits, _ = self.leaders(count)
        return _Few(self.size, Leaders(ids[:count], logits[:count], -math.inf))

    def divided(self, temperature: float) -> Distribution:
        return _Divided(self, np.float32(temperature))

    def _patched(self, ids: Ids, values: Logits) -> Distribution:
        return _Patched(self, ids, values)

    @cached_property
    def _sums(self) -> _Sums:
        best, logits, _ = self.leaders(_POOL)
        peak = logits[0] if len(best) else self.logits.max()
        if not math.isfinite(peak):
            return _Sums(float(peak), 1.0, 0.0, 0.0)
        return self._add_up(best, peak, logits - np.float64(peak))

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
        ids = ids[(-logits[ids]).argsort(kind="stable")]
        self._leaders = Leaders(ids, logits[ids], float(floor))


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
        self._leaders = self._base.leaders(count).divided(self._temperature)


class _Patched(Distribution):
    """A few tokens have logits of their own, and the others have those of `base`."""

    def __init__(self, base: Distribution, ids: Ids, values: Logits) -> None:
        """`ids` are sorted, and there is at least one."""
        self._base, self.size, self._ids, self._values = base, base.size, ids, values

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        logits = self._base.logits.copy()
        logits[self._ids] = self._values
        return logits

    @cached_property
    def normaliser(self) -> float:
        return float(np.logaddexp.reduce(self._values, dtype=np.float64, initial=self._rest))

    @cached_property
    def entropy(self) -> float:
        return Distribution(self.logits).entropy

    def at(self, ids: Ids) -> Logits:
        if len(ids) > _FEW:
            return self.logits[ids]
        places, own = find(ids, self._ids)
        return np.where(own, self._values[places], self._base.at(ids))

    def normaliser_without(self, ids: Ids) -> float:
        return self.changed(ids, -np.inf).normaliser

    def divergence_from(self, other: Distribution) -> float:
        if self._base is not other:
            return super().divergence_from(other)
        unchanged = math.exp(self._rest - self.normaliser) * (other.normaliser - self.normaliser)
        allowed = self._values > -np.inf
        return max(0.0, unchanged + _divergence(self._ids[allowed], self._values[allowed], self.normaliser, other))

    def divided(self, temperature: float) -> Distribution:
        result = _Patched(self._base.divided(temperature), self._ids, self._values / np.float32(temperature))
        result._leaders = self._leaders.divided(np.float32(temperature))
        return result

    @cached_property
    def _rest(self) -> float:
        return self._base.normaliser_without(self._ids)

    def _patched(self, ids: Ids, values: Logits) -> Distribution:
        kept = ~find(self._ids, ids)[1]
        ids, values = np.concatenate([self._ids[kept], ids]), np.concatenate([self._values[kept], values])
        return self._base.changed(ids, values)

    def _search(self, count: int) -> None:
        for depth in (count, count + len(self._ids)):
            best, logits, floor = self._base.leaders(depth)
            others = ~find(best, self._ids)[1]
            ids, values = np.concatenate([best[others], self._ids]), np.concatenate([logits[others], self._values])
            self._leaders = _ranked(ids, values, floor)
            if len(self._leaders.ids) >= count:
                return


class _Few(Distribution):
    """Every token but the leaders is ruled out."""

    def __init__(self, size: int, leaders: Leaders) -> None:
        self.size, self._leaders = size, leaders

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        logits = np.full(self.size, _RULED_OUT)
        logits[self._leaders.ids] = self._leaders.logits
        return logits

    @cached_property
    def normaliser(self) -> float:
        return float(np.logaddexp.reduce(self._leaders.logits, dtype=np.float64))

    @cached_property
    def entropy(self) -> float:
        return Distribution(np.append(self._leaders.logits, _RULED_OUT)).entropy

    def at(self, ids: Ids) -> Logits:
        if len(ids) > _FEW:
            return self.logits[ids]
        own = dict(zip(self._leaders.ids.tolist(), self._leaders.logits.tolist(), strict=True))
        return np.array([own.get(token, -math.inf) for token in ids.tolist()], dtype=np.float32)

    def normaliser_without(self, ids: Ids) -> float:
        return self.changed(ids, -np.inf).normaliser

    def divergence_from(self, other: Distribution) -> float:
        return max(0.0, _divergence(self._leaders.ids, self._leaders.logits, self.normaliser, other))

    def divided(self, temperature: float) -> Distribution:
        return _Few(self.size, self._leaders.divided(np.float32(temperature)))

    def _patched(self, ids: Ids, values: Logits) -> Distribution:
        best, logits, _ = self._leaders
        kept = ~find(best, ids)[1]
        ids, values = np.concatenate([best[kept], ids]), np.concatenate([logits[kept], values])
        return _Few(self.size, _ranked(ids, values, -math.inf))


def _ranked(ids: Ids, logits: Logits, floor: float) -> Leaders:
    order = np.lexsort((ids, -logits))[: np.count_nonzero(logits > floor)]
    return Leaders(ids[order], logits[order], floor)


def _divergence(ids: Ids, logits: Logits, normaliser: float, other: Distribution) -> float:
    """Some allowed tokens' part of a KL divergence."""
    logprobs = logits - np.float64(normaliser)
    return float(np.exp(logprobs) @ (logprobs - other.logprobs(ids)))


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
