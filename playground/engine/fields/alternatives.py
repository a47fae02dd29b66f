"""The odds of the other values that an enum, a boolean or a null could have had."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from backends import Query, Tokens
from backends.protocol import shared_length
from playground.engine.compiling.constraint import Constraint
from playground.engine.events import Work, ask
from playground.engine.fields.measuring import Written
from playground.engine.step import Stepper
from playground.preset.json_schemas import Schema
from playground.runs.field import Alternative
from playground.steering.json_values import Path, Span
from playground.steering.tools.schemas import branches

MAX_CHOICES = 32  # of one field; a longer enum gets no alternatives
_AFTER = 16  # characters of what follows a value, so that it is cut into tokens as it would be there


def choices(schema: Schema, path: Path) -> list[Any]:
    """The enum's members, the booleans and the null that the schema allows at a path, in any member of a union."""
    found = branches(schema, schema)
    for key in path:
        inner = {id(child): child for kind, each in found if (child := _child(kind, each, key)) is not None}
        found = [branch for child in inner.values() if child for branch in branches(child, schema)][: 8 * MAX_CHOICES]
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
    """A value that was written where the schema lists others."""

    stepper: Stepper
    constraint: Constraint
    written: Written
    span: Span
    values: list[Any]

    def score(self) -> Work[tuple[Alternative, ...]]:
        """Each value is put in the written one's place. That takes one batch, unless the trace has all the numbers.

        The written value too is scored in the tokenizer's own tokens, which a grammar may have led the model off.
        """
        first = self.written.steps_of(self.span).start
        before = self.stepper.program.start.tokens + tuple(step.token.id for step in self.written.steps[:first])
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
            if self.constraint.accepts(before + self._tokens(spelling, stop=False, alone=True)):
                return spelling
        return None

    def _tokens(self, spelling: str, *, stop: bool, alone: bool = False) -> Tokens:
        """From the field's first step to the token that ends the value."""
        written, span, vocabulary = self.written, self.span, self.stepper.program.vocabulary
        first = written.steps_of(span).start
        lead = written.text[written.offsets[first] : span.start]
        if not first:
            lead = self.stepper.program.start.healed.decode(errors="ignore") + lead
        after = "" if alone else written.text[span.end : span.end + _AFTER]
        tokens = vocabulary.encode(lead + spelling + after, special=self.constraint.reads_calls)
        size = len((lead + spelling).encode()) + stop
        ends = accumulate(len(vocabulary.pieces[token]) for token in tokens)
        return tokens[: next((count for count, end in enumerate(ends, 1) if end >= size), len(tokens))]

    def _logprobs(self, before: Tokens, first: int, rows: list[Tokens]) -> Work[list[float]]:
        steps = self.written.steps[first:]
        logprobs, missing = [], []
        for index, tokens in enumerate(rows):
            known = shared_length(tokens, [step.token.id for step in steps[: len(tokens)]])
            logprobs.append(sum(step.logprob for step in steps[:known]))
            step = steps[known] if known < min(len(tokens), len(steps)) else None
            traced = (
                dict(zip((each.id for each in step.candidates), step.stages[0].logprobs, strict=True))
                if step and step.stages
                else {}
            )
            if known < len(tokens) and (logprob := traced.get(tokens[known])) is not None:
                logprobs[index] += logprob
                known += 1
            if len(before + tokens) > self.stepper.program.model.context_size:
                logprobs[index] = -math.inf
            elif known < len(tokens):
                missing.append((index, before + tokens, len(tokens) - known))
        replies = (yield from ask([Query(tokens[:-1], count) for _, tokens, count in missing])) if missing else []
        for (index, tokens, count), reply in zip(missing, replies, strict=True):
            for at, row in enumerate(reply, len(tokens) - count):
                distribution = yield from self.stepper.unsteered(tokens[:at], row, (tokens[at],))
                logprobs[index] += distribution.logprob(tokens[at])
        return logprobs
