"""Runs that are held in memory: the latest API runs for the operator to open, and those that pages go on with."""

from __future__ import annotations

import secrets
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from playground.runs.result import Comparison, Result
from playground.runs.step import Stage, Step, stage_lists
from playground.serving.errors import ServingError
from playground.serving.queue import Client
from playground.steering.layers import StageKind

MAX_RUNS = 50
MAX_WEIGHT = 64 * 1024 * 1024  # bytes, as `_weight` estimates them
MAX_HELD_RUNS, MAX_HELD_WEIGHT = 256, 128 * 1024 * 1024  # for pages, over all visitors
_ALIKE = 2000  # held steps in which new ones look for their token and their stages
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


class _Held(NamedTuple):
    result: Result
    sent: int  # bytes of the requests that it was made from
    weight: int


class HeldRuns:
    """The runs that pages last wrote or asked about, so that they need not send one again to go on with it.

    Each is one visitor's own, under a key. Those that were used longest ago go first.
    """

    def __init__(self) -> None:
        self._runs: OrderedDict[tuple[Client, str], _Held] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, client: Client, key: str, result: Result, sent: int) -> None:
        """It weighs no less than the bytes that were `sent` for it, as any of its parts may be the large one."""
        held = _Held(result, sent, max(sent, _weight(result)))
        with self._lock:
            self._runs.pop((client, key), None)
            if held.weight <= MAX_HELD_WEIGHT:
                self._runs[client, key] = held
            while len(self._runs) > MAX_HELD_RUNS or sum(each.weight for each in self._runs.values()) > MAX_HELD_WEIGHT:
                self._runs.popitem(last=False)

    def get(self, client: Client, key: str) -> _Held:
        """Raises `run_not_found` if the page has to send it."""
        with self._lock:
            if (client, key) not in self._runs:
                raise ServingError("run_not_found", "key: that run is no longer kept. Send it again.")
            self._runs.move_to_end((client, key))
            return self._runs[client, key]


class Holder:
    """One request's use of its visitor's held runs. `size` is that of its body."""

    def __init__(self, runs: HeldRuns, client: Client, size: int) -> None:
        self._runs, self._client, self._size, self._inherited = runs, client, size, 0

    def hold(self, key: str, result: Result, held_steps: int = 0) -> Result:
        """Gives it as it is held, without its numbers. The first `held_steps` come from a run that was held."""
        result = replace(result, steps=[*result.steps[:held_steps], *_without_numbers(result, held_steps)])
        self._runs.add(self._client, key, result, self._size + self._inherited)
        return result

    def find(self, key: str, sent: Result | None = None) -> Result:
        """The run under a key. One that has been `sent` takes that key."""
        if sent:
            return self.hold(key, sent)
        held = self._runs.get(self._client, key)
        self._inherited = max(self._inherited, held.sent)
        return held.result


def _without_numbers(result: Result, start: int) -> Iterator[Step]:
    """As the page's `withoutNumbers` has them. Steps share their tokens and their lists of stages."""
    rewound = {rewind.position for rewind in result.rewinds}
    held = result.steps[max(0, start - _ALIKE) : start]
    tokens = {step.token: step.token for step in {id(step.token): step for step in held}.values()}
    lists = {_names(stages): stages for stages, _ in stage_lists(held) if not any(stage.logits for stage in stages)}
    for index, step in enumerate(result.steps[start:], start):
        if index in rewound and not step.set_aside:
            yield step
            continue
        if (names := _names(step.stages)) not in lists:
            lists[names] = tuple(Stage(name, kind, (), (), rules=rules) for name, kind, rules in names)
        yield replace(step, token=tokens.setdefault(step.token, step.token), candidates=(), stages=lists[names])


def _names(stages: Sequence[Stage]) -> tuple[tuple[str, StageKind, tuple[str, ...] | None], ...]:
    return tuple((stage.name, stage.kind, stage.rules) for stage in stages)


def _weight(result: Result) -> int:
    """Roughly the bytes that a result holds. Writing each out to measure it would slow every request."""
    presets = [result.preset, *(stretch.preset for stretch in result.earlier)]
    parts = [part for preset in presets for part in (preset, *preset.script)]
    rules = sum(len(part.biases) + len(part.bans) + len(part.negative_prompts) + 1 for part in parts)
    stages = (stage for stages, _ in stage_lists(result.steps) for stage in stages)
    steps = 500 * len(result.steps) + 120 * sum([len(step.candidates) for step in result.steps])
    steps += sum(200 + 80 * len(stage.logits) for stage in stages)
    scored = sum(300 + 150 * len(option.tokens) for each in result.selections for option in each.options)
    texts = len(result.preset.model_dump_json(exclude_defaults=True)) + len(result.prompt_text) + len(result.text)
    return 800 * rules + steps + scored + 2 * texts + 40 * len(result.prompt_ids) + 200 * len(result.rewinds)
