"""Shared dice: a draw's noise depends only on the seed, the tokens after the prompt and the candidate's id."""

from __future__ import annotations

import math
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from playground.steering.distribution import Distribution, Ids

_STEPS = 2.0**52  # few enough that (n + 0.5) / _STEPS is exact, and so never 0 or 1


@dataclass(frozen=True, slots=True)
class Dice:
    """Stands for a seed and the tokens after the prompt. Equal dice give equal draws."""

    key: bytes

    @classmethod
    def seeded(cls, seed: int) -> Dice:
        return cls(blake2b(seed.to_bytes(8), digest_size=16).digest())

    def after(self, token: int) -> Dice:
        return Dice(blake2b(self.key + token.to_bytes(4), digest_size=16).digest())

    def of(self, number: int) -> Dice:
        """Dice of their own for an attempt or a particle, which no tokens lead to."""
        return Dice(blake2b(self.key + number.to_bytes(4), digest_size=16, person=b"search").digest())

    @property
    def coin(self) -> float:
        """In [0, 1), and independent of the draw's noise."""
        return (int.from_bytes(blake2b(self.key, digest_size=8, person=b"coin").digest()) >> 12) / _STEPS


class Noise:
    """One position's Gumbel noise. Token i gets the i-th number of a stream that the dice seed."""

    def __init__(self, dice: Dice, at_once: int = 0) -> None:
        """The numbers of the first `at_once` tokens are made now, and the others when they are needed."""
        self._dice = dice
        self._bits = np.empty(0, dtype=np.uint64)
        if at_once:
            self._raw(at_once)

    def draw(self, distribution: Distribution) -> int:
        ids, logits, floor = distribution.leaders()
        if floor == -math.inf and len(ids) == 1:
            return ids[0]
        score, token = self.best(ids, logits)
        if floor == -math.inf:
            return token
        others = [token, *self.lucky(score - floor, distribution.size).tolist()]
        return self.best(others, distribution.listed(others))[1]

    def ranked(self, distribution: Distribution, count: int) -> list[int]:
        """The `count` best noisy tokens. The first is the draw."""
        ids = distribution.allowed()
        ranked: list[int] = ids[np.argsort(-self.scores(distribution, ids))[:count]].tolist()
        return ranked

    def scores(self, distribution: Distribution, ids: Ids) -> NDArray[np.float64]:
        """Some tokens' noisy logits."""
        uniform = ((self._raw(int(ids.max(initial=0)) + 1)[ids] >> np.uint64(12)) + 0.5) / _STEPS
        return np.subtract(distribution.at(ids), np.log(-np.log(uniform)))

    def lucky(self, gap: float, size: int) -> Ids:
        """The tokens whose noise could make up a gap between logits. Their raw bits tell."""
        lowest = max(0, int(math.exp(-math.exp(min(-gap, 7))) * _STEPS) - 4) << 12
        return np.flatnonzero(self._raw(size) >= np.uint64(lowest))

    def best(self, ids: list[int], logits: list[float]) -> tuple[float, int]:
        """The highest noisy score, and its token."""
        bits, log = self._raw(max(ids) + 1).data, math.log
        pairs = zip(ids, logits, strict=True)
        return max([(logit - log(-log(((bits[token] >> 12) + 0.5) / _STEPS)), token) for token, logit in pairs])

    def _raw(self, count: int) -> NDArray[np.uint64]:
        if not len(self._bits):
            self._stream = np.random.SFC64(int.from_bytes(self._dice.key))
            self._bits = self._stream.random_raw(count)
        elif count > len(self._bits):
            self._bits = np.concatenate([self._bits, self._stream.random_raw(count - len(self._bits))])
        return self._bits[:count]
