"""How large a regex becomes. `regex` writes repeats out in full, so (a{1000}){1000} would take gigabytes."""

from __future__ import annotations

import re
from collections.abc import Callable

_HUGE = 1e18
_PART = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{\s*+(\d++)[\d,\s]*+\}|.")
# Comments, the verbose flag and sets inside sets all hide which brackets pair up.
_HIDES_BRACKETS = re.compile(r"\(\?#|\(\?[a-zA-Z0-9]{0,20}(?:x|V1)|\[:")
_REPEAT = re.compile(r"\+|\{((?:[\d\s]|#.*+)*+)")


def written_out_size(source: str) -> float:
    """Its length with each `{n}` written out."""
    return _size(source, 0, lambda part: max(1.0, float(part[1])) if part[1] else 1 if part[0].isspace() else None)


def compiled_size(source: str) -> float:
    """An upper estimate of its parts, of up to 300 bytes each. A repeat adds a copy, so each nested `+` doubles it."""
    if not _HIDES_BRACKETS.search(source):
        return _size(source, 1, lambda part: float(part[1]) + 1 if part[1] else 2 if part[0] == "+" else None)
    size, done = 0.0, 0
    for repeat in _REPEAT.finditer(source):
        size, done = size + repeat.end() - done, repeat.end()
        count = 1 if repeat[0] == "+" else float(re.sub(r"\D", "", repeat[1]) or 0)
        before = source[repeat.start() - 1]
        size = min(_HUGE, size * (count + 1) if before == ")" or before.isspace() else size + count)
    return size + len(source) - done


def _size(source: str, brackets: float, copies: Callable[[re.Match[str]], float | None]) -> float:
    """`brackets` is an empty group's size. `copies` gives a repeat's copies of the item before it, or else None."""
    groups = [[0.0]]  # for each open one, the sizes of its items
    for part in _PART.finditer(source):
        if (count := copies(part)) is not None:
            groups[-1][-1] = min(_HUGE, groups[-1][-1] * min(_HUGE, count))
        elif part[0] == "(":
            groups.append([brackets])
        elif part[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        else:
            groups[-1].append(1.0)
    return sum(map(sum, groups))
