"""Runs a segment's rules at a position: asks the model, then applies each stage in its fixed order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backends import Logits, Query, Tokens
from playground.engine.events import Work, ask
from playground.engine.program import Program
from playground.engine.recorder import Recorder
from playground.engine.segment import Segment
from playground.engine.trace import Source, Step
from playground.errors import PlaygroundError
from playground.steering.context import Context
from playground.steering.distribution import Distribution
from playground.steering.guidance import guide
from playground.steering.stages import Layer, Stages


@dataclass
class Rules:
    """The part of a step that drawing, selecting and feeding have in common."""

    program: Program
    segment: Segment
    traced: bool

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.program.vocabulary, self.program.preset.trace_top_k, self.program.watched)

    def logits(self, wanted: Sequence[tuple[Tokens, int]]) -> Work[list[list[tuple[Logits, ...]]]]:
        """For each (tokens, rows): at each row, the logits of the guided sequence and of each negative one."""
        queries = [
            Query(each, rows) for tokens, rows in wanted for each in self.program.sequences(self.segment, tokens)
        ]
        replies = yield from ask(queries)
        size = 1 + len(self.segment.negatives)
        return [list(zip(*replies[at : at + size], strict=True)) for at in range(0, len(replies), size)]

    def read(self, logits: Logits) -> Distribution:
        if padding := self.program.vocabulary.padding_ids:
            logits = logits.copy()
            logits[padding] = -np.inf
        distribution = Distribution(logits)
        if not distribution.normaliser < math.inf:
            raise PlaygroundError("model: its logits are not numbers, which half precision can cause. Use float32.")
        return distribution

    def steer(self, context: Context, rows: Sequence[Logits]) -> Stages:
        """The model's stage, each negative prompt's, and the biases'."""
        stages = Stages(Layer("model", self.read(rows[0])))
        for (name, rule), row in zip(self.segment.negatives, rows[1:], strict=True):
            guide(stages, name, rule.scale, self.read(row))
        self.segment.biases.apply(stages, context)
        return stages

    def step(self, stages: Stages, token: int, source: Source, label: str | None = None) -> Step:
        """Without candidates and stages, which the recorder adds."""
        model = stages.model
        kl = stages.current.divergence_from(model)
        return Step(
            self.recorder.token(token), source, self.segment.entry, label, model.logprob(token), model.entropy, kl
        )
