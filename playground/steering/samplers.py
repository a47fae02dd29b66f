"""Temperature and the cuts that follow it. Those that transformers has give transformers' numbers."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from operator import neg

import numpy as np

from backends import Vocabulary
from playground.preset.sampling import Sampling
from playground.steering.distribution import Distribution, Ids, as_float32
from playground.steering.layers import Layer, Stages

GREEDY = 1e-6  # a lower temperature would overflow float32, and picks the best token anyway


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
    for count in (1, 512, 4096, distribution.size):  # sort no more of the vocabulary than it takes
        _, logits, floor = distribution.leaders(count)
        normaliser = distribution.normaliser
        totals = list(accumulate([math.exp(logit - normaliser) for logit in logits]))
        if totals[-1] >= mass or floor == -math.inf:
            break
    return bisect_left(totals, mass) + 1


def min_p(distribution: Distribution, share: float) -> Ids | int:
    _, logits, floor = distribution.leaders()
    (bar,) = as_float32([logits[0] + math.log(share)])
    return _at_least(logits, bar) if bar > floor else np.flatnonzero(distribution.logits >= bar)


def typical_p(distribution: Distribution, mass: float) -> Ids:
    ids = distribution.allowed()
    logprobs = distribution.logprobs(ids)
    distances = np.abs(logprobs + distribution.entropy)
    order = np.argsort(distances)
    last = min(int(np.searchsorted(np.cumsum(np.exp(logprobs[order])), mass)), len(ids) - 1)
    return np.compress(distances <= distances[order[last]], ids)


# Each gives the tokens that stay, or how many of the best do.
CUTS: dict[str, Callable[[Distribution, float], Ids | int]] = {
    cut.__name__: cut for cut in (top_n_sigma, top_k, top_p, min_p, typical_p)
}
_OFF = {key: Sampling.model_fields[key].default for key in CUTS}


def truncate(start: Distribution, sampling: Sampling, xtc_coin: float, vocabulary: Vocabulary) -> list[Layer]:
    """The sampling stages that follow `start`, which allows at least one token."""
    stages = Stages(Layer("", start))
    if sampling.temperature < GREEDY:
        stages.keep("sampling.temperature", 1)
        return stages.layers[1:]
    if not sampling.temperature_last:
        _apply_temperature(stages, sampling.temperature)
    for key, cut in CUTS.items():
        if (value := getattr(sampling, key)) != _OFF[key]:
            stages.keep(f"sampling.{key}", cut(stages.current, value))
    if xtc_coin < sampling.xtc_probability:
        _exclude_top_choices(stages, sampling.xtc_threshold, vocabulary)
    if sampling.temperature_last:
        _apply_temperature(stages, sampling.temperature)
    return stages.layers[1:]


def _at_least(falling: list[float], bar: float) -> int:
    return bisect_right(falling, -bar, key=neg)


def _apply_temperature(stages: Stages, temperature: float) -> None:
    if temperature != 1:
        stages.layers.append(Layer("sampling.temperature", stages.current.divided(temperature)))


def _exclude_top_choices(stages: Stages, threshold: float, vocabulary: Vocabulary) -> None:
    """XTC. As in its author's version, it stands aside rather than remove a line break or an end token."""
    best = stages.current.top(math.ceil(min(1 / threshold, len(vocabulary))))
    doomed = best[stages.current.logprobs(best) >= math.log(threshold)][:-1]
    if not any(token in vocabulary.end_ids or vocabulary.pieces[token] == b"\n" for token in doomed.tolist()):
        stages.remove("sampling.xtc_probability", doomed)
