"""A text as its reader sees it: with escapes decoded, or with Markdown's emphasis marks hidden.

Whether a reply will be parsed or rendered is seldom known, so a matcher reads it both as written and as seen.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from playground.steering.ban.match import Given, Match, Matcher
from playground.steering.markup import Edits

_M = TypeVar("_M", bound=Matcher)
_NEWER = 512  # characters
_LEAD_IN = 1000  # characters before the reply that a view rewrites, as a match may begin there


class _Shift(NamedTuple):
    """An edit that a view has made. They are linked, so that the views of many steps share them."""

    earlier: _Shift | None
    seen_start: int
    seen_end: int
    written_end: int


@dataclass(frozen=True, slots=True)
class View:
    """It only grows: markup at the end of the written text is left unread until it is known what it means."""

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


@dataclass(frozen=True, slots=True)
class BothWays(Generic[_M]):
    """The `Matcher` that runs another on a text and on a view of it. They are one state until the two differ."""

    written: _M
    view: View
    seen: _M
    as_written: frozenset[int] | None = None  # the only rules for which `written` counts, where the view is certain

    @classmethod
    def start(cls, edits: Edits, build: Callable[[Given], _M], given: Given) -> BothWays[_M]:
        since = max(0, given.reply - _LEAD_IN)
        view, written = View(edits, since, given.text[:since]).advance(given.text), build(given)
        if view.is_same_as(given.text):
            return cls(written, view, written)
        seen = given._replace(text=view.text, reply=view.place_of(given.reply), answer=view.place_of(given.answer))
        return cls(written, view, build(seen))

    @property
    def matches(self) -> tuple[Match, ...]:
        return self._joined(self.written.matches, self.seen.matches)

    @property
    def waiting(self) -> tuple[Match, ...]:
        return self._joined(self.written.waiting, self.seen.waiting)

    @property
    def reach(self) -> int:
        reach = self.written.reach
        return reach if self.seen is self.written else min(reach, self.view.start_of(self.seen.reach))

    def advance(self, text: str) -> BothWays[_M]:
        view, written = self.view.advance(text), self.written.advance(text)
        seen = written if self.seen is self.written and view.is_same_as(text) else self.seen.advance(view.text)
        return BothWays(written, view, seen, self.as_written)

    def _joined(self, written: tuple[Match, ...], seen: Iterable[Match]) -> tuple[Match, ...]:
        """What is found both ways is one match, so that a soft ban is paid once."""
        if self.seen is self.written:
            return written
        kept = [match for match in written if self.as_written is None or match.rule in self.as_written]
        known = {(match.start, match.rule) for match in kept}
        placed = (Match(self.view.start_of(start), self.view.end_of(end), rule) for start, end, rule in seen)
        return (*kept, *(match for match in placed if (match.start, match.rule) not in known))
