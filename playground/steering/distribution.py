"""Logits over the vocabulary, with the figures that stages and the trace keep asking for.

Most stages touch few tokens. They give a view of the distribution before them, which answers from that one's sums and
best tokens, so a step makes only a few passes over the vocabulary however many stages it has. The views use plain
lists: just after a forward pass has emptied the CPU's caches, a NumPy call costs as much as a loop over fifty tokens.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import repeat
from operator import mul, neg, sub
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends import Logits
from playground.steering.logits import (
    FEW,
    POOL,
    RULED_OUT,
    Leaders,
    Sums,
    divide,
    dot,
    find_leaders,
    log_sum,
    log_sum_exp,
    sum_without,
)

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
        return Patched(self, logits)

    def added_to(self, base: Distribution) -> dict[int, float] | None:
        """What this adds to the logits of a few of `base`'s tokens. None if it differs in any other way."""
        return {} if self is base else None

    def keeping(self, ids: Ids) -> Distribution:
        """With every token but these ruled out."""
        if len(ids) <= FEW:
            tokens = ids.tolist()
            return Few(self.size, Leaders.among(dict(zip(tokens, self.listed(tokens), strict=True)), RULED_OUT))
        logits = np.full(self.size, RULED_OUT, dtype=np.float32)
        logits[ids] = self.logits[ids]
        return Distribution(logits)

    def keeping_best(self, count: int) -> Distribution:
        if count > FEW:
            return self.keeping(self.top(count))
        ids, logits, _ = self.leaders(count)
        return Few(self.size, Leaders(ids[:count], logits[:count], RULED_OUT))

    def divided(self, temperature: float) -> Distribution:
        return Divided(self, temperature)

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

    def added_to(self, base: Distribution) -> dict[int, float] | None:
        amounts = map(sub, self._own.values(), base.listed(self._own))
        return dict(zip(self._own, amounts, strict=True)) if self._base is base else None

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


class Levelled(_View):
    """Some tokens have logits of their own, and all the others the same one."""

    def __init__(self, size: int, ids: Ids, values: Logits, level: float) -> None:
        """`ids` come best first, and by id among equals. float32 holds `level` exactly."""
        self.size, self._ids, self._values, self._level = size, ids, values, level

    @cached_property
    def own(self) -> dict[int, float]:
        return dict(zip(self._ids.tolist(), self._values.tolist(), strict=True))

    @cached_property
    def logits(self) -> Logits:  # type: ignore[override]
        logits = np.full(self.size, self._level, dtype=np.float32)
        logits[self._ids] = self._values
        return logits

    def listed(self, tokens: Iterable[int]) -> list[float]:
        return list(map(self.own.get, tokens, repeat(self._level)))

    def divided(self, temperature: float) -> Distribution:
        (level,) = divide([self._level], temperature)
        return Levelled(self.size, self._ids, self._values / np.float32(temperature), level)

    @cached_property
    def _sums(self) -> Sums:
        peak = max(float(self._values[0]), self._level)
        others = (self.size - len(self._ids)) * math.exp(self._level - peak)
        return Sums(peak, float(np.exp(self._values - peak, dtype=np.float64).sum()) + others, 0.0)

    def _search(self, count: int) -> Leaders:
        logits = self._values.tolist()
        above = bisect_left(logits, -self._level, key=neg)
        if count > above:
            return super()._search(count)
        end = bisect_right(logits, -logits[min(above, max(count, 2 * POOL)) - 1], key=neg)  # a short list, whole
        return Leaders(self._ids[:end].tolist(), logits[:end], logits[end] if end < above else self._level)


def _written(logits: Logits, own: dict[int, float]) -> Logits:
    logits[list(own)] = list(own.values())
    return logits


def _divergence(logits: dict[int, float], normaliser: float, other: Distribution) -> float:
    """Some tokens' part of a KL divergence."""
    shift, pairs = normaliser - other.normaliser, zip(logits.values(), other.listed(logits), strict=True)
    return sum([math.exp(own - normaliser) * (own - theirs - shift) for own, theirs in pairs if own > RULED_OUT])
