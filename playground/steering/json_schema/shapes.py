"""The values that a schema allows, as a graph of plain shapes: no references, and nothing left to combine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

from playground.steering.json_schema.numbers import Numbers
from playground.steering.json_schema.strings import Text


@dataclass(eq=False)
class Value:
    """One of some shapes. Values can hold each other in a circle."""

    shapes: list[Shape] = field(default_factory=list)
    fault: str = ""  # why a shape was left out


@dataclass(frozen=True)
class Constant:
    """One string, number, boolean or null."""

    value: str | Fraction | bool | None
    kind: Literal["string", "number", "boolean", "null"]  # keeps 1 apart from true


@dataclass(eq=False)
class Array:
    """Its first items each have a value of their own."""

    first: list[Value]
    rest: Value
    fewest: int
    most: int | None
    is_set: bool  # its items are to differ

    def needs(self) -> list[Value]:
        """Those that it cannot do without."""
        return [*self.first, self.rest][: self.fewest]


@dataclass(eq=False)
class Object:
    """`others` are the keys that it does not list."""

    listed: dict[str, Value]
    required: set[str]
    others: list[tuple[Text, Value]]
    fewest: int
    most: int | None

    def needs(self) -> list[Value]:
        """Those that it cannot do without."""
        return [value for key, value in self.listed.items() if key in self.required]


Shape: TypeAlias = Constant | Text | Numbers | Array | Object


def prune(values: list[Value]) -> None:
    """Takes out the shapes that no finite value has, since a grammar would lead into them and find no way out."""
    holders = defaultdict[Value, list[tuple[Value, Shape]]](list)
    for value in values:
        for shape in value.shapes:
            for part in _parts(shape):
                holders[part].append((value, shape))
    possible: set[Value] = set()
    waiting = [(value, shape) for value in values for shape in value.shapes]
    while waiting:
        value, shape = waiting.pop()
        if value not in possible and _is_possible(shape, possible):
            possible.add(value)
            waiting += holders[value]
    for value in values:
        for shape in value.shapes if value not in possible else ():
            needs = shape.needs() if isinstance(shape, Array | Object) else []
            value.fault = next((each.fault for each in needs if each not in possible and each.fault), value.fault)
        value.shapes = [shape for shape in value.shapes if _is_possible(shape, possible)]


def _parts(shape: Shape) -> Iterator[Value]:
    if isinstance(shape, Array):
        yield from {*shape.first, shape.rest}
    elif isinstance(shape, Object):
        yield from {*shape.listed.values(), *(value for _, value in shape.others)}


def _is_possible(shape: Shape, possible: set[Value]) -> bool:
    if not isinstance(shape, Array | Object):
        return True
    if not possible.issuperset(shape.needs()):
        return False
    if isinstance(shape, Array) or not shape.fewest or any(value in possible for _, value in shape.others):
        return True
    return sum(value in possible for value in shape.listed.values()) >= shape.fewest
