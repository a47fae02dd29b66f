"""Starts and stops the page's runs, and hands over those that the API made."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from playground.api.request_bodies import MAX_RUN_BODY, SMALL_BODY, JsonRoute
from playground.api.responses import client_of, json_response
from playground.runs.html import run_as_html
from playground.runs.notes import notes_of
from playground.runs.result import sides_of
from playground.runs.saved import read_result
from playground.serving.recent_runs import RecentRuns
from playground.ui.editor_routes import Data, Text
from playground.ui.examples import recorded_run
from playground.ui.experiment_results import ChangesForm
from playground.ui.forms import with_notes
from playground.ui.runner import Runner

MAX_BODY = MAX_RUN_BODY


def run_routes(runner: Runner, recent: RecentRuns) -> APIRouter:
    """The routes behind the viewer. The last one takes any name, so they go after all others under /page."""
    routes = APIRouter(route_class=JsonRoute)

    @routes.post("/changes", max_body_size=MAX_BODY)
    def changes(form: ChangesForm) -> Response:
        return json_response(form.changes().to_dict())

    @routes.post("/stop", max_body_size=SMALL_BODY)
    async def stop(request: Request, id: Text) -> None:
        runner.stop(client_of(request), id)

    @routes.get("/api-runs")
    def api_runs() -> list[dict[str, Any]]:
        return recent.headings()

    @routes.get("/api-runs/{run_id}")
    def api_run(run_id: str) -> Response:
        return json_response(with_notes(recent.get(run_id)))

    @routes.get("/examples/{name}")
    def example(name: str) -> Response:
        run = recorded_run(name)
        return json_response({"run": run, "notes": notes_of(sides_of(read_result(run)))})

    @routes.post("/notes")
    def notes(run: Data) -> Response:
        return json_response(notes_of(sides_of(read_result(run))))

    @routes.post("/saved-run")
    def saved_run(run: Data) -> str:
        return run_as_html(run, sides_of(read_result(run)))

    @routes.get("/plotly.js")
    def plotly() -> FileResponse:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"))

    @routes.post("/{operation}", max_body_size=MAX_BODY)
    def start(request: Request, operation: str, body: dict[str, Any]) -> Response:
        return runner.start(client_of(request), operation, body)

    return routes
