"""One side of a run, from its prompt to its result: feeds each segment's text, then lets it select or draw."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from backends import Query, Reply, Row
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.conditioning.decoder import write_conditioned
from playground.engine.decoders.dice import Dice
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.feed import Feeder
from playground.engine.decoders.forecast import Forecast
from playground.engine.decoders.place import DrawPlace, PlaceReachedError, SelectPlace
from playground.engine.decoders.position import Position
from playground.engine.decoders.replay import Replay, ResumeError, branch, catch_up, check_cut, clean_beginning
from playground.engine.decoders.select import Selector, after_option
from playground.engine.events import DoneEvent, Event, RunEndedError, Work, ask
from playground.engine.fields import StructuredOutput
from playground.engine.loop import Loop
from playground.engine.partial_rows import approximations
from playground.engine.step import Stepper
from playground.engine.trace.evasions import evasions
from playground.engine.trace.transcript import Transcript
from playground.errors import PlaygroundError
from playground.runs.record import RESULT_VERSION, Ending, FinishReason, SideName, Usage
from playground.runs.result import Result
from playground.steering.select import Option
from playground.version import VERSION

_ENDS_THE_RUN = ("cancelled", "dead_end", "context", "invalid")  # any other finish ends only its entry


@dataclass(frozen=True)
class Side:
    """The guided or the unguided half of a run. A `replay` resumes it."""

    name: SideName
    program: Program
    seed: int
    replay: Replay = field(default_factory=Replay)


class Generation:
    """`run` does the work, and its last event holds the result."""

    def __init__(
        self,
        side: Side,
        leader: Generation | None = None,
        *,
        traced: bool,
        every_method: bool = False,
        pauses: bool = False,
    ) -> None:
        """`leader` is the guided side, whose script entries this one may not outrun.

        One that `pauses` raises `PlaceReachedError` in place of its first new draw or select.
        """
        self._replay = replay = replace(side.replay)  # a copy, since a replay is used up
        self._pauses = pauses
        self.program = program = side.program
        self.evaluated = 0
        self.written: dict[int | None, int] = {}  # tokens generated, by finished script entry
        self.done = False
        self.failure: PlaygroundError | None = None
        self._seed, self._leader, self._traced, self._every_method = side.seed, leader, traced, every_method
        self._began = time.perf_counter()
        start = Position(program.start, reduce(Dice.after, program.start.reply, Dice.seeded(side.seed)), 0)
        self.transcript = Transcript(side.name, start, program.vocabulary, program.shape.splitter)
        self.transcript.rewinds += replay.rewinds
        self.transcript.searches += replay.searches
        self.transcript.warnings += [*program.warnings, *replay.warnings]
        self._feeder, self._output = Feeder(program, self.transcript, replay), StructuredOutput(self.transcript)
        self._selections = list(replay.selections)
        self._captures = dict(replay.captures)
        self._endings: list[Ending] = []
        self._loop: Loop | None = None

    def run(self) -> Work[None]:
        """Writes each segment in turn."""
        finish: FinishReason = "length"
        try:
            check_cut(self.program, self._replay)
            yield from self._feeder.keep(self._replay.before_script())
            for segment in self.program.segments:
                last = segment is self.program.segments[-1]
                stepper = Stepper(self.program, segment, traced=self._traced)
                finish = yield from self._run_segment(stepper, last=last)
                if last or finish in _ENDS_THE_RUN or (segment.until and finish != "complete"):
                    break
                yield from self._end_entry(stepper, finish)
            self._replay.check_done()
            if self._traced and not self._pauses and finish != "cancelled":
                yield from self._output.score_alternatives()
        except RunEndedError:
            finish = "cancelled"
        except ResumeError:
            raise
        except PlaygroundError as error:  # a rule has failed, or a server's tokenizer
            finish, self.failure = "cancelled", error
            self.transcript.warnings.append(str(error))
        self.done = True
        yield from self.transcript.finalise(self.transcript.head, whole=True)
        yield DoneEvent(self.transcript.side, self._result(finish))

    def flush(self) -> Iterator[Event]:
        """Records what has been put off, while `run` waits for the model."""
        return self.transcript.flush()

    def forecast(self, queries: list[Query]) -> Forecast | None:
        """For the row that `run` waits for, if its draw can be foreseen."""
        return self._loop.forecast() if self._loop and queries and not queries[0].aside else None

    def receive(self, replies: Sequence[Reply]) -> list[Sequence[Row]]:
        """Counts the model's work, and gives what `run` is sent."""
        self.evaluated += sum(reply.evaluated for reply in replies)
        return [reply.logits for reply in replies]

    def _run_segment(self, stepper: Stepper, *, last: bool) -> Work[FinishReason]:
        transcript, segment = self.transcript, stepper.segment
        limit = yield from self._limit(segment)
        if not (yield from self._feeder.add(stepper)):
            return "context"
        options: list[Option] = []
        generates = bool(limit) or self._replay.generates(segment.entry)
        if generates or last:
            options = yield from self._feeder.lead_in(segment, heal=generates)
        start = transcript.head
        finish: FinishReason = "length"
        if generates:
            finish = yield from (self._select(stepper, options) if options else self._draw(stepper, limit))
        self.written[segment.entry] = transcript.head.depth - start.depth + self._dropped(segment)
        if segment.name:
            self._captures.setdefault(segment.name, transcript.head.context.text[len(start.context.text) :])
        return finish

    def _limit(self, segment: Segment) -> Work[int]:
        limit = segment.settings.max_tokens
        if segment.entry is None:  # a thought and its answer share the limit
            return max(0, limit - sum(step.source != "fed" for step in self.transcript.steps))
        if self._leader is None:
            return limit if self._replay.limits is None else self._replay.limits.get(segment.entry, 0)
        while segment.entry not in self._leader.written and not self._leader.done:
            try:
                yield from ask([])
            except RunEndedError:
                if not self._replay.has_more:  # kept steps need no model, and must not be lost
                    raise
        return self._leader.written.get(segment.entry, 0)

    def _draw(self, stepper: Stepper, limit: int) -> Work[FinishReason]:
        segment, transcript, replay = stepper.segment, self.transcript, self._replay
        drawer = Drawer(stepper, transcript.head, limit, transcript.warnings)
        transcript.head = drawer.start
        kept, over = replay.take(segment.entry, "drawn", "forced")
        began = yield from catch_up(drawer, kept, replay, transcript)
        finish: FinishReason = "complete"
        if over:
            constraint = transcript.head.constraint
            yield from self._restore_ending(segment)
        elif self._pauses and segment.searches:
            method = segment.settings.conditioning
            raise ResumeError(
                "conditioning",
                f"{method} chooses whole texts, so it cannot answer a question about one step. Set it to local.",
            )
        elif self._pauses:
            raise PlaceReachedError(DrawPlace(stepper, transcript, transcript.head, drawer))
        else:
            yield from branch(drawer, transcript, replay.take_tokens())
            search = write_conditioned(drawer, transcript, began) if segment.searches else None
            self._loop = Loop(drawer, transcript, replay.free_rewinds)
            finish = yield from self._loop.run(search)
            constraint = transcript.head.constraint
        return self._output.read(stepper, constraint, finish) if constraint else finish

    def _select(self, stepper: Stepper, options: list[Option]) -> Work[FinishReason]:
        segment, head, replay = stepper.segment, self.transcript.head, self._replay
        assert segment.select is not None
        if self.program.room(segment, head.context.tokens) < max(len(option.tokens) for option in options):
            return "context"
        kept, over = replay.take(segment.entry, "selected")
        steps = list(kept)
        finish: FinishReason = "complete"
        over |= bool(kept) and replay.option_done
        if not over:
            chosen = replay.take_tokens()
            begun = (*(step.token.id for step in kept), *chosen)
            if self._pauses:
                raise PlaceReachedError(SelectPlace(stepper, self.transcript, head, options, begun))
            selector, warnings = Selector(stepper, segment.select, head, options, begun), self.transcript.warnings
            try:
                selection, winner = yield from selector.run(every_method=self._every_method, warnings=warnings)
            except (RunEndedError, PlaygroundError):
                kept = clean_beginning(self.program, segment, head.context, kept, replay)
                yield from self.transcript.extend(after_option(head, kept, self.program.vocabulary))
                raise
            self._selections.append(selection)
            if selection.chosen is not None and segment.name:
                self._captures[segment.name] = selection.chosen
            steps += [replace(step, chosen=True) for step in winner[len(kept) : len(begun)]] + winner[len(begun) :]
            if not winner:
                steps, finish = list(clean_beginning(self.program, segment, head.context, kept, replay)), "dead_end"
        yield from self.transcript.extend(after_option(head, steps, self.program.vocabulary))
        if over:
            yield from self._restore_ending(segment)
        return finish

    def _end_entry(self, stepper: Stepper, finish: FinishReason) -> Work[None]:
        entry, depth = stepper.segment.entry, self.transcript.head.depth
        text = yield from self._feeder.drop_ending(stepper, finish)
        if entry is not None and (dropped := depth - self.transcript.head.depth):
            self._endings.append(Ending(entry, dropped, text))

    def _restore_ending(self, segment: Segment) -> Work[None]:
        """What `_end_entry` did in the run that is replayed."""
        if segment.entry is not None:
            ending = self._replay.ending(segment.entry, self.transcript.head.context.healed)
            self._endings += [ending] if ending.tokens or ending.text else []
            yield from self._feeder.add_text(ending.text.encode())

    def _dropped(self, segment: Segment) -> int:
        return sum(ending.tokens for ending in self._endings[-1:] if ending.entry == segment.entry)

    def _evasions(self) -> Iterator[str]:
        since = max((stretch.until for stretch in self._replay.earlier), default=0)  # earlier names mean other rules
        rewinds = [rewind for rewind in self.transcript.rewinds if rewind.position >= since]
        return evasions(self.program.preset, self.transcript.steps, rewinds)

    def _result(self, finish: FinishReason) -> Result:
        program, steps, calls = self.program, self.transcript.steps, self._output.calls
        warnings = [*self.transcript.warnings, *self._evasions(), *approximations(steps, counted=self._traced)]
        return Result(
            version=RESULT_VERSION,
            model=program.model.name,
            seed=self._seed,
            preset=program.preset,
            environment={**program.model.environment, "logit-playground": VERSION, "numpy": np.__version__},
            prompt_text=program.start.text,
            prompt_ids=list(program.start.tokens),
            healed=program.start.healed.decode(errors="backslashreplace"),
            text=self.transcript.text,
            token_ids=[step.token.id for step in steps],
            finish_reason=finish,
            steps=steps,
            rewinds=self.transcript.rewinds,
            selections=self._selections,
            captures=self._captures,
            tool_calls=[call for call in self._replay.tool_calls if call not in calls] + calls,
            usage=Usage(len(program.start.tokens), self.evaluated, time.perf_counter() - self._began),
            warnings=list(dict.fromkeys(warnings)),
            rules=program.rules,
            earlier=[replace(each, until=min(each.until, len(steps))) for each in self._replay.earlier],
            endings=self._endings,
            reasoning=self.transcript.reasoning,
            answer=self.transcript.answer,
            searches=self.transcript.searches,
            models=program.models,
            rooms=program.window.rooms if program.window else [],
            parsed=self._output.parsed,
            fields=tuple(self._output.fields),
        )
