"""Hands the viewer the runs that it did not start: examples, files and those that the API made."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from playground.api.request_bodies import MAX_RUN_BODY, JsonRoute
from playground.api.responses import json_response
from playground.runs.html import run_as_html
from playground.runs.notes import notes_of
from playground.runs.result import sides_of
from playground.runs.saved import read_result
from playground.serving.recent_runs import RecentRuns
from playground.ui.editor_routes import Data
from playground.ui.examples import recorded_run
from playground.ui.experiment_results import ChangesForm
from playground.ui.forms import with_notes


def run_routes(recent: RecentRuns) -> APIRouter:
    """The routes behind the viewer."""
    routes = APIRouter(route_class=JsonRoute)

    @routes.post("/changes", max_body_size=MAX_RUN_BODY)
    def changes(form: ChangesForm) -> Response:
        return json_response(form.changes().to_dict())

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

    return routes
