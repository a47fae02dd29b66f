"""The tokens that a bias stands for, and how it is shared out among them."""

import codecs
import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.chat.markers import cut_at_specials
from playground.errors import PresetError
from playground.preset.rules import Bias, Shape
from playground.steering.context import Context
from playground.steering.distribution import Ids
from playground.steering.words import classify, spellings


class TokenSpelling(NamedTuple):
    """One way to write a bias's text, with the share of the bias that each token gets."""

    tokens: Tokens
    weights: list[float]
    starts_word: bool  # applies only where a word can begin
    whole: bool = False  # a weight is for its token and the weightless ones before it together: see outlook.py


def spell(rule: Bias, vocabulary: Vocabulary) -> list[TokenSpelling]:
    """The token sequences that a rule stands for. Its ids must be in the vocabulary."""
    if rule.ids is not None:
        return [TokenSpelling((token,), [1.0], False) for token in rule.ids]
    if rule.text is None:
        tokens = tuple(rule.sequence or ())
        return [TokenSpelling(tokens, _weights(tokens, sequence_shape(rule), vocabulary), False)]
    found = _known_cuts(vocabulary)(rule.text, exact=rule.exact)
    if rule.shape is None and rule.bias > 0:
        return [TokenSpelling(tokens, _word_ends(tokens, vocabulary), starts, whole=True) for tokens, starts in found]
    shape, whole = rule.shape or "last", rule.shape is None
    return [TokenSpelling(tokens, _weights(tokens, shape, vocabulary), starts, whole) for tokens, starts in found]


def sequence_shape(rule: Bias) -> Shape:
    """The shape of a bias on a `sequence`."""
    return rule.shape or ("flat" if rule.bias > 0 else "ramp")


def first_tokens(word: str, vocabulary: Vocabulary) -> list[int]:
    """The token that starts each spelling of a word."""
    cuts = (tokens for tokens, _ in _cuts(word, vocabulary, exact=False))
    return list(dict.fromkeys(tokens[_weights(tokens, "first", vocabulary).index(1.0)] for tokens in cuts))


def check_ids(field: str, ids: Sequence[int], vocabulary: Vocabulary) -> None:
    """Raises, naming `field`, for an id that the model does not have."""
    if max(ids, default=0) >= len(vocabulary):
        raise PresetError(
            field, f"id {max(ids)} is outside this model's vocabulary (0 to {len(vocabulary) - 1}). Use its own ids."
        )


@per_vocabulary
def _known_cuts(vocabulary: Vocabulary) -> Callable[..., list[tuple[Tokens, bool]]]:
    """A slider on one bias has the whole list compiled again."""
    return lru_cache(maxsize=256)(partial(_cuts, vocabulary=vocabulary))


def _cuts(text: str, vocabulary: Vocabulary, *, exact: bool) -> list[tuple[Tokens, bool]]:
    """The tokens of each spelling, and whether it applies only where a word can begin."""
    forms = {form: cut_at_specials(form, vocabulary) for form in ([text] if exact else spellings(text))}
    if not exact and (named := _names(cut_at_specials(text, vocabulary))):  # a name has one spelling, and no space
        forms = {form: parts for form, parts in forms.items() if _names(parts) == named and parts[0] != " "}
    cuts = [(_encode(parts, vocabulary), not exact and classify(form[0]).in_word) for form, parts in forms.items()]
    return [cut for cut in cuts if cut[0]]


def _names(parts: list[str | int]) -> list[int]:
    return [part for part in parts if isinstance(part, int)]


def _encode(parts: list[str | int], vocabulary: Vocabulary) -> Tokens:
    """A special token's name is that token. Nothing is written after an end token."""
    tokens: Tokens = ()
    for part in parts:
        tokens += vocabulary.encode(part) if isinstance(part, str) else (part,)
        if part in vocabulary.end_ids:
            break
    return tokens


def _weights(tokens: Tokens, shape: Shape, vocabulary: Vocabulary) -> list[float]:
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


def _word_ends(tokens: Tokens, vocabulary: Vocabulary) -> list[float]:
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


def finishing_tokens(vocabulary: Vocabulary, context: Context, path: Tokens) -> Ids | None:
    """The tokens that go on with the character in which `context` and then `path` end. None between characters.

    A bias against a character's last byte must not leave its first bytes stranded.
    """
    after = context.extend(path, vocabulary.decode(path)) if path else context
    return _finishers(vocabulary)(after.undecoded) if after.undecoded and not after.healed else None


@per_vocabulary
def _finishers(vocabulary: Vocabulary) -> Callable[[bytes], Ids]:
    tails = [(token, piece) for token, piece in enumerate(vocabulary.pieces) if b"\x80" <= piece < b"\xc0"]
    return lru_cache(maxsize=256)(partial(_fitting, tails))


def _fitting(tails: list[tuple[int, bytes]], begun: bytes) -> Ids:
    return np.array([token for token, piece in tails if _is_text(begun + piece)], dtype=np.int64)


def _is_text(data: bytes) -> bool:
    try:
        rest = data[codecs.utf_8_decode(data, "strict", False)[1] :]
    except UnicodeDecodeError:
        return False
    return rest < b"\xed\xa0" or rest >= b"\xee"  # Python refuses a surrogate only at its third byte
