"""Runs sides in step, so that their queries to a model share a batch and equal ones are evaluated once."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from backends import Capabilities, Query
from playground.engine.compiling.program import joint_plans
from playground.engine.events import Event, RunEndedError, Work
from playground.engine.generation import Generation
from playground.engine.passes import OverlappedPasses, Passes
from playground.errors import PlaygroundError


def drive(
    sides: Sequence[Generation], cancel: threading.Event | None = None
) -> Generator[tuple[Generation, Event], None, None]:
    """If the model or a rule fails, each side still ends with the text that it has, and then the error is raised."""
    plans = joint_plans(plan for side in sides for plan in side.program.plans())
    apart = all(Capabilities.of(model).frees_cpu for model, _ in plans)
    with closing(OverlappedPasses() if apart else Passes()) as passes:
        for model, plan in plans:
            payer = next((side for side in sides if side.program.model is model), sides[0])
            payer.evaluated += passes.begin(model, plan)
        yield from _in_step(sides, passes, cancel or threading.Event())


def _in_step(
    sides: Sequence[Generation], passes: Passes, cancel: threading.Event
) -> Generator[tuple[Generation, Event], None, None]:
    works = {side: side.run() for side in sides}
    answers: dict[Generation, Any] = dict.fromkeys(sides)
    failure: Exception | None = None
    while answers:
        waiting: dict[Generation, list[Query]] = {}
        for side, answer in answers.items():
            queries = yield from _advance(side, works[side], answer)
            failure = failure or side.failure
            if queries is not None:
                waiting[side] = queries
        answered = None if failure or cancel.is_set() else passes.start(waiting)
        for side in waiting:
            for event in side.flush():
                yield side, event
                answered = None if cancel.is_set() else answered
        if answered:
            try:
                answers = {side: side.receive(replies) for side, replies in answered().items()}
                continue
            except Exception as error:  # running out of memory, say, need not cost the text either
                failure = error
                note = (
                    str(error)
                    if isinstance(error, PlaygroundError)
                    else f"model: it failed with {type(error).__name__}."
                )
                for side in waiting:
                    side.transcript.warnings.append(note)
        answers = {side: RunEndedError() for side in waiting}
    if failure:
        raise failure


def _advance(
    side: Generation, work: Work[None], answer: Any
) -> Generator[tuple[Generation, Event], None, list[Query] | None]:
    """Passes on a side's events up to its next queries. None when it is done."""
    try:
        item = work.throw(answer) if isinstance(answer, RunEndedError) else work.send(answer)
        while not isinstance(item, list):
            yield side, item
            item = next(work)
    except StopIteration:
        return None
    return item
