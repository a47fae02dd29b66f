"""Reads what a schema or tools had the model write: checks it, and reports on its fields."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from playground.engine.compiling.constraint import Constraint
from playground.engine.events import RunEndedError, Work
from playground.engine.fields.alternatives import MAX_CHOICES, Choice, choices
from playground.engine.fields.measuring import Written
from playground.engine.step import Stepper
from playground.engine.trace.transcript import Transcript
from playground.preset.json_schemas import Schema
from playground.runs.field import Field
from playground.runs.record import FinishReason
from playground.steering.json_schema.integers import Integers
from playground.steering.json_schema.validation import InvalidValueError, validated
from playground.steering.json_values import Span, scan_json
from playground.steering.tools.reader import ToolCall
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.spans import argument_spans

MAX_SCORED = 256  # alternatives in one run


class StructuredOutput:
    """Of one side. In a script, `parsed` is the last entry's that has a schema."""

    def __init__(self, transcript: Transcript, warnings: list[str]) -> None:
        self.parsed: Any = None
        self.calls: list[ToolCall] = []
        self.fields: list[Field] = []
        self._transcript, self._warnings = transcript, warnings
        self._start = len(transcript.head.context.text)
        self._found: list[tuple[Stepper, Constraint, Written, Span, Schema]] = []  # aligned with the fields

    def read(self, stepper: Stepper, constraint: Constraint, finish: FinishReason) -> FinishReason:
        """Call it when a segment has ended. Gives `invalid` in place of `finish` if a value breaks its schema."""
        segment, context = stepper.segment, self._transcript.head.context
        json_start = constraint.json_start(context.tokens)
        if json_start is None and not segment.tools:
            return finish
        written = Written(context.text, self._start, list(self._transcript.steps))
        place = segment.constraint if json_start is None else segment.schema_place
        try:
            if json_start is None:
                self._read_calls(stepper, constraint, written)
            else:
                self._read_json(stepper, constraint, written, json_start, is_finished=finish == "complete")
        except InvalidValueError as error:
            self._warnings.append(f"invalid: the value does not fit {place}. {error}.")
            return finish if finish == "cancelled" else "invalid"
        return finish

    def score_alternatives(self) -> Work[None]:
        """Stopping the run here loses only those that are not scored yet."""
        pending, count = [], 0
        for index, (stepper, constraint, written, span, schema) in enumerate(self._found):
            values = choices(schema, span.path)
            if not span.unfinished and len(values) <= MAX_CHOICES and values not in ([], [span.value]):
                if (count := count + len(values)) > MAX_SCORED:
                    self._warnings.append(f"fields: only the first {MAX_SCORED} alternatives of a run are scored.")
                    break
                pending.append((index, Choice(stepper, constraint, written, span, values)))
        with suppress(RunEndedError):
            for index, choice in reversed(pending):  # so the model's cache only ever has to be shortened
                self.fields[index] = replace(self.fields[index], alternatives=(yield from choice.score()))

    def _read_json(
        self, stepper: Stepper, constraint: Constraint, written: Written, start: int, *, is_finished: bool
    ) -> None:
        schema, self.parsed = stepper.segment.settings.json_schema, None
        assert schema is not None
        spans = scan_json(written.text, start).every_span
        if not is_finished and spans and not spans[0].path and written.text[-1].isdigit():  # a lone number may go on
            spans = [replace(spans[0], value=written.text[spans[0].start :], unfinished=True)]
        integers = Integers(schema)
        self._add(stepper, constraint, written, spans, integers)
        if is_finished:
            try:
                value = json.loads(written.text[start:], strict=False)
            except json.JSONDecodeError:  # a resumed script does not know that an earlier entry was cut short
                return
            except (ValueError, RecursionError):
                raise InvalidValueError("It is nested more deeply, or has more digits, than Python reads") from None
            self.parsed = validated(schema, integers.restored(value))

    def _read_calls(self, stepper: Stepper, constraint: Constraint, written: Written) -> None:
        segment, reading = stepper.segment, constraint.read(written.text)
        assert segment.tools and segment.syntax and reading
        called = [Integers(arguments_schema(segment.tools.definitions[call.name])) for call in reading.written]
        every = argument_spans(reading, segment.syntax, written.text, constraint.first_char)
        for number, (spans, integers) in enumerate(zip(every, called, strict=True), len(self.calls)):
            self._add(stepper, constraint, written, spans, integers, number)
        for call, integers in zip(reading.calls, called, strict=False):
            try:
                arguments = validated(integers.schema, integers.restored(call.arguments))
            except InvalidValueError as error:
                raise InvalidValueError(f"In the call to {call.name}, {error}") from None
            self.calls.append(replace(call, arguments=arguments))

    def _add(
        self,
        stepper: Stepper,
        constraint: Constraint,
        written: Written,
        spans: list[Span],
        integers: Integers,
        call: int | None = None,
    ) -> None:
        for span in (replace(each, value=integers.restored(each.value, each.path)) for each in spans):
            if field := written.field(span, call):
                self.fields.append(field)
                self._found.append((stepper, constraint, written, span, integers.schema))
