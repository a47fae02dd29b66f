"""One step's work, the same for a token that is drawn, selected or fed: ask the model, run the stages, record."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from backends import Query, Row, Tokens
from playground.engine import partial_rows, peeking
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.decoders.dice import Noise
from playground.engine.events import Work, ask
from playground.engine.trace.recorder import Recorder
from playground.runs.step import Source, Step
from playground.steering.bias import BiasState
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layer, Layers
from playground.steering.samplers import GREEDY
from playground.steering.stage import StepState

_REFUSED = 10  # of the best tokens, among which the one that a grammar refused is looked for


@dataclass(frozen=True)
class Weighing:
    """The candidates at one place, after every stage but the samplers."""

    source: Source
    state: StepState
    layers: Layers
    noise: Noise | None = None  # the dice, where a token is drawn or forced
    other: Distribution | None = None  # of the model that this side's is compared with


class Stepper:
    """Takes steps under one segment's rules."""

    def __init__(self, program: Program, segment: Segment, *, traced: bool) -> None:
        self.program, self.segment, self._traced = program, segment, traced
        self.pipeline = segment.pipeline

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
        if self.segment.settings.biases and partial_rows.is_partial(rows):
            self._steer(source, state, rows)
            required += biases.outlook.promoted[: peeking.PER_STEP] if biases.outlook else ()
        weigh = partial(self._weigh, source, state, rows, noise, picks, required)
        weighing = yield from weigh()
        if biases.outlook and biases.outlook.is_open:
            # A search draws by the odds alone, and its odds are those without the constraint.
            draw = partial(self._draw, source, state, noise) if noise and not self.segment.searches else None
            allowed = None if self.segment.searches else allowed
            peeker = peeking.Peeker(self.program.model, state.context.tokens, biases.outlook, named, draw, allowed)
            while (yield from peeker.peek(weighing.layers.current)):
                weighing = yield from weigh()
        return weighing

    def unsteered(self, tokens: Tokens, row: Row, required: Tokens) -> Work[Distribution]:
        """The model's own distribution after any tokens, with real numbers for the `required` ones."""
        (row,) = yield from partial_rows.settle(self.program.model, [Query(tokens)], [row], required)
        return self._read(row)

    def sample(self, weighing: Weighing) -> Layers:
        """The distribution after the rules, and then after each sampler."""
        return self._sample(weighing.source, weighing.state, weighing.layers.current)

    def ranked(self, weighing: Weighing, count: int) -> list[int]:
        """What would be drawn first, second, and so on."""
        assert weighing.noise is not None
        steered = weighing.layers.current
        if self.segment.settings.sampling.temperature < GREEDY:
            return list(steered.top(count).tolist())
        return weighing.noise.ranked(self.pipeline.sample(steered, weighing.state).current, count)

    def record(
        self,
        weighing: Weighing,
        token: int,
        label: str | None = None,
        sampled: Sequence[Layer] = (),
        *,
        by_dice: bool = False,
    ) -> Step:
        """The trace's step for `token`. If it was picked `by_dice`, that also names the stage that turned the pick."""
        return self.with_numbers(self.bare(weighing, token, label), weighing, sampled, by_dice=by_dice)

    def bare(self, weighing: Weighing, token: int, label: str | None) -> Step:
        """The step without its numbers, which the next step does not need."""
        return Step(self._recorder.token(token), weighing.source, self.segment.entry, label, 0.0, 0.0, 0.0)

    def with_numbers(self, step: Step, weighing: Weighing, sampled: Sequence[Layer], *, by_dice: bool) -> Step:
        """Completes a `bare` step."""
        layers, model, recorder = weighing.layers, weighing.layers.model, self._recorder
        step = replace(
            step,
            logprob=model.logprob(step.token.id),
            kl=layers.current.divergence_from(model),
            entropy=model.entropy,
            seen=partial_rows.seen(layers),
            refused=layers.refused(),
        )
        if self.segment.schema_place or self.segment.tools:
            step = self._with_pressure(step, layers)
        if self._traced and weighing.source != "fed":
            redraw = partial(self._redraw, weighing) if by_dice else None
            known = partial(partial_rows.reported, layers)
            step = recorder.detail(step, layers.layers, list(sampled), redraw, known, weighing.other)
        if self.program.other and weighing.other:
            step = recorder.beside(step, model, weighing.other, self.program.other.name)
        return step

    def _draw(self, source: Source, state: StepState, noise: Noise, steered: Distribution) -> int:
        return noise.draw(self._sample(source, state, steered).current)

    def _weigh(
        self, source: Source, state: StepState, rows: Sequence[Row], noise: Noise | None, picks: int, required: Tokens
    ) -> Work[Weighing]:
        if source == "fed" or not partial_rows.is_partial(rows):
            other = self._read_second(rows[-1]) if self.program.other and source != "fed" else None
            return Weighing(source, state, self._steer(source, state, rows), noise, other)
        layers = yield from partial_rows.settle_step(
            self.program.model,
            self.program.queries(self.segment, state.context.tokens),
            rows,
            partial(self._steer, source, state),
            self._demands(source, state, noise, picks, required),
        )
        return Weighing(source, state, layers, noise)

    def _with_pressure(self, step: Step, layers: Layers) -> Step:
        for (_, before), (name, after) in pairwise((layer.name, layer.distribution) for layer in layers.layers):
            if name == self.segment.constraint:
                best = partial_rows.reported(layers, list(before.leaders(_REFUSED).ids[:_REFUSED]))
                refused = (token for token, logit in zip(best, after.listed(best), strict=True) if logit == -math.inf)
                wanted = next(map(self._recorder.token, refused), None)
                return replace(step, pressure=max(0.0, before.normaliser - after.normaliser), wanted=wanted)
        return step

    @cached_property
    def _recorder(self) -> Recorder:
        return Recorder(self.program.vocabulary, self.program.preset.trace_top_k, self.program.watched)

    def _read(self, row: Row) -> Distribution:
        return partial_rows.read_row(row, self.program.vocabulary)

    def _read_second(self, row: Row) -> Distribution:
        """A second model may have more padding, or less."""
        size = len(self.program.vocabulary)
        if isinstance(row, np.ndarray) and len(row) != size:
            row = np.pad(row[:size], (0, max(0, size - len(row))))
        return self._read(row)

    def _steer(self, source: Source, state: StepState, rows: Sequence[Row]) -> Layers:
        state.negatives = list(map(self._read_second, rows[1 : 1 + len(self.segment.negatives)]))
        state.prompt = self.program.start
        return self.pipeline.steer(source, self._read(rows[0]), state)

    def _sample(self, source: Source, state: StepState, steered: Distribution) -> Layers:
        return self.pipeline.sample(steered, state) if source == "drawn" else Layers(steered)

    def _redraw(self, weighing: Weighing, earlier: Distribution) -> int:
        """What the same dice would pick from an earlier stage."""
        source, state, noise = weighing.source, weighing.state, weighing.noise
        assert noise is not None
        if partial_rows.seen(weighing.layers) is not None:
            earlier = partial_rows.in_sight(weighing.layers, earlier, self._demands(source, state, noise))
        return noise.draw(self.pipeline.sample(earlier, state).current)

    def _demands(
        self, source: Source, state: StepState, noise: Noise | None, picks: int = 1, required: Tokens = ()
    ) -> partial_rows.Demands:
        return partial_rows.Demands(
            settings=self.segment.settings,
            top_k=self.program.preset.trace_top_k if self._traced else 0,
            watched=self.program.watched,
            required=required,
            noise=noise,
            picks=picks,
            sample=partial(self.pipeline.sample, step=state) if source == "drawn" else None,
            samples_from_all=self.pipeline.samples_from_all,
        )
