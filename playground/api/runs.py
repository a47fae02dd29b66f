"""Follows a run to its end, or to the model's failure."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from playground.api.faults import Fault, explained
from playground.engine.events import DoneEvent, Event
from playground.engine.result import Comparison, Result
from playground.errors import PlaygroundError, PresetError


def follow(events: Iterable[Event], on_event: Callable[[Event], object]) -> tuple[Result | Comparison, Fault | None]:
    """If the model fails on the way, the run holds the text so far, and the fault says why it ended."""
    sides: dict[str, Result] = {}
    failure = None
    try:
        for event in events:
            on_event(event)
            if isinstance(event, DoneEvent):
                sides[event.side] = event.result
    except (PresetError, Fault):
        raise
    except PlaygroundError as error:
        failure = Fault(503, "model_failed", str(error))
        if "guided" not in sides:
            raise failure from None
    except Exception as error:
        raise explained(error) from None
    return Comparison(**sides) if len(sides) > 1 else sides["guided"], failure


def keeping(failure: Fault, **kept: Any) -> Fault:
    return Fault(failure.status, failure.code, str(failure), kept=kept)
