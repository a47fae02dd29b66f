"""What is written and not seen: the backslash escapes of JSON's strings, and Markdown's marks."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from playground.steering.words import MARKS, Char, classify

# From an offset of a text on: (start, end, what is seen there). That is None if more text could still change it.
Edits: TypeAlias = Callable[[str, int], Iterator[tuple[int, int, str | None]]]

_HEX = "[0-9a-fA-F]"
_HIGH, _LOW = rf"u[dD][89abAB]{_HEX}{{2}}", rf"u[dD][c-fC-F]{_HEX}{{2}}"  # the halves of a surrogate pair
_BEGUN = rf"(?:u{_HEX}{{0,3}})?\Z"
_SHORT = r"""["'\\/bfnrt]"""  # tools in Python's notation also escape an apostrophe
_ESCAPE = re.compile(rf"\\(?:{_HIGH}\\{_LOW}|(?P<begun>{_BEGUN}|{_HIGH}(?:\\{_BEGUN}|\Z))|u{_HEX}{{4}}|{_SHORT})")
_ESCAPABLE = frozenset(string.punctuation + "\n")  # in Markdown
_NEWER = 512  # characters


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


class _Shift(NamedTuple):
    """An edit that a view has made. They are linked, so that the views of many steps share them."""

    earlier: _Shift | None
    seen_start: int
    seen_end: int
    written_end: int


@dataclass(frozen=True, slots=True)
class View:
    """A text as its reader sees it. It only grows: markup at its end is left unread until its meaning is known."""

    edits: Edits
    read: int = 0  # characters of the written text
    older: str = ""  # the start of `text`. It changes seldom, so that the views of many steps share it
    newer: str = ""
    latest: _Shift | None = None

    @property
    def text(self) -> str:
        return self.older + self.newer

    def advance(self, written: str) -> View:
        older, newer, read, latest, stop = self.older, self.newer, self.read, self.latest, len(written)
        for start, end, seen in self.edits(written, read):
            if seen is None:
                stop = start
                break
            newer += written[read:start] + seen
            length, read = len(older) + len(newer), end
            latest = _Shift(latest, length - len(seen), length, end)
        newer += written[read:stop]
        if len(newer) > _NEWER:
            older, newer = older + newer, ""
        return View(self.edits, stop, older, newer, latest)

    def is_same_as(self, written: str) -> bool:
        return self.latest is None and self.read == len(written)

    def start_of(self, offset: int) -> int:
        """Where the character at this offset of the view was written."""
        shift = self._last(lambda each: each.seen_end <= offset)
        return offset - shift.seen_end + shift.written_end

    def end_of(self, offset: int) -> int:
        """Where the character before this offset of the view ends in the written text."""
        shift = self._last(lambda each: each.seen_start < offset)
        return offset - shift.seen_end + shift.written_end

    def place_of(self, offset: int) -> int:
        """An offset of the written text, as one of the view."""
        shift = self._last(lambda each: each.written_end <= offset)
        return min(offset, self.read) - shift.written_end + shift.seen_end

    def _last(self, fits: Callable[[_Shift], bool]) -> _Shift:
        shift = self.latest
        while shift and not fits(shift):
            shift = shift.earlier
        return shift or _Shift(None, 0, 0, 0)
