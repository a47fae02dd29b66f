"""One request's use of a model: its ticket in the queue, its thread, and the output that it writes."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

from backends import Backend
from playground.engine.events import RunEndedError
from playground.errors import PlaygroundError
from playground.serving.errors import as_user_error
from playground.serving.models import Models
from playground.serving.output_buffer import OutputBuffer
from playground.serving.queue import Client, Ticket
from playground.serving.threads import on_own_thread

_T = TypeVar("_T")


class _StoppedError(Exception):
    """The job was cancelled before its turn."""


class Job:
    """Runs `work` on a thread of its own, where it takes turns on the model `name` and sends its output.

    Nothing happens until `start`. `on_waiting` is told each new position in the queue, where 1 is next.
    """

    def __init__(self, models: Models, name: str, work: Callable[[Job], object]) -> None:
        self.on_waiting: Callable[[int], object] = lambda position: None
        self._models, self._name, self._work = models, name, work
        self._queue = models.queue(name)

    def start(self, client: Client) -> OutputBuffer:
        """Joins the queue, or raises `queue_full` or `shutting_down`. Call it on the reader's event loop."""
        self._models.shutdown.check()
        self._output, self._ticket = OutputBuffer(), Ticket(client)
        self._queue.join(self._ticket)
        try:
            self._models.shutdown.watch(on_own_thread(self._run), self._abort)
        except RuntimeError as error:  # no memory for another thread
            self.leave()
            raise as_user_error(MemoryError()) from error
        return self._output

    @property
    def cancel(self) -> threading.Event:
        """Set by `stop`. Pass it to the engine, which then ends the run at its next token."""
        return self._ticket.cancel

    def stop(self) -> None:
        """Cancels the job from any thread. If it is still waiting, it leaves the queue at once."""
        self._queue.cancel(self._ticket)

    def leave(self) -> None:
        """Frees the model for the next job, while this one may go on writing. Calling it twice does no harm."""
        self._queue.leave(self._ticket)

    def send(self, data: str | bytes) -> None:
        """Adds to the output without waiting for the reader. Raises `reader_too_slow` if too much is unread."""
        self._output.write(data.encode() if isinstance(data, str) else data)

    def model(self) -> Backend:
        """Waits for the job's turn, and loads the model if that is needed. If the job is stopped first, `work` ends."""
        if not self._queue.wait(self._ticket, self.on_waiting):
            raise _StoppedError
        if any(self.cancel.is_set() for _ in self._models.wait_for_runtime(self._name)):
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

    def _abort(self, error: PlaygroundError) -> None:
        """The output ends first, or the reader would take the cancelled run for a finished one."""
        self._output.close(error)
        self.stop()

    def _run(self) -> None:
        failure = None
        try:
            self._work(self)
        except (_StoppedError, RunEndedError):  # the latter, from a question that was stopped
            pass
        except BaseException as error:  # a Rust library's panic is not an Exception
            failure = as_user_error(error)
        finally:
            self.leave()
            self._output.close(failure)
