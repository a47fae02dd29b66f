"""/api/v1: a preset in, and its whole trace out."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse

from backends import Backend
from playground.api.encoding import dump, server_event
from playground.api.errors import error_body
from playground.api.experiments import experiment_routes
from playground.api.openapi import may_stream
from playground.api.questions import question_routes
from playground.api.request_bodies import JsonRoute
from playground.api.responses import JobResponse, vocabulary_response
from playground.api.schemas import (
    MAX_RUN_BODY,
    BaselineQuery,
    ModelQuery,
    Resume,
    StreamQuery,
    Text,
    Tokens,
    WithQuery,
    chosen_roles,
)
from playground.engine.events import Event
from playground.engine.run import Run
from playground.errors import PlaygroundError
from playground.preset.schema import Preset
from playground.runs.result import Comparison, Result
from playground.serving.errors import ServingError
from playground.serving.jobs import Job
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from playground.serving.results import collect_result

_SHORT_TEXT = 100_000  # characters


def native_routes(models: Models, recent: RecentRuns) -> APIRouter:
    """The routes that take and give this project's own types. Each finished run is added to `recent`."""
    routes = APIRouter(route_class=JsonRoute)

    def respond(
        request: Request,
        model: str,
        stream: bool,
        compile_run: Callable[..., Run],
        roles: dict[str, str],
        baseline: str = "",
    ) -> Response:
        name = models.choose(model)

        def work(job: Job) -> None:
            def relay(event: Event) -> None:
                if stream:
                    job.send(server_event(event.to_dict()))

            def collect(backend: Backend) -> tuple[Result | Comparison, ServingError | None]:
                compiled = compile_run(backend, baseline_model=job.baseline_model, models=job.models)
                return collect_result(compiled, compiled.events(job.cancel), relay)

            run, failure = job.turn(collect)
            recent.add(request.url.path, name, run)
            if failure:
                text = (run if isinstance(run, Result) else run.guided).text
                raise failure.with_partial(text=text, **({} if stream else {"result": run.to_dict()}))
            if not stream and not job.cancel.is_set():
                job.send(dump(run.to_dict()))

        job = Job(models, name, work, baseline=baseline and models.choose(baseline), roles=roles)
        return JobResponse(job, EventSourceResponse.media_type, _error_event) if stream else JobResponse(job)

    @routes.post("/generate", operation_id="generate", response_model=Result, responses=may_stream("Event"))
    def generate(
        request: Request, preset: Preset, model: ModelQuery = "", stream: StreamQuery = False, roles: WithQuery = ()
    ) -> Response:
        """Runs a preset."""
        return respond(request, model, stream, partial(Run.compile, preset=preset), chosen_roles(models, preset, roles))

    @routes.post("/compare", operation_id="compare", response_model=Comparison, responses=may_stream("Event"))
    def compare(
        request: Request,
        preset: Preset,
        model: ModelQuery = "",
        stream: StreamQuery = False,
        roles: WithQuery = (),
        baseline_model: BaselineQuery = "",
    ) -> Response:
        """Runs a preset with and without its rules."""
        compile_run = partial(Run.compile, preset=preset, compare=True)
        return respond(request, model, stream, compile_run, chosen_roles(models, preset, roles), baseline_model)

    @routes.post(
        "/resume",
        operation_id="resume",
        response_model=Result | Comparison,
        responses=may_stream("Event"),
        max_body_size=MAX_RUN_BODY,
    )
    def resume(
        request: Request,
        body: Resume,
        model: ModelQuery = "",
        stream: StreamQuery = False,
        roles: WithQuery = (),
        baseline_model: BaselineQuery = "",
    ) -> Response:
        """Continues or branches a run, and gives it back whole."""
        return respond(request, model, stream, body.compile, chosen_roles(models, body.settings, roles), baseline_model)

    @routes.post("/tokenize", operation_id="tokenize", response_model=Tokens)
    def tokenize(body: Text, model: ModelQuery = "") -> Response:
        """Cuts a text into tokens."""
        heavy = len(body.text) > _SHORT_TEXT
        return vocabulary_response(models, models.choose(model), lambda backend: _tokens(backend, body), heavy=heavy)

    routes.include_router(question_routes(models))
    routes.include_router(experiment_routes(models))
    return routes


def _error_event(error: PlaygroundError) -> bytes:
    return server_event({"type": "error", **error_body(error)})


def _tokens(model: Backend, body: Text) -> dict[str, Any]:
    vocabulary = model.vocabulary
    ids = vocabulary.encode(body.text, special=bool(body.special))
    return {"model": model.name, "ids": ids, "tokens": [{"id": each, "text": vocabulary.label(each)} for each in ids]}
