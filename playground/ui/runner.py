"""Runs what the page asks for in its turn, and hands the events over a few times a second."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from fastapi import Request
from pydantic import Base64Bytes, BaseModel

from backends import Backend
from playground.api.errors import problems
from playground.api.responses import JobResponse, client_of
from playground.api.schemas import Resume
from playground.engine.events import DoneEvent, Event
from playground.engine.result import Comparison
from playground.engine.run import Run
from playground.engine.trace import to_json
from playground.errors import PlaygroundError
from playground.experiments.conducting import conduct, progress_line
from playground.experiments.experiment import Experiment
from playground.experiments.rows import read_rows_file
from playground.experiments.template import Template, read_sweep
from playground.preset.encoding import decode
from playground.preset.limits import check_size
from playground.preset.schema import Preset
from playground.serving.jobs import Job
from playground.serving.models import Models
from playground.ui.browser_json import run_data

# Seconds between updates. Each one takes a core from the model while the browser paints, so a long run gets fewer.
_QUICKEST, _SLOWEST = 0.1, 1.0
_SHORTEST_BRANCH = 8  # tokens after the chosen one


class SideOrder(BaseModel):
    """One side of a new run. A second side without a preset is the first without its steering."""

    preset: dict[str, Any] | None = None


class RunOrder(BaseModel):
    """Either a new run's `sides`, the guided one first, or a run to `resume`."""

    id: str
    model: str
    sides: list[SideOrder] = []
    resume: Resume | None = None


class ExperimentOrder(BaseModel):
    """The Experiments tab as it was filled in. `seeds` and `sweep` are the text that was typed."""

    id: str
    model: str
    preset: dict[str, Any]
    seeds: str = ""
    sweep: str = ""
    count: list[str] = []
    data: Base64Bytes | None = None  # the file as it was saved
    encoding: str = ""  # of `data`; empty leaves it to be guessed
    label: str = ""
    replay: tuple[int, tuple[int, int]] | None = None  # a run's index and batch: give its events instead


Message: TypeAlias = dict[str, Any]


class Runner:
    """Starts the page's runs and experiments as jobs, and finds them again when Stop is pressed."""

    def __init__(self, models: Models) -> None:
        self._models = models
        # By address and id. The page draws each id at random, so only it can stop its own run.
        self._running: dict[tuple[str, str], Job] = {}

    def stop(self, request: Request, run_id: str) -> None:
        """Cancels the run with this id, if it was started from the same address."""
        if job := self._running.get((client_of(request).address, run_id)):
            job.stop()

    def start(self, request: Request, order: RunOrder | ExperimentOrder) -> JobResponse:
        """A response of JSON Lines: status lines, then the run's events or the evaluation, or an error."""
        key = client_of(request).address, order.id

        def work(job: Job) -> None:
            if self._running.setdefault(key, job) is not job:
                raise PlaygroundError("id: another run has it. Run again.")
            try:
                job.send("\n")  # sends the headers, so that the page knows that Stop will find the run
                job.on_waiting = lambda number: _say(job, f"Waiting for another run to end: number {number} in line…")
                proceed = _run(order) if isinstance(order, RunOrder) else _experiment(order)
                if not self._models.peek(order.model):
                    _say(job, "Waiting for the model to load…")
                job.send(_line(_status("Writing…") | {"end_ids": job.model().vocabulary.end_ids}))
                proceed(job)
            finally:
                del self._running[key]

        return JobResponse(Job(self._models, order.model, work), "application/x-ndjson", _error_line, _pause)


def _run(order: RunOrder) -> Callable[[Job], None]:
    compile_run = _with_room_to_branch(order.resume).compile if order.resume else _new_run(order.sides)
    return lambda job: job.turn(lambda model: _relay(compile_run(model).events(job.cancel, every_method=True), job))


def _new_run(sides: list[SideOrder]) -> Callable[[Backend], Run]:
    presets = [None if side.preset is None else Preset.from_dict(side.preset) for side in sides[:2]]
    if not presets or presets[0] is None:
        raise PlaygroundError("The run has no preset. Reload the page.")
    baseline = presets[1] if presets[1:] else None
    return partial(Run.compile, preset=presets[0], compare=len(presets) > 1, baseline=baseline)


def _with_room_to_branch(order: Resume) -> Resume:
    """So that a branch near the end still shows where it leads."""
    preset = (order.result.guided if isinstance(order.result, Comparison) else order.result).preset
    if order.token is None or preset.script or preset.max_tokens - (order.at or 0) > _SHORTEST_BRANCH:
        return order
    return order.model_copy(update={"max_tokens": 1 + _SHORTEST_BRANCH})


def _experiment(order: ExperimentOrder) -> Callable[[Job], None]:
    if not re.fullmatch(r"\s*\d{0,9}\s*", order.seeds):
        raise PlaygroundError(f"seeds: {order.seeds!r} is not a whole number. Give one, such as 20.")
    check_size(len(order.data or b""))
    file = None if order.data is None else decode(order.data, order.encoding or None)
    experiment = Experiment(
        Template.of(order.preset),
        data=partial(read_rows_file, file) if file else None,
        label=order.label or None,
        seeds=int(order.seeds) if order.seeds.strip() else None,
        sweep=read_sweep(order.sweep) if order.sweep else None,
        count=order.count,
        encoding_note=file.note if file else "",
    )

    def proceed(job: Job) -> None:
        if replay := order.replay:
            return job.turn(lambda model: _relay(experiment.replay(model, *replay, job.cancel), job))
        began = time.monotonic()

        def progress(done: int, planned: int) -> None:
            _say(job, progress_line(done, planned, began))

        found = conduct(experiment, job.model(), progress, job.cancel, job.batch_turn)
        job.leave()
        return job.send(_line({"type": "evaluation", "evaluation": found.to_dict(), "csv": found.to_csv()}))

    return proceed


def _line(message: Message) -> str:
    return json.dumps(message, separators=(",", ":")) + "\n"


def _error_line(error: PlaygroundError) -> bytes:
    return _line({"type": "error", "problems": problems(error)}).encode()


def _pause(elapsed: float) -> float:
    return min(_SLOWEST, _QUICKEST + elapsed / 15)


def _status(text: str) -> Message:
    return {"type": "status", "text": text}


def _say(job: Job, text: str) -> None:
    job.send(_line(_status(text)))


def _relay(events: Iterable[Event], job: Job) -> None:
    for event in events:
        if event.type != "text":  # the page shows provisional text too
            job.send(_line(_message(event)))


def _message(event: Event) -> Message:
    if not isinstance(event, DoneEvent):
        return event.to_dict()
    totals = {"effects": event.result.effects, "mean_logprob": event.result.mean_logprob}
    result = replace(event.result, steps=[]).to_dict()  # the page has the steps already
    return {"type": "done", "side": event.side, "result": run_data(result | to_json(totals))}
