"""What a step needs to know exactly."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from backends import Tokens
from playground.engine.decoders.dice import Noise
from playground.preset.schema import Steering
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers, StageKind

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
