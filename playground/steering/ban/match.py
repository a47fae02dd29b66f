"""What the kinds of matcher have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

from playground.chat.framing import Framing, Thought
from playground.preset.patterns import within_step_timeout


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
        ...

    @property
    def waiting(self) -> tuple[Match, ...]:
        """Those that would be certain if the text ended here."""
        ...

    @property
    def reach(self) -> int:
        """The earliest offset at which a match that is not yet certain could begin."""
        ...

    def advance(self, text: str) -> Self:
        """The state after `text`, which begins with the text so far."""
        ...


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
