"""A segment's grammar, set up at the place in the run where it begins."""

from __future__ import annotations

import numpy as np

from backends import Tokens, Vocabulary
from playground.chat.markers import space_after
from playground.engine.compiling.segment import Segment
from playground.engine.compiling.thought import ReplyShape
from playground.steering.context import Context
from playground.steering.distribution import Ids
from playground.steering.grammar import Grammar
from playground.steering.tools.grammar import ToolGrammar
from playground.steering.tools.reader import Reading, read_reply

_LONGEST_OPENING = 64  # tokens


class Constraint(Grammar):
    """A grammar that begins at `start`, and that can read its own text if it is one of tool calls.

    At the start of a reply it also lets the model open a thought. The answer after that thought gets a new one.
    """

    def __init__(self, segment: Segment, start: Context, vocabulary: Vocabulary, shape: ReplyShape) -> None:
        self.first_token, self._first_char = len(start.tokens), len(start.text)
        self._syntax, self._functions = segment.syntax, segment.tools.definitions if segment.tools else {}
        self._may_speak = bool(segment.tools and segment.tools.choice == "auto")
        self._is_free = self._may_speak and segment.settings.json_schema is None
        self._opened = bool(self._syntax and self._syntax.opening and start.text.endswith(self._syntax.opening))
        split, framing = shape.split(start.text), shape.splitter.framing
        is_first = len(start.text) == shape.splitter.start and not start.healed
        closed = split.thought if split.phase == "closed" and len(start.text) > shape.given else None
        may_open = is_first and shape.may_think and not shape.is_closed
        openings = {text for each in framing.thoughts for text in (each.opening, each.opening.lstrip())}
        self._openings = sorted(text.encode() for text in openings if may_open)
        gap = space_after(start.text, closed.gap) if closed else ""
        if segment.tools and (syntax := self._syntax):
            space = syntax.space_after_thought if closed or shape.is_closed else syntax.space
            space = space_after(start.text, space) if closed or (is_first and shape.is_turn) else ""
            space = space if segment.tools.format == "auto" else gap
            source = ToolGrammar(segment.tools, syntax, vocabulary).source(opened=self._opened, space=space, gap=gap)
            before = ""
        else:
            assert segment.source is not None
            source, before = segment.source, gap + framing.lead if closed or (may_open and shape.is_turn) else ""
        super().__init__(segment.constraint, source, vocabulary, len(start.tokens), start.healed, before)

    def accepts(self, tokens: Tokens) -> bool:
        return bool(self._opening(tokens)) or super().accepts(tokens)

    def allowed(self, tokens: Tokens) -> Ids:
        if not (opening := self._opening(tokens)):
            return super().allowed(tokens)
        own = super().allowed(tokens).tolist() if super().accepts(tokens) else []
        return np.array(sorted({*own, *opening}), dtype=np.int64)

    def forced(self, tokens: Tokens) -> Tokens:
        return () if self._opening(tokens) else super().forced(tokens)

    def finished(self, tokens: Tokens) -> bool:
        return not self._opening(tokens) and super().finished(tokens)

    def read(self, text: str) -> Reading | None:
        """The tool calls in the run's text, if the constraint is tools."""
        if self._syntax is None:
            return None
        return read_reply(text[self._first_char :], self._syntax, self._functions, opened=self._opened)

    def label(self, before: Context, after: Context) -> str | None:
        """The part of a tool call that the token between two contexts writes."""
        reading = self.read(after.text + ("?" if after.undecoded else ""))
        return reading.label(len(before.text) - self._first_char) if reading else None

    def is_in_call(self, text: str, offset: int) -> bool:
        """Whether a character of the run's text belongs to a tool call, and not to words."""
        reading = self.read(text)
        if reading is None:
            return False
        return not self._may_speak or offset - self._first_char not in reading.prose

    def free_until(self, context: Context) -> int | None:
        """The end of the words that open a reply, after any of which it could also go on otherwise, or end.

        None if there are none, as under any constraint but tools that leave the model free to answer in words.
        """
        reading = self.read(context.text) if self._is_free and not self._opening(context.tokens) else None
        return self._first_char + reading.settled if reading and reading.settled > reading.prose.start else None

    def completed_by_end(self, text: str) -> bool:
        """Whether an end token here meets the constraint, rather than ending an answer in prose."""
        reading = self.read(text)
        return reading is None or bool(reading.calls)

    def _opening(self, tokens: Tokens) -> list[int]:
        """The tokens that go on with a thought's opening."""
        if not self._openings or len(tokens) - self.first_token > _LONGEST_OPENING:
            return []
        written = self._vocabulary.decode(tokens[self.first_token :])
        rests = [each[len(written) :].decode(errors="ignore") for each in self._openings if each.startswith(written)]
        return [token for rest in rests for token in self._vocabulary.encode(rest, special=True)[:1]]
