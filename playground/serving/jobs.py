"""One request's use of a model: its ticket in the queue, its thread, and the output that it writes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack

from backends import Backend
from playground.engine.compiling.second_models import Roles
from playground.engine.events import RunEndedError
from playground.errors import PlaygroundError, PresetError
from playground.serving.errors import as_user_error
from playground.serving.models import Models
from playground.serving.output_buffer import OutputBuffer
from playground.serving.queue import Client, FairQueue, Ticket
from playground.serving.threads import on_own_thread

MAX_MODELS = 4  # that one job holds in memory


class QueuedJob:
    """Runs `work` on a thread of its own, where it takes turns on the model `name` and sends its output.

    Nothing happens until `start`. `on_waiting` is told each new position in the queue, where 1 is next.
    """

    def __init__(
        self,
        models: Models,
        name: str,
        work: Callable[[QueuedJob], object],
        *,
        baseline: str = "",
        roles: Mapping[str, str] | None = None,
    ) -> None:
        """A turn is also one on the model `baseline`, and on the model of each of the `roles`."""
        self.on_waiting: Callable[[int], object] = lambda position: None
        self.cancel = threading.Event()  # set by `stop`; given to the engine, it ends the run at its next token
        self._models, self._name, self._work = models, name, work
        self._baseline, self._roles = baseline, dict(roles or {})
        # Every job takes its queues in this one order, so no two can each hold what the other waits for.
        self.names = sorted({name, baseline or name, *self._roles.values()})
        if len(self.names) > MAX_MODELS:
            raise PresetError("with", f"this needs {len(self.names)} models, and a run may use {MAX_MODELS}.")
        self._queues = list(map(models.queue, self.names))
        self._held: list[tuple[FairQueue, Ticket]] = []  # the queues that it has joined
        self._in_use: dict[str, Backend] = {}  # a model in two roles must be one object
        self._holding = ExitStack()  # its models stay loaded to its end, also between its turns

    def start(self, client: Client) -> OutputBuffer:
        """Joins the queue, or raises `queue_full` or `shutting_down`. Call it on the reader's event loop."""
        self._models.shutdown.check()
        self._output, self._client = OutputBuffer(), client
        self._join(self._queues[0])
        try:
            self._models.shutdown.watch(on_own_thread(self._run), self._abort)
        except RuntimeError as error:  # no memory for another thread
            self.leave()
            raise as_user_error(MemoryError()) from error
        return self._output

    def stop(self) -> None:
        """Cancels the job from any thread. If it is still waiting, it leaves the queue at once."""
        self.cancel.set()
        for queue, ticket in list(self._held):
            queue.cancel(ticket)

    def leave(self) -> None:
        """Frees the models for the next job, while this one may go on writing. Calling it twice does no harm."""
        for queue, ticket in self._held:
            queue.leave(ticket)

    def send(self, data: str | bytes) -> None:
        """Adds to the output without waiting for the reader. Raises `reader_too_slow` if too much is unread."""
        self._output.write(data.encode() if isinstance(data, str) else data)

    def model(self) -> Backend:
        """Waits for the job's turn, and loads the model if that is needed. If the job is stopped first, `work` ends."""
        if not self._wait():
            raise CancelledError
        self._holding.enter_context(self._models.memory.using(self.names))
        for name in self.names:
            self._in_use[name] = self._models.for_client(self._models.get(name, self.names, self.cancel), self._client)
        return self._in_use[self._name]

    @property
    def is_loaded(self) -> bool:
        """Whether all its models are in memory."""
        return all(map(self._models.peek, self.names))

    @property
    def baseline_model(self) -> Backend | None:
        """During its turn."""
        return self._in_use[self._baseline] if self._baseline else None

    @property
    def models(self) -> Roles:
        """The second model of each role, during its turn."""
        return {role: self._in_use[name] for role, name in self._roles.items()}

    def turns(self, work: Callable[[], bool]) -> None:
        """Calls `work` while it has more to do, with the others who wait in between. It must heed `cancel`."""
        while on_own_thread(work).result():
            self._give_way()
            self._wait()
        self.leave()

    def _give_way(self) -> None:
        (first, ticket), *later = self._held
        del self._held[1:]
        for queue, own in later:
            queue.leave(own)
        first.give_way(ticket)

    def _join(self, queue: FairQueue) -> None:
        queue.join(ticket := Ticket(self._client, self.cancel))
        self._held.append((queue, ticket))

    def _wait(self) -> bool:
        """For a turn in every queue. It joins one only when its turn has come in those before."""
        for place, queue in enumerate(self._queues):
            if place == len(self._held):
                self._join(queue)
            if not queue.wait(self._held[place][1], self.on_waiting):
                return False
        return True

    def _abort(self, error: PlaygroundError) -> None:
        """The output ends first, or the reader would take the cancelled run for a finished one."""
        self._output.close(error)
        self.stop()

    def _run(self) -> None:
        failure = None
        try:
            self._work(self)
        except (CancelledError, RunEndedError):  # the latter, from a question that was stopped
            pass
        except BaseException as error:  # a Rust library's panic is not an Exception
            failure = as_user_error(error)
        finally:
            self.leave()
            self._holding.close()
            self._output.close(failure)
