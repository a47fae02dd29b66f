"""Confidence intervals at 95%: for a share, and for the difference between two shares of the same rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pstdev

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    """How often something happened, with its confidence interval."""

    share: float
    interval: tuple[float, float]  # Wilson's

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> Share:
        count, share = len(outcomes), fmean(outcomes)
        middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
        half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
        return cls(share, (middle - half if share > 0 else 0.0, middle + half if share < 1 else 1.0))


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
    def of(cls, pairs: Sequence[tuple[float, float]]) -> Difference:
        """Each pair is one row's share of right answers, before and after.

        The interval is Bonett and Price's: the normal one, once a row has been added that got better and one that
        got worse. Without those two it would have no width when few rows change.
        """
        changes = [after - before for before, after in pairs]
        padded = [*changes, 1.0, -1.0]
        middle, half = fmean(padded), _Z * pstdev(padded) / math.sqrt(len(padded))
        return cls(
            rows=len(pairs),
            before=fmean(before for before, _ in pairs),
            after=fmean(after for _, after in pairs),
            better=sum(change > 0 for change in changes),
            worse=sum(change < 0 for change in changes),
            interval=(max(-1.0, middle - half), min(1.0, middle + half)),
        )
