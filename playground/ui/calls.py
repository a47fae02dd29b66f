"""Each operation as a Gradio endpoint: a generator of lists of events, with a job in our queue behind it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

import gradio as gr
from gradio.events import api
from pydantic import RootModel

from playground.api.errors import error_body
from playground.api.responses import dump
from playground.engine.events import DoneEvent, Event
from playground.engine.run import Run
from playground.errors import PlaygroundError
from playground.operations.experiments import EvaluateRequest
from playground.operations.jobs import ServedRequest
from playground.operations.request import Answer, Report, Request
from playground.operations.table import operations
from playground.progress import RunProgress, SoFar
from playground.runs.result import Comparison, Result
from playground.runs.step import to_json
from playground.serving.jobs import QueuedJob
from playground.serving.output_buffer import OutputBuffer
from playground.serving.queue import Client
from playground.ui.forms import ContinueRequest, Form, RunForm
from playground.ui.narration import Hold, Message, Narrator
from playground.ui.questions import ForecastRequest

# Seconds between updates. While the browser paints one it takes a core, which a small machine's model needs.
_QUICKEST = 0.1
_SLOWEST = 0.6 if (os.cpu_count() or 1) <= 4 else _QUICKEST
_PAGES_OWN: dict[str, type[Request]] = {"run": ContinueRequest, "forecast": ForecastRequest}
_PAGES_OWN["experiment"] = EvaluateRequest


def add_endpoints() -> dict[str, type[Request]]:
    """Inside a `gr.Blocks`. Gives each endpoint's request class, by its name."""
    kinds = operations() | _PAGES_OWN
    for name, kind in kinds.items():
        shown: Any = "undocumented" if name in _PAGES_OWN else "public"
        api(_endpoint, api_name=name, api_description=kind.__doc__, api_visibility=shown, concurrency_limit=None)
    return kinds


async def _endpoint(request: dict, options: dict = {}, http: gr.Request = None) -> dict:  # type: ignore  # noqa: B006
    """Gradio describes the endpoint from this signature. `GradioGate` has read the arguments, and made the call."""
    assert http.request
    async for data in http.request.scope.pop("call").outputs():
        yield _Data(data)


class _Data(RootModel[Any]):
    """Gradio looks into plain data, and would fetch whatever a model writes in the shape of one of its files."""


class Call:
    """One request. The page's has a `form`, and gets messages to draw. A program gets the API's events and answer."""

    def __init__(
        self,
        form: Form | None = None,
        keep: Callable[[Any], object] = lambda answer: None,
        hold: Hold = lambda key, result, held_steps: None,
    ) -> None:
        self._form, self._keep, self._hold = form, keep, hold
        self._job: QueuedJob | None = None
        self._output: OutputBuffer | None = None
        self._began = self._due = time.monotonic()
        self.answer = ""  # JSON
        self.error: PlaygroundError | None = None
        self.is_behind: Callable[[], bool] = lambda: False  # the reader has not taken the last output yet

    def prepare(self, served: ServedRequest, client: Client) -> None:
        """Answers if that needs no turn on a model. It blocks."""
        if answer := served.at_once(client):
            self._relay(answer)
        else:
            self._job = served.job(lambda job: self._work(served, job))

    def start(self, client: Client) -> None:
        """Joins the queue. Call it on the event loop."""
        self._output = self._job.start(client) if self._job else None

    def stop(self) -> None:
        """What it has written so far is still its answer."""
        if self._job:
            self._job.stop()

    @property
    def is_answered(self) -> bool:
        """Whether it has its answer without a job."""
        return bool(self.answer) and not self._job

    @property
    def has_ended(self) -> bool:
        return not self._output or self._output.closed

    async def outputs(self) -> AsyncIterator[Any]:
        """A few lists of events a second, and then the answer.

        The page gets each as its JSON, which Gradio would otherwise copy and write out again while the model works.
        """
        output = str if self._form else partial(json.loads, parse_int=_within_64_bits)
        try:
            while self._output and (data := await self._output.read()):
                yield output(f"[{data[:-1].decode()}]")
                await self._output.pause(min(_SLOWEST, _QUICKEST + (time.monotonic() - self._began) / 2))
                while not self.has_ended and self.is_behind():
                    await self._output.pause(0.03)
        except PlaygroundError as error:
            self.error = error
        if self._form:
            if self.error or self.answer:
                yield dump([{"type": "error", **error_body(self.error)}]) if self.error else f"[{self.answer}]"
            yield "[]"  # Gradio sends the last output twice
        elif self.error or not self.answer:
            raise gr.Error(str(self.error or "It was stopped before it had an answer."), print_exception=False)
        else:
            yield output(self.answer)

    def _work(self, served: ServedRequest, job: QueuedJob) -> None:
        job.on_waiting = lambda number: self._say(f"Waiting for another run to end: number {number} in line…")
        if not job.is_loaded:
            self._say("Waiting for the model to load…")
        job.model()
        self._say("Writing…")
        self._began = time.monotonic()
        served.follow(job, self._relay)

    def _relay(self, report: Report) -> None:
        form = self._form
        if isinstance(report, Run) and form:
            self._narrator = Narrator(report, form.parent if isinstance(form, RunForm) else [], self._hold)
        elif isinstance(report, Event) and form:
            self._send(*self._narrator.messages(report))
        elif isinstance(report, Event) and not isinstance(report, DoneEvent):
            self._send(report.to_dict())
        elif isinstance(report, RunProgress):
            self._say(report.line(self._began))
        elif isinstance(report, SoFar) and form and (now := time.monotonic()) >= self._due:
            self._send(form.shown(report.answer()))
            self._due = now + max(0.4, 20 * (time.monotonic() - now))  # a twentieth of the time at most
        elif isinstance(report, Answer) and not hasattr(self, "_narrator"):  # the page has a run's steps already
            if isinstance(report.value, Result | Comparison):
                self._keep(report.value)
            self.answer = dump(form.shown(report.value) if form else to_json(report.value))

    def _say(self, text: str) -> None:
        self._send({"type": "status", "text": text})

    def _send(self, *messages: Message) -> None:
        assert self._job
        for message in messages:
            self._job.send(dump(message) + ",")


def _within_64_bits(digits: str) -> int | str:
    """Gradio's encoder fails on a larger number."""
    return number if -(2**63) <= (number := int(digits)) < 2**64 else digits
