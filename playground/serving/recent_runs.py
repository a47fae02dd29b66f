"""Runs that are held in memory: the latest API runs for the operator to open, and those that pages ask about."""

from __future__ import annotations

import secrets
import threading
import time
from collections import OrderedDict, deque
from dataclasses import dataclass
from typing import Any

from playground.runs.result import Comparison, Result, sides_of
from playground.serving.errors import ServingError

MAX_RUNS = 50
MAX_WEIGHT = 64 * 1024 * 1024  # bytes, as `_weight` estimates them
_ASKED_RUNS, _ASKED_STEPS = 16, 50_000  # that are held, over all visitors
_SUMMARY = 80


@dataclass(frozen=True)
class _Entry:
    heading: dict[str, Any]
    run: Result | Comparison
    weight: int


class RecentRuns:
    """Holds runs in memory, and drops the oldest past `MAX_RUNS` or `MAX_WEIGHT`. Without `keep` it holds none."""

    def __init__(self, *, keep: bool) -> None:
        self.keep = keep
        self._entries: deque[_Entry] = deque(maxlen=MAX_RUNS)  # newest first
        self._lock = threading.Lock()

    def add(self, route: str, model: str, run: Result | Comparison) -> None:
        """Keeps a run under a new random id, unless it alone is over `MAX_WEIGHT`."""
        sides = [run] if isinstance(run, Result) else [run.guided, run.unguided]
        if not self.keep or (weight := sum(map(_weight, sides))) > MAX_WEIGHT:
            return
        heading = {"id": secrets.token_hex(8), "route": route, "model": model, "time": time.time()}
        with self._lock:
            self._entries.appendleft(_Entry(heading | {"summary": sides[0].text[:_SUMMARY]}, run, weight))
            while sum(entry.weight for entry in self._entries) > MAX_WEIGHT:
                self._entries.pop()

    def headings(self) -> list[dict[str, Any]]:
        """Each run's `id`, `route`, `model`, `time` and `summary`, newest first."""
        with self._lock:
            return [entry.heading for entry in self._entries]

    def get(self, run_id: str) -> Result | Comparison:
        """Raises `run_not_found` for a run that was dropped or never kept."""
        with self._lock:
            for entry in self._entries:
                if entry.heading["id"] == run_id:
                    return entry.run
        raise ServingError(
            "run_not_found", "That run is no longer kept. Choose a later one, or send the request again."
        )


class AskedRuns:
    """The runs that were last asked about, so that a slider does not send its run again at each move."""

    def __init__(self) -> None:
        self._runs: OrderedDict[str, Result] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, key: str, sent: Result | Comparison | None) -> Result | None:
        """None if the page has to send it again."""
        with self._lock:
            if sent:
                self._runs[key] = sides_of(sent)["guided"]
            if result := self._runs.get(key):
                self._runs.move_to_end(key)
            while len(self._runs) > _ASKED_RUNS or sum(len(each.steps) for each in self._runs.values()) > _ASKED_STEPS:
                self._runs.popitem(last=False)
            return result


def _weight(result: Result) -> int:
    """Roughly the bytes that a result holds. Writing each out to measure it would slow every request."""
    parts = [result.preset, *result.preset.script]
    rules = sum(len(part.biases) + len(part.bans) + len(part.negative_prompts) + 1 for part in parts)
    steps = sum(500 + len(step.candidates) * (120 + 80 * len(step.stages)) for step in result.steps)
    scored = sum(300 + 150 * len(option.tokens) for each in result.selections for option in each.options)
    texts = len(result.preset.model_dump_json(exclude_defaults=True)) + len(result.prompt_text)
    return 800 * rules + steps + scored + 2 * texts + 40 * len(result.prompt_ids) + 200 * len(result.rewinds)
