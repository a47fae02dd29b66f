"""One score of the same rows in two evaluations, and whether it has really dropped."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

from playground.experiments.intervals import Difference, chance_of_a_drop, change_interval

Dice: TypeAlias = Literal["none", "own", "shared"]  # nothing was sampled; each row had its own; all had the same
_FALSE_ALARMS = 0.025  # of comparisons, as at one end of a 95% interval


class Marks(NamedTuple):
    """Whether each of one row's runs was right."""

    cluster: Hashable
    before: Sequence[bool]
    after: Sequence[bool]


@dataclass
class PairedScore:
    """The accuracy, or one field's, at one value of the sweep."""

    name: str
    dice: Dice
    rows: list[Marks] = field(default_factory=list)

    @cached_property
    def difference(self) -> Difference:
        """Rows that shared their dice were lucky or unlucky together, so their interval allows for few seeds."""
        found = Difference.of([(row.cluster, fmean(row.before), fmean(row.after)) for row in self.rows])
        if self.dice != "shared":
            return found
        by_seed = defaultdict(list)
        for row in self.rows:
            for lap, was in enumerate(row.before):
                by_seed[lap].append(fmean(row.after) - was)
        ends = [*found.interval, *change_interval((lap, fmean(own)) for lap, own in by_seed.items())]
        return replace(found, interval=(min(ends), max(ends)))

    def has_dropped(self, risk: float) -> bool:
        """On these rows, by more than the dice explain. `risk` is the chance of a false alarm that is accepted."""
        if self.difference.after >= self.difference.before - 1e-12:
            return False
        if self.dice == "shared":
            return self.difference.interval[1] < 0
        moves = Counter(now - was for row in self.rows for was, now in zip(row.before, row.after, strict=False))
        return self.dice == "none" or chance_of_a_drop(moves[1], moves[-1]) <= risk


def regressions(scores: Sequence[PairedScore]) -> list[str]:
    """A sentence for each score that has dropped. They share the risk, so more fields give no more false alarms."""
    return [
        f"the {score.name} fell from {score.difference.before:.1%} to {score.difference.after:.1%}: of "
        f"{len(score.rows):,} rows, {score.difference.worse:,} got worse and {score.difference.better:,} better"
        for score in scores
        if score.has_dropped(_FALSE_ALARMS / len(scores))
    ]
