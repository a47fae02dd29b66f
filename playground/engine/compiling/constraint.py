"""A segment's grammar, set up at the place in the run where it begins."""

from __future__ import annotations

from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.steering.context import Context
from playground.steering.grammar import Grammar
from playground.steering.tools.formats import FORMATS
from playground.steering.tools.grammar import tool_grammar
from playground.steering.tools.reader import Reading, read_reply


class Constraint(Grammar):
    def __init__(self, program: Program, segment: Segment, start: Context) -> None:
        self._first_char = len(start.text)
        self._form = FORMATS[segment.tools.format] if segment.tools else None
        self._names = list(segment.tools.definitions) if segment.tools else []
        self._opened = bool(self._form and start.text.endswith(self._form.opening))
        source = (
            tool_grammar(segment.tools, program.vocabulary, opened=self._opened) if segment.tools else segment.source
        )
        assert source is not None
        super().__init__(segment.constraint, source, program.vocabulary, len(start.tokens), start.healed)

    def read(self, text: str) -> Reading | None:
        """The tool calls in the run's text, if the constraint is tools."""
        if self._form is None:
            return None
        return read_reply(text[self._first_char :], self._form, self._names, opened=self._opened)

    def label(self, before: Context, after: Context) -> str | None:
        reading = self.read(after.text + ("?" if after.undecoded else ""))
        return reading.label(len(before.text) - self._first_char) if reading else None

    def completed_by_end(self, text: str) -> bool:
        """Whether an end token here meets the constraint, rather than ending an answer in prose."""
        reading = self.read(text)
        return reading is None or bool(reading.calls)


def begin_constraint(program: Program, segment: Segment, context: Context, warnings: list[str]) -> Constraint | None:
    """A run that continues from `prefill_ids` takes them as the first part of what its grammar describes."""
    if not segment.constraint:
        return None
    if context is program.start and program.preset.prefill_ids and segment.entry is None:
        constraint = Constraint(program, segment, program.answer_start)
        if constraint.accepts(context.tokens):
            return constraint
        warnings.append(
            f"prefill_ids: they are no beginning that {segment.constraint} allows, so it starts after them."
        )
    return Constraint(program, segment, context)
