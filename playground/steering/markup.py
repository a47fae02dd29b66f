"""What is written and not seen: the backslash escapes of JSON's strings, and Markdown's marks."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Callable, Iterator
from functools import cache
from typing import TypeAlias

from playground.steering.words import MARKS, Char, classify

# From an offset of a text on: (start, end, what is seen there). That is None if more text could still change it.
Edits: TypeAlias = Callable[[str, int], Iterator[tuple[int, int, str | None]]]

_HEX = "[0-9a-fA-F]"
_HIGH, _LOW = rf"u[dD][89abAB]{_HEX}{{2}}", rf"u[dD][c-fC-F]{_HEX}{{2}}"  # the halves of a surrogate pair
_BEGUN = rf"(?:u{_HEX}{{0,3}})?\Z"
_SHORT = r"""["'\\/bfnrt]"""  # tools in Python's notation also escape an apostrophe
_ESCAPE = re.compile(rf"\\(?:{_HIGH}\\{_LOW}|(?P<begun>{_BEGUN}|{_HIGH}(?:\\{_BEGUN}|\Z))|u{_HEX}{{4}}|{_SHORT})")
_ESCAPABLE = frozenset(string.punctuation + "\n")  # in Markdown


def escapes(text: str, start: int) -> Iterator[tuple[int, int, str | None]]:
    """The `Edits` that decode a string. A backslash that begins no escape stays."""
    for found in _ESCAPE.finditer(text, start):
        if found["begun"] is not None:
            yield *found.span(), None
        else:
            yield *found.span(), "'" if found[0] == "\\'" else json.loads(f'"{found[0]}"')


def no_edits(text: str, start: int) -> Iterator[tuple[int, int, str | None]]:
    """The `Edits` that leave a text as it is."""
    return iter(())


def decoded(text: str) -> str:
    """The text with its escapes decoded, less an unfinished one at its end."""
    parts, read = list[str](), 0
    for start, end, seen in escapes(text, 0):
        parts += text[read:start], seen or ""
        read = end
    return "".join(parts) + text[read:]


def may_begin_word(before: str) -> bool:
    r"""Whether a word can begin after this text, as it is written or with its escapes decoded: `\n` ends a word."""
    if not (before and classify(before[-1]).in_word):
        return True
    last = next((seen for _, end, seen in escapes(before, 0) if end == len(before)), None)
    return last is not None and not classify(last).in_word


def may_hide(before: Char, marks: str, after: str) -> bool:
    """Whether Markdown can render a run of marks, or a backslash, as nothing.

    Whether it does depends on a closing mark that may be far off. A reader sees the phrase through a stray mark too.
    """
    if marks == "\\":
        return after in _ESCAPABLE
    if "`" in marks:
        return True
    following = classify(after)
    if marks == "~" or before.cased == " " == following.cased:  # "~5", "2 * 3" and a list's bullet
        return False
    return bool(marks.strip("_")) or not (before.in_word and following.in_word)  # snake_case


@cache
def markdown(spared: frozenset[str] = frozenset()) -> Edits:
    """The `Edits` that hide all marks but the `spared` ones, and the white space that a text begins with."""
    runs = [f"[{hidden}]+"] if (hidden := "".join(mark for mark in MARKS if mark not in spared)) else []
    markup = re.compile("|".join([r"\A\s+", *runs, *([] if "\\" in spared else [r"\\[\s\S]?"])]))

    def edits(text: str, start: int) -> Iterator[tuple[int, int, str | None]]:
        for found in markup.finditer(text, start):
            run, (first, end) = found[0], found.span()
            if run[0] == "\\" and len(run) == 2:
                if run[1] in _ESCAPABLE:
                    yield first, end, run[1]
            elif end == len(text):
                yield first, end, None
            elif run.isspace() or may_hide(classify(text[first - 1] if first else " "), run, text[end]):
                yield first, end, ""

    return edits
