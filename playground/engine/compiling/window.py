"""`overflow: trim`: which tokens the model no longer sees, as a function of the tokens so far."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from backends import Query, Tokens, Vocabulary
from backends.protocol import shared_length
from playground.engine.events import SplitQuery
from playground.runs.step import Room, Spans, without_spans

# The share of the room that one cut drops. What is kept is evaluated again, which costs (1 - share) / share a token.
_LEAST, _MOST = 0.44, 0.65
_SENTENCE_ENDS = tuple(sign.encode() for sign in '.!?…"”»')
_UNSPACED_ENDS = tuple(sign.encode() for sign in "。！？」")


class PromptLayout(NamedTuple):
    """Places among a prompt's tokens. A raw text has no turns, and all of it after `head` counts as the reply."""

    head: int  # the tokens before it always stay: the memory, or a chat up to the user's first words
    turns: tuple[int, ...]  # where each of the user's messages begins. Any of them can follow `head`
    asked: int  # where the last of those ends
    reply: int


class Variation(NamedTuple):
    """Another sequence, such as a negative prompt's: the run's own, with `own` in place of tokens `start` to `stop`.

    It loses the same text as the run's own sequence, and never its own.
    """

    start: int = 0
    stop: int = 0
    own: Tokens = ()
    alone: Tokens = ()  # `own`, once the text that followed it has gone

    def visible(self, tokens: Tokens, dropped: Spans) -> Tokens:
        own = self.alone if any(start <= self.stop < stop for start, stop in dropped) else self.own
        return (*without_spans(tokens[: self.start], dropped), *own, *without_spans(tokens, dropped, self.stop))

    def room(self, context_size: int) -> Room:
        return Room(context_size - max(len(self.own), len(self.alone)), self.start, self.stop)


class _Trim(NamedTuple):
    since: int  # the length of text from which it holds
    asked: int  # the first token after the head that is seen
    reply: int  # the first token of the reply that is seen


class Window:
    """Whenever one of a run's sequences would overflow, all of them drop the same block of their oldest text.

    A chat loses whole exchanges first, then the start of a very long last message, then the start of the reply.
    """

    def __init__(self, layout: PromptLayout, vocabulary: Vocabulary, context_size: int) -> None:
        self.layout, self._vocabulary, self._size = layout, vocabulary, context_size
        self.rooms = [Room(context_size, 0, 0)]
        self._cuts = [_Trim(0, layout.head, layout.reply)]
        self._read: Tokens = ()  # the tokens by which those were placed

    def fit(self, rooms: Iterable[Room]) -> None:
        """Makes it trim in time for these sequences too."""
        self.rooms = list(dict.fromkeys([*self.rooms, *rooms]))
        del self._cuts[1:]

    def variation(self, prompt: Tokens, other: Tokens, *, unrelated: bool = False) -> Variation:
        """For the `other` prompt. An `unrelated` one ends as a raw prompt does only by chance."""
        vocabulary, turns = self._vocabulary, self.layout.turns
        ending = 0 if unrelated and not turns else shared_length(prompt[::-1], other[::-1])
        stop, end = len(prompt) - ending, len(other) - ending
        start = min(shared_length(prompt[:stop], other[:end]), turns[-1] if turns else self.layout.head)
        own = alone = other[start:end]
        # After other text, the prompt's first word has other tokens. It goes with the rest of the prompt.
        before = vocabulary.decode(own).removesuffix(b"" if unrelated else vocabulary.decode(prompt[start:stop]))
        if len(before) < len(vocabulary.decode(own)):
            alone = own[: bisect_right(range(1, len(own)), len(before), key=lambda n: len(vocabulary.decode(own[:n])))]
        if alone and not vocabulary.pieces[alone[-1]][-1:].isspace():
            alone += vocabulary.encode("\n")
        return Variation(start, stop, own, alone)

    @property
    def longest(self) -> float:
        """The most tokens that the text can have. It is finite if what always stays leaves too little room."""
        if self._room >= max(8, self._size // 8):
            return math.inf
        return self._fits_until(_Trim(0, max(self.layout.turns, default=self.layout.head), self.layout.reply))

    def dropped(self, tokens: Tokens) -> Spans:
        """What the model does not see of these tokens, which begin with the prompt."""
        cuts = self._cuts
        if (same := shared_length(tokens, self._read)) < min(len(tokens), len(self._read)):
            del cuts[max(1, bisect_right(cuts, same, key=lambda cut: cut.since)) :]
        while (full := self._fits_until(cuts[-1])) < len(tokens) and (cut := self._next(cuts[-1], tokens, full)):
            cuts.append(cut)
            self._read = tokens[: cut.since]
        return self._spans(cuts[max(1, bisect_right(cuts, len(tokens), key=lambda cut: cut.since)) - 1])

    def query(self, whole: Query, variation: Variation) -> Query:
        """What to ask in place of a query for the run's whole text."""
        tokens, parts = whole.tokens, []
        for dropped, group in groupby(whole.ends, lambda end: self.dropped(tokens[:end])):
            ends = list(group)
            seen, following = variation.visible(tokens[: ends[-1]], dropped), tokens[ends[-1] : ends[-1] + 1]
            parts.append(replace(whole, tokens=seen, rows=len(ends), needs=following or whole.needs))
        return parts[0] if len(parts) == 1 else SplitQuery(tokens, whole.rows, parts=tuple(parts))

    def _spans(self, cut: _Trim) -> Spans:
        spans = (self.layout.head, cut.asked), (self.layout.reply, cut.reply)
        return tuple((start, stop) for start, stop in spans if start < stop)

    def _fits_until(self, cut: _Trim) -> int:
        return min(_longest(room, self._spans(cut)) for room in self.rooms)

    @property
    def _room(self) -> int:
        """For the last message and the reply.

        A negative prompt of usual length only brings a cut forward, so that adding one does not move every cut.
        """
        head, _, asked, reply = self.layout
        fixed = (0, head), (asked, reply)
        own, *others = (room.size - sum(_outside(room, span) for span in fixed) for room in self.rooms)
        least = min(others, default=own)
        return own if least >= own * 7 / 8 else least

    def _next(self, cut: _Trim, tokens: Tokens, full: int) -> _Trim | None:
        """The cut that follows once there are more than `full` tokens. It reads none after those."""
        head, turns, asked, _ = self.layout
        cut, room = cut._replace(since=full + 1), self._room
        if later := turns[bisect_right(turns, cut.asked) :]:
            least, most = (cut.asked + share * (self._size - head) for share in (_LEAST, _MOST))
            begun = later[: max(1, bisect_right(later, min(most, full)))]
            return cut._replace(asked=begun[min(bisect_left(begun, least), len(begun) - 1)])
        if self.longest < math.inf:
            return None
        if asked - cut.asked > room // 2:
            return cut._replace(asked=self._place(tokens, cut.asked, room, min(full, asked - room // 4)))
        return cut._replace(reply=self._place(tokens, cut.reply, room - (asked - cut.asked), full))

    def _place(self, tokens: Tokens, start: int, room: int, last: int) -> int:
        """The first of the best places to cut, about half of the `room` after `start`."""
        last = max(start + 1, min(last, start + int(room * _MOST)))
        first = max(start + 1, min(start + math.ceil(room * _LEAST), last - room // 8))
        pieces, places = self._vocabulary.pieces, range(first, last + 1)
        rank = partial(_break_before, tokens, pieces=pieces)
        lines = [at for at in places if pieces[tokens[at - 1]][-1:] in b"\n" and rank(at)[1]]  # quicker to find
        return max(lines or places, key=rank)


def _break_before(tokens: Tokens, at: int, pieces: Sequence[bytes]) -> tuple[bool, ...]:
    """Higher for a paragraph than for a line, a sentence, a word or a character."""
    before, after = b"".join(pieces[token] for token in tokens[max(0, at - 3) : at]), pieces[tokens[at]]
    begins, spaced = not after.startswith((b"\n", b"\r")), after.startswith(b" ")
    return (
        begins and before.endswith((b"\n\n", b"\r\n\r\n")),
        begins and before.endswith(b"\n"),
        before.endswith(_UNSPACED_ENDS) or (spaced and before.endswith(_SENTENCE_ENDS)),
        spaced,
        not b"\x80" <= after[:1] < b"\xc0",
    )


def _outside(room: Room, span: tuple[int, int]) -> int:
    """How many tokens of the span a sequence has."""
    start, stop = span
    return stop - start - max(0, min(stop, room.stop) - max(start, room.start))


def _longest(room: Room, dropped: Spans) -> int:
    return room.size + room.stop - room.start + sum(_outside(room, span) for span in dropped)
