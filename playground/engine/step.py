"""Runs a segment's rules at a position: asks the model, then applies each stage in its fixed order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backends import Query, Row, Tokens
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.events import Work, ask
from playground.engine.partial_rows import requests as doubts
from playground.engine.trace import Source, Step
from playground.engine.trace.recorder import Recorder
from playground.steering.context import Context
from playground.steering.distribution import Distribution, Ids
from playground.steering.estimate import read_row
from playground.steering.guidance import guide
from playground.steering.layers import Layer, Stages


@dataclass
class Rules:
    """The part of a step that drawing, selecting and feeding have in common."""

    program: Program
    segment: Segment
    traced: bool

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.program.vocabulary, self.program.preset.trace_top_k, self.program.watched)

    def logits(self, wanted: Sequence[tuple[Tokens, int]]) -> Work[list[list[tuple[Row, ...]]]]:
        """For each (tokens, rows): at each row, the logits of the guided sequence and of each negative one."""
        queries = [
            Query(each, rows) for tokens, rows in wanted for each in self.program.sequences(self.segment, tokens)
        ]
        replies = yield from ask(queries)
        size = 1 + len(self.segment.negatives)
        return [list(zip(*replies[at : at + size], strict=True)) for at in range(0, len(replies), size)]

    def read(self, row: Row) -> Distribution:
        return read_row(row, self.program.vocabulary)

    def steer(self, context: Context, rows: Sequence[Row]) -> Stages:
        """The model's stage, each negative prompt's, and the biases'."""
        stages = Stages(Layer("model", self.read(rows[0])))
        for (name, rule), row in zip(self.segment.negatives, rows[1:], strict=True):
            guide(stages, name, rule.scale, self.read(row))
        self.segment.biases.apply(stages, context)
        return stages

    def doubts(self, stages: Stages) -> Iterator[Ids]:
        """Groups of tokens that the stages and their trace need from a server."""
        yield np.array(self.program.watched, dtype=np.int64)
        yield from doubts.in_rules(stages, self.segment, self.program.preset.trace_top_k if self.traced else 0)

    def step(self, stages: Stages, token: int, source: Source, label: str | None = None) -> Step:
        """Without candidates and stages, which the recorder adds."""
        model = stages.model
        kl = stages.current.divergence_from(model)
        seen = min((estimate.seen for estimate in stages.estimates), default=None)
        written = self.recorder.token(token)
        return Step(written, source, self.segment.entry, label, model.logprob(token), model.entropy, kl, seen=seen)
