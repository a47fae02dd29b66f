"""Makes the model's passes for the scheduler: in turn with the run's own work, or beside it on another thread."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeAlias, cast

from backends import Backend, Logits, Plan, Query, Reply, checked
from playground.engine.decoders.forecast import Forecast
from playground.engine.events import by_model
from playground.engine.generation import Generation

Waiting: TypeAlias = dict[Generation, list[Query]]
Replies: TypeAlias = dict[Generation, list[Reply]]

_FORESEEN_SIDES = 2  # more take longer to step than a pass does, so an early start gains nothing
_PAUSE = 50  # passes without a forecast after a wasted one, which keeps the waste under 2%
_PATIENCE = 1.0  # seconds; Python's exit waits for the thread, and a stream's reader may never come back


class Passes:
    """Each pass is made on the run's own thread, when its replies are wanted."""

    def begin(self, model: Backend, plan: Plan) -> int:
        return checked.begin(model, plan)

    def start(self, waiting: Waiting) -> Callable[[], Replies]:
        """Gives the wait for the replies."""
        return partial(_replies, waiting)

    def close(self) -> None:
        """Waits for any pass that is under way."""


class OverlappedPasses(Passes):
    """Each pass begins at once, on another thread. If every side has a forecast, that thread goes on to the next."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "playground-passes")
        self._forecasts: SimpleQueue[dict[Generation, Forecast]] = SimpleQueue()  # for the pass under way
        self._outcomes: SimpleQueue[tuple[Replies | BaseException, Waiting | None]] = SimpleQueue()
        self._under_way: Waiting | None = None
        self._pause = 0

    def begin(self, model: Backend, plan: Plan) -> int:
        return self._thread.submit(checked.begin, model, plan).result()

    def start(self, waiting: Waiting) -> Callable[[], Replies]:
        if self._under_way is not None and self._under_way != waiting:
            self._pause = _PAUSE
            with suppress(Exception):  # nobody asked for that pass
                for side, replies in self._collect({}).items():
                    side.receive(replies)
        if self._under_way is None:
            self._thread.submit(self._work, waiting)
            _, self._under_way = self._outcomes.get()  # or this thread would keep Python's lock, and the pass wait
        return partial(self._wait, waiting)

    def close(self) -> None:
        self._forecasts.put({})
        self._thread.shutdown()

    def _wait(self, waiting: Waiting) -> Replies:
        self._pause -= 1
        sides = waiting if self._pause < 0 and len(waiting) <= _FORESEEN_SIDES else {}
        forecasts = {side: forecast for side, queries in sides.items() if (forecast := side.forecast(queries))}
        return self._collect(forecasts if len(forecasts) == len(waiting) else {})

    def _collect(self, forecasts: dict[Generation, Forecast]) -> Replies:
        self._forecasts.put(forecasts)
        outcome, self._under_way = self._outcomes.get()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def _work(self, waiting: Waiting | None) -> None:
        """Hands over each pass's replies just as it begins the next."""
        outcome: Replies | BaseException = {}
        while True:
            self._forecasts = SimpleQueue()
            self._outcomes.put((outcome, waiting))
            if waiting is None:
                return
            try:
                outcome, waiting = _replies(waiting), None
                with suppress(Empty):
                    waiting = _foresee(self._forecasts.get(timeout=_PATIENCE), outcome)
            except BaseException as error:
                outcome, waiting = error, None


def _foresee(forecasts: dict[Generation, Forecast], replies: Replies) -> Waiting | None:
    """The queries that will follow these replies, unless a side is unsure."""
    coming = {}
    for side, forecast in forecasts.items():
        if (query := forecast(cast("Logits", replies[side][0].logits[0]))) is None:
            return None
        coming[side] = [query]
    return coming or None


def _replies(waiting: Waiting) -> Replies:
    asked = [(side.program.model, query) for side, queries in waiting.items() for query in queries]
    in_order = iter(by_model(asked, checked.logits))
    return {side: list(islice(in_order, len(queries))) for side, queries in waiting.items()}
