"""A draw from a distribution of which a server has reported only part, and what it needs to know exactly."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from backends import Tokens
from playground.engine.decoders.dice import Noise
from playground.engine.partial_rows.estimate import Unreported
from playground.preset.sampling import Sampling
from playground.preset.schema import Steering
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers, StageKind
from playground.steering.samplers import GREEDY

_CONTENDERS = 128  # the likeliest winners, for when all that could win are too many to ask for
NAMED = 1024  # tokens in a group that is asked for by name; a larger one takes a longer list
UNSEEN: StageKind = "unseen"  # the stage that rules out what a server would not report


@dataclass(frozen=True)
class Demands:
    """A step's rules, trace and draw, as far as they decide which tokens a server must report."""

    settings: Steering
    top_k: int  # of the trace
    watched: Sequence[int]
    required: Tokens
    noise: Noise | None  # None if no token is drawn
    picks: int  # how many of the best noisy tokens will be taken
    sample: Callable[[Distribution], Layers] | None  # None if the samplers do not act
    samples_from_all: bool


def evidence_depth(settings: Steering) -> int:
    """How many of the model's best tokens the conditional biases look at."""
    conditions = (rule.when for rule in settings.biases if rule.enabled and rule.when)
    return max((when.top_k for when in conditions if when.candidates or when.unless), default=0)


def in_sight(layers: Layers, earlier: Distribution, demands: Demands) -> Distribution:
    """An earlier stage's distribution, less the tokens that could win its draw only on an estimate."""
    ids = PartialDraw(layers, demands).eligible(earlier)
    return earlier.keeping(ids) if ids is not None and len(ids) else earlier


class PartialDraw:
    """Tells which unreported tokens could change one draw."""

    def __init__(self, layers: Layers, demands: Demands) -> None:
        assert demands.noise is not None
        self.unreported, self.noise, self.picks = Unreported(layers), demands.noise, demands.picks
        self.sampling = demands.settings.sampling if demands.sample else Sampling()
        self.sample = demands.sample or Layers
        self.samples_from_all = bool(demands.sample) and demands.samples_from_all

    def doubts(self, steered: Distribution) -> Iterator[Ids]:
        """Groups of tokens whose real logits could change the picks."""
        sampling, unknown = self.sampling, self.unreported.mask
        if sampling.temperature < GREEDY:
            best = steered.top(self.picks)
            yield self.unreported.reaching(steered, best)
            yield steered.top(_CONTENDERS) if unknown[best].any() else best
            return
        if self.samples_from_all or self._turns_on_the_tail(steered):
            yield steered.allowed()
        if len(beyond := self._near_the_cut(steered)):
            yield beyond  # which tokens take part comes before which of them wins
            return
        # At its highest possible logit, an unknown token may beat the known ones. Failing that, at its estimate.
        final = self.sample(steered).current
        hopeful = Distribution(
            np.where(unknown, final.logits + self.unreported.slack / sampling.temperature, final.logits)
        )
        for distribution, limit in ((hopeful, NAMED + 1), (final, _CONTENDERS)):
            ranked = np.array(self.noise.ranked(distribution, limit + self.picks))
            yield ranked[np.cumsum(~unknown[ranked]) < self.picks]

    def eligible(self, steered: Distribution) -> Ids | None:
        """The tokens to draw from when the server would say no more. None if all may take part."""
        unknown = self.unreported.mask
        known = np.flatnonzero(~unknown & (steered.logits > -np.inf))
        if self.sampling.temperature < GREEDY:
            return known if unknown[steered.top(self.picks)].any() else None
        if len(beyond := self._near_the_cut(steered)):  # a token that was asked for by name has no known rank
            ranked = known[steered.at(known) >= steered.at(beyond).max() + self.unreported.slack - 1e-4]
            return ranked if len(ranked) else known
        return known if unknown[self.noise.ranked(self.sample(steered).current, self.picks)].any() else None

    def _near_the_cut(self, steered: Distribution) -> Ids:
        """The unknown tokens that could survive the cuts."""
        sampled = self.sample(steered)
        cut = any(layer.removes_only and layer.name != "sampling.xtc_probability" for layer in sampled.layers)
        return self.unreported.reaching(steered, sampled.current.allowed()) if cut else np.empty(0, dtype=np.int64)

    def _turns_on_the_tail(self, steered: Distribution) -> bool:
        """Top-p and XTC go by probabilities, which after a temperature depend on how the unseen mass is shared out.

        The estimate spreads it evenly. The other extreme packs it into as few tokens as it can.
        """
        if self.sampling.top_p == 1 and not self.sampling.xtc_probability:
            return False
        ids, slack = np.flatnonzero(self.unreported.mask), self.unreported.slack
        packed = steered.logits.copy()
        packed[ids] = -np.inf
        few = ids[:: max(1, int(math.exp(min(slack, 20))))]
        packed[few] = steered.logits[few] + slack
        if not (packed > -np.inf).any():
            return True
        picks = [self.noise.ranked(self.sample(each).current, self.picks) for each in (steered, Distribution(packed))]
        return picks[0] != picks[1]
