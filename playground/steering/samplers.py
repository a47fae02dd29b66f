"""The samplers. Each stage has the name of its key, and gives the numbers of transformers or llama.cpp."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from operator import neg

import numpy as np
from numpy.typing import NDArray

from playground.preset.sampling import Sampling
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers
from playground.steering.logits import as_float32
from playground.steering.stage import Apply, Build, Setup, StepState

GREEDY = 1e-6  # a lower temperature would overflow float32, and picks the best token anyway
ADAPTIVE = "sampling.adaptive_target"
_LOWEST = -1e30  # a logit that a later temperature cannot take past the end of float32


def cut(keep: Callable[[Distribution, float], Ids | int]) -> Build:
    """A stage from a function that gives the tokens that stay, or how many of the best do.

    The function has the name of its key in `Sampling`, and is given that key's value. At its default, the stage is off.
    """
    key = keep.__name__

    def build(setup: Setup) -> Apply | None:
        value = getattr(setup.settings.sampling, key)
        if value == Sampling.model_fields[key].default:
            return None
        return lambda layers, step: layers.keep(f"sampling.{key}", keep(layers.current, value))

    build.__name__ = key
    return build


def greedy(layers: Layers, step: StepState) -> None:
    """At temperature 0 it takes the place of every sampler."""
    layers.keep("sampling.temperature", 1)


def temperature(setup: Setup) -> Apply | None:
    """Divides the logits."""
    sampling = setup.settings.sampling
    if sampling.temperature == 1 or sampling.dynamic_temperature:
        return None
    return lambda layers, step: _divide(layers, "sampling.temperature", sampling.temperature)


def dynamic_temperature(setup: Setup) -> Apply | None:
    """Takes the temperature's place. It goes by the entropy of the tokens that are left, as a share of the greatest."""
    sampling, name = setup.settings.sampling, "sampling.dynamic_temperature"
    low = max(0.0, sampling.temperature - sampling.dynamic_temperature)
    high = sampling.temperature + sampling.dynamic_temperature

    def apply(layers: Layers, step: StepState) -> None:
        if (count := layers.current.count) > 1:
            share = min(1.0, layers.current.entropy / math.log(count))
            _divide(layers, name, low + (high - low) * share**sampling.dynamic_exponent)

    return apply if sampling.dynamic_temperature else None


def smoothing_factor(setup: Setup) -> Apply | None:
    """Quadratic sampling: a token's distance from the best logit is squared, and scaled by the factor."""
    sampling = setup.settings.sampling

    def apply(layers: Layers, step: StepState) -> None:
        if len(ids := layers.current.allowed()) > 1:
            logits = layers.current.at(ids).astype(np.float64)
            smoothed = logits.max() - sampling.smoothing_factor * (logits - logits.max()) ** 2
            _reshape(layers, "sampling.smoothing_factor", ids, np.maximum(smoothed, _LOWEST))

    return apply if sampling.smoothing_factor else None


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


def xtc_probability(setup: Setup) -> Apply | None:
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


@dataclass
class AdaptiveState:
    """Adaptive-p at one step."""

    mean: float | None = None  # of the earlier picks' probabilities: see `moved_mean`


def adaptive_target(setup: Setup) -> Apply | None:
    """Adaptive-p: a token's new logit depends only on how far its probability is from a moving target."""
    sampling = setup.settings.sampling

    def apply(layers: Layers, step: StepState) -> None:
        if (mean := step.of(AdaptiveState).mean) is None:
            mean = sampling.adaptive_target
        target = min(1.0, max(0.0, 2 * sampling.adaptive_target - mean))
        ids = layers.current.allowed()
        distances = np.abs(np.exp(layers.current.logprobs(ids)) - target) / 0.3
        _reshape(layers, ADAPTIVE, ids, 5 - 10 * distances**2 / (1 + distances))

    return apply if sampling.adaptive_target else None


def moved_mean(sampling: Sampling, mean: float | None, probability: float | None) -> float | None:
    """Adaptive-p's running mean, after a pick that had this probability. It is None until there has been one."""
    if probability is None:
        return mean
    before = sampling.adaptive_target if mean is None else mean
    return sampling.adaptive_decay * before + (1 - sampling.adaptive_decay) * probability


def _divide(layers: Layers, name: str, by: float) -> None:
    if by < GREEDY:
        layers.keep(name, 1)
    else:
        layers.add(name, layers.current.divided(by))


def _reshape(layers: Layers, name: str, ids: Ids, logits: NDArray[np.float64]) -> None:
    layers.add(name, layers.current.changed(ids, logits.astype(np.float32)))


def _at_least(falling: list[float], bar: float) -> int:
    return bisect_right(falling, -bar, key=neg)
