"""Follows a run to its end, or to the model's failure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from playground.api.errors import Fault
from playground.engine.events import Event
from playground.engine.result import Comparison, Result
from playground.engine.run import results
from playground.errors import PlaygroundError, PresetError, RunError


def collect_result(
    events: Iterable[Event], on_event: Callable[[Event], object]
) -> tuple[Result | Comparison, Fault | None]:
    """If the model fails on the way, the run holds the text so far, and the fault says why it ended."""

    def relayed() -> Iterator[Event]:
        for event in events:
            on_event(event)
            yield event

    failure = None
    try:
        sides = results(relayed())
    except (PresetError, Fault):
        raise
    except PlaygroundError as error:
        failure = error.__cause__ if isinstance(error.__cause__, Fault) else Fault(503, "model_failed", str(error))
        if not isinstance(error, RunError) or "guided" not in error.results:
            raise failure from None
        sides = dict(error.results)
    return Comparison(**sides) if len(sides) > 1 else sides["guided"], failure


def keeping(failure: Fault, **kept: Any) -> Fault:
    return Fault(failure.status, failure.code, str(failure), kept=kept)
