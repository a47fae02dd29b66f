"""The candidates at one place, and what the samplers and the dice make of them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from playground.engine.decoders.dice import Noise
from playground.preset.schema import Steering
from playground.runs.step import Source
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.logits import ROUNDING
from playground.steering.pipeline import Pipeline
from playground.steering.samplers import GREEDY
from playground.steering.stage import StepState


@dataclass(frozen=True)
class Weighing:
    """`layers` are those of every stage but the samplers."""

    source: Source
    state: StepState
    layers: Layers
    settings: Steering
    pipeline: Pipeline
    noise: Noise | None  # the dice, where a token is drawn or forced
    other: Distribution | None  # of the model that this side's is compared with
    _sampled: dict[Distribution, Layers] = field(default_factory=dict, init=False, repr=False, compare=False)

    def sample(self, steered: Distribution) -> Layers:
        """A distribution after the rules, and then after each sampler."""
        if steered in self._sampled:
            return self._sampled[steered]
        sampled = self.pipeline.sample(steered, self.state) if self.source == "drawn" else Layers(steered)
        if steered in (self.layers.current, self.layers.model):  # these are asked for again and again
            self._sampled[steered] = sampled
        return sampled

    def bar(self) -> float:
        """A logit under which no token passes the samplers, after the rules. It is -inf if none is known."""
        sampling, cut = self.settings.sampling, self.pipeline.first_cut
        if self.source != "drawn" or not (cut or sampling.temperature < GREEDY):
            return -math.inf
        rank = sampling.top_k if cut == "top_k" else 1
        logits = self.layers.current.leaders(rank).logits
        return logits[rank - 1] - self.pipeline.cut_gap - ROUNDING if len(logits) >= rank else -math.inf

    def draw(self, steered: Distribution) -> int:
        assert self.noise is not None
        return self.noise.draw(self.sample(steered).current)

    def ranked(self, count: int) -> list[int]:
        """What would be drawn first, second, and so on."""
        assert self.noise is not None
        if self.settings.sampling.temperature < GREEDY:
            return list(self.layers.current.top(count).tolist())
        return self.noise.ranked(self.pipeline.sample(self.layers.current, self.state).current, count)
