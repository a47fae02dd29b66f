"""The field report: checks a finished JSON value or call against its schema, and measures each value in it."""

from __future__ import annotations

import json
import math
from bisect import bisect_left, bisect_right
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np

from backends import Tokens
from backends.protocol import shared_length
from playground.engine.compiling.constraint import Constraint
from playground.engine.events import RunEndedError, Work, ask
from playground.engine.step import Stepper
from playground.engine.trace.transcript import Transcript
from playground.preset.json_schemas import Schema
from playground.runs.field import Alternative, Field, is_new_number
from playground.runs.record import FinishReason
from playground.runs.step import Step
from playground.steering.json_schema.integers import Integers
from playground.steering.json_schema.validation import InvalidValueError, validated
from playground.steering.json_values import Path, Span, path_text, scan_json
from playground.steering.tools.reader import ToolCall, argument_spans
from playground.steering.tools.schemas import arguments_schema, branches
from playground.steering.tools.syntax import Kind

MAX_SCORED = 256  # alternatives in one run
FORCED = math.log(2)  # one step's pressure when the grammar refuses half of the probability
DOUBTFUL = 0.3  # a value's probability among what the grammar allowed
PROSE = 12  # tokens; any longer text is unlikely, so that is no sign of doubt
MAX_CHOICES = 32  # of one field; a longer enum gets no alternatives
_AFTER = 16  # characters of what follows a value, so that it is cut into tokens as it would be there


class StructuredOutput:
    """Of one side. In a script, `parsed` is the last entry's that has a schema."""

    def __init__(self, transcript: Transcript) -> None:
        self.parsed: Any = None
        self.calls: list[ToolCall] = []
        self.fields: list[Field] = []
        self._transcript, self._warnings = transcript, transcript.warnings
        self._found: list[tuple[Written, Span, Schema]] = []  # aligned with the fields

    def read(self, stepper: Stepper, constraint: Constraint, finish: FinishReason) -> FinishReason:
        """Call it when a segment has ended. Gives `invalid` in place of `finish` if a value breaks its schema."""
        segment = stepper.segment
        json_start = constraint.json_start(self._transcript.head.context.tokens)
        if json_start is None and not segment.tools:
            return finish
        written = Written(stepper, constraint, self._transcript)
        place = segment.constraint if json_start is None else segment.schema_place
        try:
            if json_start is None:
                self._read_calls(written)
            else:
                self._read_json(written, json_start, is_finished=finish == "complete")
        except InvalidValueError as error:
            self._warnings.append(f"invalid: the value does not fit {place}. {error}.")
            return finish if finish == "cancelled" else "invalid"
        return finish

    def score_alternatives(self) -> Work[None]:
        """Stopping the run here loses only those that are not scored yet."""
        pending, count = [], 0
        for index, (written, span, schema) in enumerate(self._found):
            values = choices(schema, span.path)
            if not span.unfinished and len(values) <= MAX_CHOICES and values not in ([], [span.value]):
                if (count := count + len(values)) > MAX_SCORED:
                    self._warnings.append(f"fields: only the first {MAX_SCORED} alternatives of a run are scored.")
                    break
                pending.append((index, Choice(written, span, values)))
        with suppress(RunEndedError):
            for index, choice in reversed(pending):  # so the model's cache only ever has to be shortened
                self.fields[index] = replace(self.fields[index], alternatives=(yield from choice.score()))

    def _read_json(self, written: Written, start: int, *, is_finished: bool) -> None:
        schema, self.parsed = written.stepper.segment.settings.json_schema, None
        assert schema is not None
        spans = scan_json(written.text, start).every_span
        if not is_finished and spans and not spans[0].path and written.text[-1].isdigit():  # a lone number may go on
            spans = [replace(spans[0], value=written.text[spans[0].start :], unfinished=True)]
        integers = Integers(schema)
        self._add(written, spans, integers)
        if is_finished:
            try:
                value = json.loads(written.text[start:], strict=False)
            except json.JSONDecodeError:  # a resumed script does not know that an earlier entry was cut short
                return
            except (ValueError, RecursionError):
                raise InvalidValueError("It is nested more deeply, or has more digits, than Python reads") from None
            self.parsed = validated(schema, integers.restored(value))

    def _read_calls(self, written: Written) -> None:
        segment, reading = written.stepper.segment, written.constraint.read(written.text)
        assert segment.tools and segment.syntax and reading
        called = [Integers(arguments_schema(segment.tools.definitions[call.name])) for call in reading.written]
        every = argument_spans(reading, segment.syntax, written.text, written.constraint.first_char)
        for number, (spans, integers) in enumerate(zip(every, called, strict=True), len(self.calls)):
            self._add(written, spans, integers, number)
        for call, integers in zip(reading.calls, called, strict=False):
            try:
                arguments = validated(integers.schema, integers.restored(call.arguments))
            except InvalidValueError as error:
                raise InvalidValueError(f"In the call to {call.name}, {error}") from None
            self.calls.append(replace(call, arguments=arguments))

    def _add(self, written: Written, spans: list[Span], integers: Integers, call: int | None = None) -> None:
        for span in (replace(each, value=integers.restored(each.value, each.path)) for each in spans):
            if field := written.field(span, call):
                self.fields.append(field)
                self._found.append((written, span, integers.schema))


class Written:
    """A run's steps at the end of a constrained segment, laid over its text, which has the prompt too."""

    def __init__(self, stepper: Stepper, constraint: Constraint, transcript: Transcript) -> None:
        self.stepper, self.program, self.constraint = stepper, stepper.program, constraint
        self.text, self.steps = transcript.head.context.text, list(transcript.steps)
        self.offsets = list(accumulate((len(step.text) for step in self.steps), initial=len(self.program.start.text)))

    def steps_of(self, span: Span) -> range:
        """Empty for a value that was given and not written."""
        first = bisect_right(self.offsets, span.lead) - 1
        first = bisect_left(self.offsets, span.lead) if self.offsets[max(first, 0)] == span.lead else max(first, 0)
        return range(first, min(bisect_left(self.offsets, span.end), len(self.steps)))

    def field(self, span: Span, call: int | None) -> Field | None:
        """Without its alternatives."""
        if not (own := list(self.steps_of(span))):
            return None
        if self._cuts_number_short(span, own[-1] + 1):
            own.append(own[-1] + 1)
        logprob = sum(self.steps[at].logprob for at in own)
        pressure = sum(map(self._pressure, own))
        pushes = [at for at in own if self._pressure(at) > FORCED and self._changes_value(span, at)]
        doubtful = not span.unfinished and len(own) <= PROSE and logprob + pressure < math.log(DOUBTFUL)
        doubtful |= bool(pushes) and is_new_number(span.value, self.program.start.text)
        step = max(pushes or own, key=self._pressure)
        wanted = self.steps[step].wanted
        if doubtful and not pushes:
            step = min(own, key=lambda at: self.steps[at].logprob + self._pressure(at))
        return Field(
            path_text(span.path),
            span.value,
            own,
            math.exp(logprob),
            pressure,
            wanted.text if wanted else None,
            step,
            forced=bool(pushes),
            doubtful=doubtful,
            call=call,
            unfinished=span.unfinished,
        )

    def _pressure(self, at: int) -> float:
        return self.steps[at].pressure or 0.0

    def _cuts_number_short(self, span: Span, after: int) -> bool:
        """A number has no closing sign, so the grammar ends it by refusing more of it at the next step."""
        if type(span.value) not in (int, float) or after >= len(self.steps) or self.offsets[after] != span.end:
            return False
        wanted = self.steps[after].wanted
        return wanted is not None and wanted.text[:1] in tuple("0123456789.eE") and self._pressure(after) > FORCED

    def _changes_value(self, span: Span, at: int) -> bool:
        """Whether what the model wanted differs by more than white space, and before the value is over."""
        wanted, start = self.steps[at].wanted, self.offsets[at]
        if wanted is None:  # no single token stood out
            return True
        written = "".join(self.text[start : span.end].split())
        liked = "".join(wanted.text.split())
        if written.startswith(liked):
            return False
        return not liked.startswith(written) or (
            self.text[span.end - 1].isalnum() and liked[len(written)] not in ",]}<)"
        )


def branches_at(schema: Schema, path: Path) -> list[tuple[Kind, Schema]]:
    """What the schema allows at a path, in any member of a union."""
    found = branches(schema, schema)
    for key in path:
        inner = {id(child): child for kind, each in found if (child := _child(kind, each, key)) is not None}
        found = [branch for child in inner.values() if child for branch in branches(child, schema)][: 8 * MAX_CHOICES]
    return found


def choices(schema: Schema, path: Path) -> list[Any]:
    """The enum's members, the booleans and the null that the schema allows at a path."""
    found = branches_at(schema, path)
    constants: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    values = [
        value for kind, each in found for value in ([each["const"]] if "const" in each else constants.get(kind, []))
    ]
    return list({json.dumps(value): value for value in values if not isinstance(value, dict | list)}.values())


def _child(kind: str, schema: Schema, key: str | int) -> object:
    if isinstance(key, str):
        return schema.get("properties", {}).get(key, schema.get("additionalProperties")) if kind == "object" else None
    items, listed = schema.get("items"), schema.get("prefixItems", [])
    listed, items = (items, schema.get("additionalItems")) if isinstance(items, list) else (listed, items)
    return (listed[key] if key < len(listed) else items) if kind == "array" else None


@dataclass(frozen=True)
class Choice:
    """A value that was written where the schema lists others, as for an enum, a boolean or a null."""

    written: Written
    span: Span
    values: list[Any]

    def score(self) -> Work[tuple[Alternative, ...]]:
        """Each value is put in the written one's place. That takes one batch, unless the trace has all the numbers.

        The written value too is scored in the tokenizer's own tokens, which a grammar may have led the model off.
        """
        first = self.written.steps_of(self.span).start
        before = self.written.program.start.tokens + tuple(step.token.id for step in self.written.steps[:first])
        spelt = [(self.span.value, self.written.text[self.span.start : self.span.end])]
        for value in self.values:
            if json.dumps(value) != json.dumps(self.span.value) and (text := self._spelling(before, value)):
                spelt.append((value, text))
        if len(spelt) == 1:
            return ()
        # Where one begins another, as 1 does 10, the shorter one also pays for stopping.
        texts = [text for _, text in spelt]
        rows = [
            self._tokens(text, stop=any(each != text and each.startswith(text) for each in texts)) for text in texts
        ]
        logprobs = yield from self._logprobs(before, first, rows)
        total = float(np.logaddexp.reduce(logprobs))
        scored = sorted(zip(spelt, logprobs, strict=True), key=lambda pair: -pair[1]) if math.isfinite(total) else []
        return tuple(Alternative(value, math.exp(logprob), math.exp(logprob - total)) for (value, _), logprob in scored)

    def _spelling(self, before: Tokens, value: Any) -> str | None:
        """As JSON, or as a call's own notation has it. None if the grammar does not allow the value here."""
        text = self.written.text[self.span.start : self.span.end]
        quote = text.partition(self.span.value)[0] if isinstance(self.span.value, str) and self.span.value else '"'
        as_json, bare = json.dumps(value, ensure_ascii=False), f"{quote}{value}{quote}"
        for spelling in dict.fromkeys([bare, as_json, value] if isinstance(value, str) else [as_json, str(value)]):
            if self.written.constraint.accepts(before + self._tokens(spelling, stop=False, alone=True)):
                return spelling
        return None

    def _tokens(self, spelling: str, *, stop: bool, alone: bool = False) -> Tokens:
        """From the field's first step to the token that ends the value."""
        written, span, vocabulary = self.written, self.span, self.written.program.vocabulary
        first = written.steps_of(span).start
        lead = written.text[written.offsets[first] : span.start]
        if not first:
            lead = self.written.program.start.healed.decode(errors="ignore") + lead
        after = "" if alone else written.text[span.end : span.end + _AFTER]
        tokens = vocabulary.encode(lead + spelling + after, special=self.written.constraint.reads_calls)
        size = len((lead + spelling).encode()) + stop
        ends = accumulate(len(vocabulary.pieces[token]) for token in tokens)
        return tokens[: next((count for count, end in enumerate(ends, 1) if end >= size), len(tokens))]

    def _logprobs(self, before: Tokens, first: int, rows: list[Tokens]) -> Work[list[float]]:
        steps = self.written.steps[first:]
        logprobs, missing = [], []
        for index, tokens in enumerate(rows):
            known = shared_length(tokens, [step.token.id for step in steps[: len(tokens)]])
            logprobs.append(sum(step.logprob for step in steps[:known]))
            if known < min(len(tokens), len(steps)) and (logprob := _traced(steps[known], tokens[known])) is not None:
                logprobs[index] += logprob
                known += 1
            if len(before + tokens) > self.written.program.longest:
                logprobs[index] = -math.inf
            elif known < len(tokens):
                missing.append((index, before + tokens, len(tokens) - known))
        queries = [self.written.program.query(tokens[:-1], count) for _, tokens, count in missing]
        replies = (yield from ask(queries)) if queries else []
        for (index, tokens, count), reply in zip(missing, replies, strict=True):
            for at, row in enumerate(reply, len(tokens) - count):
                distribution = yield from self.written.stepper.unsteered(tokens[:at], row, (tokens[at],))
                logprobs[index] += distribution.logprob(tokens[at])
        return logprobs


def _traced(step: Step, token: int) -> float | None:
    """The model's log-probability for a token, if it is one of the step's candidates."""
    ids = [each.id for each in step.candidates]
    return step.stages[0].logprobs[ids.index(token)] if step.stages and token in ids else None
