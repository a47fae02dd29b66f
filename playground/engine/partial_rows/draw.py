"""A draw from a distribution of which a server has reported only part."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from playground.engine.decoders.dice import Noise
from playground.engine.partial_rows.requests import NAMED, reaching
from playground.preset.sampling import Sampling
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layer, Stages
from playground.steering.samplers import CUTS, GREEDY

_CONTENDERS = 128  # the likeliest winners, for when all that could win are too many to ask for


@dataclass(frozen=True)
class PartialDraw:
    stages: Stages
    noise: Noise
    sampling: Sampling
    sample: Callable[[Distribution], tuple[list[Layer], Distribution]]  # the sampling stages, and the last of them
    picks: int  # how many of the best noisy tokens will be taken

    def doubts(self, steered: Distribution) -> Iterator[Ids]:
        """Groups of tokens whose real logits could change the picks."""
        sampling, unknown = self.sampling, self.stages.unknown
        if sampling.temperature < GREEDY:
            best = steered.top(self.picks)
            yield reaching(self.stages, steered, best)
            yield steered.top(_CONTENDERS) if unknown[best].any() else best
            return
        if sampling.top_n_sigma or sampling.typical_p < 1 or self._turns_on_the_tail(steered):
            yield steered.allowed()
        if len(beyond := self._near_the_cut(steered)):
            yield beyond  # which tokens take part comes before which of them wins
            return
        # At its highest possible logit, an unknown token may beat the known ones. Failing that, at its estimate.
        final = self.sample(steered)[1]
        hopeful = Distribution(np.where(unknown, final.logits + self.stages.slack / sampling.temperature, final.logits))
        for distribution, limit in ((hopeful, NAMED + 1), (final, _CONTENDERS)):
            ranked = np.array(self.noise.ranked(distribution, limit + self.picks))
            yield ranked[np.cumsum(~unknown[ranked]) < self.picks]

    def in_sight(self, steered: Distribution) -> Ids | None:
        """The tokens to draw from when the server would say no more. None if all may take part."""
        unknown = self.stages.unknown
        known = np.flatnonzero(~unknown & (steered.logits > -np.inf))
        if self.sampling.temperature < GREEDY:
            return known if unknown[steered.top(self.picks)].any() else None
        if len(beyond := self._near_the_cut(steered)):  # a token that was asked for by name has no known rank
            ranked = known[steered.at(known) >= steered.at(beyond).max() + self.stages.slack - 1e-4]
            return ranked if len(ranked) else known
        return known if unknown[self.noise.ranked(self.sample(steered)[1], self.picks)].any() else None

    def _near_the_cut(self, steered: Distribution) -> Ids:
        """The unknown tokens that could survive the cuts."""
        layers, final = self.sample(steered)
        cut = any(layer.name.removeprefix("sampling.") in CUTS for layer in layers)
        return reaching(self.stages, steered, final.allowed()) if cut else np.empty(0, dtype=np.int64)

    def _turns_on_the_tail(self, steered: Distribution) -> bool:
        """Top-p and XTC go by probabilities, which after a temperature depend on how the unseen mass is shared out.

        The estimate spreads it evenly. The other extreme packs it into as few tokens as it can.
        """
        if self.sampling.top_p == 1 and not self.sampling.xtc_probability:
            return False
        ids, slack = np.flatnonzero(self.stages.unknown), self.stages.slack
        packed = steered.logits.copy()
        packed[ids] = -np.inf
        few = ids[:: max(1, int(math.exp(min(slack, 20))))]
        packed[few] = steered.logits[few] + slack
        if not (packed > -np.inf).any():
            return True
        picks = [self.noise.ranked(self.sample(each)[1], self.picks) for each in (steered, Distribution(packed))]
        return picks[0] != picks[1]
