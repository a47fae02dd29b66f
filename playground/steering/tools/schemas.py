"""What a function's JSON Schema says, in the terms that a notation other than JSON needs."""

from collections.abc import Iterator
from typing import Any, get_args

from playground.preset.json_schemas import Schema, closed, resolve
from playground.steering.tools.syntax import Kind

KINDS: tuple[Kind, ...] = get_args(Kind)
_KIND_OF: dict[type, Kind] = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
_MAX_BRANCHES = 10_000  # unions inside unions multiply


def arguments_schema(definition: dict[str, Any]) -> Schema:
    """A function takes only the parameters that it names, unless it says otherwise."""
    parameters = definition.get("parameters") or {}
    if definition.get("strict") is True:
        parameters = closed(parameters)
    if parameters.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
        return {"type": "object", **parameters}
    properties = parameters.get("properties") or {}
    if isinstance(properties, dict):  # anything else is llguidance's to refuse
        required = parameters.get("required")
        unlisted = [key for key in required if isinstance(key, str)] if isinstance(required, list) else []
        properties = properties | {key: {} for key in unlisted if key not in properties}
    return {"type": "object", "additionalProperties": False, **parameters, "properties": properties}


def kind_of(value: object) -> Kind:
    """Of a JSON value."""
    return "null" if value is None else _KIND_OF.get(type(value), "object")


def branches(schema: object, root: Schema) -> list[tuple[Kind, Schema]]:
    """The schema as a choice between plain ones, each of one kind. Each value of an `enum` becomes a `const`."""
    found = zip(range(_MAX_BRANCHES), _branches(schema, root, ()), strict=False)
    return [branch for _, branch in found]


def _branches(schema: object, root: Schema, followed: tuple[str, ...]) -> Iterator[tuple[Kind, Schema]]:
    if schema is False:
        return
    own = dict(schema) if isinstance(schema, dict) else {}
    if isinstance(reference := own.pop("$ref", None), str):
        if reference not in followed:
            yield from _branches(_merged(resolve(reference, root), own), root, (*followed, reference))
    elif isinstance(parts := own.pop("allOf", None), list) and parts:
        rest = own | ({"allOf": parts[1:]} if parts[1:] else {})
        for kind, part in _branches(parts[0], root, followed):
            yield from _branches(_merged(part | {"type": kind}, rest), root, followed)
    elif isinstance(choices := own.pop("anyOf", None) or own.pop("oneOf", None), list):
        for choice in choices:
            yield from _branches(choice and _merged(choice, own) if choice != {} else own, root, followed)
    elif "const" in own or isinstance(own.get("enum"), list):
        for value in [own["const"]] if "const" in own else own["enum"]:
            yield kind_of(value), {"const": value}
    else:
        named = own.get("type", KINDS)
        yield from ((kind, own) for kind in KINDS if kind in ([named] if isinstance(named, str) else named))


def _merged(one: object, other: Schema) -> Schema:
    first = one if isinstance(one, dict) else {}
    merged = other | first
    if "properties" in first and "properties" in other:
        merged["properties"] = first["properties"] | other["properties"]
    if "required" in first and "required" in other:
        merged["required"] = [*first["required"], *other["required"]]
    return merged
