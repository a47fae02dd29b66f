"""How often each phrase with `times` has been written."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping

from backends import Tokens
from backends.protocol import shared_length
from playground.preset.rules import Bias
from playground.steering.context import Context
from playground.steering.words import MAX_MARKS, MAX_PREFIXES, fold, word_pattern


class Appearances:
    """Answers for any context. It is a cache of the latest one, and reads only what has changed since."""

    def __init__(self, rules: Mapping[int, Bias]) -> None:
        self._rules = rules
        self._reply: tuple[int, int] | None = None  # where it begins, in tokens and in characters
        self._tokens: Tokens = ()
        self._prompt = self._text = self._folded = ""

    def counts(self, context: Context) -> dict[int, int]:
        """By rule, how often its phrase has been completed in the reply."""
        tokens, text = context.tokens, context.text
        if self._reply != (context.reply_token, context.reply_char) or not text.startswith(self._prompt):
            self._begin(context)
        same_tokens, same_text = shared_length(self._tokens, tokens), shared_length(self._text, text)
        same_folded = self._fold(text, same_text)
        self._tokens, self._text = tokens, text
        for count in self._counts.values():
            if isinstance(count, _TokenCount):
                count.update(tokens, same_tokens)
            else:
                count.update(*((self._folded, same_folded) if count.pattern else (text, same_text)))
        return {index: count.total for index, count in self._counts.items()}

    def _begin(self, context: Context) -> None:
        """A phrase counts if it ends in the reply, so the end of the prompt is read too."""
        self._reply = context.reply_token, context.reply_char
        self._tokens = ()
        self._text = self._prompt = prompt = context.text[: context.reply_char]
        first = max(0, len(prompt) - 2 * max(len(rule.text or "") for rule in self._rules.values()))
        self._folded = fold(prompt[first:])
        self._lengths = [(len(prompt), len(self._folded))]  # of earlier texts, as they are and folded
        self._counts: dict[int, _TokenCount | _TextCount] = {}
        for index, rule in self._rules.items():
            if rule.text is None:
                self._counts[index] = _TokenCount(rule, context.reply_token)
            elif rule.exact or not rule.text.strip():
                self._counts[index] = _TextCount(rule.text, len(prompt) - len(rule.text) + 1, len(prompt), words=False)
            else:
                start = len(self._folded) - len(fold(prompt[max(0, len(prompt) - 2 * len(rule.text)) :]))
                self._counts[index] = _TextCount(rule.text, start, len(self._folded), words=True)

    def _fold(self, text: str, same: int) -> int:
        """Brings the folded text up to date, and returns how much of it has stayed."""
        del self._lengths[max(1, bisect_right(self._lengths, same, key=lambda pair: pair[0])) :]
        length, kept = self._lengths[-1]
        before, added = self._folded[:kept], fold(text[length:])
        self._folded = before + (added.removeprefix(" ") if before.endswith(" ") else added)
        if len(text) > length:
            self._lengths.append((len(text), len(self._folded)))
        return kept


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
    """Of matches that do not overlap, begin at `start` or later, and end past `given`."""

    def __init__(self, phrase: str, start: int, given: int, *, words: bool) -> None:
        self.pattern = word_pattern(phrase) if words else None
        self._phrase, self._given = phrase, given
        self._width = len(fold(phrase)) * (1 + MAX_MARKS) + MAX_PREFIXES + 1 if words else len(phrase)
        self._ends = [max(0, start)]  # and then those of the matches
        self._is_new = True

    @property
    def total(self) -> int:
        return len(self._ends) - bisect_right(self._ends, self._given)

    def update(self, text: str, same: int) -> None:
        del self._ends[max(1, bisect_left(self._ends, same)) :]  # the next character decides whether a word has ended
        start = self._ends[-1] if self._is_new else max(self._ends[-1], same - self._width)
        self._ends += self._find(text, start)
        self._is_new = False

    def _find(self, text: str, start: int) -> Iterator[int]:
        if self.pattern:
            yield from (found.end() for found in self.pattern.finditer(text, start))
        while not self.pattern and (found := text.find(self._phrase, start)) >= 0:
            yield (start := found + len(self._phrase))
