"""Finds a run of words that the output already holds. Case and punctuation make no difference."""

from __future__ import annotations

from dataclasses import dataclass

from playground.steering.ban.match import Match
from playground.steering.words import classify

_NEWER = 512  # characters


@dataclass(frozen=True, slots=True)
class RepeatMatcher:
    """The `Matcher` for one repeat ban."""

    rule: int
    size: int  # words in a run
    length: int
    older: str = ""  # the start of `words`. It changes seldom, so that the states of many steps share it
    newer: str = " "
    starts: tuple[tuple[int, int], ...] = ()  # of the latest `size` words: (in the text, in `words`)
    end: int = 0  # of the latest word in the text
    matches: tuple[Match, ...] = ()

    @property
    def words(self) -> str:
        """The output's folded words, with a space before and after each finished one."""
        return self.older + self.newer

    @property
    def waiting(self) -> tuple[Match, ...]:
        return () if self.words.endswith(" ") else self._repeat(self.words + " ", self.starts, self.end)

    @property
    def reach(self) -> int:
        words = self.words
        open_runs = self.starts[len(self.starts) == self.size and words.endswith(" ") :]
        return next((start for start, at in open_runs if words.find(words[at:]) < at), self.length)

    def advance(self, text: str) -> RepeatMatcher:
        words, starts, end = self.words, self.starts, self.end
        matches: list[Match] = []
        for offset, char in enumerate(map(classify, text[self.length :]), self.length):
            if char.cased in ("'", ""):  # "don't" is one word
                continue
            if not char.in_word and not words.endswith(" "):
                words += " "
                matches += self._repeat(words, starts, end)
            if char.in_word or char.unspaced:
                if words.endswith(" "):
                    starts = (*starts, (offset, len(words) - 1))[-self.size :]
                words, end = words + char.caseless.replace("ı", "i"), offset + 1  # I is the capital of both
            if char.unspaced:  # each character is a word
                words += " "
                matches += self._repeat(words, starts, end)
        older = words if len(words) > len(self.older) + _NEWER else self.older
        return RepeatMatcher(self.rule, self.size, len(text), older, words[len(older) :], starts, end, tuple(matches))

    def _repeat(self, words: str, starts: tuple[tuple[int, int], ...], end: int) -> tuple[Match, ...]:
        start, at = starts[0]
        return (Match(start, end, self.rule),) if len(starts) == self.size and words.find(words[at:]) < at else ()
