"""Gives `^` and `\\A` in a regex ban their meaning: the start of the model's answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from playground.chat.splitter import Splitter
from playground.steering.ban.match import Given, Match, Matcher


@dataclass(frozen=True, slots=True)
class AnswerMatcher:
    """The `Matcher` that shows some regexes the answer alone.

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
        matches = [match for match in earlier.matches if match.start < origin] if earlier else []
        waiting = [match for match in earlier.waiting if match.start < origin] if earlier else []
        reach = earlier.reach if earlier else len(text)
        if split.before_answer:
            return replace(self, earlier=earlier, matches=tuple(matches), waiting=tuple(waiting), reach=reach)

        own = (self.own or self.build(Given(text[origin : self.given], 0, 0))).advance(text[origin:])
        found, unsure = (
            [Match(start + origin, end + origin, rule) for start, end, rule in each]
            for each in (own.matches, own.waiting)
        )
        if split.phase == "unknown":  # this is the answer only if no thought opens after all
            waiting += found + unsure
            return replace(
                self, earlier=earlier, matches=tuple(matches), waiting=tuple(waiting), reach=min(reach, origin)
            )
        return replace(
            self,
            earlier=earlier if reach < origin else None,
            own=own,
            matches=(*matches, *found),
            waiting=(*waiting, *unsure),
            reach=min(reach, origin + own.reach),
        )
