"""How often each phrase with `times` has been written."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from backends import Tokens
from backends.protocol import shared_length
from playground.preset.rules import Ban, Bias
from playground.steering.ban.match import Given, Match
from playground.steering.ban.phrases import PhraseMatcher, Phrases
from playground.steering.ban.views import BothWays
from playground.steering.context import Context
from playground.steering.markup import escapes


class Appearances:
    """Answers for any context. It is a cache of the latest one, and reads only what has changed since."""

    def __init__(self, rules: Mapping[int, Bias]) -> None:
        self._rules = rules
        words = {index: rule.text for index, rule in rules.items() if (rule.text or "").strip() and not rule.exact}
        self._words = words.keys()
        self._phrases = Phrases(((index, Ban(text=text)) for index, text in words.items()), field="biases")
        self._reply: tuple[int, int] | None = None  # where it begins, in tokens and in characters
        self._tokens: Tokens = ()
        self._prompt = self._text = ""

    def counts(self, context: Context) -> dict[int, int]:
        """By rule, how often its phrase has been completed in the reply."""
        tokens, text = context.tokens, context.text
        if self._reply != (context.reply_token, context.reply_char) or not text.startswith(self._prompt):
            self._begin(context)
        same_tokens, same_text = shared_length(self._tokens, tokens), shared_length(self._text, text)
        self._tokens, self._text = tokens, text
        for count in self._counts.values():
            if isinstance(count, _TokenCount):
                count.update(tokens, same_tokens)
            else:
                count.update(text, same_text)
        words = self._word_counts.update(text, same_text) if self._words else Counter[int]()
        return {index: words[index] if index in self._words else self._counts[index].total for index in self._rules}

    def _begin(self, context: Context) -> None:
        """A phrase counts if it ends in the reply, so the end of the prompt is read too."""
        self._reply = context.reply_token, context.reply_char
        self._tokens = ()
        self._text = self._prompt = prompt = context.text[: context.reply_char]
        self._word_counts = _WordCounts(self._phrases, prompt)
        self._counts: dict[int, _TokenCount | _TextCount] = {
            index: _TextCount(rule.text, len(prompt)) if rule.text else _TokenCount(rule, context.reply_token)
            for index, rule in self._rules.items()
            if index not in self._words
        }


class _TokenCount:
    def __init__(self, rule: Bias, given: int) -> None:
        self._phrases = {(token,) for token in rule.ids} if rule.ids else {tuple(rule.sequence or ())}
        self._width, self._given = len(rule.sequence or "1"), given
        self._ends: list[int] = []

    @property
    def total(self) -> int:
        return len(self._ends)

    def update(self, tokens: Tokens, same: int) -> None:
        del self._ends[bisect_right(self._ends, same) :]
        ends = range(max(same + 1, self._given + 1, self._width), len(tokens) + 1)
        self._ends += (end for end in ends if tokens[end - self._width : end] in self._phrases)


class _TextCount:
    """Of a text just as typed: the matches that do not overlap, and end past `given`."""

    def __init__(self, phrase: str, given: int) -> None:
        self._phrase = phrase
        self._ends = [max(0, given - len(phrase) + 1)]  # and then those of the matches

    @property
    def total(self) -> int:
        return len(self._ends) - 1

    def update(self, text: str, same: int) -> None:
        del self._ends[max(1, bisect_right(self._ends, same)) :]
        start = max(self._ends[-1], same - len(self._phrase))
        while (found := text.find(self._phrase, start)) >= 0:
            self._ends.append(start := found + len(self._phrase))


class _Reading(NamedTuple):
    length: int
    matcher: BothWays[PhraseMatcher]
    found: dict[int, tuple[int, int]]  # by rule: how many matches are certain, and where the last one ends


class _WordCounts:
    """Of what bans on the phrases would match after the prompt, less the matches that overlap an earlier one."""

    def __init__(self, phrases: Phrases, prompt: str) -> None:
        matcher = BothWays.start(escapes, phrases.matcher, Given(prompt, len(prompt), len(prompt)))
        self._readings = [_Reading(len(prompt), matcher.advance(prompt), {})]  # of the earlier texts

    def update(self, text: str, same: int) -> Counter[int]:
        del self._readings[max(1, bisect_right(self._readings, same, key=lambda reading: reading.length)) :]
        length, matcher, found = self._readings[-1]
        if len(text) > length:
            matcher = matcher.advance(text)
            found = self._with(found, matcher.matches)
            self._readings.append(_Reading(len(text), matcher, found))
        return Counter({rule: count for rule, (count, _) in self._with(found, matcher.waiting).items()})

    def _with(self, found: dict[int, tuple[int, int]], matches: Iterable[Match]) -> dict[int, tuple[int, int]]:
        for start, end, rule in sorted(matches):
            count, last_end = found.get(rule, (0, 0))
            if start >= last_end and end > self._readings[0].length:
                found = found | {rule: (count + 1, end)}
        return found
