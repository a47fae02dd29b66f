"""Collects a run's result from its events, even if the model or a rule fails on the way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from playground.engine.events import Event
from playground.engine.run import Run, results
from playground.errors import PlaygroundError, PresetError, RuleError, RunError
from playground.runs.result import Comparison, Result
from playground.serving.errors import ServingError, refusal_code


def collect_result(
    run: Run, events: Iterable[Event], on_event: Callable[[Event], object]
) -> tuple[Result | Comparison, ServingError | None]:
    """Passes each of the run's `events` to `on_event`, and returns the run with the error that cut it short, if any.

    A failure that leaves no result is raised instead.
    """

    def relayed() -> Iterator[Event]:
        for event in events:
            on_event(event)
            yield event

    try:
        return run.outcome(results(relayed())), None
    except PlaygroundError as error:
        return cut_short(run, error)


def cut_short(run: Run, error: PlaygroundError) -> tuple[Result | Comparison, ServingError]:
    """The run as far as it got, and the error with its code. An error that leaves no result is raised."""
    cause = error.__cause__
    if isinstance(error, RuleError):
        return run.outcome(error.results), ServingError(refusal_code(cause), str(error), error.problems)
    if isinstance(error, PresetError | ServingError):
        raise error
    failure = cause if isinstance(cause, ServingError) else ServingError("model_failed", str(error))
    if not isinstance(error, RunError) or len(error.results) < len(run.sides):
        raise failure from None
    return run.outcome(error.results), failure
