"""JSON may spell an integer as 3.0 or 1e3, which Python reads as a float."""

import copy
from fractions import Fraction
from functools import cached_property
from typing import Any

from playground.preset.json_schemas import Schema
from playground.steering.json_schema.numbers import Numbers
from playground.steering.json_schema.reading import read_schema
from playground.steering.json_schema.shapes import Array, Constant, Object, Shape, Value
from playground.steering.json_values import Path


class Integers:
    """The places where a schema allows no other number."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def restored(self, value: Any, path: Path = ()) -> Any:
        """A copy of the value at a path, with an `int` at each of those places."""
        holder = [value]
        waiting: list[tuple[Any, Any, Path]] = [(holder, 0, path)]
        while waiting:
            parent, key, place = waiting.pop()
            if isinstance(node := parent[key], dict | list):
                parent[key] = copy.copy(node)
                keys = node if isinstance(node, dict) else range(len(node))
                waiting += [(parent[key], each, (*place, each)) for each in keys]
            elif isinstance(node, float) and node.is_integer() and self._is_one(place):
                parent[key] = int(Fraction(str(node)))
        return holder[0]

    @cached_property
    def _root(self) -> Value:
        return read_schema("", self.schema)[0]

    def _is_one(self, path: Path) -> bool:
        shapes = set(self._root.shapes)
        for key in path:
            shapes = {inner for shape in shapes for value in _at(shape, key) for inner in value.shapes}
        steps = [shape.step for shape in shapes if isinstance(shape, Numbers)]
        steps += [each.value for each in shapes if isinstance(each, Constant) and isinstance(each.value, Fraction)]
        return bool(steps) and all(step is not None and step.denominator == 1 for step in steps)


def _at(shape: Shape, key: str | int) -> list[Value]:
    if isinstance(shape, Object) and isinstance(key, str):
        return [shape.listed[key]] if key in shape.listed else [value for _, value in shape.others]
    if isinstance(shape, Array) and isinstance(key, int):
        return [shape.first[key] if key < len(shape.first) else shape.rest]
    return []
