"""Runs what the page asks for in its turn, and hands the events over a few times a second."""

from __future__ import annotations

import os
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

from fastapi import Response
from fastapi.sse import EventSourceResponse, format_sse_event
from pydantic import ValidationError

from playground.api.errors import HttpError
from playground.api.responses import JobResponse, dump, error_event, server_event
from playground.engine.events import Event
from playground.engine.run import Run
from playground.errors import PlaygroundError
from playground.operations.experiments import EvaluateRequest
from playground.operations.jobs import ServedRequest
from playground.operations.questions import ProbeRequest
from playground.operations.request import Answer, Report
from playground.operations.table import operations
from playground.preset.base import explain
from playground.progress import RunProgress, SoFar
from playground.serving.jobs import QueuedJob
from playground.serving.models import Models
from playground.serving.queue import Client
from playground.serving.recent_runs import AskedRuns
from playground.ui.forms import ContinueRequest, ExperimentForm, Form, PhrasesForm, RunForm
from playground.ui.narration import Message, Narrator
from playground.ui.questions import ForecastRequest, QuestionForm

# Seconds between updates. While the browser paints one it takes a core, which a small machine's model needs.
_QUICKEST = 0.1
_SLOWEST = 0.6 if (os.cpu_count() or 1) <= 4 else _QUICKEST
_FORMS: dict[str, type[Form]] = {"run": RunForm, "experiment": ExperimentForm, "find-phrases": PhrasesForm}


class Runner:
    """Starts the operations that the page asks for, and finds them again when Stop is pressed."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._operations = operations()
        self._operations.update(run=ContinueRequest, forecast=ForecastRequest, experiment=EvaluateRequest)
        # By address and id. The page draws each id at random, so only it can stop its own run.
        self._running: dict[tuple[str, str], QueuedJob] = {}
        self._asked = AskedRuns()

    def stop(self, client: Client, run_id: str) -> None:
        """Cancels the run with this id, if it was started from the same address."""
        if job := self._running.get((client.address, run_id)):
            job.stop()

    def start(self, client: Client, operation: str, body: dict[str, Any]) -> Response:
        """A stream of status lines, then a run's messages or the answer, or an error. It blocks."""
        if not (kind := self._operations.get(operation)):
            raise HttpError(404, "route_not_found", "There is no such route. Reload the page.")
        try:
            form = _FORMS.get(operation, QuestionForm if issubclass(kind, ProbeRequest) else Form).model_validate(body)
        except ValidationError as error:
            raise explain(error) from None
        self._models.check(name := form.model or self._models.default)
        if isinstance(form, QuestionForm) and form.key:
            form.result = self._asked.find(form.key, form.result)
            if form.result is None:
                return _only({"type": "unknown"})
        served = ServedRequest(form.request(kind), self._models, name, form.models, form.baseline_model)
        if answer := served.at_once(client):
            return _only(form.shown(answer.value))
        job = served.job(partial(self._work, served, form, (client.address, form.id)))
        return JobResponse(job, EventSourceResponse.media_type, error_event, _pause)

    def _work(self, served: ServedRequest, form: Form, key: tuple[str, str], job: QueuedJob) -> None:
        if self._running.setdefault(key, job) is not job:
            raise PlaygroundError("id: another run has it. Run again.")
        with ExitStack() as stack:
            stack.callback(self._running.pop, key)
            job.send("\n")  # sends the headers, so that the page knows that Stop will find the run
            job.on_waiting = lambda number: _say(job, f"Waiting for another run to end: number {number} in line…")
            if not all(map(self._models.peek, job.names)):
                _say(job, "Waiting for the model to load…")
            job.model()
            _say(job, "Writing…")
            served.follow(job, _Relay(job, form).send)


class _Relay:
    """Sends one job's events as the page's messages."""

    def __init__(self, job: QueuedJob, form: Form) -> None:
        self._job, self._form = job, form
        self._began = self._due = time.monotonic()

    def send(self, report: Report) -> None:
        if isinstance(report, Run):
            self._narrator = Narrator(report)
        elif isinstance(report, Event):
            for text in map(dump, self._narrator.messages(report)):
                self._job.send(format_sse_event(data_str=text))
        elif isinstance(report, RunProgress):
            _say(self._job, report.line(self._began))
        elif isinstance(report, SoFar) and (now := time.monotonic()) >= self._due:
            self._job.send(server_event(self._form.shown(report.answer())))
            self._due = now + max(0.4, 20 * (time.monotonic() - now))  # a twentieth of the time at most
        elif isinstance(report, Answer) and not isinstance(self._form, RunForm):
            self._job.send(server_event(self._form.shown(report.value)))


def _only(message: Message) -> Response:
    return Response(server_event(message), media_type=EventSourceResponse.media_type)


def _pause(elapsed: float) -> float:
    return min(_SLOWEST, _QUICKEST + elapsed / 2)


def _say(job: QueuedJob, text: str) -> None:
    job.send(server_event({"type": "status", "text": text}))
