"""What the inspector asks about a step, and the answers in the shape that it draws."""

from __future__ import annotations

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from backends import Backend
from playground.api.schemas import SavedRun
from playground.engine.compiling.exact_ids import Piece
from playground.engine.compiling.segment import without_steering
from playground.engine.probing.probe import Probe
from playground.explain.bias_to_win import winning_biases
from playground.explain.tree import Tree, grow
from playground.explain.what_if import find_change, step_under
from playground.explain.why_not import try_phrase
from playground.preset.base import TokenId
from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.runs.names import Names
from playground.runs.result import Result, sides_of
from playground.runs.sentences import preview
from playground.runs.step import Step, to_json
from playground.ui.narration import Message
from playground.ui.orders import Order, rules_of, with_exact_ids

_RUNS, _STEPS = 16, 50_000  # that are held, over all visitors
_TREE_NODES = 300
_TREE_INTERVAL = 0.4  # seconds between updates


class Question(Order):
    """About step `at` of a run. The page sends the `result` once, and from then on only the `key` that it drew for it.

    Without a key it is about the end of the text, which `preset` and `pieces` give as they do for a run.
    """

    kind: Literal["step", "wins", "change", "why_not", "tree"]
    key: str = Field(default="", max_length=64)
    result: SavedRun | None = None
    at: int = 0
    preset: dict[str, Any] | None = None  # the settings on screen, if they are being previewed
    unguided: bool = False
    pieces: list[Piece] = []
    tokens: list[TokenId] = Field(default=[], max_length=1000)  # the candidates, or the branch to zoom in on
    text: str = ""

    def answer(self, probe: Probe, send: Callable[[Message], object]) -> None:
        """Sends the answer. A tree is also sent while it grows."""
        if self.kind == "step":
            step = step_under(probe, self.at)
            names = self._names(probe)
            send(_shown(step, names) | {"says": preview(step, probe.steps[self.at].token, names)})
        elif self.kind == "wins":
            send(to_json(winning_biases(probe, self.at, self.tokens, decimals=1)))
        elif self.kind == "change":
            send({"step": find_change(probe, self.at)})
        elif self.kind == "why_not":
            found, names = try_phrase(probe, self.text, self.at, exact=False), self._names(probe)
            send(found.to_dict() | {"steps": [_shown(step, names) for step in found.steps]})
        else:
            send(grow(probe, self.at, 0.02, _TREE_NODES, tuple(self.tokens), _now_and_then(send)).to_dict())

    def probe(self, model: Backend, result: Result | None, **options: Any) -> Probe:
        """`options` are the probe's own."""
        if result is None:
            return Probe(model, with_exact_ids(self.preset or {}, self.pieces, model), **options)
        preset = None if self.preset is None else _settings(self.preset)
        return Probe(model, result, without_steering(preset) if preset and self.unguided else preset, **options)

    def _names(self, probe: Probe) -> Names:
        preset = probe.preset or (probe.result.stretch_at(self.at).preset if probe.result else probe.source)
        assert isinstance(preset, Preset)
        return Names(preset, probe.model.vocabulary.label)


class AskedRuns:
    """The runs that were last asked about, so that a slider does not send its run again at each move."""

    def __init__(self) -> None:
        self._runs: OrderedDict[str, Result] = OrderedDict()
        self._lock = threading.Lock()

    def find(self, question: Question) -> Result | None:
        """None if the page has to send it again."""
        with self._lock:
            if question.result:
                self._runs[question.key] = sides_of(question.result)["guided"]
            if result := self._runs.get(question.key):
                self._runs.move_to_end(question.key)
            while len(self._runs) > _RUNS or sum(len(each.steps) for each in self._runs.values()) > _STEPS:
                self._runs.popitem(last=False)
            return result


def _settings(data: dict[str, Any]) -> Preset:
    """A slider changes one key, so a long list of bans is not checked again at each move."""
    preset = rules_of(data | {"bans": []}).model_copy(update={"bans": _bans(json.dumps(data.get("bans")))})
    return preset.replace()  # checks the limit on the whole


@lru_cache(maxsize=2)
def _bans(listed: str) -> list[Ban]:
    return Preset.from_dict({"bans": json.loads(listed)}).bans


def _shown(step: Step, names: Names) -> Message:
    return {"step": step.to_dict(), "stages": [names(stage.name, step.entry) for stage in step.stages]}


def _now_and_then(send: Callable[[Message], object]) -> Callable[[Tree], None]:
    due = 0.0

    def progress(tree: Tree) -> None:
        nonlocal due
        if time.monotonic() >= due:
            send(tree.to_dict())
            due = time.monotonic() + _TREE_INTERVAL

    return progress
