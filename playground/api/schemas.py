"""What only HTTP has: the query's parameters, the limits on a body, and an error's body."""

from __future__ import annotations

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from playground.runs.result import Comparison, Result

ModelQuery = Annotated[str, Query(description="A model that the operator has named. Leave it out for the default.")]
BaselineQuery = Annotated[str, Query(description="Another such model, to write the unguided side.")]
WithQuery = Annotated[
    tuple[str, ...], Query(alias="with", description="ROLE=MODEL: the second model of a negative prompt. Repeatable.")
]
StreamQuery = Annotated[bool, Query(description="Send the run's events as they occur.")]

SMALL_BODY = 64 * 1024  # bytes, for a route that takes only names
MAX_RUN_BODY = 64 * 1024 * 1024  # bytes; a saved run is larger than any preset


class ErrorDetails(BaseModel):
    """OpenAI's error object. If a run failed on the way, `text` and `result` hold its output so far."""

    model_config = ConfigDict(defer_build=True)

    message: str
    type: str
    param: str | None
    code: str
    text: str | None = None
    result: Result | Comparison | None = None


class Error(BaseModel):
    """What went wrong. Each of `problems` is [field, message]."""

    model_config = ConfigDict(defer_build=True)

    error: ErrorDetails
    problems: list[tuple[str, str]]
