"""What every part of the schema shares."""

import difflib
import json
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from playground.errors import PresetError
from playground.preset.fail_fast import FailFastModel
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.patterns import check_pattern


class Part(FailFastModel):
    """An immutable group of keys. It refuses an unknown key, and takes null as a key left out."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        data = cls.from_shorthand(data)
        if not isinstance(data, dict):
            return data
        known = cls.__pydantic_fields__
        for key in data:
            if key not in known:
                raise ValueError(f"unknown key {str(key)[:60]!r}. {cls.suggest(str(key))}")
        return {key: value for key, value in data.items() if value is not None}

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Only the keys that were given, and only the start of a long list or text."""
        for key, value in self:
            if key in self.model_fields_set:
                if isinstance(value, list) and len(value) > 8:
                    value = [*value[:5], f"… {len(value) - 5:,} more"]
                yield key, f"{value[:200]}…" if isinstance(value, str) and len(value) > 200 else value

    @classmethod
    def from_shorthand(cls, data: Any) -> Any:
        return data

    @classmethod
    def suggest(cls, key: str) -> str:
        return suggest(key, cls.model_fields)


class Rule(Part):
    """A part that can be switched off."""

    enabled: bool = True
    """Off keeps the rule in the preset without applying it."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest of the `known` words, or else lists them."""
    return _suggest(word[:60].lower(), tuple(known))


@lru_cache(maxsize=256)  # a long list of rules repeats its typo on every row
def _suggest(word: str, known: tuple[str, ...]) -> str:
    nearest = difflib.get_close_matches(word, known, n=1, cutoff=0.55)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The keys here are {', '.join(known)}."


def slider(low: float, high: float, step: float) -> dict[str, Any]:
    """The range that a widget offers, which may be narrower than what is valid."""
    return {"slider": [low, high, step]}


def explain(error: ValidationError) -> PresetError:
    """pydantic's errors in plain words, each under its place in the preset."""
    problems = []
    for fault in error.errors(include_url=False):
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
        if fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            message = "this is missing. Give it a value."
        elif fault["type"] == "too_long":
            message = f"{fault['ctx']['actual_length']:,} items are over the limit of {fault['ctx']['max_length']:,}."
        elif fault["type"] == "string_too_long":
            most = fault["ctx"]["max_length"]
            message = f"it is over the limit of {most:,} character{'s' * (most != 1)}. Shorten it."
        elif fault["type"] in ("dict_type", "list_type") and (place := _json_fault(fault["input"])):
            message = place
        elif fault["type"] in ("bool_type", "bool_parsing"):
            message = f"expected true or false, not {str(fault['input'])[:60]!r}."
        else:
            wanted = "Input should be a mapping of keys to values" if fault["type"] == "model_type" else fault["msg"]
            message = f"{wanted.partition(', unable')[0].replace('Input', 'it', 1)}, not {str(fault['input'])[:60]!r}."
        problems.append((field, message))
    return PresetError(*problems[0], problems[1:])


def _json_fault(text: object) -> str:
    """Where a text that begins like JSON stops being JSON. Nothing for any other value."""
    try:
        if isinstance(text, str) and text.lstrip().startswith(("{", "[")):
            json.loads(text)
    except json.JSONDecodeError as error:
        before = error.doc[: error.pos].rstrip()
        if before.endswith(",") and error.doc[error.pos : error.pos + 1] in ("}", "]"):
            error = json.JSONDecodeError("Nothing follows this comma, so remove it", error.doc, len(before) - 1)
        return f"this is not valid JSON at line {error.lineno}, column {error.colno}. {error.msg}."
    except (ValueError, RecursionError):
        pass
    return ""


def _read_strength(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, or -inf to rule the token out.")
    return value.strip().lower().replace("−", "-").replace(".inf", "inf") if isinstance(value, str) else value


def _check_strength(value: float) -> float:
    if value != -math.inf and not abs(value) <= MAX_MAGNITUDE:
        raise ValueError(f"{value} is not a usable bias. Give a number within ±{MAX_MAGNITUDE:,.0f}, or -inf.")
    return value


def _check_filled(text: str) -> str:
    if not text:
        raise ValueError("this is empty. Type some text, or remove it.")
    return text


Filled = Annotated[str, AfterValidator(_check_filled)]
Pattern = Annotated[Filled, AfterValidator(check_pattern)]
TokenId = Annotated[int, Field(ge=0)]
Strength = Annotated[
    float,
    Field(allow_inf_nan=True),
    BeforeValidator(_read_strength),
    AfterValidator(_check_strength),
    PlainSerializer(lambda value: "-inf" if value == -math.inf else value, when_used="json"),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"const": "-inf"}]}),
]
