"""A segment's grammar, set up at the place in the run where it begins."""

from __future__ import annotations

from backends import Vocabulary
from playground.engine.compiling.segment import Segment
from playground.steering.context import Context
from playground.steering.grammar import Grammar
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.grammar import tool_grammar
from playground.steering.tools.reader import Reading, read_reply


class Constraint(Grammar):
    """A grammar that begins at `start`, and that can read its own text if it is one of tool calls."""

    def __init__(self, segment: Segment, start: Context, vocabulary: Vocabulary) -> None:
        self._first_char = len(start.text)
        self._form = FORMATS[segment.tools.format] if segment.tools else None
        self._names = list(segment.tools.definitions) if segment.tools else []
        self._opened = bool(self._form and start.text.endswith(self._form.opening))
        source = tool_grammar(segment.tools, vocabulary, opened=self._opened) if segment.tools else segment.source
        assert source is not None
        super().__init__(segment.constraint, source, vocabulary, len(start.tokens), start.healed)

    def read(self, text: str) -> Reading | None:
        """The tool calls in the run's text, if the constraint is tools."""
        if self._form is None:
            return None
        return read_reply(text[self._first_char :], self._form, self._names, opened=self._opened)

    def label(self, before: Context, after: Context) -> str | None:
        """The part of a tool call that the token between two contexts writes."""
        reading = self.read(after.text + ("?" if after.undecoded else ""))
        return reading.label(len(before.text) - self._first_char) if reading else None

    def completed_by_end(self, text: str) -> bool:
        """Whether an end token here meets the constraint, rather than ending an answer in prose."""
        reading = self.read(text)
        return reading is None or bool(reading.calls)
