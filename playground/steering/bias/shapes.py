"""How a bias is shared out among the tokens of a phrase."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.preset.rules import Shape


def token_weights(tokens: Tokens, shape: Shape, vocabulary: Vocabulary) -> list[float]:
    """A weight from 0 to 1 for each token."""
    if shape == "flat":
        return [1.0] * len(tokens)
    weights = [0.0] * len(tokens)
    if shape == "last":
        weights[-1] = 1.0
        return weights

    ends = list(accumulate(len(vocabulary.pieces[token]) for token in tokens))
    words = list(re.finditer(rb"\S+", vocabulary.decode(tokens)))
    # A word starts at the token that holds its first letter: a lone space before it leads to every other word too.
    starts = [bisect_right(ends, word.start()) for word in words] or [0]
    if shape == "first" or len(words) < 2:
        weights[starts[0]] = 1.0
        return weights
    sizes = [_rarity(word[0], vocabulary) if shape == "rarity" else 1.0 for word in words[:-1]]
    whole = sum(sizes)
    for start, matched in zip(starts[1:], accumulate(sizes), strict=True):
        weights[start] = min(1.0, matched / whole)
    return weights


def word_ends(tokens: Tokens, vocabulary: Vocabulary) -> list[float]:
    """1 for each token that ends a word or the whole text, and 0 for the others."""
    ends = list(accumulate(len(vocabulary.pieces[token]) for token in tokens))
    lasts = {bisect_left(ends, word.end()) for word in re.finditer(rb"\S+", vocabulary.decode(tokens))}
    return [float(place in lasts or place == len(tokens) - 1) for place in range(len(tokens))]


def _rarity(word: bytes, vocabulary: Vocabulary) -> float:
    """Roughly the word's surprise, by Zipf's law: tokenizers number their merged pieces from common to rare."""
    tokens = vocabulary.encode(" " + word.decode(errors="ignore").lower())
    merged = _merged_ids(vocabulary)
    return sum(math.log(2 + bisect_left(merged, token)) for token in tokens) or 1.0


@per_vocabulary
def _merged_ids(vocabulary: Vocabulary) -> list[int]:
    return sorted(token for piece, token in vocabulary.plain_ids.items() if len(piece) > 1)
