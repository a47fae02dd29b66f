"""The routes under /v1."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from backends import Backend
from playground.api.bodies import EVENT_STREAM, dump, read_object, server_event
from playground.api.errors import error_body
from playground.api.openai.model_list import ModelList
from playground.api.openai.output_parser import OutputParser
from playground.api.openai.reply import ReplyWriter
from playground.api.openai.request import ParsedRequest, parse_request
from playground.api.openai.request_preset import request_preset
from playground.api.responses import JobResponse
from playground.engine.events import Event
from playground.engine.result import Result
from playground.engine.run import Run
from playground.errors import PlaygroundError
from playground.preset.schema import Preset
from playground.preset.store import PresetStore
from playground.serving.jobs import Job
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from playground.serving.results import collect_result


def openai_routes(models: Models, store: PresetStore | None, recent: RecentRuns) -> APIRouter:
    routes = APIRouter()
    model_list = ModelList(models, store)

    async def start(request: Request, runs_on: str, *, chat: bool) -> Response:
        parsed = await run_in_threadpool(parse_request, await read_object(request), chat=chat)
        named = await run_in_threadpool(model_list.preset, parsed.model) if parsed.model else None
        name = models.choose(runs_on if named or not parsed.model else parsed.model)

        def work(job: Job) -> None:
            completion = _Completion(job, parsed, named, parsed.model or name, request.url.path, recent)
            job.turn(completion.run)
            completion.finish()

        job = Job(models, name, work)
        return JobResponse(job, EVENT_STREAM, _error_event) if parsed.stream else JobResponse(job)

    @routes.get("/models")
    def list_models() -> dict[str, Any]:
        return {"object": "list", "data": model_list.cards()}

    @routes.get("/models/{name:path}")
    def get_model(name: str) -> dict[str, Any]:
        return model_list.card(name)

    @routes.post("/completions")
    async def complete(request: Request, model: str = "") -> Response:
        return await start(request, model, chat=False)

    @routes.post("/chat/completions")
    async def chat(request: Request, model: str = "") -> Response:
        return await start(request, model, chat=True)

    return routes


class _Completion:
    """One request's run, during the job's turn, and the end of its reply, after it."""

    def __init__(
        self, job: Job, parsed: ParsedRequest, named: Preset | None, title: str, route: str, recent: RecentRuns
    ) -> None:
        self._job, self._parsed, self._named = job, parsed, named
        self._title, self._route, self._recent = title, route, recent
        self._begun = False

    def run(self, model: Backend) -> None:
        preset, warnings = request_preset(self._named, self._parsed, model)
        run = Run.compile(model, preset)
        (program,) = run.programs
        program.warnings += warnings
        self._output = OutputParser(program, chat=self._parsed.chat)
        self._reply = ReplyWriter(self._parsed, self._title, model.vocabulary)
        events = run.events(self._job.cancel, traced=self._recent.keep or bool(self._parsed.top_logprobs))
        self._run, self._failure = collect_result(events, self._relay)

    def finish(self) -> None:
        assert isinstance(self._run, Result)
        self._recent.add(self._route, self._title, self._run)
        if self._failure:
            raise self._failure.with_partial(text=self._output.whole.content)
        if self._parsed.stream:
            self._send(self._reply.closing(self._run))
            self._job.send("data: [DONE]\n\n")
        else:
            self._job.send(dump(self._reply.whole(self._output.whole, self._run)))

    def _relay(self, event: Event) -> None:
        if (delta := self._output.read(event)) and self._parsed.stream:
            self._send([self._reply.chunk(delta)])

    def _send(self, chunks: Iterable[dict[str, Any]]) -> None:
        """The opening waits for the first text, so that a failure before that still has a status of its own."""
        opening, self._begun = [] if self._begun else self._reply.opening(), True
        self._job.send(b"".join(map(server_event, [*opening, *chunks])))


def _error_event(error: PlaygroundError) -> bytes:
    return server_event(error_body(error))
