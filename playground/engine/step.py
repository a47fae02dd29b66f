"""One step's work, the same for a token that is drawn, selected or fed: ask the model, run the stages, record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from backends import Query, Row, Tokens
from playground.engine import peeking
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.decoders.dice import Noise
from playground.engine.events import Work, ask
from playground.engine.partial_rows import Demands, is_partial, read_row, settle, settle_step
from playground.engine.trace.recorder import Recorder
from playground.engine.weighing import Weighing
from playground.runs.step import Source, Step
from playground.steering.bias import BiasState
from playground.steering.distribution import Distribution, Ids
from playground.steering.stage import StepState


class Stepper:
    """Takes steps under one segment's rules."""

    def __init__(self, program: Program, segment: Segment, *, traced: bool) -> None:
        self.program, self.segment, self._traced = program, segment, traced
        self.pipeline, self.recorder = segment.pipeline, Recorder(program, segment, traced=traced)

    def logits(self, wanted: Sequence[tuple[Tokens, int]]) -> Work[list[list[tuple[Row, ...]]]]:
        """For each (tokens, rows): at each row, the logits for each of the program's `queries`."""
        queries = [query for tokens, rows in wanted for query in self.program.queries(self.segment, tokens, rows)]
        replies = yield from ask(queries)
        size = 1 + len(self.segment.negatives) + bool(self.program.other)
        return [list(zip(*replies[at : at + size], strict=True)) for at in range(0, len(replies), size)]

    def weigh(
        self,
        source: Source,
        state: StepState,
        rows: Sequence[Row],
        noise: Noise | None = None,
        *,
        picks: int = 1,
        required: Tokens = (),
        allowed: Callable[[Tokens], Ids] | None = None,
    ) -> Work[Weighing]:
        """Runs the stages on one position's rows.

        A server is asked again until it has reported the `required` tokens, and all that could be among the `picks`.
        `allowed` gives the tokens that the constraint would allow further on.
        """
        named, biases = (*required, *self.program.watched), state.of(BiasState)
        steer, is_whole = partial(self._steer, source, state, noise), source == "fed" or not is_partial(rows)
        if self.segment.settings.biases and not is_whole:
            steer(rows)
            required += biases.outlook.promoted[: peeking.PER_STEP] if biases.outlook else ()

        def weigh() -> Work[Weighing]:
            if is_whole:
                return steer(rows)
            queries = self.program.queries(self.segment, state.context.tokens)
            top_k = self.program.preset.trace_top_k if self._traced else 0
            demands = Demands(required, self.program.watched, self._traced, top_k, picks)
            return (yield from settle_step(self.program.model, queries, rows, steer, demands))

        weighing = yield from weigh()
        if biases.outlook and biases.outlook.is_open:
            # A search draws by the odds alone, and its odds are those without the constraint.
            by_dice = bool(noise and not self.segment.searches)
            allowed = None if self.segment.searches else allowed
            peeker = peeking.Peeker(self.program, state.context.tokens, biases.outlook, named, by_dice, allowed)
            while (yield from peeker.peek(weighing)):
                weighing = yield from weigh()
        return weighing

    def unsteered(self, asked: Tokens | Query, row: Row, required: Tokens) -> Work[Distribution]:
        """The model's own distribution after the run's text or any query, with real numbers for `required` tokens."""
        query = asked if isinstance(asked, Query) else self.program.query(asked)
        (row,) = yield from settle(self.program.model, [query], [row], required)
        return self._read(row)

    def record(self, weighing: Weighing, token: int) -> Step:
        """The trace's step for a token that no dice have picked."""
        return self.recorder.with_numbers(self.recorder.bare(weighing, token), weighing)

    def _steer(self, source: Source, state: StepState, noise: Noise | None, rows: Sequence[Row]) -> Weighing:
        other = self._read(rows[-1]) if self.program.other and source != "fed" else None
        state.negatives = list(map(self._read, rows[1 : 1 + len(self.segment.negatives)]))
        state.prompt = self.program.start
        layers = self.pipeline.steer(source, self._read(rows[0]), state)
        return Weighing(source, state, layers, self.segment.settings, self.pipeline, noise, other)

    def _read(self, row: Row) -> Distribution:
        size = len(self.program.vocabulary)
        if isinstance(row, np.ndarray) and len(row) != size:  # a second model may have more padding, or less
            row = np.pad(row[:size], (0, max(0, size - len(row))))
        return read_row(row, self.program.vocabulary)
