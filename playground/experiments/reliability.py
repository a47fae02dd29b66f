"""Whether a select's probabilities can be believed: of the answers given at about 80%, are about 80% right?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean

from playground.experiments.intervals import Share

_BINS = 10


@dataclass(frozen=True)
class Bin:
    """The answers whose probability is in one tenth of the range."""

    runs: int
    probability: float  # their mean
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Reliability:
    """The points of a reliability plot."""

    bins: list[Bin]  # those that hold a run, in order
    error: float  # the expected calibration error: the gap between probability and accuracy, as a mean over the runs

    @classmethod
    def of(cls, answers: Iterable[tuple[Hashable, float, bool]]) -> Reliability:
        """Each answer is its cluster, the chosen option's probability, and whether it was right. There must be one."""
        groups: dict[int, list[tuple[Hashable, float, bool]]] = defaultdict(list)
        for answer in answers:
            groups[min(int(answer[1] * _BINS), _BINS - 1)].append(answer)
        bins = []
        for _, group in sorted(groups.items()):
            right = Share.of((cluster, correct) for cluster, _, correct in group)
            bins.append(Bin(len(group), fmean(each[1] for each in group), right.share, right.interval))
        return cls(bins, fmean([abs(each.probability - each.accuracy) for each in bins], [each.runs for each in bins]))
