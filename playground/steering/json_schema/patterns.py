"""A schema's `pattern`, which is written for JavaScript, in the two regex engines that we have."""

from __future__ import annotations

import re

import regex
from llguidance import regex_to_lark

from playground.preset.patterns import compile_pattern

_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\(\?<?[=!]|.", re.DOTALL)  # an escape, a class, a look-around's start


def without_assertions(pattern: str) -> str:
    """Less its look-arounds and word boundaries, so it matches all that it did, and more."""
    kept, depth = [], 0  # inside a look-around
    for piece in _PIECE.findall(pattern):
        if depth or piece.startswith("(?"):
            depth += piece.startswith("(") - (piece == ")")
        elif piece not in (r"\b", r"\B"):
            kept.append(piece)
    return "".join(kept)


def for_checking(pattern: str) -> regex.Pattern[str]:
    r"""With `\d`, `\w` and `$` as the grammar reads them. Raises ValueError for one that is not a regex."""
    pieces = {"$": r"\Z", "[^]": r"[\s\S]"}
    return compile_pattern("(?V1)" + regex_to_lark("".join(pieces.get(p, p) for p in _PIECE.findall(pattern)), "dw"))
