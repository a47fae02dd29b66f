"""Measures a grammar before llguidance sees it.

llguidance follows references by recursion, in native code, so a long chain of them overflows the stack and ends the
process. It also writes terminals out in full. Its own limits cover the rest, such as groups nested in a regex.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from playground.steering.grammar_limits.lark_grammars import check_lark
from playground.steering.grammar_limits.schemas import check_schema

__all__ = ["check_schema", "check_source"]


def check_source(place: str, source: Mapping[str, Any]) -> None:
    """Raises, naming `place`, for a grammar in llguidance's own format that is past a limit."""
    if source.get("json_schema") is not None:
        check_schema(place, source["json_schema"])
    else:
        check_lark(place, source["lark_grammar"])
