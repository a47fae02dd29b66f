"""Penalties on what has been written: repetition, frequency, presence and DRY."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.sampling import Sampling
from playground.steering.layers import Layers

if TYPE_CHECKING:
    from playground.steering.stage import Apply, Setup, StepState

_LONGEST_RUN = 50  # where DRY's author stops counting


def repetition_penalty(setup: Setup) -> Apply | None:
    """As in transformers, it counts the prompt too."""
    sampling = setup.settings.sampling
    penalty = np.float32(sampling.repetition_penalty)

    def apply(layers: Layers, step: StepState) -> None:
        ids = np.unique(_window(step.context.tokens, sampling))
        logits = layers.current.at(ids)
        layers.set("sampling.repetition_penalty", ids, np.where(logits < 0, logits * penalty, logits / penalty))

    return apply if sampling.repetition_penalty != 1 else None


def frequency_and_presence(setup: Setup) -> Apply | None:
    """As OpenAI's, they count only the reply."""
    sampling = setup.settings.sampling

    def apply(layers: Layers, step: StepState) -> None:
        if reply := _window(step.context.reply, sampling):
            ids, counts = np.unique(reply, return_counts=True)
            frequency = (sampling.frequency_penalty * counts).astype(np.float32)
            layers.set("sampling.frequency_penalty", ids, layers.current.at(ids) - frequency)
            layers.set("sampling.presence_penalty", ids, layers.current.at(ids) - np.float32(sampling.presence_penalty))

    return apply if sampling.frequency_penalty or sampling.presence_penalty else None


def dry(setup: Setup) -> Apply | None:
    """Penalises a token that would extend a repeated run, more steeply the longer the run is."""
    sampling = setup.settings.sampling

    def apply(layers: Layers, step: StepState) -> None:
        breakers = _breakers(setup.vocabulary)(tuple(sampling.dry_breakers))
        runs = _repeated_runs(_window(step.context.tokens, sampling), breakers)
        runs = {token: length for token, length in runs.items() if length >= sampling.dry_allowed_length}
        if runs:
            ids, excess = np.array(list(runs)), np.array(list(runs.values())) - float(sampling.dry_allowed_length)
            amounts = np.minimum(sampling.dry_multiplier * sampling.dry_base**excess, MAX_MAGNITUDE)
            layers.set("sampling.dry_multiplier", ids, layers.current.at(ids) - amounts.astype(np.float32))

    return apply if sampling.dry_multiplier else None


def _window(tokens: Tokens, sampling: Sampling) -> Tokens:
    return tokens[-sampling.penalty_window :]  # 0 takes all


def _repeated_runs(tokens: Tokens, breakers: frozenset[int]) -> dict[int, int]:
    """For each token that once followed the latest tokens, the most of them that it followed."""
    history = np.array(tokens)
    followers = np.arange(1, len(history))  # places whose preceding tokens equal the latest ones, so far
    runs: dict[int, int] = {}
    for length in range(1, min(_LONGEST_RUN, len(history)) + 1):
        followers = followers[followers >= length]
        followers = followers[history[followers - length] == history[-length]]
        if tokens[-length] in breakers or not len(followers):
            break
        runs.update(dict.fromkeys(set(history[followers].tolist()) - breakers, length))
    return runs


@per_vocabulary
def _breakers(vocabulary: Vocabulary) -> Callable[[tuple[str, ...]], frozenset[int]]:
    return lru_cache(maxsize=4)(partial(_find_breakers, vocabulary))


def _find_breakers(vocabulary: Vocabulary, texts: tuple[str, ...]) -> frozenset[int]:
    """Every token that holds a breaker. One that no token holds counts by its last token."""
    ids: set[int] = set()
    joined = b"".join(vocabulary.pieces)
    ends = list(accumulate(map(len, vocabulary.pieces)))
    for text in set(texts):
        ids.update(list(_holders(text.encode(), joined, ends)) or vocabulary.encode(text)[-1:])
    return frozenset(ids)


def _holders(wanted: bytes, joined: bytes, ends: list[int]) -> Iterator[int]:
    """`joined` is all the pieces, and `ends` says where each one ends in it."""
    start = 0
    while (start := joined.find(wanted, start)) >= 0:
        token = bisect_right(ends, start)
        if start + len(wanted) <= ends[token]:
            yield token
        start = ends[token]
