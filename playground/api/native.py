"""/api/v1: a preset in, and its whole trace out."""

from __future__ import annotations

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from backends import Backend
from playground.api.bodies import EVENT_STREAM, dump, read_object, server_event
from playground.api.errors import error_body
from playground.api.responses import JobResponse, vocabulary_response
from playground.engine.events import Event
from playground.engine.result import Result
from playground.engine.run import Run
from playground.errors import PlaygroundError, PresetError
from playground.preset.base import suggest
from playground.preset.schema import Preset
from playground.serving.jobs import Job
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from playground.serving.results import collect_result

_SHORT_TEXT = 100_000  # characters


def native_routes(models: Models, recent: RecentRuns) -> APIRouter:
    routes = APIRouter()

    async def start(request: Request, model: str, *, compare: bool, stream: bool) -> Response:
        preset = await run_in_threadpool(Preset.from_dict, await read_object(request))
        name = models.choose(model)

        def work(job: Job) -> None:
            def relay(event: Event) -> None:
                if stream:
                    job.send(server_event(event.to_dict()))

            run, failure = job.turn(
                lambda backend: collect_result(Run.compile(backend, preset, compare=compare).events(job.cancel), relay)
            )
            recent.add(request.url.path, name, run)
            if failure:
                text = (run if isinstance(run, Result) else run.guided).text
                raise (
                    failure.with_partial(text=text) if stream else failure.with_partial(text=text, result=run.to_dict())
                )
            if not stream and not job.cancel.is_set():
                job.send(dump(run.to_dict()))

        job = Job(models, name, work)
        return JobResponse(job, EVENT_STREAM, _error_event) if stream else JobResponse(job)

    @routes.post("/generate")
    async def generate(request: Request, model: str = "", stream: bool = False) -> Response:
        return await start(request, model, compare=False, stream=stream)

    @routes.post("/compare")
    async def compare(request: Request, model: str = "", stream: bool = False) -> Response:
        return await start(request, model, compare=True, stream=stream)

    @routes.post("/tokenize")
    async def tokenize(request: Request, model: str = "") -> Response:
        text, special = _text_to_cut(await read_object(request))
        answer = partial(_tokens, text=text, special=special)
        return await run_in_threadpool(
            vocabulary_response, models, models.choose(model), answer, heavy=len(text) > _SHORT_TEXT
        )

    return routes


def _error_event(error: PlaygroundError) -> bytes:
    return server_event({"type": "error", **error_body(error)})


def _text_to_cut(body: dict[str, Any]) -> tuple[str, bool]:
    for key in body.keys() - {"text", "special"}:
        raise PresetError(key[:60], f"unknown key. {suggest(key, ('text', 'special'))}")
    if not isinstance(body.get("text"), str):
        raise PresetError("text", "it is missing, or not a string. Give the text to cut into tokens.")
    if not isinstance(body.get("special"), bool | None):
        raise PresetError("special", "it is not a switch. Give true or false.")
    return body["text"], bool(body.get("special"))


def _tokens(model: Backend, text: str, *, special: bool) -> dict[str, Any]:
    vocabulary = model.vocabulary
    ids = vocabulary.encode(text, special=special)
    return {"model": model.name, "ids": ids, "tokens": [{"id": each, "text": vocabulary.label(each)} for each in ids]}
