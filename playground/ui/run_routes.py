"""Starts and stops the page's runs, and hands over those that the API made."""

from __future__ import annotations

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from playground.api.encoding import dump
from playground.api.request_bodies import JsonRoute
from playground.api.schemas import MAX_RUN_BODY, SMALL_BODY
from playground.runs.browser_json import run_data
from playground.runs.html import PLOTLY, run_as_html
from playground.runs.notes import notes_of
from playground.runs.result import sides_of
from playground.runs.saved import read_result
from playground.serving.recent_runs import RecentRuns
from playground.ui.editor_routes import Data, Text
from playground.ui.examples import recorded_run
from playground.ui.experiment_results import ChangesOrder
from playground.ui.orders import ExperimentOrder, RunOrder
from playground.ui.pet_phrases import PhrasesOrder, TextsOrder
from playground.ui.questions import Question
from playground.ui.runner import Runner

MAX_BODY = MAX_RUN_BODY


def run_routes(runner: Runner, recent: RecentRuns) -> APIRouter:
    """The routes behind the viewer. A run or an experiment answers with a stream of JSON Lines."""
    routes = APIRouter(route_class=JsonRoute)
    orders = APIRouter(route_class=JsonRoute, max_body_size=MAX_BODY)

    @orders.post("/run")
    async def run(request: Request, order: RunOrder) -> Response:
        return runner.start(request, order)

    @orders.post("/experiment")
    async def experiment(request: Request, order: ExperimentOrder) -> Response:
        return runner.start(request, order)

    @orders.post("/pet-phrases")
    async def pet_phrases(request: Request, order: PhrasesOrder) -> Response:
        return runner.pet_phrases(request, order)

    @orders.post("/pet-phrases/in-texts")
    def pet_phrases_in_texts(order: TextsOrder) -> Response:
        return _json(order.found())

    @orders.post("/changes")
    def changes(order: ChangesOrder) -> Response:
        return _json(order.changes().to_dict())

    @orders.post("/question")
    def question(request: Request, order: Question) -> Response:
        return runner.ask(request, order)

    routes.include_router(orders)

    @routes.post("/stop", max_body_size=SMALL_BODY)
    async def stop(request: Request, id: Text) -> None:
        runner.stop(request, id)

    @routes.get("/api-runs")
    def api_runs() -> list[dict[str, Any]]:
        return recent.headings()

    @routes.get("/api-runs/{run_id}")
    def api_run(run_id: str) -> Response:
        run = recent.get(run_id)
        return _json({"run": run_data(run.to_dict()), "notes": notes_of(sides_of(run))})

    @routes.get("/examples/{name}")
    def example(name: str) -> Response:
        run = recorded_run(name)
        return _json({"run": run, "notes": notes_of(sides_of(read_result(run)))})

    @routes.post("/notes")
    def notes(run: Data) -> Response:
        return _json(notes_of(sides_of(read_result(run))))

    @routes.post("/saved-run")
    def saved_run(run: Data) -> str:
        return run_as_html(run, sides_of(read_result(run)))

    @routes.get("/plotly.js")
    def plotly() -> FileResponse:
        return FileResponse(PLOTLY)

    return routes


def _json(data: object) -> Response:
    return Response(dump(data), media_type="application/json")
