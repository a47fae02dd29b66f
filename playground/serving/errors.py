"""The ways in which the service refuses or fails a request, and what is left of a run that fails."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from playground.engine.run import Run
from playground.errors import ContextLengthError, PlaygroundError, PresetError, RuleError, RunError
from playground.runs.result import Comparison, Result

ErrorCode: TypeAlias = Literal[
    "invalid_request",
    "context_length_exceeded",
    "model_not_found",
    "model_not_loaded",
    "model_failed",
    "out_of_memory",
    "queue_full",
    "reader_too_slow",
    "run_not_found",
    "shutting_down",
    "internal_error",
]


class ServingError(PlaygroundError):
    """An error that programs tell apart by `code`. `partial` is what a run had written before it failed."""

    def __init__(self, code: ErrorCode, message: str, problems: Sequence[tuple[str, str]] = (), **partial: Any) -> None:
        super().__init__(message)
        self.code, self.problems, self.partial = code, list(problems) or [("", message)], partial

    def with_partial(self, **partial: Any) -> ServingError:
        """The same error, carrying the output so far for the client."""
        return ServingError(self.code, str(self), self.problems, **partial)


def refusal_code(error: BaseException | None) -> ErrorCode:
    """For a request that is at fault. Clients shorten a chat and try again on `context_length_exceeded`."""
    return "context_length_exceeded" if isinstance(error, ContextLengthError) else "invalid_request"


def as_user_error(error: BaseException) -> PlaygroundError:
    """An error that is safe to show a client. An unexpected one may quote anything, so its text is only logged."""
    if isinstance(error, PlaygroundError):
        return error
    logging.getLogger(__name__).error("A request failed", exc_info=error)
    # Backends report their forward passes. torch can also run out while a cache grows, and is not imported here.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        remedy = "Use a shorter prompt, fewer branches or a smaller model."
        return ServingError("out_of_memory", f"model: the server ran out of memory. {remedy}")
    message = f"This failed with {type(error).__name__}. The server's terminal has details."
    return ServingError("internal_error", message)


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
