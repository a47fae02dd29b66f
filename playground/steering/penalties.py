"""Penalties on what has been written: repetition, frequency, presence and DRY."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.sampling import Sampling
from playground.steering.context import Context
from playground.steering.layers import Stages

_LONGEST_RUN = 50  # where DRY's author stops counting


def penalise(stages: Stages, context: Context, sampling: Sampling, vocabulary: Vocabulary) -> None:
    window = slice(-sampling.penalty_window, None)  # 0 takes all
    if sampling.repetition_penalty != 1:
        ids = np.unique(context.tokens[window])
        logits, penalty = stages.current.at(ids), np.float32(sampling.repetition_penalty)
        stages.set("sampling.repetition_penalty", ids, np.where(logits < 0, logits * penalty, logits / penalty))
    if (sampling.frequency_penalty or sampling.presence_penalty) and context.reply:
        ids, counts = np.unique(context.reply[window], return_counts=True)
        frequency = (sampling.frequency_penalty * counts).astype(np.float32)
        stages.set("sampling.frequency_penalty", ids, stages.current.at(ids) - frequency)
        stages.set("sampling.presence_penalty", ids, stages.current.at(ids) - np.float32(sampling.presence_penalty))
    if sampling.dry_multiplier:
        runs = _repeated_runs(context.tokens[window], _breakers(vocabulary)(tuple(sampling.dry_breakers)))
        runs = {token: length for token, length in runs.items() if length >= sampling.dry_allowed_length}
        if runs:
            ids, excess = np.array(list(runs)), np.array(list(runs.values())) - float(sampling.dry_allowed_length)
            amounts = np.minimum(sampling.dry_multiplier * sampling.dry_base**excess, MAX_MAGNITUDE)
            stages.set("sampling.dry_multiplier", ids, stages.current.at(ids) - amounts.astype(np.float32))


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
    for text in texts:
        wanted = text.encode()
        holders = [token for token, piece in enumerate(vocabulary.pieces) if wanted in piece]
        ids.update(holders or vocabulary.encode(text)[-1:])
    return frozenset(ids)
