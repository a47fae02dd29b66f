"""The limits that Lark grammars and JSON Schemas share."""

from __future__ import annotations

from playground.errors import PresetError
from playground.preset.limits import MAX_GRAMMAR_DEPTH, MAX_OPTIONAL_PARTS


def check_depth(place: str, depth: int) -> int:
    """Returns the depth, unless it is past the limit."""
    if depth > MAX_GRAMMAR_DEPTH:
        raise PresetError(
            place,
            f"with its references followed, it is nested over the limit of {MAX_GRAMMAR_DEPTH} levels. "
            "Shorten the chain of parts that refer to one another.",
        )
    return depth


def check_optional_parts(place: str, count: int) -> None:
    """Each one costs llguidance's lexer about 10 kB before its own limit applies."""
    if count > MAX_OPTIONAL_PARTS:
        raise PresetError(
            place, f"a regex or rule has more ? and * operators than the limit of {MAX_OPTIONAL_PARTS:,}. Simplify it."
        )
