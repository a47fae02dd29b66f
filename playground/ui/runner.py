"""Runs what the page asks for in its turn, and hands the events over a few times a second."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from fastapi import Request, Response

from backends import Backend
from playground.api.errors import problems
from playground.api.responses import JobResponse, client_of
from playground.engine.probing.probe import ModelNeededError
from playground.engine.run import results
from playground.errors import PlaygroundError
from playground.experiments.conducting import conduct, progress_line
from playground.experiments.evaluation import Evaluation
from playground.experiments.experiment import Experiment
from playground.experiments.pet_phrases.sampling import Control
from playground.experiments.rows import read_rows_file
from playground.experiments.template import Template, read_sweep
from playground.preset.encoding import decode
from playground.preset.limits import check_size
from playground.runs.browser_json import run_data
from playground.runs.notes import notes_of
from playground.runs.result import Comparison, sides_of
from playground.serving.history import History
from playground.serving.jobs import Job
from playground.serving.models import Models
from playground.serving.run_log import RunLog
from playground.ui.experiment_results import evaluation_message
from playground.ui.narration import Message, Narrator
from playground.ui.orders import ExperimentOrder, Order, RunOrder, roles_in
from playground.ui.pet_phrases import PhrasesOrder, Work
from playground.ui.questions import AskedRuns, Question

# Seconds between updates. While the browser paints one it takes a core, which a small machine's model needs.
_QUICKEST = 0.1
_SLOWEST = 0.6 if (os.cpu_count() or 1) <= 4 else _QUICKEST
_LINES = "application/x-ndjson"
_HEADING = 2000  # characters of a run's text that History lists and searches


class Runner:
    """Starts the page's runs, experiments and questions as jobs, and finds them again when Stop is pressed."""

    def __init__(self, models: Models, history: History | None) -> None:
        self._models, self._history = models, history
        # By address and id. The page draws each id at random, so only it can stop its own run.
        self._running: dict[tuple[str, str], Job] = {}
        self._asked = AskedRuns()

    def stop(self, request: Request, run_id: str) -> None:
        """Cancels the run with this id, if it was started from the same address."""
        if job := self._running.get((client_of(request).address, run_id)):
            job.stop()

    def start(self, request: Request, order: RunOrder | ExperimentOrder) -> JobResponse:
        """A response of JSON Lines: status lines, then the run's messages or the evaluation, or an error."""
        roles = self._models.cast(roles_in(order.preset), order.models)
        if isinstance(order, RunOrder):
            return self._start(request, order, lambda: partial(self._run, order), roles, order.baseline_model)
        return self._start(request, order, lambda: _experiment(order), roles)

    def pet_phrases(self, request: Request, order: PhrasesOrder) -> JobResponse:
        """Status lines, then the phrases so far and in the end, or the before-and-after."""
        roles = self._models.cast(roles_in(order.preset), order.models)
        return self._start(request, order, lambda: partial(_pet_phrases, order.prepare()), roles)

    def ask(self, request: Request, question: Question) -> Response:
        """Answers in JSON Lines too. A step whose logits are kept does not wait for a turn on the model.

        It blocks, so call it from a route that is a plain `def`.
        """
        result, lines = self._asked.find(question) if question.key else None, list[str]()
        if question.key and result is None:
            return Response(line({"type": "unknown"}), media_type=_LINES)
        written_by = [*(each.preset for each in result.earlier), result.preset] if result else []
        wanted = roles_in(question.preset) if question.preset else {role for each in written_by for role in each.roles}
        roles = self._models.cast(wanted, question.models)
        names, client = {question.model, *roles.values()}, client_of(request)
        loaded = {name: self._models.for_client(found, client) for name in names if (found := self._models.peek(name))}
        if question.kind in ("step", "wins") and loaded.keys() == names:
            seconds = {role: loaded[name] for role, name in roles.items()}
            with suppress(ModelNeededError):
                question.answer(
                    question.probe(loaded[question.model], result, offline=True, models=seconds),
                    lambda found: lines.append(_answer(found)),
                )
                return Response("".join(lines), media_type=_LINES)

        def proceed(job: Job) -> None:
            def answer(model: Backend) -> None:
                question.answer(
                    question.probe(model, result, cancel=job.cancel, models=job.models),
                    lambda found: job.send(_answer(found)),
                )

            job.turn(answer)

        return self._start(request, question, lambda: proceed, roles)

    def _start(
        self,
        request: Request,
        order: Order,
        prepare: Callable[[], Callable[[Job], None]],
        roles: dict[str, str] | None = None,
        baseline: str = "",
    ) -> JobResponse:
        key = client_of(request).address, order.id

        def work(job: Job) -> None:
            if self._running.setdefault(key, job) is not job:
                raise PlaygroundError("id: another run has it. Run again.")
            try:
                job.send("\n")  # sends the headers, so that the page knows that Stop will find the run
                job.on_waiting = lambda number: _say(job, f"Waiting for another run to end: number {number} in line…")
                proceed = prepare()
                if not all(map(self._models.peek, job.names)):
                    _say(job, "Waiting for the model to load…")
                job.model()
                _say(job, "Writing…")
                proceed(job)
            finally:
                del self._running[key]

        return JobResponse(
            Job(self._models, order.model, work, baseline=baseline, roles=roles), _LINES, error_line, _pause
        )

    def _run(self, order: RunOrder, job: Job) -> None:
        def write(model: Backend) -> None:
            run = order.compile(model, job.baseline_model, job.models)
            narrator, log = Narrator(run), None
            with ExitStack() as stack:
                if self._history and (keep := order.keep):
                    facts = keep.heading | {"seed": str(run.sides[0].seed)}
                    log = RunLog(
                        self._history,
                        order.id,
                        keep.body,
                        keep.needs,
                        lambda: facts | {"text": narrator.text[:_HEADING]},
                        partial(_report_unsaved, job),
                    )
                    stack.enter_context(log)
                for message in narrator.messages(run.events(job.cancel, every_method=True)):
                    text = line(message)
                    if log:
                        log.add(text)
                    job.send(text)

        job.turn(write)


def _experiment(order: ExperimentOrder) -> Callable[[Job], None]:
    if not re.fullmatch(r"\s*\d{0,9}\s*", order.seeds):
        raise PlaygroundError(f"seeds: {order.seeds!r} is not a whole number. Give one, such as 20.")
    check_size(len(order.data or b""))
    file = None if order.data is None else decode(order.data, order.encoding or None)
    experiment = Experiment(
        Template.of(order.preset),
        data=partial(read_rows_file, file) if file else None,
        label=order.label or None,
        fields=order.fields,
        seeds=int(order.seeds) if order.seeds.strip() else None,
        sweep=read_sweep(order.sweep) if order.sweep else None,
        count=order.count,
        encoding_note=file.note if file else "",
    )
    return (
        partial(_replay, experiment, *order.replay, order.replay_seeds)
        if order.replay
        else partial(_conduct, experiment, order.preset)
    )


def _replay(experiment: Experiment, index: int, batch: tuple[int, int], seeds: dict[int, int], job: Job) -> None:
    experiment.models = job.models
    sides = job.turn(lambda model: results(experiment.replay(model, index, batch, job.cancel, seeds)))
    run = Comparison(**sides) if len(sides) > 1 else sides["guided"]
    job.send(line({"type": "run", "run": run_data(run.to_dict()), "notes": notes_of(sides_of(run))}))


def _conduct(experiment: Experiment, preset: dict[str, Any], job: Job) -> None:
    began = due = time.monotonic()

    def so_far(evaluation: Callable[[], Evaluation]) -> None:
        """So that the page has the finished runs if the server dies. It takes a fiftieth of the time at most."""
        nonlocal due
        if (now := time.monotonic()) >= due:
            job.send(line(evaluation_message(evaluation())))
            due = now + max(0.5, 50 * (time.monotonic() - now))

    def progress(done: int, planned: int) -> None:
        _say(job, progress_line(done, planned, began))

    experiment.models = job.models
    found = conduct(experiment, job.model(), progress, job.cancel, job.batch_turn, so_far)
    job.leave()
    job.send(line(evaluation_message(found, preset)))


def _pet_phrases(work: Work, job: Job) -> None:
    began = time.monotonic()

    def progress(done: int, planned: int) -> None:
        _say(job, progress_line(done, planned, began))

    control = Control(progress, job.cancel, job.models, job.batch_turn)
    job.send(line(work(job.model(), control, lambda message: job.send(line(message)))))


def line(message: Message) -> str:
    """A message as a line of JSON."""
    return json.dumps(message, separators=(",", ":")) + "\n"


def error_line(error: PlaygroundError) -> bytes:
    """The line that ends a stream which has failed."""
    return line({"type": "error", "problems": problems(error)}).encode()


def _answer(found: Message) -> str:
    return line({"type": "answer", **found})


def _pause(elapsed: float) -> float:
    return min(_SLOWEST, _QUICKEST + elapsed / 2)


def _say(job: Job, text: str) -> None:
    job.send(line({"type": "status", "text": text}))


def _report_unsaved(job: Job, error: PlaygroundError) -> None:
    with suppress(PlaygroundError):  # the reader has gone
        job.send(line({"type": "unsaved", "text": str(error)}))
