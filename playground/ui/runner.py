"""Runs what the page asks for on a thread of its own, and hands the events over a few times a second."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from pydantic import Base64Bytes, BaseModel

from backends import Backend
from playground.engine.driver import drive
from playground.engine.events import DoneEvent, Event, SideName
from playground.engine.program import Program
from playground.engine.runs import draw_seed
from playground.engine.side import Side
from playground.engine.trace import to_json
from playground.errors import PlaygroundError
from playground.experiments.experiment import Experiment
from playground.experiments.rows import read_rows
from playground.experiments.runs import conduct, progress_line
from playground.experiments.template import Template, read_sweep
from playground.preset.files import decode
from playground.preset.limits import check_size
from playground.preset.schema import Preset
from playground.ui.models import Models
from playground.ui.wire import problems, safe_seed

# Seconds between updates. Each one takes a core from the model while the browser paints, so a long run gets fewer.
_QUICKEST, _SLOWEST = 0.1, 1.0


class SideOrder(BaseModel):
    side: SideName
    preset: dict[str, Any] | None = None  # None: the first side's
    steered: bool = True


class RunOrder(BaseModel):
    id: str
    model: str
    sides: list[SideOrder]


class ExperimentOrder(BaseModel):
    id: str
    model: str
    preset: dict[str, Any]
    seeds: str = ""
    sweep: str = ""
    count: list[str] = []
    data: Base64Bytes | None = None  # the file as it was saved
    label: str = ""
    replay: tuple[int, tuple[int, int]] | None = None  # a run's index and batch: give its events instead


Message: TypeAlias = dict[str, Any]
Job: TypeAlias = Callable[[Backend, threading.Event, Callable[[Message], None]], None]


class Runner:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._running: dict[str, threading.Event] = {}

    def stop(self, run_id: str) -> None:
        if cancel := self._running.get(run_id):
            cancel.set()

    async def lines(self, order: RunOrder | ExperimentOrder) -> AsyncIterator[str]:
        """Messages as JSON Lines. A reader that goes away stops the run."""
        cancel = self._running[order.id] = threading.Event()
        ready: deque[str] = deque()

        def send(message: Message) -> None:
            ready.append(json.dumps(message, separators=(",", ":")) + "\n")

        worker = threading.Thread(target=self._work, args=(order, cancel, send), daemon=True)
        worker.start()
        try:
            yield "\n"  # sends the headers, so that the page knows that Stop will find the run
            began = time.monotonic()
            while worker.is_alive() or ready:
                await asyncio.to_thread(worker.join, min(_SLOWEST, _QUICKEST + (time.monotonic() - began) / 15))
                if ready:
                    yield "".join(ready.popleft() for _ in range(len(ready)))
        finally:
            cancel.set()
            self._running.pop(order.id, None)

    def _work(
        self, order: RunOrder | ExperimentOrder, cancel: threading.Event, send: Callable[[Message], None]
    ) -> None:
        try:
            job = _run(order) if isinstance(order, RunOrder) else _experiment(order)
            if not self._models.peek(order.model):
                send(_status("Waiting for the model to load…"))
            loaded = self._models.get(order.model)
            while not loaded.turn.acquire(timeout=0.25):
                if cancel.is_set():
                    return
                send(_status("Waiting for another run to end…"))
            try:
                send(_status("Writing…") | {"end_ids": loaded.backend.vocabulary.end_ids})
                job(loaded.backend, cancel, send)
            finally:
                loaded.turn.release()
        except Exception as error:
            if not isinstance(error, PlaygroundError):
                logging.getLogger(__name__).exception("A run failed")
                error = PlaygroundError(f"The run failed with {type(error).__name__}. The terminal has the details.")
            send({"type": "error", "problems": problems(error)})


def _run(order: RunOrder) -> Job:
    presets = [None if each.preset is None else Preset.from_dict(each.preset) for each in order.sides]
    if not presets or (first := presets[0]) is None:
        raise PlaygroundError("The run has no preset. Reload the page.")

    def job(model: Backend, cancel: threading.Event, send: Callable[[Message], None]) -> None:
        seed = draw_seed(first)
        sides: list[Side] = []
        for each, preset in zip(order.sides, presets, strict=True):
            program = Program(model, preset or first, guided=each.steered)
            sides.append(Side(program, seed, each.side, leader=None if preset else sides[0], every_method=True))
        _relay((event for _, event in drive(model, sides, cancel)), send)

    return job


def _experiment(order: ExperimentOrder) -> Job:
    if not re.fullmatch(r"\s*\d{0,9}\s*", order.seeds):
        raise PlaygroundError(f"seeds: {order.seeds!r} is not a whole number. Give one, such as 20.")
    check_size(len(order.data or b""))
    experiment = Experiment(
        Template.of(order.preset),
        data=None if order.data is None else partial(read_rows, decode(order.data)),
        label=order.label or None,
        seeds=int(order.seeds) if order.seeds.strip() else None,
        sweep=read_sweep(order.sweep) if order.sweep else None,
        count=order.count,
    )

    def job(model: Backend, cancel: threading.Event, send: Callable[[Message], None]) -> None:
        if order.replay:
            return _relay(experiment.replay(model, *order.replay, cancel), send)
        began = time.monotonic()
        found = conduct(experiment, model, lambda done, size: send(_status(progress_line(done, size, began))), cancel)
        return send({"type": "evaluation", "evaluation": found.to_dict(), "csv": found.to_csv()})

    return job


def _status(text: str) -> Message:
    return {"type": "status", "text": text}


def _relay(events: Iterable[Event], send: Callable[[Message], None]) -> None:
    for event in events:
        if event.type != "text":  # the page shows provisional text too
            send(_message(event))


def _message(event: Event) -> dict[str, Any]:
    if not isinstance(event, DoneEvent):
        return event.to_dict()
    effects = event.result.effects
    result = replace(event.result, steps=[]).to_dict()  # the page has the steps already
    result |= {"effects": to_json(effects), "preset": safe_seed(result["preset"])}
    return {"type": "done", "side": event.side, "result": safe_seed(result)}
