"""The three ways to run a preset."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Generator, Iterable

from backends import Backend
from playground.engine.driver import drive
from playground.engine.events import DoneEvent, Event
from playground.engine.program import Program
from playground.engine.result import Comparison, Result
from playground.engine.side import Side
from playground.errors import PlaygroundError, PresetError, RunError
from playground.preset.schema import Preset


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
    seed = draw_seed(preset)
    sides = [Side(Program(model, preset), seed, every_method=every_method)]
    if baseline is not None:
        sides.append(Side(Program(model, baseline), seed, "unguided", every_method=every_method))
    elif compare:
        sides.append(Side(Program(model, preset, guided=False), seed, "unguided", leader=sides[0]))
    return (event for _, event in drive(model, sides, cancel))


def generate(model: Backend, preset: Preset) -> Result:
    return results(stream(model, preset))["guided"]


def compare(model: Backend, preset: Preset, baseline: Preset | None = None) -> Comparison:
    """The preset beside itself without steering, or beside `baseline`. Both sides roll the same dice."""
    return Comparison(**results(stream(model, preset, compare=True, baseline=baseline)))


def results(events: Iterable[Event]) -> dict[str, Result]:
    """By side."""
    done: dict[str, Result] = {}
    try:
        for event in events:
            if isinstance(event, DoneEvent):
                done[event.side] = event.result
    except PlaygroundError as error:
        if done and not isinstance(error, PresetError):
            raise RunError(str(error), done) from error
        raise
    return done


def draw_seed(preset: Preset) -> int:
    return secrets.randbits(32) if preset.seed is None else preset.seed
