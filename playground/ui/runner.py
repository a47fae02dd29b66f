"""Runs what the page asks for on a thread of its own, and hands the events over a few times a second."""

from __future__ import annotations

import asyncio
import json
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from playground.engine.driver import drive
from playground.engine.events import DoneEvent, Event, SideName
from playground.engine.program import Program
from playground.engine.runs import draw_seed
from playground.engine.side import Side
from playground.engine.trace import to_json
from playground.errors import PlaygroundError
from playground.preset.schema import Preset
from playground.ui.models import Models
from playground.ui.wire import problems, safe_seed

_INTERVAL = 0.1  # seconds between updates; a browser that gets one for every token falls far behind


class SideOrder(BaseModel):
    side: SideName
    preset: dict[str, Any] | None = None  # None: the first side's
    steered: bool = True


class RunOrder(BaseModel):
    id: str
    model: str
    sides: list[SideOrder]


class Runner:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._running: dict[str, threading.Event] = {}

    def stop(self, run_id: str) -> None:
        if cancel := self._running.get(run_id):
            cancel.set()

    async def lines(self, order: RunOrder) -> AsyncIterator[str]:
        """Events as JSON Lines. A reader that goes away stops the run."""
        cancel = self._running[order.id] = threading.Event()
        ready: deque[str] = deque()
        worker = threading.Thread(target=self._work, args=(order, cancel, ready), daemon=True)
        worker.start()
        try:
            yield "\n"  # sends the headers, so that the page knows that Stop will find the run
            while worker.is_alive() or ready:
                await asyncio.sleep(_INTERVAL)
                if ready:
                    yield "".join(ready.popleft() for _ in range(len(ready)))
        finally:
            cancel.set()
            self._running.pop(order.id, None)

    def _work(self, order: RunOrder, cancel: threading.Event, ready: deque[str]) -> None:
        try:
            for message in self._messages(order, cancel):
                ready.append(json.dumps(message, separators=(",", ":")) + "\n")
        except Exception as error:
            if not isinstance(error, PlaygroundError):
                logging.getLogger(__name__).exception("A run failed")
                error = PlaygroundError(f"The run failed with {type(error).__name__}. The terminal has the details.")
            ready.append(json.dumps({"type": "error", "problems": problems(error)}) + "\n")

    def _messages(self, order: RunOrder, cancel: threading.Event) -> Iterator[dict[str, Any]]:
        presets = [None if each.preset is None else Preset.from_dict(each.preset) for each in order.sides]
        if not presets or (first := presets[0]) is None:
            raise PlaygroundError("The run has no preset. Reload the page.")
        if not self._models.peek(order.model):
            yield {"type": "status", "text": "Waiting for the model to load…"}
        loaded = self._models.get(order.model)
        while not loaded.turn.acquire(timeout=0.25):
            if cancel.is_set():
                return
            yield {"type": "status", "text": "Waiting for another run to end…"}
        try:
            seed = draw_seed(first)
            sides: list[Side] = []
            for each, preset in zip(order.sides, presets, strict=True):
                program = Program(loaded.backend, preset or first, guided=each.steered)
                leader = sides[0] if preset is None else None
                sides.append(Side(program, seed, each.side, leader=leader, every_method=True))
            yield {"type": "status", "text": "Writing…"}
            yield from (_message(event) for _, event in drive(loaded.backend, sides, cancel) if event.type != "text")
        finally:
            loaded.turn.release()


def _message(event: Event) -> dict[str, Any]:
    if not isinstance(event, DoneEvent):
        return event.to_dict()
    effects = event.result.effects
    result = replace(event.result, steps=[]).to_dict()  # the page has the steps already
    result |= {"effects": to_json(effects), "preset": safe_seed(result["preset"])}
    return {"type": "done", "side": event.side, "result": safe_seed(result)}
