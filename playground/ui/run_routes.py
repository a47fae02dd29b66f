"""Starts and stops the page's runs, and hands over those that the API made."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import ValidationError

from playground.api.bodies import dump, read_bytes
from playground.preset.base import explain
from playground.serving.recent_runs import RecentRuns
from playground.ui.browser_json import run_data
from playground.ui.editor_routes import Data, Text
from playground.ui.gradio_allowlist import MAX_BODY
from playground.ui.runner import ExperimentOrder, Runner, RunOrder
from playground.ui.saved_run import PLOTLY, run_as_html


def run_routes(runner: Runner, recent: RecentRuns) -> APIRouter:
    routes = APIRouter()

    async def start(request: Request, kind: type[RunOrder | ExperimentOrder]) -> Response:
        body = await read_bytes(request, MAX_BODY)
        try:
            order = await run_in_threadpool(lambda: kind.model_validate_json(body))
        except ValidationError as error:
            raise explain(error) from None
        return runner.start(request, order)

    @routes.post("/run")
    async def run(request: Request) -> Response:
        return await start(request, RunOrder)

    @routes.post("/experiment")
    async def experiment(request: Request) -> Response:
        return await start(request, ExperimentOrder)

    @routes.post("/stop")
    async def stop(request: Request, id: Text) -> None:
        runner.stop(request, id)

    @routes.get("/api-runs")
    def api_runs() -> list[dict[str, Any]]:
        return recent.headings()

    @routes.get("/api-runs/{run_id}")
    def api_run(run_id: str) -> Response:
        return Response(dump(run_data(recent.get(run_id).to_dict())), media_type="application/json")

    @routes.post("/saved-run")
    def saved_run(run: Data) -> str:
        return run_as_html(run)

    @routes.get("/plotly.js")
    def plotly() -> FileResponse:
        return FileResponse(PLOTLY)

    return routes
