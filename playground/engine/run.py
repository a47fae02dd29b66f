"""A run: one preset on one model, alone or beside a second side."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from backends import Backend, checked
from playground.engine.compiling.program import Program
from playground.engine.compiling.prompt import with_date
from playground.engine.compiling.second_models import Roles, in_text
from playground.engine.events import DoneEvent, Event, StepEvent, TextEvent
from playground.engine.generation import Generation, Side
from playground.engine.scheduler import drive
from playground.errors import PlaygroundError, PresetError, RuleError, RunError
from playground.preset.schema import Preset
from playground.runs.record import SideName
from playground.runs.result import Comparison, Result
from playground.steering.python_rules import NamedRule


@dataclass(frozen=True)
class Run:
    """A run that has been checked against its model, and has not yet asked it for anything."""

    sides: list[Side]
    twins: bool = False  # the second side is the first without its steering
    untouched: Mapping[SideName, Result] = field(default_factory=dict)  # a resumed run's side that does not go on

    def __post_init__(self) -> None:
        """The unguided side trims when the guided one does, which has to make room for its negative prompts."""
        if not self.sides or self.sides[-1].name != "unguided" or not (window := self.programs[-1].window):
            return
        first, tokens = self.programs[0], self.programs[-1].start.tokens
        if (guided := self.untouched.get("guided")) and tuple(guided.prompt_ids) == tokens:
            window.fit(guided.rooms)
        elif first.window and first.start.tokens == tokens:
            window.fit(first.window.rooms)

    @property
    def programs(self) -> list[Program]:
        """The guided side's comes first."""
        return [side.program for side in self.sides]

    @classmethod
    def compile(
        cls,
        model: Backend,
        preset: Preset,
        *,
        compare: bool = False,
        baseline: Preset | None = None,
        rules: Sequence[NamedRule] = (),
        seed: int | None = None,
        baseline_model: Backend | None = None,
        models: Roles | None = None,
    ) -> Run:
        """Raises for a preset that this model cannot run. `seed` takes the place of the preset's."""
        checked.backend(model)
        if seed is None:
            seed = secrets.randbits(32) if preset.seed is None else preset.seed
        preset = with_date(preset, model.vocabulary)
        if baseline_model is not None:
            checked.backend(baseline_model, "baseline_model")
        sides = [Side("guided", Program(model, preset, rules, models=models, other=baseline_model), seed)]
        if compare or baseline is not None or baseline_model is not None:
            second = baseline_model or model
            own = in_text(preset, model, second) if baseline is None else baseline
            own = with_date(own, second.vocabulary, preset.template_date)
            program = Program(second, own, guided=baseline is not None, models=models, other=model)
            sides.append(Side("unguided", program, seed))
        return cls(sides, twins=baseline is None)

    def generations(self, *, traced: bool = True, every_method: bool = False) -> list[Generation]:
        """A fresh one for each side, for the scheduler to drive."""
        made: list[Generation] = []
        for side in self.sides:
            leader = made[0] if made and self.twins else None
            made.append(Generation(side, leader, traced=traced, every_method=every_method))
        return made

    def events(
        self, cancel: threading.Event | None = None, *, traced: bool = True, every_method: bool = False
    ) -> Generator[Event, None, None]:
        """Without `traced`, the steps have no candidates and no stages. A step that is kept has no event."""
        sides = self.generations(traced=traced, every_method=every_method)
        return _without_kept_steps(drive(sides, cancel), self.sides)

    def outcome(self, done: Mapping[str, Result]) -> Result | Comparison:
        """What `results` gave, as one run."""
        sides = {**{str(name): result for name, result in self.untouched.items()}, **done}
        return Comparison(**sides) if len(sides) > 1 else sides["guided"]


def with_keys(preset: Preset | None, keys: dict[str, Any]) -> Preset:
    """The preset that a call's arguments describe."""
    if preset is None:
        return Preset(**keys)
    if not isinstance(preset, Preset):
        raise PresetError("preset", "it is not a Preset. Use prompt=... for a prompt, or load_preset(...) for a file.")
    return preset.replace(**keys) if keys else preset


def until_done(events: Iterable[Event]) -> Generator[Event, None, dict[str, Result]]:
    """Passes a run's events on, and returns each side's result by name. A failure on the way is a `RunError`."""
    done: dict[str, Result] = {}
    try:
        for event in events:
            if isinstance(event, DoneEvent):
                done[event.side] = event.result
            yield event
    except PlaygroundError as error:
        if not done:
            raise
        raise (RuleError(error, done) if isinstance(error, PresetError) else RunError(str(error), done)) from error
    return done


def results(events: Iterable[Event]) -> dict[str, Result]:
    """Each side's result, for a reader that needs no events."""
    return {event.side: event.result for event in until_done(events) if isinstance(event, DoneEvent)}


def _without_kept_steps(events: Iterator[tuple[Generation, Event]], sides: list[Side]) -> Generator[Event, None, None]:
    """The kept text waits for its side's first new event, so that a branch that is refused gives none at all."""
    kept = {side.name: side.replay.at for side in sides if side.replay.steps}
    replaying = dict(kept)
    held: list[Event] = []
    for _, event in events:
        if isinstance(event, StepEvent) and replaying.get(event.side):
            replaying[event.side] = kept[event.side] - event.position - 1  # most kept steps have no event at all
        elif isinstance(event, TextEvent) and event.side in replaying:
            held.append(event)
        else:
            replaying.pop(event.side, None)
            yield from held
            held.clear()
            yield event
