"""Goes to a step of a run, under any settings, and answers the queries that are made there."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

from backends import Backend, Plan, Query, Row, Tokens, checked
from backends.protocol import Capabilities
from playground.engine.compiling.program import Program, joint_plans
from playground.engine.compiling.second_models import Roles
from playground.engine.decoders.place import DrawPlace, PlaceReachedError, SelectPlace
from playground.engine.events import RunEndedError, Work, by_model
from playground.engine.generation import Generation, Side
from playground.engine.probing.rerun import Rerun
from playground.engine.probing.row_cache import RowCache, row_cache
from playground.engine.resuming import compile_resumed
from playground.engine.run import Run, with_keys
from playground.engine.step import Stepper
from playground.errors import PresetError
from playground.preset.schema import Preset
from playground.preset.stacking import overlay
from playground.runs.result import Comparison, Result, sides_of
from playground.steering.python_rules import Rule, name_rules

Source: TypeAlias = Result | Comparison | Preset  # a preset stands for a run that has no steps yet
ROWS_AT_ONCE = 32
_T = TypeVar("_T")


class ModelNeededError(Exception):
    """An `offline` probe needs a row that is not kept."""


@dataclass
class Probe:
    """`preset` and `keys` are the settings to try. Without them, each step has those that wrote it.

    The dice are always the run's own, unless `keys` has a seed. Once `cancel` is set, a pass raises `RunEndedError`.
    """

    model: Backend
    source: Source
    preset: Preset | None = None
    rules: Iterable[Rule] | None = None
    keys: Mapping[str, Any] = field(default_factory=dict)
    cancel: threading.Event | None = None
    models: Roles | None = None
    offline: bool = False  # it is someone else's turn on the model
    seed: int = field(default=0, init=False)  # at the place that was last reached
    _plans: dict[int, Plan] = field(default_factory=dict, init=False)  # by model, until that has been told
    _own_rows: dict[int, RowCache] = field(default_factory=dict, init=False)  # by model, for those that may change
    _program: Program | None = field(default=None, init=False)  # the last one, as most questions go to a place twice

    def __post_init__(self) -> None:
        checked.backend(self.model)
        self.result = None if isinstance(self.source, Preset) else sides_of(self.source)["guided"]
        self.steps = self.result.steps if self.result else []
        if self.rules is not None and not callable(self.rules):
            self.rules = list(self.rules)

    @property
    def is_unchanged(self) -> bool:
        """Whether the settings are the run's own."""
        rules = [] if self.result is None else self.result.rules
        same_rules = self.rules is None or [rule.name for rule in name_rules(self.rules)] == rules
        return self.preset is None and not self.keys and same_rules

    def check_step(self, name: str, step: object, *, or_end: bool = False) -> int:
        """`step` as an index. `or_end` also allows the end of the text, which is before any end token."""
        last = len(self.steps) - (not or_end)
        if not isinstance(step, Integral) or not 0 <= int(step) <= last:
            choice = f"Give one from 0 to {last}." if last >= 0 else "Run the preset first."
            raise PresetError(name, f"this run has {len(self.steps)} steps, counted from 0. {choice}")
        ended = (
            self.steps and self.steps[-1].source != "fed" and self.steps[-1].token.id in self.model.vocabulary.end_ids
        )
        return min(int(step), len(self.steps) - bool(ended))

    def reach(self, step: int, length: int | None, *, traced: bool = True, width: int = 1) -> DrawPlace | SelectPlace:
        """The place before a step, with room for `length` more tokens in each of `width` sequences."""
        if step < len(self.steps) and self.steps[step].source == "fed":
            raise PresetError("at", f"step {step} is text that the script feeds. Choose a step that the model wrote.")
        (side,) = self._compile(step, step, length).sides
        self._prepare(side, width)
        generation = Generation(side, traced=traced, pauses=True)
        try:
            self.do(generation.run())
        except PlaceReachedError as reached:
            return reached.place
        if self.cancel and self.cancel.is_set():
            raise RunEndedError
        raise generation.failure or PresetError("at", "the model writes no token at that step. Choose an earlier step.")

    def rerun(self, step: int, length: int, *, since: int | None = None, traced: bool = True) -> Rerun:
        """The run as it would go on from a step for `length` tokens. It begins at `since`, if that is earlier."""
        since = step if since is None else since
        run = self._compile(step, since, length + step - since)
        return self.start(run, 0, tuple(each.token.id for each in self.steps), traced=traced)

    def start(self, run: Run, side: int, expected: Tokens, *, traced: bool = True) -> Rerun:
        """One side of any run on this model."""
        generations = run.generations(traced=traced)
        if side and run.twins and run.programs[0].segments[0].entry is not None:  # it takes the guided side's lengths
            self._prepare(run.sides[0])
            self.do(generations[0].run())
        self._prepare(run.sides[side])
        return Rerun(generations[side], self._answer, expected)

    def length_from(self, step: int) -> int:
        """What the length limit leaves for a step and those after it. For a step past the limit, it counts anew."""
        preset, entry = self.settings_at(step), self.steps[step].entry
        if entry is not None and entry < len(preset.script):
            preset = overlay(preset, preset.script[entry])
        written = sum(each.entry == entry and each.source != "fed" for each in self.steps[:step])
        return preset.max_tokens - written if written < preset.max_tokens else max(1, preset.max_tokens)

    def settings_at(self, step: int) -> Preset:
        """Those that are tried there, but for the seed."""
        own = self.result.stretch_at(step).preset if self.result else self.source
        assert isinstance(own, Preset)
        keys = {key: value for key, value in self.keys.items() if key != "seed"}  # a long preset is slow to copy
        return with_keys(self.preset or own, keys)

    def do(self, work: Work[_T]) -> _T:
        """Drives `work` to its end. Its events go nowhere."""
        try:
            item = next(work)
            while True:
                item = work.send(self._answer(item) if isinstance(item, list) else None)
        except StopIteration as done:
            value: _T = done.value
            return value

    def fetch(self, stepper: Stepper, before: Tokens, coming: Sequence[int]) -> None:
        """Gets in one pass the rows from which the first of the `coming` tokens would be drawn."""
        count = max(0, min(len(coming), ROWS_AT_ONCE, stepper.program.room(stepper.segment, before)) - 1)
        self.do(stepper.logits([((*before, *coming[:count]), count + 1)]))

    def _prepare(self, side: Side, width: int = 1) -> None:
        self.seed, self._plans = side.seed, {}
        for model, plan in joint_plans(side.program.plans()):
            # A negative prompt is left out, so that it and the reply after it are evaluated in one pass.
            prompts = plan.prompts if Capabilities.of(model).may_change else plan.prompts[:1]  # a hook sees the passes
            self._plans[id(model)] = Plan(prompts, plan.width * width, plan.room, resume=True)

    def _compile(self, step: int, kept: int, length: int | None) -> Run:
        """With the settings for `step`, after `kept` steps."""
        limit = {} if length is None else {"max_tokens": length}
        if self.result is None:
            assert isinstance(self.source, Preset)
            preset = with_keys(self.preset or self.source, {**self.keys, **limit})
            return Run.compile(self.model, preset, rules=name_rules(self.rules), models=self.models)
        then = self.result.stretch_at(step)
        preset, keys = then.preset if self.preset is None else self.preset, {"seed": then.seed, **self.keys, **limit}
        run = compile_resumed(
            self.model,
            replace(self.result, rules=then.rules),
            preset,
            kept,
            rules=self.rules,
            models=self.models,
            keys=keys,
            compiled_before=self._program,
        )
        self._program = None if run.sides[0].replay.script_start else run.programs[0]
        return run

    def _answer(self, queries: list[Query], coming: Tokens = ()) -> list[Sequence[Row]]:
        if self.cancel and self.cancel.is_set():
            raise RunEndedError
        return by_model(
            ((self.model, query) for query in queries),
            lambda model, own: self._rows(model, own, coming if model is self.model else ()),
        )

    def _rows(self, model: Backend, queries: list[Query], coming: Tokens) -> list[Sequence[Row]]:
        """If the model has to be asked, the rows of the `coming` tokens are kept from the same pass."""
        may_change = Capabilities.of(model).may_change
        kept = self._own_rows.setdefault(id(model), RowCache()) if may_change else row_cache(model)
        found = {query: rows for query in queries if (rows := kept.recall(model, query))}
        if missing := [query for query in queries if query not in found]:
            if self.offline:
                raise ModelNeededError
            if plan := self._plans.pop(id(model), None):
                model.begin(plan)
            asked = [_extended(query, coming, model.context_size) for query in missing]
            for query, longer, reply in zip(missing, asked, checked.logits(model, asked), strict=True):
                kept.keep(model, longer, list(reply.logits))
                found[query] = list(reply.logits[: query.rows])
        return [found[query] for query in queries]


def _extended(query: Query, coming: Tokens, context_size: int) -> Query:
    if query.rows > 1 or query.needs or query.wider:
        return query
    ahead = coming[:-1][: min(ROWS_AT_ONCE - 1, context_size - len(query.tokens))]
    return replace(query, tokens=query.tokens + ahead, rows=1 + len(ahead))
