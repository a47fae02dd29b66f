"""Replies as JSON and as server-sent events, and the response that carries a job's output."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import Any

from fastapi.sse import format_sse_event
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from playground.api.errors import error_body
from playground.errors import PlaygroundError
from playground.operations.jobs import ServedRequest
from playground.operations.request import Answer
from playground.runs.step import to_json
from playground.serving.jobs import QueuedJob
from playground.serving.output_buffer import OutputBuffer
from playground.serving.queue import Client

WRITE_TIMEOUT = 60.0  # seconds that a reader may take over one chunk
STREAM_HEADERS = [(b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]
_CHUNK = 256 * 1024
_BULKY = ("guided", "unguided", "result", "steps")


def client_of(connection: HTTPConnection) -> Client:
    """Who a request is from: its address, and which program or visitor at that address."""
    program = [connection.headers.get(name, "") for name in ("user-agent", "authorization", "x-visitor")]
    return Client(connection.client.host if connection.client else "", "\n".join(program))


class JobResponse(Response):
    """Starts a job and sends what it writes. A reader that goes away or stalls cancels the job.

    Unlike FastAPI's streaming responses, it holds the status back until the first output, so an error before that gets
    its own status. A later error ends the body with `format_error(error)`.
    """

    def __init__(
        self,
        job: QueuedJob,
        media_type: str = "application/json",
        format_error: Callable[[PlaygroundError], bytes] = lambda error: b"",
    ) -> None:
        super().__init__(media_type=media_type)
        del self.headers["content-length"]
        self._job, self._format_error = job, format_error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        output = self._job.start(client_of(HTTPConnection(scope)))
        tasks = [asyncio.create_task(self._relay(output, send)), asyncio.create_task(disconnect(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(OSError):  # a time-out too: the reader is gone, or as good as gone
                for task in done:
                    task.result()
        finally:
            self._job.stop()
            for task in tasks:
                task.cancel()

    async def _relay(self, output: OutputBuffer, send: Send) -> None:
        data = await output.read()
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers + STREAM_HEADERS})
        try:
            while data:
                await write(data, send)
                data = await output.read()
        except PlaygroundError as error:
            await write(self._format_error(error), send)
        await send({"type": "http.response.body"})


def answer_response(served: ServedRequest, connection: HTTPConnection) -> Response:
    """The request's answer as JSON. It blocks, so call it from a route that is a plain `def`."""
    if answer := served.at_once(client_of(connection)):
        return json_response(to_json(answer.value))

    def work(job: QueuedJob) -> None:
        served.follow(job, lambda report: job.send(dump(to_json(report.value))) if isinstance(report, Answer) else None)

    return JobResponse(served.job(work))


def json_response(data: object) -> Response:
    return Response(dump(data), media_type="application/json")


def error_event(error: PlaygroundError) -> bytes:
    """What ends a stream that has failed."""
    return server_event({"type": "error", **error_body(error)})


async def write(data: bytes, send: Send) -> None:
    """Raises an `OSError` if the reader stalls."""
    for at in range(0, len(data), _CHUNK):
        async with asyncio.timeout(WRITE_TIMEOUT):
            await send({"type": "http.response.body", "body": data[at : at + _CHUNK], "more_body": True})


async def disconnect(receive: Receive) -> None:
    """Returns when the client has gone."""
    while (await receive())["type"] != "http.disconnect":
        pass


def dump(data: Any) -> str:
    """Compact JSON. A trace is written step by step, as one long call to the encoder would hold up other threads.

    It can still take long, so call it off the event loop.
    """
    if isinstance(data, dict) and data.keys() & _BULKY:
        return "{" + ",".join(f"{json.dumps(key)}:{_dump_part(key, value)}" for key, value in data.items()) + "}"
    return json.dumps(data, separators=(",", ":"))


def _dump_part(key: str, value: Any) -> str:
    return "[" + ",".join(map(dump, value)) + "]" if key == "steps" else dump(value)


def server_event(data: dict[str, Any]) -> bytes:
    """One event of a stream, with `data` as its one line of JSON."""
    return format_sse_event(data_str=dump(data))
