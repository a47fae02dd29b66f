"""Stands before Gradio's routes, and lets through only those that load the page or call an endpoint.

Gradio would fetch a file that a request names, keep each session's last request and result, and let a caller choose
whose events to read or cancel. So a request is read here, within the API's limits, and Gradio is given only its `Call`.
"""

from __future__ import annotations

import asyncio
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

import gradio as gr
from fastapi import APIRouter, Body, Response
from fastapi import Request as HttpRequest
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from gradio.data_classes import PredictBodyInternal
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.api import responses
from playground.api.errors import HttpError
from playground.api.request_bodies import MAX_RUN_BODY, SMALL_BODY, JsonRoute
from playground.api.responses import STREAM_HEADERS, client_of, disconnect
from playground.errors import PlaygroundError
from playground.operations.jobs import ServedRequest
from playground.operations.questions import ProbeRequest
from playground.operations.request import Request
from playground.preset.limits import check_size
from playground.serving.models import Models
from playground.serving.queue import Client
from playground.serving.recent_runs import HeldRuns, Holder, RecentRuns
from playground.ui.calls import Call
from playground.ui.forms import ExperimentForm, Form, ModelChoice, PhrasesForm, RunForm
from playground.ui.questions import QuestionForm

MAX_UNREAD_CALLS = 200  # that have ended, from one address
_LOADS_THE_PAGE = re.compile(
    r"/(config|theme\.css|favicon\.ico|manifest\.json|robots\.txt|(assets|static|svelte)/.*"
    r"|gradio_api/(info|app_id|startup-events))?/?"
)
_FORMS: dict[str, type[Form]] = {"run": RunForm, "experiment": ExperimentForm, "find-phrases": PhrasesForm}
_POLL, _POLL_IN_A_CALL = 0.005, 0.05  # seconds between Gradio's looks at its queue, each of which slows the model
_UNGUESSABLE = 32  # characters of a session's name; a shorter one holds for one address only

Arguments = Annotated[list[dict[str, Any] | Literal["page"] | None], Body(embed=True, min_length=1, max_length=2)]
Name = Annotated[str, Body(embed=True, max_length=100)]


@dataclass(frozen=True)
class _Open:
    call: Call
    session: str
    address: str


class GradioGate:
    """Its `router` takes the calls. Mounted at /, it passes their readers and the page's files on to `gradio`."""

    def __init__(
        self, blocks: gr.Blocks, kinds: Mapping[str, type[Request]], gradio: ASGIApp, models: Models, recent: RecentRuns
    ) -> None:
        self._blocks, self._kinds, self._gradio, self._models, self._recent = blocks, kinds, gradio, models, recent
        self._held = HeldRuns()
        self._open: dict[str, _Open] = {}  # by event id, until its end has been read
        self._unread: dict[str, asyncio.TimerHandle] = {}  # the sessions that wait for a reader
        self._readers: list[str] = []
        self._queue = queue = blocks._queue
        queue.sleep_when_free, queue.progress_update_sleep_when_free = _POLL, 1
        queue.ANALYTICS_MAX_EVENTS, queue.ANAYLTICS_CACHE_FREQUENCY = 1, sys.maxsize  # each summary takes pandas 20 ms

        self.router = APIRouter(prefix="/gradio_api", route_class=JsonRoute, include_in_schema=False)
        self.router.post("/call/{name}", max_body_size=MAX_RUN_BODY)(self._call)
        self.router.post("/queue/join", max_body_size=MAX_RUN_BODY)(self._join)
        self.router.post("/cancel", max_body_size=SMALL_BODY)(self._cancel)

    async def _call(self, http: HttpRequest, name: str, data: Arguments) -> Response:
        """As the page and curl call. The event's id is also its session.

        The page prefers an answer that is ready to an event, as a second request would make a slider lag.
        """
        call = await self._start(http, name, *data)
        if call.is_answered and http.headers.get("prefer") == "return=representation":
            return Response(f'{{"answer":{call.answer}}}', media_type="application/json")
        return JSONResponse(await self._push(http, name, call, None))

    async def _join(
        self, http: HttpRequest, data: Arguments, fn_index: Annotated[int, Body()], session_hash: Name
    ) -> dict[str, str]:
        """As Gradio's clients call. They show an error only if it is an event."""
        name = str(getattr(self._blocks.fns.get(fn_index), "api_name", ""))
        try:
            call = await self._start(http, name, *data)
        except HttpError:
            raise
        except PlaygroundError as error:
            (call := Call()).error = error
        return await self._push(http, name, call, _session(http, session_hash))

    async def _cancel(self, event_id: Name) -> dict[str, bool]:
        """Only its caller knows an event's id."""
        if found := self._open.get(event_id):
            found.call.stop()
        return {"success": True}

    async def _start(self, http: HttpRequest, name: str, body: Any, options: Any = None) -> Call:
        client = client_of(http)
        if name not in self._kinds:
            raise HttpError(404, "route_not_found", "There is no such endpoint. /gradio_api/info lists them.")
        self._prune()
        own = [each.call for each in self._open.values() if each.address == client.address]
        if sum(call.has_ended for call in own) >= MAX_UNREAD_CALLS:
            raise HttpError(429, "queue_full", f"Your address has {MAX_UNREAD_CALLS} unread answers. Read them first.")
        if not isinstance(body, dict):
            raise PlaygroundError('request: it is not a JSON object. Send one, such as {"prompt": "Hello"}.')
        if options == "page":
            call = await run_in_threadpool(self._for_page, client, name, body, len(await http.body()))
        else:
            if not self._kinds[name].is_bulky():
                check_size(len(await http.body()))
            call = await run_in_threadpool(self._for_program, client, name, body, ModelChoice.read(options or {}))
        call.start(client)
        return call

    def _for_page(self, client: Client, name: str, body: dict[str, Any], size: int) -> Call:
        kind, models = self._kinds[name], self._models
        form = _FORMS.get(name, QuestionForm if issubclass(kind, ProbeRequest) else Form).read(body)
        models.check(model := form.model or models.default)
        # The owner's tabs share a history, and so their runs.
        holder = Holder(self._held, client if models.only_these else Client(""), size)
        form.recall(holder.find)
        call = Call(form, hold=holder.hold)
        call.prepare(ServedRequest(form.request(kind), models, model, form.models, form.baseline_model), client)
        return call

    def _for_program(self, client: Client, name: str, body: dict[str, Any], chosen: ModelChoice) -> Call:
        kind, model = self._kinds[name], self._models.choose(chosen.model)
        served = ServedRequest.named(kind.read_body(body), self._models, model, chosen.models, chosen.baseline_model)
        call = Call(keep=partial(self._recent.add, f"/{name}", model))
        call.prepare(served, client)
        return call

    async def _push(self, http: HttpRequest, name: str, call: Call, session: str | None) -> dict[str, str]:
        http = HttpRequest({**http.scope, "call": call})  # without its body
        index = next(index for index, each in self._blocks.fns.items() if each.api_name == name)
        body = PredictBodyInternal(
            data=[None, None], fn_index=index, session_hash=session, simple_format=not session, request=http
        )
        event_id = str((await self._queue.push(body, http, None))[1])
        self._open[event_id] = _Open(call, session := session or event_id, client_of(http).address)
        call.is_behind = lambda: not self._queue.pending_messages_per_session.get(session, asyncio.Queue()).empty()
        self._await_reader(session)
        return {"event_id": event_id}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, asking = scope["path"], HttpRequest({**scope, "type": "http"})
        if scope.get("method") in ("GET", "HEAD") and "deep_link" not in asking.query_params:
            if _LOADS_THE_PAGE.fullmatch(path):
                return await self._gradio(scope, receive, send)
            called = re.fullmatch(r"/gradio_api/call/[\w-]+/(\w+)", path)
            session = called[1] if called else _session(asking, asking.query_params.get("session_hash", ""))
            if (called or path == "/gradio_api/queue/data") and session in (*self._unread, *self._readers):
                return await self._read(session, scope, receive, send)
        raise HttpError(404, "route_not_found", "There is no such route. /openapi.json lists those of the API.")

    async def _read(self, session: str, scope: Scope, receive: Receive, send: Send) -> None:
        """A reader that goes away or stalls stops its calls."""
        gone = asyncio.Event()

        def leave() -> None:
            gone.set()
            self._stop(session)

        async def watch() -> None:
            await disconnect(receive)
            leave()

        async def when_gone() -> Message:
            await gone.wait()
            return {"type": "http.disconnect"}

        async def send_in_time(message: Message) -> None:
            if "status" in message:
                await send({**message, "headers": [*message["headers"], *STREAM_HEADERS]})
            elif not gone.is_set():
                try:
                    await responses.write(message.get("body", b""), send)
                except OSError:
                    leave()

        self._readers.append(session)
        self._queue.sleep_when_free = _POLL_IN_A_CALL
        if timer := self._unread.pop(session, None):
            timer.cancel()
        watching = asyncio.create_task(watch())
        # Under this version Starlette does not cancel the stream, which Gradio would not clean up after.
        given = {"query_string": urlencode({"session_hash": session}).encode(), "asgi": {"spec_version": "2.4"}}
        try:
            await self._gradio({**scope, **given}, when_gone, send_in_time)
        finally:
            watching.cancel()
            self._readers.remove(session)
            self._queue.sleep_when_free = _POLL_IN_A_CALL if self._readers else _POLL
            if gone.is_set() or not self._queue.pending_event_ids_session.get(session):
                await self._forget(session)
            else:
                self._await_reader(session)
        if not gone.is_set():
            with suppress(OSError):
                await send({"type": "http.response.body"})

    def _await_reader(self, session: str) -> None:
        if session not in self._readers and session not in self._unread:
            forget = lambda: asyncio.ensure_future(self._forget(session))  # noqa: E731
            self._unread[session] = asyncio.get_running_loop().call_later(responses.WRITE_TIMEOUT, forget)

    def _stop(self, session: str) -> None:
        for each in self._open.values():
            if each.session == session:
                each.call.stop()

    async def _forget(self, session: str) -> None:
        if session in self._readers:
            return
        self._stop(session)
        await self._queue.clean_events(session_hash=session)
        queue, states = self._queue, self._blocks.state_holder
        held: list[dict[str, Any]] = [self._unread, states.session_data, states.time_last_used]
        for each in (*held, queue.pending_messages_per_session, queue.pending_event_ids_session):
            each.pop(session, None)
        self._blocks.pending_diff_streams.pop(session, None)
        self._prune()

    def _prune(self) -> None:
        pending = self._queue.pending_event_ids_session
        self._open = {key: each for key, each in self._open.items() if key in pending.get(each.session, ())}

    def wait_for_readers(self, seconds: float) -> None:
        """From another thread, so that they hear why their calls end before Gradio stops."""
        until = time.monotonic() + seconds
        while self._readers and time.monotonic() < until:
            time.sleep(0.01)


def _session(http: HttpRequest, name: str) -> str:
    return f"{client_of(http).address if len(name) < _UNGUESSABLE else ''}/{name}"
