"""/api/v1: a route for each operation in the table."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi import Request as HttpRequest
from fastapi.sse import EventSourceResponse

from playground.api.openapi import may_stream
from playground.api.request_bodies import MAX_RUN_BODY, JsonRoute
from playground.api.responses import JobResponse, answer_response, dump, error_event, server_event
from playground.engine.events import Event
from playground.engine.run import Run
from playground.errors import PlaygroundError
from playground.operations.jobs import ServedRequest
from playground.operations.request import Answer, Report, Request
from playground.operations.runs import RunRequest
from playground.operations.table import operations
from playground.preset.schema import Preset
from playground.runs.result import Comparison, Result, sides_of
from playground.serving.errors import cut_short
from playground.serving.jobs import QueuedJob
from playground.serving.models import Models, read_roles
from playground.serving.recent_runs import RecentRuns

ModelQuery = Annotated[str, Query(description="A model that the operator has named. Leave it out for the default.")]
BaselineQuery = Annotated[str, Query(description="Another such model, to write the unguided side.")]
WithQuery = Annotated[
    tuple[str, ...], Query(alias="with", description="ROLE=MODEL: the second model of a negative prompt. Repeatable.")
]
StreamQuery = Annotated[bool, Query(description="Send the run's events as they occur.")]


def native_routes(models: Models, recent: RecentRuns) -> APIRouter:
    """Each finished run is added to `recent`."""
    routes = APIRouter(route_class=JsonRoute)
    for name, kind in operations().items():
        routes.post(
            f"/{name}",
            name=name,
            operation_id=name.replace("-", "_"),
            description=kind.__doc__,
            response_model=kind.answer,
            responses=may_stream("Event") if issubclass(kind, RunRequest) else None,
            max_body_size=MAX_RUN_BODY if kind.is_bulky() else None,
        )(_endpoint(kind, models, recent))
    return routes


def _endpoint(kind: type[Request], models: Models, recent: RecentRuns) -> Callable[..., Response]:
    def endpoint(
        http: HttpRequest,
        body: Any,
        model: ModelQuery = "",
        stream: StreamQuery = False,
        roles: WithQuery = (),
        baseline_model: BaselineQuery = "",
    ) -> Response:
        request, name = kind.of(preset=body) if kind.body_is_preset else body, models.choose(model)
        served = ServedRequest.named(request, models, name, read_roles(roles), baseline_model)
        if not isinstance(request, RunRequest):
            return answer_response(served, http)
        job = served.job(partial(_write_run, served, stream, partial(recent.add, http.url.path, name)))
        return JobResponse(job, EventSourceResponse.media_type, error_event) if stream else JobResponse(job)

    # FastAPI reads from the signature what the route takes.
    taken = dict(signature(endpoint).parameters)
    taken["body"] = taken["body"].replace(annotation=Preset if kind.body_is_preset else kind)
    if not issubclass(kind, RunRequest):
        del taken["stream"]
    if not (issubclass(kind, RunRequest) and kind.has_baseline):
        del taken["baseline_model"]
    vars(endpoint)["__signature__"] = signature(endpoint).replace(parameters=list(taken.values()))
    return endpoint


def _write_run(
    served: ServedRequest, stream: bool, keep: Callable[[Result | Comparison], object], job: QueuedJob
) -> None:
    run: Run | None = None

    def relay(report: Report) -> None:
        nonlocal run
        if isinstance(report, Run):
            run = report
        elif isinstance(report, Answer):
            keep(report.value)
            if not stream and not job.cancel.is_set():
                job.send(dump(report.value.to_dict()))
        elif stream and isinstance(report, Event):
            job.send(server_event(report.to_dict()))

    try:
        served.follow(job, relay)
    except PlaygroundError as error:
        if run is None:
            raise
        so_far, failure = cut_short(run, error)
        keep(so_far)
        trace = {} if stream else {"result": so_far.to_dict()}
        raise failure.with_partial(text=sides_of(so_far)["guided"].text, **trace) from None
