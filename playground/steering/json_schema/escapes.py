r"""Tells which tokens a schema's grammar allows only because a character may also be spelt as \u00e9 or \/."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.steering.distribution import Ids
from playground.steering.markup import escapes

_NEEDED = (r"\n", r"\"", r"\\")  # a string that can hold one of these has a backslash in any grammar
_OPTIONAL = re.compile(rb"\\(?:[u/]|\Z)")
_TAIL = 64  # characters


def needless_escapes(vocabulary: Vocabulary, accepts: Callable[[Tokens], bool], tokens: Tokens, allowed: Ids) -> Ids:
    """Those of the `allowed` tokens that begin an escape where the string needs none."""
    ids = allowed[_beginning_escapes(vocabulary)[allowed]]
    return ids[:0] if len(ids) and any(accepts(tokens + vocabulary.encode(each)) for each in _NEEDED) else ids


def ends_in_escape(text: str) -> bool:
    """An unfinished one, or the first half of a surrogate pair."""
    return any(seen is None for _, _, seen in escapes(text[-_TAIL:], 0))


@per_vocabulary
def _beginning_escapes(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    return np.array([bool(_OPTIONAL.search(piece)) for piece in vocabulary.pieces])
