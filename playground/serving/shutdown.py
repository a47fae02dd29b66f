"""Ends the jobs that are running or waiting when the server stops."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, wait

from playground.errors import PlaygroundError
from playground.serving.errors import ServingError


class Shutdown:
    """Knows each unfinished job. Call `watch` and `begin` on the event loop."""

    def __init__(self) -> None:
        self._begun = False
        self._jobs: dict[Future[None], Callable[[PlaygroundError], object]] = {}

    def check(self) -> None:
        """Raises `shutting_down` once the server has begun to stop."""
        if self._begun:
            raise shutting_down()

    def watch(self, work: Future[None], abort: Callable[[PlaygroundError], object]) -> None:
        """If the server stops before `work` is done, `abort` is given the error for its client."""
        self._jobs[work] = abort
        work.add_done_callback(self._jobs.pop)

    def begin(self) -> None:
        """Aborts every job."""
        self._begun = True
        for abort in self._jobs.copy().values():
            abort(shutting_down())

    def wait(self, seconds: float) -> None:
        """Gives the aborted jobs time to leave the model and store what they have written."""
        wait(self._jobs.copy(), seconds)


def shutting_down() -> ServingError:
    """The error for a request that the server will not finish."""
    return ServingError("shutting_down", "The server is shutting down. Try again once it is back.")
