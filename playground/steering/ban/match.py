"""What a matcher is, and those that are made of others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from playground.chat.framing import Framing, Thought
from playground.chat.splitter import Splitter
from playground.preset.patterns import within_step_timeout
from playground.steering.markup import Edits, View

_M = TypeVar("_M", bound="Matcher")
_LEAD_IN = 1000  # characters before the reply that a view rewrites, as a match may begin there


class Given(NamedTuple):
    """What a matcher starts from: text that was not generated, and where the model's part of it begins."""

    text: str
    reply: int
    answer: int  # where the answer begins, unless a thought comes first
    framing: Framing = Framing()
    opened: Thought | None = None  # by the prompt


class Match(NamedTuple):
    """Where a ban was found. `rule` is its place in `Bans.names`."""

    start: int  # offsets into the whole text
    end: int
    rule: int


class Matcher(Protocol):
    """A matcher's state after some text. Immutable, so a rewind just goes back to an earlier one."""

    @property
    def matches(self) -> tuple[Match, ...]:
        """Those that the latest piece of text made certain."""

    @property
    def waiting(self) -> tuple[Match, ...]:
        """Those that would be certain if the text ended here."""

    @property
    def reach(self) -> int:
        """The earliest offset at which a match that is not yet certain could begin."""

    def advance(self, text: str) -> Self:
        """The state after `text`, which begins with the text so far."""


@dataclass(frozen=True, slots=True)
class Matchers:
    """Several as one `Matcher`."""

    each: tuple[Matcher, ...]

    @property
    def matches(self) -> tuple[Match, ...]:
        return tuple(match for matcher in self.each for match in matcher.matches)

    @property
    def waiting(self) -> tuple[Match, ...]:
        return tuple(match for matcher in self.each for match in matcher.waiting)

    @property
    def reach(self) -> int:
        return min(matcher.reach for matcher in self.each)

    def advance(self, text: str) -> Matchers:
        each = within_step_timeout("bans", self.each) if len(self.each) > 1 else self.each
        return Matchers(tuple(matcher.advance(text) for matcher in each))


@dataclass(frozen=True, slots=True)
class BothWays(Generic[_M]):
    """The `Matcher` that runs another on a text and on a view of it. They are one state until the two differ.

    Whether a reply will be parsed or rendered is seldom known, so it is read both as written and as seen.
    """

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


@dataclass(frozen=True, slots=True)
class AnswerMatcher:
    r"""The `Matcher` that shows some regexes the answer alone, so that `^` and `\A` mean its start.

    A match can still begin in the prompt or a thought. `earlier` finds those, with regexes that lack the anchor.
    """

    build: Callable[[Given], Matcher]
    splitter: Splitter
    given: int  # characters that were not generated
    earlier: Matcher | None  # None once no such match can come
    own: Matcher | None = None  # None until it is known where the answer begins
    matches: tuple[Match, ...] = ()
    waiting: tuple[Match, ...] = ()
    reach: int = 0

    @classmethod
    def start(cls, build: Callable[[Given], Matcher], earlier: Matcher, given: Given) -> AnswerMatcher:
        return cls(build, Splitter(given.framing, given.answer, given.opened), len(given.text), earlier)

    def advance(self, text: str) -> AnswerMatcher:
        split = self.splitter.split(text)
        origin = len(text) if split.before_answer else split.answer_start
        earlier = self.earlier and self.earlier.advance(text)
        matches = tuple(match for match in earlier.matches if match.start < origin) if earlier else ()
        waiting = tuple(match for match in earlier.waiting if match.start < origin) if earlier else ()
        reach = earlier.reach if earlier else len(text)
        before = replace(self, earlier=earlier, matches=matches, waiting=waiting, reach=reach)
        if split.before_answer:
            return before

        own = (self.own or self.build(Given(text[origin : self.given], 0, 0))).advance(text[origin:])
        found, unsure = (
            tuple(Match(start + origin, end + origin, rule) for start, end, rule in each)
            for each in (own.matches, own.waiting)
        )
        if split.phase == "unknown":  # this is the answer only if no thought opens after all
            return replace(before, waiting=waiting + found + unsure, reach=min(reach, origin))
        earlier, reach = earlier if reach < origin else None, min(reach, origin + own.reach)
        return replace(self, earlier=earlier, own=own, matches=matches + found, waiting=waiting + unsure, reach=reach)
