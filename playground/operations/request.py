"""What every operation has: a request, the resources that it runs on, and the events that it yields."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, cast

from pydantic import ConfigDict, GetPydanticSchema, TypeAdapter, ValidationError, WrapValidator, model_validator
from pydantic_core.core_schema import no_info_plain_validator_function

from backends import Backend
from playground.engine.compiling.second_models import Roles
from playground.engine.events import Event
from playground.engine.run import Run
from playground.errors import PresetError
from playground.preset.base import explain, suggest
from playground.preset.fail_fast import FailFastModel
from playground.progress import GiveWay, RunProgress, SoFar
from playground.runs.result import Comparison, Result
from playground.runs.saved import read_result
from playground.steering.python_rules import Rule


@dataclass(frozen=True)
class Resources:
    """What a front brings to a request. One that needs nothing gets no `model`."""

    model: Backend = field(default=cast(Backend, None))
    models: Roles | None = None
    baseline_model: Backend | None = None
    cancel: threading.Event | None = None
    rules: Iterable[Rule] | None = None
    offline: bool = False  # it is someone else's turn on the model
    name: str = ""  # this and `options` are what `load_model` takes for the model
    options: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Answer:
    """An operation's last event."""

    value: Any


Report: TypeAlias = Run | Event | RunProgress | SoFar | GiveWay | Answer  # a `Run` comes before its own events
Reports: TypeAlias = Generator[Report, None, None]
Needs: TypeAlias = Literal["nothing", "vocabulary", "kept_logits", "model"]  # only the last must wait for a turn


class Request(FailFastModel):
    """Its fields are an operation's arguments. `model_post_init` raises for the mistakes that take no model to find."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    operation: ClassVar[str]  # the name of its route and its command. It puts the class in the table
    answer: ClassVar[Any]  # the type that describes its answer's JSON
    body_is_preset: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        for key in data.keys() - cls.model_fields.keys() if isinstance(data, dict) else ():
            raise PresetError(key[:60], f"unknown key. {suggest(key, cls.model_fields)}")
        return data

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        """From JSON data."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def read_body(cls, data: Mapping[str, Any]) -> Self:
        """From what a client sends, which for some operations is the preset itself."""
        return cls.read({"preset": data} if cls.body_is_preset else data)

    @classmethod
    def is_bulky(cls) -> bool:
        """Whether it may hold a run, rows or texts, which can be larger than any preset."""
        return bool(cls.model_fields.keys() & {"result", "data", "texts"})

    @classmethod
    def of(cls, **fields: Any) -> Self:
        """From a program's own objects, such as tuples and NumPy's numbers, which are taken as they are."""
        return cls.model_construct(**fields)

    @property
    def needs(self) -> Needs:
        """What it uses of a model."""
        return "model"

    @property
    def roles(self) -> Collection[str] | None:
        """Those of the second models that it uses, or None if they are not known yet."""
        return ()

    def run(self, resources: Resources) -> Reports:
        """Yields its events, of which the last is the `Answer`."""
        raise NotImplementedError

    def ask(self, resources: Resources, listen: Callable[[Report], object] = lambda report: None) -> Any:
        """Runs it to its answer. Ctrl-C during `listen` ends it as it would anywhere else."""
        reports = self.run(resources)
        report = next(reports)
        while not isinstance(report, Answer):
            try:
                listen(report)
            except KeyboardInterrupt as interrupt:
                report = reports.throw(interrupt)
            else:
                report = next(reports)
        return report.value


def or_object(*kinds: type) -> WrapValidator:
    """For a field to which a program may give an object that no JSON can hold, such as a file that it has opened."""
    return WrapValidator(lambda value, read: value if isinstance(value, kinds) else read(value))


def _read_run(data: object) -> Result | Comparison:
    return data if isinstance(data, Result | Comparison) else read_result(data)


RunData = Annotated[
    Result | Comparison,
    GetPydanticSchema(  # a run's own schema is slow to build, and only /openapi.json needs it
        lambda _, __: no_info_plain_validator_function(_read_run),
        lambda _, describe: describe(TypeAdapter(Result | Comparison, config={"extra": "forbid"}).core_schema),
    ),
]
