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

    path: str  # such as order.items[0].size
    value: Any
    steps: list[int]  # from the first token that holds anything after its colon, to the one that ends it
    probability: float  # of those tokens, under the unsteered model
    pressure: float  # the sum of -log(1 - removed) over those steps
    wanted: str | None  # the likeliest refused token at `step`
    step: int  # where the grammar refused the most, or for a value that is only doubtful, its least likely token
    forced: bool  # the grammar refused most of the model's probability, and not only over white space
    doubtful: bool  # the model was far from sure among what the grammar allowed, or it is a forced `is_new_number`
    alternatives: tuple[Alternative, ...] = ()  # the likeliest first
    call: int | None = None  # which of the reply's tool calls it is an argument of
    unfinished: bool = False  # the run ended inside it, and `value` is its text so far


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
