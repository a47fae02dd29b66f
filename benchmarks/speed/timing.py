"""Two contestants take turns, so that whatever else slows the machine slows both."""

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from backends import Backend, Plan
from benchmarks.command import progress


class EndedEarlyError(Exception):
    """A contestant wrote fewer tokens than the other would, so the lap does not count."""


@dataclass(frozen=True)
class Race:
    work: str
    beside: str
    target: float | None
    ours: Callable  # takes the lap's number, which picks the prompt and the seed; may return its own time
    peer: Callable

    def run(self, laps):
        """(our seconds, the peer's) for each lap, after one that warms both up."""
        progress(f"{self.work}, beside {self.beside}")
        times = []
        for lap in range(10 * laps):
            order = (self.ours, self.peer) if len(times) % 2 else (self.peer, self.ours)
            try:
                taken = {contestant: timed(contestant, lap) for contestant in order}
            except EndedEarlyError:
                continue
            times.append((taken[self.ours], taken[self.peer]))
            if len(times) > laps:
                return times[1:]
        raise RuntimeError(f"{self.work}: the model keeps ending early. Lower --tokens.")


def timed(work, *arguments):
    gc.collect()
    began = time.perf_counter()
    own = work(*arguments)
    return own if isinstance(own, float) else time.perf_counter() - began


def spread(values, digits=2, unit=""):
    """The median, then the lowest and the highest."""
    middle, low, high = (f"{value:.{digits}f}" for value in (statistics.median(values), min(values), max(values)))
    return f"{middle}{unit} ({low} to {high})"


def forget(model: Backend) -> None:
    """Empties the cache. It keeps its memory, as it does between a user's runs, and as the peers' caches do."""
    model.begin(Plan((), room=1))
