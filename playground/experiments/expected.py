"""A field's label as the JSON value that its schema would have had the model write."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from playground.engine.fields import branches_at, choices
from playground.experiments.labels import Verdict, json_container, nodes, same_value, spelling_key
from playground.experiments.measures import Measures
from playground.preset.json_schemas import Schema
from playground.preset.schema import Preset
from playground.steering.json_values import Path
from playground.steering.tools.schemas import arguments_schema

_BLANKS: dict[str, type] = {"string": str, "array": list, "object": dict}
_KEY = re.compile(r'\[(\d+|"(?:[^"\\]|\\.)*")\]|([^.\[\]"]+)')


def expected_values(
    preset: Preset, reply: Measures, verdicts: Mapping[str, Verdict]
) -> tuple[dict[str, Any], list[str]]:
    """The value for each labelled path that the reply has, and the paths whose schema is an enum or a boolean."""
    written = {path.casefold(): path for path, _ in nodes(reply.parsed)} if verdicts else {}
    schema, values, enums = _schema(preset, reply.answer), {}, []
    for path, verdict in verdicts.items():
        if reply.parsed is None or path.casefold() not in written:
            continue
        keys = tuple(name or json.loads(key) for key, name in _KEY.findall(written[path.casefold()]))
        listed = choices(schema, keys) if schema else []
        values[path] = verdict.value if verdict.correct else _value(verdict.label, listed, schema, keys)
        allowed = branches_at(schema, keys)
        if len(listed) > 1 and all("const" in each or kind in ("boolean", "null") for kind, each in allowed):
            enums.append(path)
    return values, enums


def _schema(preset: Preset, called: str) -> Schema:
    """That of the call's arguments, or else the last that a JSON reply had to fit."""
    for part in reversed([preset, *(entry for entry in preset.script if entry.enabled)]):
        if part.tools and part.tools.enabled and called in part.tools.definitions:
            return arguments_schema(part.tools.definitions[called])
        if part.json_schema is not None:
            return part.json_schema
    return {}


def _value(label: Any, listed: list[Any], schema: Schema, keys: Path) -> Any:
    """A cell of a CSV file is always text."""
    allowed = branches_at(schema, keys)
    kinds = {kind for kind, _ in allowed}
    blanks = [_BLANKS[kind]() for kind, each in allowed if kind in _BLANKS and "const" not in each]
    for value in [*listed, *blanks, None]:
        if same_value(label, value):
            return value
    if isinstance(label, str) and kinds & {"array", "object"} and (inner := json_container(label)) is not None:
        return inner
    number = spelling_key(label)
    if isinstance(label, str) and isinstance(number, Decimal) and "string" not in kinds and abs(number) < 10**18:
        return int(number) if number == int(number) else float(number)
    return label.strip() if isinstance(label, str) else label
