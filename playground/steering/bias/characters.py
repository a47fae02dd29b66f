"""A bias against a character's last byte must not leave its first bytes stranded."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.steering.context import Context
from playground.steering.distribution import Ids


def finishing_tokens(vocabulary: Vocabulary, context: Context, path: Tokens) -> Ids | None:
    """The tokens that go on with the character in which `context` and then `path` end. None between characters."""
    after = context.extend(path, vocabulary.decode(path)) if path else context
    return _remembered(vocabulary)(after.undecoded) if after.undecoded and not after.healed else None


@per_vocabulary
def _remembered(vocabulary: Vocabulary) -> Callable[[bytes], Ids]:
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
