"""A run: one preset on one model, alone or beside a second side. Every front starts its runs here."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from backends import Backend
from playground.engine.compiling.program import Program
from playground.engine.events import DoneEvent, Event
from playground.engine.generation import Generation
from playground.engine.result import Comparison, Result
from playground.engine.scheduler import drive
from playground.errors import PlaygroundError, PresetError, RuleError, RunError
from playground.preset.schema import Preset


@dataclass(frozen=True)
class Run:
    """A run that has been checked against its model, and has not yet asked it for anything."""

    programs: list[Program]  # the guided side's, then any unguided one's
    seed: int
    twins: bool = False  # the second side is the first without its steering

    @classmethod
    def compile(
        cls,
        model: Backend,
        preset: Preset,
        *,
        compare: bool = False,
        baseline: Preset | None = None,
        seed: int | None = None,
    ) -> Run:
        """Raises for a preset that this model cannot run. `seed` takes the place of the preset's."""
        if seed is None:
            seed = secrets.randbits(32) if preset.seed is None else preset.seed
        programs = [Program(model, preset)]
        if baseline is not None:
            programs.append(Program(model, baseline))
        elif compare:
            programs.append(Program(model, preset, guided=False))
        return cls(programs, seed, twins=baseline is None)

    def generations(self, *, traced: bool = True, every_method: bool = False) -> list[Generation]:
        guided = Generation(self.programs[0], self.seed, traced=traced, every_method=every_method)
        leader = guided if self.twins else None
        others = self.programs[1:]
        return [
            guided,
            *(
                Generation(each, self.seed, "unguided", leader=leader, traced=traced, every_method=every_method)
                for each in others
            ),
        ]

    def events(
        self, cancel: threading.Event | None = None, *, traced: bool = True, every_method: bool = False
    ) -> Generator[Event, None, None]:
        """Without `traced`, the steps have no candidates and no stages."""
        sides = self.generations(traced=traced, every_method=every_method)
        return (event for _, event in drive(self.programs[0].model, sides, cancel))


def stream(
    model: Backend,
    preset: Preset,
    *,
    compare: bool = False,
    baseline: Preset | None = None,
    cancel: threading.Event | None = None,
    every_method: bool = False,
) -> Generator[Event, None, None]:
    """The events of a run. A preset that this model cannot run raises here, before the first event.

    `compare` adds the unguided side, and `baseline` runs another preset in its place, with the same seed. Setting
    `cancel` ends the run as `cancelled`, with clean text. `every_method` makes a select report each method's winner.
    """
    return Run.compile(model, preset, compare=compare, baseline=baseline).events(cancel, every_method=every_method)


def generate(model: Backend, preset: Preset) -> Result:
    return results(stream(model, preset))["guided"]


def compare(model: Backend, preset: Preset, baseline: Preset | None = None) -> Comparison:
    """The preset beside itself without steering, or beside `baseline`. Both sides roll the same dice."""
    return Comparison(**results(stream(model, preset, compare=True, baseline=baseline)))


def results(events: Iterable[Event]) -> dict[str, Result]:
    """Follows a run to its end, and gives each side's result by name. A failure on the way is a `RunError`."""
    done: dict[str, Result] = {}
    try:
        for event in events:
            if isinstance(event, DoneEvent):
                done[event.side] = event.result
    except PlaygroundError as error:
        if not done:
            raise
        raise (RuleError(error, done) if isinstance(error, PresetError) else RunError(str(error), done)) from error
    return done
