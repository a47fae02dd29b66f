"""What a run tells its reader as it goes, and what it asks of the model."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, TypeVar

from backends import Backend, Query, Row
from playground.runs.record import SideName
from playground.runs.result import Result
from playground.runs.step import Step, fields_to_json


@dataclass(frozen=True)
class _Event:
    side: SideName

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data, as the API streams it."""
        return fields_to_json(self)


@dataclass(frozen=True)
class StepEvent(_Event):
    """A token was added. A rewind may still take it back."""

    position: int
    step: Step
    type: Literal["step"] = field(default="step", init=False)


@dataclass(frozen=True)
class RewindEvent(_Event):
    """The steps from `position` on were taken back."""

    position: int
    rule: str
    text: str
    type: Literal["rewind"] = field(default="rewind", init=False)


@dataclass(frozen=True)
class TextEvent(_Event):
    """More text is final. A side's text events add up to its result's `text`, `reasoning` and `answer`."""

    text: str
    reasoning: str = ""
    answer: str = ""
    type: Literal["text"] = field(default="text", init=False)


@dataclass(frozen=True)
class DoneEvent(_Event):
    """A side's last event, which holds its result."""

    result: Result
    type: Literal["done"] = field(default="done", init=False)


Event: TypeAlias = StepEvent | RewindEvent | TextEvent | DoneEvent

_T = TypeVar("_T")
# A run is a generator. It yields events, or a list of queries and is sent each one's rows of logits. So one driver can
# put the queries of many runs into a single batch.
Work: TypeAlias = Generator[Event | list[Query], Any, _T]


@dataclass(frozen=True)
class SecondQuery(Query):
    """A query for another model than the side's own."""

    model: Backend = field(kw_only=True, compare=False)


@dataclass(frozen=True)
class SplitQuery(Query):
    """A query among whose rows the text is trimmed. It is asked in `parts`, each for some of the rows."""

    parts: tuple[Query, ...] = field(kw_only=True, compare=False)


def by_model(asked: Iterable[tuple[Backend, Query]], answer: Callable[[Backend, list[Query]], list[_T]]) -> list[_T]:
    """Answers queries, each given with its side's model, in order and from one batch for each model."""
    batches: dict[int, tuple[Backend, dict[int, Query]]] = {}
    for place, (model, query) in enumerate(asked):
        if isinstance(query, SecondQuery):
            model, query = query.model, Query(query.tokens, query.rows)
        batches.setdefault(id(model), (model, {}))[1][place] = query
    answers: dict[int, _T] = {}
    for model, queries in batches.values():
        answers.update(zip(queries, answer(model, list(queries.values())), strict=True))
    return [answers[place] for place in range(len(answers))]


def ask(queries: list[Query]) -> Work[list[Sequence[Row]]]:
    """Waits for the model, and gives the rows for each query."""
    asked = [query.parts if isinstance(query, SplitQuery) else (query,) for query in queries]
    rows: Iterator[Sequence[Row]] = iter((yield [part for parts in asked for part in parts]))
    return [next(rows) if len(parts) == 1 else [row for _ in parts for row in next(rows)] for parts in asked]


class RunEndedError(Exception):
    """Thrown into a run where it waits for the model, to make it finish with what it has."""
