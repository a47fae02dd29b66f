"""Finds a user's regex in growing text, searching only from where a match could still begin."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import regex

from playground.preset.patterns import (
    blamed_on,
    compile_pattern,
    compiled_size,
    ending_pattern,
    timeout_of,
    within_step_timeout,
)
from playground.steering.ban.match import Match
from playground.steering.words import MARKS

# With one of these, more text can undo a match: boundaries, ends, negative look-ahead and what never backtracks.
_CAN_BE_UNDONE = regex.compile(r"\\[bBZzmMX]|\$|\(\?[!>(]|[+*?}]\+|\(\*")
_SET = r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?"
_PARTS = re.compile(rf"(?s)\\[pP]\{{[^}}]*\}}?|\\.|{_SET}|\(\?#[^)]*\)?|\(\?<?!|.")  # of a regex's source
_FAR = 200  # characters of a partial match, past which searching from each place in it would be slow
_KEPT_PARTS = 50_000  # in the variations of one regex


class RegexBan:
    """One regex ban, and the patterns that are made from it. They are compiled when a run first needs them."""

    def __init__(self, rule: int, name: str, source: str) -> None:
        self.rule, self.name, self.timeout = rule, name, timeout_of(source)
        self.fragile = bool(_CAN_BE_UNDONE.search(source))
        self._source = source
        self._whole = _replaced(source, {r"\K": "(?:)"})  # which hides where a search has to go on from

    def start(self, after: int) -> RegexMatcher:
        """A match counts if it ends past this offset."""
        with blamed_on(self.name, self.timeout):
            _ = self.whole, self.unfinished
        return RegexMatcher(self, after)

    @cached_property
    def unanchored(self) -> RegexBan | None:
        r"""The ban in which `^` and `\A` never match at the start of the text. None if it has neither."""
        source = _replaced(self._source, {anchor: rf"(?:{anchor}(?<=\n))" for anchor in ("^", r"\A")})
        return None if source == self._source else RegexBan(self.rule, self.name, source)

    @cached_property
    def spared(self) -> frozenset[str]:
        r"""The markup that it asks not to be there, as `(?<!\*)` and `[^_]` do. Hiding that would undo its meaning."""
        negated, groups = [], list[bool]()
        for part in _PARTS.findall(self._source):
            if part in ("(", "(?!", "(?<!"):
                groups.append(part != "(")
            elif part == ")":
                del groups[-1:]
            elif part != "*" and (any(groups) or part.startswith("[^")):
                negated.append(re.sub(r"(?s)\\(.)", r"\1", part))
        return frozenset("".join(negated)) & {*MARKS, "\\"}

    @cached_property
    def whole(self) -> regex.Pattern[str]:
        return compile_pattern(self._whole)

    @cached_property
    def as_written(self) -> regex.Pattern[str]:
        return self.whole if self._whole == self._source else compile_pattern(self._source)

    @cached_property
    def unfinished(self) -> regex.Pattern[str]:
        """Matches partially if the regex runs into the text's end."""
        return _followed_by(self._whole, r"\Z[\s\S]")

    @cached_property
    def ending(self) -> regex.Pattern[str] | None:
        """Matches wherever a match of the regex ends. None if that cannot be told by reading backwards."""
        return ending_pattern(self._whole)

    @cached_property
    def at_least(self) -> Callable[[int], regex.Pattern[str]]:
        """The pattern for matches of so many characters or more."""
        whole, kept = self._whole, 1 + int(_KEPT_PARTS / (100 + compiled_size(self._whole)))
        return lru_cache(kept)(lambda length: _followed_by(whole, rf"(?<!\G[\s\S]{{0,{length - 1}}})"))


@dataclass(frozen=True, slots=True)
class RegexMatcher:
    """The `Matcher` for one regex ban."""

    ban: RegexBan
    after: int  # a match counts if it ends past this offset
    reach: int = 0
    matches: tuple[Match, ...] = ()
    waiting: tuple[Match, ...] = ()
    clean: int = 0  # no match that counts ends before this offset

    def advance(self, text: str) -> RegexMatcher:
        ban, timeout = self.ban, self.ban.timeout
        # A boundary at the very end is judged as if nothing followed, so try a letter and a space there too.
        futures = (text + "a", text + " ") if ban.fragile else ()
        with blamed_on(ban.name, timeout):
            unfinished = ban.unfinished
            partials = [self._partial(each) for each in (text, *futures)]
            found = list(self._find(text))
            starts = {match.start for match in found}
            unsure = {start for each in futures for start in starts ^ {match.start for match in self._find(each)}}
            if ban.fragile:
                checked = within_step_timeout(ban.name, starts)
                unsure |= {start for start in checked if unfinished.match(text, start, partial=True, timeout=timeout)}
            matches = tuple(self._as_written(match, text) for match in found if match.start not in unsure)
            waiting = tuple(self._as_written(match, text) for match in found if match.start in unsure)
        reach = min([len(text), *unsure, *(partial.start() for partial in partials if partial)])
        return RegexMatcher(ban, self.after, reach, matches, waiting, 0 if found else len(text))

    def _partial(self, text: str) -> regex.Match[str] | None:
        unfinished, timeout = self.ban.unfinished, self.ban.timeout
        if len(text) - self.reach > _FAR and (
            same := unfinished.match(text, self.reach, partial=True, timeout=timeout)
        ):
            return same
        return unfinished.search(text, self.reach, partial=True, timeout=timeout)

    def _as_written(self, match: Match, text: str) -> Match:
        r"""A match begins at its regex's `\K`, so that is where a rewind goes."""
        if self.ban.as_written is self.ban.whole:
            return match
        found = self.ban.as_written.match(text, match.start, timeout=self.ban.timeout)
        return match._replace(start=max(match.start, min(found.start(), match.end - 1))) if found else match

    def _find(self, text: str) -> Iterator[Match]:
        if len(text) <= self.after:
            return
        ban = self.ban
        is_far = self.clean and len(text) - self.reach > _FAR
        if is_far and ban.ending and not ban.ending.search(text, self.clean, timeout=ban.timeout):
            return
        everywhere = ban.whole.finditer(text, self.reach, overlapped=True, timeout=ban.timeout)
        for found in within_step_timeout(ban.name, everywhere):
            start, end = found.span()
            shortest = max(1, self.after + 1 - start)
            if end - start < shortest:  # empty, or all in the prompt; another way through the regex may go further
                longer = ban.at_least(shortest).match(text, start, timeout=ban.timeout)
                if not longer:
                    continue
                end = longer.end()
            yield Match(start, end, ban.rule)


def _replaced(source: str, parts: dict[str, str]) -> str:
    """The regex with other syntax for these parts. Sets and comments stay as they are."""
    if not any(part in source for part in parts):
        return source
    return _PARTS.sub(lambda part: parts.get(part[0], part[0]), source)


def _followed_by(source: str, tail: str) -> regex.Pattern[str]:
    try:
        return compile_pattern(f"(?:{source}){tail}")
    except ValueError:  # a verbose pattern that ends in a comment
        return compile_pattern(f"(?:{source}\n){tail}")
