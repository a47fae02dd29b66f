"""Penalties on what has been written: repetition, frequency, presence and DRY."""

from bisect import bisect_left
from functools import cache
from itertools import accumulate

import numpy as np

from backends import Tokens, Vocabulary
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.sampling import Sampling
from playground.steering.layers import Layers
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
    breakers = [text.encode() for text in set(sampling.dry_breakers)]

    @cache
    def is_breaker(token: int) -> bool:
        return any(each in setup.vocabulary.pieces[token] for each in breakers)

    def apply(layers: Layers, step: StepState) -> None:
        tokens = _window(step.context.tokens, sampling)
        runs = _repeated_runs(tokens, _unbroken(tokens, breakers, setup.vocabulary))
        runs = {
            token: run for token, run in runs.items() if run >= sampling.dry_allowed_length and not is_breaker(token)
        }
        if runs:
            ids, excess = np.array(list(runs)), np.array(list(runs.values())) - float(sampling.dry_allowed_length)
            amounts = np.minimum(sampling.dry_multiplier * sampling.dry_base**excess, MAX_MAGNITUDE)
            layers.set("sampling.dry_multiplier", ids, layers.current.at(ids) - amounts.astype(np.float32))

    return apply if sampling.dry_multiplier else None


def _window(tokens: Tokens, sampling: Sampling) -> Tokens:
    return tokens[-sampling.penalty_window :]  # 0 takes all


def _repeated_runs(tokens: Tokens, longest: int) -> dict[int, int]:
    """For each token that once followed the latest tokens, the most of them that it followed."""
    history = np.array(tokens)
    followers = np.arange(1, len(history))  # places whose preceding tokens equal the latest ones, so far
    runs: dict[int, int] = {}
    for length in range(1, longest + 1):
        followers = followers[followers >= length]
        followers = followers[history[followers - length] == history[-length]]
        if not len(followers):
            break
        runs.update(dict.fromkeys(history[followers].tolist(), length))
    return runs


def _unbroken(tokens: Tokens, breakers: list[bytes], vocabulary: Vocabulary) -> int:
    """How many of the latest tokens come after every breaker, up to the longest run."""
    pieces = [vocabulary.pieces[token] for token in tokens[-_LONGEST_RUN - max(map(len, breakers), default=0) :]]
    text = b"".join(pieces)
    end = max((start + len(each) for each in breakers if (start := text.rfind(each)) >= 0), default=0)
    starts = list(accumulate(map(len, pieces[:-1]), initial=0))
    return min(_LONGEST_RUN, len(pieces) - bisect_left(starts, end))
