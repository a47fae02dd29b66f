"""The bodies that only the HTTP API has. Presets, results and events are described by the engine's own classes."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict, model_validator

from playground.engine.result import Comparison, Result
from playground.engine.trace import Token
from playground.errors import PresetError
from playground.preset.base import suggest

ModelQuery = Annotated[str, Query(description="A model that the operator has named. Leave it out for the default.")]
StreamQuery = Annotated[bool, Query(description="Send the run's events as they occur.")]


class Text(BaseModel):
    """A text to cut into tokens."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    text: str
    special: bool | None = False
    """Read a special token's text as that token."""

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: dict[str, Any]) -> dict[str, Any]:
        for key in data.keys() - cls.model_fields.keys():
            raise PresetError(key[:60], f"unknown key. {suggest(key, cls.model_fields)}")
        return data


class Tokens(BaseModel):
    """A text's tokens, in order."""

    model: str
    ids: list[int]
    tokens: list[Token]


class ErrorDetails(BaseModel):
    """OpenAI's error object. If a run failed on the way, `text` and `result` hold its output so far."""

    message: str
    type: str
    param: str | None
    code: str
    text: str | None = None
    result: Result | Comparison | None = None


class Error(BaseModel):
    """What went wrong. Each of `problems` is [field, message]."""

    error: ErrorDetails
    problems: list[tuple[str, str]]
