"""The tokens that a bias stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from backends import Tokens, Vocabulary
from playground.errors import PresetError
from playground.preset.rules import Bias
from playground.steering.bias.shapes import token_weights
from playground.steering.words import classify, spellings


class Spelling(NamedTuple):
    """One way to write a bias's text, with the share of the bias that each token gets."""

    tokens: Tokens
    weights: list[float]
    starts_word: bool  # applies only where a word can begin


def spell(rule: Bias, vocabulary: Vocabulary) -> list[Spelling]:
    """The token sequences that a rule stands for. Its ids must be in the vocabulary."""
    if rule.ids is not None:
        return [Spelling((token,), [1.0], False) for token in rule.ids]
    if rule.text is None:
        found = [(tuple(rule.sequence or ()), False)]
    elif rule.exact:
        found = [(vocabulary.encode(rule.text), False)]
    else:
        found = [(vocabulary.encode(text), classify(text[0]).in_word) for text in spellings(rule.text)]
    shape = rule.shape or ("flat" if rule.bias > 0 else "ramp")
    return [Spelling(tokens, token_weights(tokens, shape, vocabulary), starts) for tokens, starts in found if tokens]


def first_tokens(word: str, vocabulary: Vocabulary) -> list[int]:
    """The token that starts each spelling of a word."""
    cuts = filter(None, map(vocabulary.encode, spellings(word)))
    return list(dict.fromkeys(tokens[token_weights(tokens, "first", vocabulary).index(1.0)] for tokens in cuts))


def check_ids(field: str, ids: Sequence[int], vocabulary: Vocabulary) -> None:
    """Raises, naming `field`, for an id that the model does not have."""
    if max(ids, default=0) >= len(vocabulary):
        raise PresetError(
            field, f"id {max(ids)} is outside this model's vocabulary (0 to {len(vocabulary) - 1}). Use its own ids."
        )
