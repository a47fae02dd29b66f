"""The routes under /v1."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event

from backends import Backend
from playground.api.encoding import dump, server_event
from playground.api.errors import error_body
from playground.api.openai import schemas
from playground.api.openai.model_list import ModelList
from playground.api.openai.output_parser import OutputParser
from playground.api.openai.reply import ReplyWriter
from playground.api.openai.request import ParsedRequest, parse_request
from playground.api.openai.request_preset import request_preset
from playground.api.openapi import may_stream
from playground.api.request_bodies import JsonRoute
from playground.api.responses import JobResponse
from playground.api.schemas import ModelQuery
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
    """OpenAI's routes, which offer the gallery and any presets in `store` as models. Runs are added to `recent`."""
    routes = APIRouter(route_class=JsonRoute)
    model_list = ModelList(models, store)

    def respond(request: Request, body: dict[str, Any], runs_on: str, *, chat: bool) -> Response:
        parsed = parse_request(body, chat=chat)
        named = model_list.preset(parsed.model) if parsed.model else None
        name = models.choose(runs_on if named or not parsed.model else parsed.model)

        def work(job: Job) -> None:
            completion = _Completion(job, parsed, named, parsed.model or name, request.url.path, recent)
            job.turn(completion.run)
            completion.finish()

        job = Job(models, name, work)
        return JobResponse(job, EventSourceResponse.media_type, _error_event) if parsed.stream else JobResponse(job)

    @routes.get("/models", operation_id="listModels")
    def list_models() -> schemas.Models:
        """Lists the models and presets."""
        return schemas.Models(data=model_list.cards())

    @routes.get("/models/{id:path}", operation_id="getModel")
    def get_model(id: str) -> schemas.Model:
        """Looks up a model or preset."""
        return model_list.card(id)

    @routes.post("/completions", operation_id="complete", response_model=schemas.Reply, responses=may_stream("Reply"))
    def complete(request: Request, body: schemas.CompletionBody, model: ModelQuery = "") -> Response:
        """Continues a prompt."""
        return respond(request, body, model, chat=False)

    @routes.post("/chat/completions", operation_id="chat", response_model=schemas.Reply, responses=may_stream("Reply"))
    def chat(request: Request, body: schemas.ChatBody, model: ModelQuery = "") -> Response:
        """Answers a conversation."""
        return respond(request, body, model, chat=True)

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
        self._run, self._failure = collect_result(run, events, self._relay)

    def finish(self) -> None:
        assert isinstance(self._run, Result)
        self._recent.add(self._route, self._title, self._run)
        if self._failure:
            raise self._failure.with_partial(text=self._output.whole.content)
        if self._parsed.stream:
            self._send(self._reply.closing(self._run))
            self._job.send(format_sse_event(data_str="[DONE]"))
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
