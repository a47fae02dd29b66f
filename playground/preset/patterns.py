"""Users' regular expressions: checked when the preset is read, and run under a time-out."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]  # no public call gives a pattern's width

import regex

from playground.errors import PresetError

TIMEOUT = 1.0  # seconds for one search
_MAX_UNROLLED = 100_000  # `regex` writes counted repeats out in full, so (a{1000}){1000} would take gigabytes


@lru_cache(maxsize=4096)
def compile_pattern(source: str) -> regex.Pattern[str]:
    """Raises ValueError, with the cause and the place."""
    if len(source) > _MAX_UNROLLED:
        raise ValueError(f"the regex is over the limit of {_MAX_UNROLLED:,} characters. Split it into several rules.")
    if _unrolled_size(source) > _MAX_UNROLLED:
        raise ValueError(f"its counted repeats multiply to over the limit of {_MAX_UNROLLED:,}. Use + or *.")
    try:
        pattern = regex.compile(source)
    except (regex.error, RecursionError, OverflowError, KeyError) as error:
        raise ValueError(f"not a valid regex: {error}. Put a backslash before a sign that means itself.") from error
    if pattern.flags & regex.REVERSE:
        raise ValueError("a regex cannot search backwards here. Remove the (?r) flag.")
    return pattern


def matches_only_empty(source: str) -> bool:
    """Whether the regex can match no character at all, as with `^$`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(_parser.parse(source).getwidth()[1] == 0)
    except (re.error, OverflowError, RecursionError):
        return False  # syntax that only `regex` has, such as \p{L}


@contextmanager
def timed(field: str) -> Iterator[None]:
    """Turns the time-out of a search into an error that names its rule."""
    try:
        yield
    except TimeoutError as error:
        raise PresetError(
            field, f"the regex ran past the time limit of {TIMEOUT:g} s. Remove nested repeats such as (a+)+."
        ) from error


def _unrolled_size(source: str) -> float:
    """An upper estimate of the pattern's size with each `{n}` written out."""
    sizes = [[0.0]]  # one list of item sizes for each open group
    for part in re.finditer(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{\s*+(\d++)[\d,\s]*+\}|.", source):
        if part[1]:
            sizes[-1][-1] *= max(1.0, float(part[1]))
        elif part[0] == "(":
            sizes.append([0.0])
        elif part[0] == ")" and len(sizes) > 1:
            group = sum(sizes.pop())
            sizes[-1].append(group)
        elif not part[0].isspace():
            sizes[-1].append(1.0)
    total = sum(map(sum, sizes))
    return math.inf if math.isnan(total) else total
