"""The bodies that only the HTTP API has. Presets, results and events are described by the engine's own classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, TypeAdapter, model_validator
from pydantic_core.core_schema import no_info_plain_validator_function

from backends import Backend
from playground.engine.resuming import compile_resumed
from playground.engine.run import Run
from playground.errors import PresetError
from playground.preset.base import suggest
from playground.preset.faults import FewFaults
from playground.preset.schema import Preset
from playground.runs.record import SideName
from playground.runs.result import Comparison, Result, sides_of
from playground.runs.saved import read_result
from playground.runs.step import Token
from playground.serving.models import Models
from playground.serving.roles import read_roles

ModelQuery = Annotated[str, Query(description="A model that the operator has named. Leave it out for the default.")]
BaselineQuery = Annotated[str, Query(description="Another such model, to write the unguided side.")]
WithQuery = Annotated[
    tuple[str, ...], Query(alias="with", description="ROLE=MODEL: the second model of a negative prompt. Repeatable.")
]
StreamQuery = Annotated[bool, Query(description="Send the run's events as they occur.")]
SavedRun = Annotated[
    Result | Comparison,
    GetPydanticSchema(  # a run's own schema is slow to build, and only /openapi.json needs it
        lambda _, __: no_info_plain_validator_function(read_result),
        lambda _, describe: describe(TypeAdapter(Result | Comparison, config=Body.model_config).core_schema),
    ),
]

MAX_TOKENIZED = 1_000_000  # characters
SMALL_BODY = 64 * 1024  # bytes, for a route that takes only names
MAX_RUN_BODY = 64 * 1024 * 1024  # bytes; a saved run is larger than any preset


class Body(FewFaults):
    """Refuses an unknown key, and a value of another type."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        for key in data.keys() - cls.model_fields.keys() if isinstance(data, dict) else ():
            raise PresetError(key[:60], f"unknown key. {suggest(key, cls.model_fields)}")
        return data


class Resume(Body):
    """A run, and how to go on with it."""

    result: SavedRun
    """What generate, compare or resume gave, or a saved run."""
    preset: Preset | None = None
    """The rules from here on. Its `max_tokens` counts new tokens. Left out, the run keeps its own, and its limit."""
    at: int | None = None
    """How many steps to keep. Left out, all of them."""
    token: int | list[int] | None = None
    """The id to write next, or several."""
    max_tokens: int | None = None
    """How many new tokens to write."""
    side: SideName | None = None
    """The side of a comparison that goes on. Left out, both do, or with `token` the guided one."""

    @property
    def settings(self) -> Preset:
        """Those of the guided side from here on."""
        return self.preset or sides_of(self.result)["guided"].preset

    def compile(self, model: Backend, **second: Any) -> Run:
        """Raises for a run that this model cannot go on with."""
        keys = {} if self.max_tokens is None else {"max_tokens": self.max_tokens}
        return compile_resumed(
            model, self.result, self.preset, self.at, self.token, side=self.side, keys=keys, **second
        )


class Text(Body):
    """A text to cut into tokens."""

    text: str = Field(max_length=MAX_TOKENIZED)
    special: bool | None = False
    """Read a special token's text as that token."""


class Tokens(BaseModel):
    """A text's tokens, in order."""

    model: str
    ids: list[int]
    tokens: list[Token]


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


def chosen_roles(models: Models, preset: Preset | None, given: Sequence[str]) -> dict[str, str]:
    """A request's `with`, which like its `model` can name only what the operator has."""
    return models.cast(
        preset.roles if preset else None, {role: models.choose(name) for role, name in read_roles(given).items()}
    )
