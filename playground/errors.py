"""Errors that a user can mend."""

from collections.abc import Mapping, Sequence
from typing import Any

from backends.errors import PlaygroundError

__all__ = ["ContextLengthError", "PlaygroundError", "PresetError", "RuleError", "RunError"]

_SHOWN = 5


class PresetError(PlaygroundError):
    """Faults in a preset, each as (field, message), so that an editor can show them in place."""

    def __init__(self, field: str, message: str, others: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(field, message, others)
        self.problems = [(field, message), *others]

    def __str__(self) -> str:
        lines = [f"{field}: {message}" if field else message for field, message in self.problems[:_SHOWN]]
        if len(self.problems) > _SHOWN:
            lines.append(f"... and {len(self.problems) - _SHOWN} more.")
        return "\n".join(lines)


class ContextLengthError(PresetError):
    """A prompt, or something that has to follow it, does not fit in the model's context."""


class RunError(PlaygroundError):
    """The model or a rule failed during a run. `results` has each side's `Result` up to there, by the side's name."""

    def __init__(self, message: str, results: Mapping[str, Any]) -> None:
        super().__init__(message, results)
        self.results = results

    def __str__(self) -> str:
        return str(self.args[0])


class RuleError(PresetError, RunError):
    """A rule failed during a run. It has both the rule's `problems` and the `results` up to there."""

    def __init__(self, cause: PresetError, results: Mapping[str, Any]) -> None:
        self.args = cause, results
        self.problems, self.results = cause.problems, results
