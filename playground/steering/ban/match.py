"""What the three kinds of matcher have in common."""

from __future__ import annotations

from typing import NamedTuple, Protocol, Self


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
