"""Confidence intervals at 95%: for a share, for a change in one, and for what other dice would do to a sum.

Runs with the same input tend to agree, so each outcome comes with its cluster, and only clusters count as independent.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    """How often something happened, with its confidence interval."""

    share: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, outcomes: Iterable[tuple[Hashable, bool]]) -> Share:
        """With one outcome in each cluster, the interval is Wilson's with a continuity correction.

        Without the correction it would miss a true 95% in 7.5% of samples of 20.
        """
        shares, sizes = _clusters(outcomes)
        return cls(fmean(shares, sizes), (_least(shares, sizes), 1 - _least([1 - each for each in shares], sizes)))


@dataclass(frozen=True)
class Difference:
    """Accuracy before and after a change, on the same rows."""

    rows: int
    before: float
    after: float
    better: int  # rows
    worse: int
    interval: tuple[float, float]  # of `after - before`

    @classmethod
    def of(cls, rows: Sequence[tuple[Hashable, float, float]]) -> Difference:
        """Each row is its cluster, and its share of right answers before and after."""
        changes = [(cluster, after - before) for cluster, before, after in rows]
        return cls(
            rows=len(rows),
            before=fmean(before for _, before, _ in rows),
            after=fmean(after for _, _, after in rows),
            better=sum(change > 0 for _, change in changes),
            worse=sum(change < 0 for _, change in changes),
            interval=change_interval(changes),
        )


def change_interval(changes: Iterable[tuple[Hashable, float]]) -> tuple[float, float]:
    """Of the mean of changes from -1 to 1. It is Bonett and Price's interval, for clusters of any size.

    That is the normal one, once a cluster has been added that got better and one that got worse. Without those two it
    would have no width when few rows change. A continuity correction keeps it honest where nearly all of them do.
    """
    means, sizes = _clusters(changes)
    usual = fmean(sizes, sizes)
    means, weights = [*means, 1.0, -1.0], [*sizes, usual, usual]
    middle = fmean(means, weights)
    error = math.hypot(*(weight * (mean - middle) for mean, weight in zip(means, weights, strict=True))) / sum(weights)
    half = _Z * error + usual / sum(weights)
    return max(-1.0, middle - half), min(1.0, middle + half)


def chance_of_a_drop(better: int, worse: int) -> float:
    """The sign test: how often at most `better` of these changes would be gains, if each were a coin's toss."""
    count = better + worse
    whole = math.lgamma(count + 1) - count * math.log(2)
    return sum(math.exp(whole - math.lgamma(up + 1) - math.lgamma(count - up + 1)) for up in range(better + 1))


def spread_of_sum(gaps: Sequence[float]) -> float:
    """What a new sum of such gaps stays within. They are independent, with mean 0, and there are at least five."""
    z, count = _Z, len(gaps)
    students = z + (z**3 + z) / (4 * count) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * count**2)  # t, by Fisher's series
    return students * math.hypot(*gaps)


def _clusters(values: Iterable[tuple[Hashable, float]]) -> tuple[list[float], list[int]]:
    """Each one's mean, and its size."""
    clusters = defaultdict(list)
    for cluster, value in values:
        clusters[cluster].append(value)
    return [sum(own) / len(own) for own in clusters.values()], [len(own) for own in clusters.values()]


def _least(shares: Sequence[float], sizes: Sequence[int]) -> float:
    """The lowest true mean that the score test accepts.

    The test supposes that the clusters that the sample missed are all 0, which is the worst case. The variance that
    was seen would not do: a few bad rows are easily missed, however many seeds the others have. Under that supposition
    the shares have the mean and variance of a coin that gives 0 or `top`, so Wilson's formula applies to that coin.
    """
    if not (mean := fmean(shares, sizes)):
        return 0.0
    top = fmean([share**2 for share in shares], sizes) / mean
    count = sum(sizes) / fmean(sizes, sizes)  # Kish's: fewer than the clusters, if their sizes differ
    heads = max(0.0, count * mean / top - 0.5)
    half = _Z * math.sqrt(heads * (1 - heads / count) + _Z**2 / 4)
    return max(0.0, top * (heads + _Z**2 / 2 - half) / (count + _Z**2))
