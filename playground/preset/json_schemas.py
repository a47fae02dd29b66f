"""JSON Schemas in a preset: their parts, and those that come from a pydantic class."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, JsonValue, PydanticUserError, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator

from playground.preset.class_schemas import ClassSchema

Schema = dict[str, Any]

_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")  # they describe the same value as their holder
_INNER = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_OTHER_KEYS = {"additionalProperties", "unevaluatedProperties", "patternProperties"}


class ModelSchema(dict[str, Any]):
    """The JSON Schema of a pydantic class. A saved preset keeps the schema, and not the class."""

    adapter: TypeAdapter[Any]


def _read_class(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, ModelSchema):
        return value
    if isinstance(value, BaseModel):
        raise ValueError(f"this is an instance. Give its class, {type(value).__name__}.")
    if not isinstance(value, type | TypeAdapter):
        return validate(value)
    try:
        adapter = value if isinstance(value, TypeAdapter) else TypeAdapter(value)
        schema = ModelSchema(closed(validate(adapter.json_schema(schema_generator=ClassSchema))))
    except PydanticUserError as error:
        raise ValueError(f"pydantic cannot describe this class as JSON. {error.message.splitlines()[0]}") from None
    schema.adapter = adapter
    return schema


SchemaOrClass = Annotated[dict[str, JsonValue], WrapValidator(_read_class)]


def subschemas(root: Schema) -> Iterator[tuple[str, Schema]]:
    """Each schema in `root` once, with a place such as `.properties.tags`. One may be changed when it is reached."""
    waiting, seen = [("", root)], set[int]()
    targets: list[tuple[str, Schema]] = []  # of references, which can point outside the usual keywords
    while waiting or targets:
        place, node = (waiting or targets).pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        yield place, node
        waiting += reversed([(place + step, child) for step, child in _children(node, (*_MAPS, *_IN_PLACE, *_INNER))])
        if isinstance(target := resolve(node.get("$ref"), root), dict):
            targets.append((node["$ref"][1:].replace("/", "."), target))


def resolve(reference: object, root: Schema) -> object:
    """What a reference such as `#/$defs/Item` points to. None for any other kind, or if nothing is there."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    node: Any = root
    for key in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = node[int(key)] if key.isdecimal() and len(key) < 9 and int(key) < len(node) else None
        else:
            node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node


def closed(schema: Schema) -> Schema:
    """A copy whose objects take only the keys that they list, unless they say otherwise.

    An object that is described in several parts stays open, since each part would refuse the others' keys.
    """
    schema = copy.deepcopy(schema)
    nodes = [node for _, node in subschemas(schema)]
    partial = [node for node in nodes if _is_split(node)]
    spared = set(map(id, partial))
    while partial:
        node = partial.pop()
        parts = [*(child for _, child in _children(node, _IN_PLACE)), resolve(node.get("$ref"), schema)]
        partial += [part for part in parts if isinstance(part, dict) and id(part) not in spared]
        spared.update(id(part) for part in parts if isinstance(part, dict))
    for node in nodes:
        if isinstance(node.get("properties"), dict) and id(node) not in spared and _OTHER_KEYS.isdisjoint(node):
            required = node.get("required") if isinstance(node.get("required"), list) else []
            if all(isinstance(key, str) and key in node["properties"] for key in required or ()):
                node["additionalProperties"] = False
    return schema


def _is_split(node: Schema) -> bool:
    parts = len(node["allOf"]) if isinstance(node.get("allOf"), list) else 0
    return parts + sum(key in node for key in ("properties", "$ref", *_IN_PLACE[1:])) > 1 or "not" in node


def _children(node: Schema, keywords: tuple[str, ...]) -> Iterator[tuple[str, Schema]]:
    for keyword, value in node.items():
        if keyword not in keywords:
            continue
        if isinstance(value, list):
            found = [(f"[{index}]", child) for index, child in enumerate(value)]
        elif keyword in _MAPS:
            found = [(f".{key}", child) for key, child in value.items()] if isinstance(value, dict) else []
        else:
            found = [("", value)]
        yield from ((f".{keyword}{step}", child) for step, child in found if isinstance(child, dict))
