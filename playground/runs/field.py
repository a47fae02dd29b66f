"""The field report: how each value in a JSON reply or a tool call came to be written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from playground.errors import PresetError
from playground.preset.base import suggest


@dataclass(frozen=True, slots=True)
class Alternative:
    """One of the values that an enum, a boolean or a null could have had."""

    value: Any
    probability: float  # of its tokens, under the unsteered model
    share: float  # of the listed alternatives' total


@dataclass(frozen=True, slots=True)
class Field:
    """One value that holds no others."""

    path: str
    """Such as `order.items[0].size`."""
    value: Any
    """What was written."""
    steps: list[int]
    """From the first token after the key's colon to the one that ends the value."""
    probability: float
    """Of those tokens, under the unsteered model."""
    pressure: float
    """The sum of those steps' `pressure`. It is 0.7 if the grammar refused half of the probability."""
    wanted: str | None
    """The likeliest refused token at `step`."""
    step: int
    """Where most was refused or, for a value that is only doubtful, its least likely step."""
    forced: bool
    """At some step the grammar refused over half, and not only white space."""
    doubtful: bool
    """It has up to 12 tokens and under 30% among what the grammar allowed. Or it is a forced whole number, 100 or more,
    that the prompt lacks."""
    alternatives: tuple[Alternative, ...] = ()
    """For a boolean, a null or an enum of up to 32 members: the allowed values, likeliest first."""
    call: int | None = None
    """Which tool call it belongs to."""
    unfinished: bool = False
    """The run ended inside it, and `value` is its text so far."""


def is_new_number(value: object, prompt: str) -> bool:
    """Whether it is a whole number that the prompt lacks. One under 100 may well be spelled out there, or counted."""
    return type(value) is int and abs(value) >= 100 and str(abs(value)) not in re.sub(r"\W", "", prompt)


def fields_at(fields: Sequence[Field], path: str, argument: str) -> list[Field]:
    """The value at a path, or those inside it, in the first call that has any. Raises if there is none."""
    found = [each for each in fields if each.path == path or each.path.startswith((f"{path}.", f"{path}["))]
    if not found:
        hint = suggest(path, [each.path for each in fields]) if fields else "Only JSON and tool calls have fields."
        raise PresetError(argument, f"this run has no field {path[:60]!r}. {hint}")
    return [each for each in found if each.call == found[0].call]
