"""How often each phrase with `times` has been written."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from backends.protocol import shared_length
from playground.preset.rules import Ban, Bias
from playground.steering.ban.match import BothWays, Given, Match
from playground.steering.ban.phrases import PhraseMatcher, Phrases
from playground.steering.context import Context
from playground.steering.markup import escapes


class _Reading(NamedTuple):
    """How far an earlier context went."""

    tokens: int
    length: int
    matcher: BothWays[PhraseMatcher]
    counted: list[int]  # the rule of each appearance since the reading before


class Appearances:
    """Answers for any context. It is a cache of the latest one, and reads only what has changed since.

    A word appears where a ban on it would match. A text's appearances do not overlap, though those of tokens may.
    """

    def __init__(self, rules: Mapping[int, Bias]) -> None:
        words = {index: rule.text for index, rule in rules.items() if (rule.text or "").strip() and not rule.exact}
        self._phrases = Phrases(((index, Ban(text=text)) for index, text in words.items()), field="biases")
        self._literal = {index: rule for index, rule in rules.items() if index not in words}
        self._ends: dict[int, list[int]] = {index: [] for index in rules}
        self._readings: list[_Reading] = []
        self._latest = Context((), "", -1, -1)

    def counts(self, context: Context) -> dict[int, int]:
        """By rule, how often its phrase has been completed in the reply."""
        last = self._go_back_to(context)
        if len(context.tokens) > last.tokens or len(context.text) > last.length:
            matcher = last.matcher.advance(context.text) if self._phrases.roots else last.matcher
            counted = self._count([*matcher.matches, *self._literal_matches(last)])
            self._readings.append(_Reading(len(context.tokens), len(context.text), matcher, counted))
        unsure = self._count(self._readings[-1].matcher.waiting)
        counts = {index: len(ends) for index, ends in self._ends.items()}
        self._forget(unsure)
        return counts

    def _go_back_to(self, context: Context) -> _Reading:
        """The last reading that still holds. A phrase counts if it ends in the reply, so the prompt's end is read."""
        old, self._latest, readings = self._latest, context, self._readings
        tokens, length = shared_length(old.tokens, context.tokens), shared_length(old.text, context.text)
        if (old.reply_token, old.reply_char) != (context.reply_token, context.reply_char):
            length = -1
        while readings and (readings[-1].tokens > tokens or readings[-1].length > length):
            self._forget(readings.pop().counted)
        if not readings:
            prompt = context.text[: context.reply_char]
            matcher = BothWays.start(escapes, self._phrases.matcher, Given(prompt, len(prompt), len(prompt)))
            readings.append(_Reading(0, len(prompt), matcher.advance(prompt), []))
        return readings[-1]

    def _literal_matches(self, last: _Reading) -> Iterator[Match]:
        """Those of tokens, and of texts just as typed, that end after a reading."""
        tokens, text = self._latest.tokens, self._latest.text
        for index, rule in self._literal.items():
            if rule.text:
                start = max(-1, last.length - len(rule.text))
                while (start := text.find(rule.text, start + 1)) >= 0:
                    yield Match(start, start + len(rule.text), index)
            else:
                sequence = tuple(rule.sequence or ())
                for end in range(max(last.tokens, self._latest.reply_token) + 1, len(tokens) + 1):
                    if (
                        tokens[end - 1] in rule.ids
                        if rule.ids
                        else tokens[max(0, end - len(sequence)) : end] == sequence
                    ):
                        yield Match(len(text) + 1, len(text) + 1, index)  # empty and past the prompt, so it counts

    def _count(self, matches: Iterable[Match]) -> list[int]:
        counted = []
        for start, end, rule in sorted(matches):
            if end > self._readings[0].length and start >= max(self._ends[rule][-1:], default=0):
                self._ends[rule].append(end)
                counted.append(rule)
        return counted

    def _forget(self, counted: list[int]) -> None:
        for rule in counted:
            self._ends[rule].pop()
