"""One request's use of a model: its place in the queue, its thread, and the response that carries what it writes."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backends import Backend
from playground.api.bodies import dump
from playground.api.errors import Fault, as_user_error
from playground.errors import PlaygroundError
from playground.serving.models import Models
from playground.serving.queue import Client, Ticket
from playground.serving.threads import on_own_thread

_T = TypeVar("_T")

MAX_UNREAD = 64 * 1024 * 1024  # bytes of a stream that may wait for their reader
WRITE_TIMEOUT = 60.0  # seconds that a reader may take over one piece
_PIECE = 256 * 1024


class _StoppedError(Exception):
    """The job was cancelled before its turn."""


def client_of(connection: HTTPConnection) -> Client:
    program = [connection.headers.get(name, "") for name in ("user-agent", "authorization")]
    return Client(connection.client.host if connection.client else "", " ".join(program))


class Job(Response):
    """`work` runs on a thread of its own and `send`s the body. It never waits for the reader.

    The status goes out with the first text. An error before that is an error response, and one after it is sent as
    `last_words(error)`. A reader that goes away cancels the job.
    """

    def __init__(
        self,
        models: Models,
        name: str,
        work: Callable[[Job], object],
        media_type: str = "application/json",
        last_words: Callable[[PlaygroundError], str] = lambda error: "",
    ) -> None:
        super().__init__(media_type=media_type, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        del self.headers["content-length"]
        self.on_waiting: Callable[[int], object] = lambda number: None
        self._models, self._name, self._work, self._last_words = models, name, work, last_words
        self._queue = models.queue(name)
        self._unread: deque[bytes] = deque()
        self._written = self._taken = 0  # bytes; each has one writer, so neither needs a lock
        self._failure: PlaygroundError | None = None
        self._ended = False
        self._news = asyncio.Event()

    @property
    def cancel(self) -> threading.Event:
        return self._ticket.cancel

    def stop(self) -> None:
        self._queue.cancel(self._ticket)

    def leave(self) -> None:
        self._queue.leave(self._ticket)

    def send(self, text: str) -> None:
        if self._written - self._taken > MAX_UNREAD:
            raise Fault(400, "reader_too_slow", f"stream: {MAX_UNREAD >> 20} MB are unread. Read it as it comes.")
        self._write(text)

    def model(self) -> Backend:
        """Waits for the job's turn, and loads the model if that is needed."""
        if not self._queue.wait(self._ticket, self.on_waiting):
            raise _StoppedError
        return self._models.get(self._name)

    def turn(self, work: Callable[[Backend], _T]) -> _T:
        """Uses the model once, and leaves the queue."""
        try:
            model = self.model()
            return on_own_thread(lambda: work(model)).result()
        finally:
            self.leave()

    def batch_turn(self, work: Callable[[], object]) -> None:
        """Uses the model, then lets the others who wait go first. Does nothing once the job is cancelled."""
        if self._queue.wait(self._ticket, self.on_waiting):
            on_own_thread(work).result()
            self._queue.give_way(self._ticket)

    def pause(self, elapsed: float) -> float:
        """Seconds for which more text is gathered after each write."""
        return 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._loop = asyncio.get_running_loop()
        self._ticket = Ticket(client_of(HTTPConnection(scope)))
        self._queue.join(self._ticket)
        try:
            on_own_thread(self._run)
        except RuntimeError as error:  # no memory for another thread
            self.leave()
            raise as_user_error(MemoryError()) from error
        tasks = [asyncio.create_task(self._relay(send)), asyncio.create_task(_departure(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(OSError):  # a time-out too: the reader is gone, or as good as gone
                for task in done:
                    task.result()
        finally:
            self.stop()
            for task in tasks:
                task.cancel()

    def _run(self) -> None:
        try:
            self._work(self)
        except _StoppedError:
            pass
        except BaseException as error:  # a Rust library's panic is not an Exception
            if self._written:
                self._write(self._last_words(as_user_error(error)))
            else:
                self._failure = as_user_error(error)
        finally:
            self.leave()
            self._ended = True
            self._wake()

    def _write(self, text: str) -> None:
        data = text.encode()
        self._written += len(data)
        self._unread.append(data)
        if not self._news.is_set():
            self._wake()

    def _wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # the server has shut down
            self._loop.call_soon_threadsafe(self._news.set)

    async def _relay(self, send: Send) -> None:
        await self._news.wait()
        if self._failure:
            raise self._failure
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        began = time.monotonic()
        while not self._ended or self._unread:
            if not self._unread:
                await self._news.wait()
            self._news.clear()
            data = b"".join(self._unread.popleft() for _ in range(len(self._unread)))
            for at in range(0, len(data), _PIECE):
                piece = data[at : at + _PIECE]
                async with asyncio.timeout(WRITE_TIMEOUT):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                self._taken += len(piece)
            until = time.monotonic() + self.pause(time.monotonic() - began)
            while not self._ended and time.monotonic() < until:
                await asyncio.sleep(0.03)
        await send({"type": "http.response.body"})


async def look_up(models: Models, name: str, answer: Callable[[Backend], object], *, heavy: bool = False) -> Response:
    """For an answer that needs only the vocabulary. It waits in the queue only if `heavy`, or to load the model."""
    if not heavy and (model := models.peek(name)):
        return Response(await run_in_threadpool(lambda: dump(answer(model))), media_type="application/json")
    return Job(models, name, lambda job: job.send(dump(job.turn(answer))))


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
