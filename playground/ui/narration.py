"""A run as the page gets it: the trace, and beside it the plain words for each step and rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, get_args

from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent
from playground.engine.run import Run
from playground.runs.browser_json import run_data, safe_seed
from playground.runs.names import Names
from playground.runs.notes import run_words, step_note
from playground.runs.record import FinishReason
from playground.runs.result import Result
from playground.runs.sentences import standing
from playground.runs.step import Rewind, Stage, Step, to_json

Message: TypeAlias = dict[str, Any]


class Narrator:
    """Turns a run's events into messages."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._names = {side.name: Names(side.program.preset, side.program.vocabulary.label) for side in run.sides}
        self._rewinds = {side.name: list(side.replay.rewinds) for side in run.sides}
        self._unsaid = self._opening()

    def messages(self, event: Event) -> Iterator[Message]:
        """The first event also opens each side, so a run that is refused before it gives no message."""
        yield from self._unsaid
        if isinstance(event, StepEvent):
            yield self._step(event)
        elif isinstance(event, RewindEvent):
            yield self._rewind(event)
        elif isinstance(event, DoneEvent):
            yield _done(event.side, event.result)

    def _opening(self) -> Iterator[Message]:
        """What each side starts from. The numbers of kept steps stay with the run that made them."""
        for side in self._run.sides:
            program, kept = side.program, side.replay.steps[: side.replay.at]
            given = "" if kept else program.start.text[len(program.prompt.given.text) :]
            facts = {"model": program.model.name, "given": given, "end_ids": program.vocabulary.end_ids}
            yield safe_seed(_begin(side.name, kept, side.replay.rewinds) | facts | {"seed": side.seed})
        for name, result in self._run.untouched.items():
            yield _begin(name, result.steps, result.rewinds)
            yield _done(name, result)

    def _step(self, event: StepEvent) -> Message:
        rewinds = self._rewinds[event.side]
        here = standing(rewinds).get(event.position, []) if rewinds and rewinds[-1].position >= event.position else []
        return event.to_dict() | {"note": step_note(event.step, here, self._names[event.side])}

    def _rewind(self, event: RewindEvent) -> Message:
        if event.rule not in get_args(FinishReason):  # a script entry's ending is no rule's doing
            self._rewinds[event.side].append(Rewind(event.position, event.rule, event.text))
            names = self._names[event.side]
            return event.to_dict() | {"name": names(event.rule), "style": names.ban_style(event.rule)}
        return event.to_dict()


def _begin(side: str, kept: Iterable[Step], rewinds: Iterable[Rewind]) -> Message:
    steps = [replace(step, candidates=(), stages=()).to_dict() | {"stages": _bare(step)} for step in kept]
    return {"type": "begin", "side": side, "steps": steps, "rewinds": to_json(list(rewinds))}


def _bare(step: Step) -> list[Message]:
    """The stages' names, from which the rules' totals are counted."""
    return [to_json(Stage(stage.name, stage.kind, (), (), rules=stage.rules)) for stage in step.stages]


def _done(side: str, result: Result) -> Message:
    totals: Message = {"effects": result.effects, "mean_logprob": result.mean_logprob, "acceptance": result.acceptance}
    totals |= {"agreement": result.agreement}
    data = replace(result, steps=[]).to_dict()  # the page has the steps already
    return {"type": "done", "side": side, "result": run_data(data | to_json(totals)), "words": run_words(result)}
