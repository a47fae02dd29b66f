"""Temperature and the cuts that follow it. Those that transformers has give transformers' numbers."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from operator import neg
from typing import TYPE_CHECKING

import numpy as np

from playground.preset.sampling import Sampling
from playground.steering.distribution import Distribution, Ids, as_float32
from playground.steering.layers import Layer, Layers

if TYPE_CHECKING:
    from playground.steering.stage import Apply, Build, Setup, StepState

GREEDY = 1e-6  # a lower temperature would overflow float32, and picks the best token anyway


def cut(keep: Callable[[Distribution, float], Ids | int]) -> Build:
    """A stage from a function that gives the tokens that stay, or how many of the best do.

    The function has the name of its key in `Sampling`, and is given that key's value. At its default, the stage is off.
    """
    key = keep.__name__

    def build(setup: Setup) -> Apply | None:
        value = getattr(setup.settings.sampling, key)
        if value == Sampling.model_fields[key].default or setup.settings.sampling.temperature < GREEDY:
            return None
        return lambda layers, step: layers.keep(f"sampling.{key}", keep(layers.current, value))

    return build


def temperature(setup: Setup) -> Apply | None:
    """Before the cuts. At 0 it keeps the best token alone."""
    sampling = setup.settings.sampling
    if sampling.temperature < GREEDY:
        return lambda layers, step: layers.keep("sampling.temperature", 1)
    return None if sampling.temperature_last else _dividing(sampling.temperature)


def temperature_last(setup: Setup) -> Apply | None:
    """The temperature, where the preset wants it after the cuts."""
    sampling = setup.settings.sampling
    return _dividing(sampling.temperature) if sampling.temperature_last and sampling.temperature >= GREEDY else None


def top_n_sigma(distribution: Distribution, sigmas: float) -> Ids:
    """The deviation is that of the allowed tokens alone."""
    ids = distribution.allowed()
    logits = distribution.at(ids)
    sigma = logits.std(dtype=np.float64, ddof=1) if len(ids) > 1 else 0.0
    return np.compress(logits >= logits.max() - sigmas * sigma, ids)


def top_k(distribution: Distribution, count: float) -> int:
    """Tokens that tie with the last one stay."""
    logits = distribution.leaders(int(count)).logits
    return _at_least(logits, logits[min(int(count), len(logits)) - 1])


def top_p(distribution: Distribution, mass: float) -> int:
    """The fewest best tokens that hold `mass`."""
    for count in (1, 512, 4096, distribution.size):  # sort no more of the vocabulary than it takes
        _, logits, floor = distribution.leaders(count)
        normaliser = distribution.normaliser
        totals = list(accumulate([math.exp(logit - normaliser) for logit in logits]))
        if totals[-1] >= mass or floor == -math.inf:
            break
    return bisect_left(totals, mass) + 1


def min_p(distribution: Distribution, share: float) -> Ids | int:
    """The tokens with at least `share` of the best one's probability."""
    _, logits, floor = distribution.leaders()
    (bar,) = as_float32([logits[0] + math.log(share)])
    return _at_least(logits, bar) if bar > floor else np.flatnonzero(distribution.logits >= bar)


def typical_p(distribution: Distribution, mass: float) -> Ids:
    """The tokens whose surprise is nearest the entropy, up to `mass`."""
    ids = distribution.allowed()
    logprobs = distribution.logprobs(ids)
    distances = np.abs(logprobs + distribution.entropy)
    order = np.argsort(distances)
    last = min(int(np.searchsorted(np.cumsum(np.exp(logprobs[order])), mass)), len(ids) - 1)
    return np.compress(distances <= distances[order[last]], ids)


def xtc(setup: Setup) -> Apply | None:
    """Exclude top choices. As in its author's version, it stands aside rather than remove a line break or an end."""
    sampling, vocabulary = setup.settings.sampling, setup.vocabulary

    def apply(layers: Layers, step: StepState) -> None:
        if step.coin >= sampling.xtc_probability:
            return
        best = layers.current.top(math.ceil(min(1 / sampling.xtc_threshold, len(vocabulary))))
        doomed = best[layers.current.logprobs(best) >= math.log(sampling.xtc_threshold)][:-1]
        if not any(token in vocabulary.end_ids or vocabulary.pieces[token] == b"\n" for token in doomed.tolist()):
            layers.remove("sampling.xtc_probability", doomed)

    return apply if sampling.xtc_probability else None


def _dividing(by: float) -> Apply | None:
    def apply(layers: Layers, step: StepState) -> None:
        layers.layers.append(Layer("sampling.temperature", layers.current.divided(by)))

    return apply if by != 1 else None


def _at_least(falling: list[float], bar: float) -> int:
    return bisect_right(falling, -bar, key=neg)
