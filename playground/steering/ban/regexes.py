"""Finds a user's regex in growing text, searching only from where a match could still begin."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import regex

from playground.preset.patterns import TIMEOUT, compile_pattern, timed
from playground.steering.ban.match import Match

# With one of these, more text can undo a match: boundaries, ends, negative look-ahead and what never backtracks.
_CAN_BE_UNDONE = regex.compile(r"\\[bBZzmMX]|\$|\(\?[!>(]|[+*?}]\+|\(\*")


@dataclass(frozen=True, slots=True)
class RegexMatcher:
    """The `Matcher` for one regex ban."""

    rule: int
    name: str
    source: str
    after: int  # a match counts if it ends past this offset
    reach: int = 0
    matches: tuple[Match, ...] = ()
    waiting: tuple[Match, ...] = ()

    def advance(self, text: str) -> RegexMatcher:
        fragile = _can_be_undone(self.source)
        unfinished = _followed_by(
            _whole(self.source), r"\Z[\s\S]"
        )  # matches partially if the regex runs into the text's end
        # A boundary at the very end is judged as if nothing followed, so try a letter and a space there too.
        futures = (text + "a", text + " ") if fragile else ()
        with timed(self.name):
            partials = [unfinished.search(each, self.reach, partial=True, timeout=TIMEOUT) for each in (text, *futures)]
            found = list(self._find(text))
            starts = {match.start for match in found}
            unsure = {start for each in futures for start in starts ^ {match.start for match in self._find(each)}}
            if fragile:
                unsure |= {start for start in starts if unfinished.match(text, start, partial=True, timeout=TIMEOUT)}
            matches = tuple(self._as_written(match, text) for match in found if match.start not in unsure)
            waiting = tuple(self._as_written(match, text) for match in found if match.start in unsure)
        return replace(
            self,
            reach=min([len(text), *unsure, *(partial.start() for partial in partials if partial)]),
            matches=matches,
            waiting=waiting,
        )

    def _as_written(self, match: Match, text: str) -> Match:
        r"""A match begins at its regex's `\K`, so that is where a rewind goes."""
        if _whole(self.source) == self.source:
            return match
        found = compile_pattern(self.source).match(text, match.start, timeout=TIMEOUT)
        return match._replace(start=max(match.start, min(found.start(), match.end - 1))) if found else match

    def _find(self, text: str) -> Iterator[Match]:
        if len(text) <= self.after:
            return
        for found in compile_pattern(_whole(self.source)).finditer(text, self.reach, overlapped=True, timeout=TIMEOUT):
            start, end = found.span()
            shortest = max(1, self.after + 1 - start)
            if end - start < shortest:  # empty, or all in the prompt; another way through the regex may go further
                further = _followed_by(_whole(self.source), rf"(?<=\G[\s\S]{{{shortest},}})")
                longer = further.match(text, start, timeout=TIMEOUT)
                if not longer:
                    continue
                end = longer.end()
            yield Match(start, end, self.rule)


@lru_cache(maxsize=4096)
def _whole(source: str) -> str:
    r"""Without `\K`, which hides where a match really begins, and so where the search has to go on from."""
    if r"\K" not in source:
        return source
    return regex.sub(
        r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]", lambda part: "(?:)" if part[0] == r"\K" else part[0], source
    )


@lru_cache(maxsize=4096)
def _can_be_undone(source: str) -> bool:
    return bool(_CAN_BE_UNDONE.search(source))


@lru_cache(maxsize=8192)
def _followed_by(source: str, tail: str) -> regex.Pattern[str]:
    try:
        return regex.compile(f"(?:{source}){tail}")
    except regex.error:  # a verbose pattern that ends in a comment
        return regex.compile(f"(?:{source}\n){tail}")
