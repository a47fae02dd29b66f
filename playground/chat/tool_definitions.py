"""Rewrites functions' definitions for a template that would fail on them, or would not show their fields."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import count
from typing import Any, TypeAlias

from playground.errors import PlaygroundError
from playground.preset.json_schemas import Schema, resolve, subschemas

Definition: TypeAlias = dict[str, Any]
_DEFINITIONS = ("$defs", "definitions")
_MOST_PARTS = 20_000  # of all the schemas once they are written out; references inside references multiply
_DEEPEST = 40  # levels of JSON


def suited(definitions: list[Definition], render: Callable[[list[Definition]], str]) -> list[Definition]:
    """The least changed ones that the template takes and shows. Failing that, the last that it takes, if any."""
    taken = definitions
    for plain_types in (False, True):
        given = list(map(_with_plain_types, definitions)) if plain_types else definitions
        probes, words = _probes(given)
        for version, probe in zip(_versions(given), _versions(probes), strict=True):
            with suppress(PlaygroundError):
                shown, taken = set(re.findall(r"qzword\d+", render(probe))), version
                if words <= shown:
                    return taken
    return taken


def _probes(definitions: list[Definition]) -> tuple[list[Definition], set[str]]:
    """A copy with a made-up field or value behind each reference, and those words."""
    probes, words = deepcopy(definitions), set[str]()
    for root in (each.get("parameters") or {} for each in probes):
        references = {node["$ref"] for _, node in subschemas(root) if isinstance(node.get("$ref"), str)}
        for target in (resolve(reference, root) for reference in references - {"#"}):
            if isinstance(target, dict):
                words.add(word := f"qzword{len(words)}")
                if isinstance(target.get("properties"), dict):
                    target["properties"][word] = {"type": "string", "description": ""}
                else:
                    target["enum"] = [word]
    return probes, words


def _versions(definitions: list[Definition]) -> Iterator[list[Definition]]:
    yield definitions
    yield list(map(_with_defaults, definitions))
    yield (whole := _written_out(definitions))
    yield list(map(_with_schemas_in_words, whole, definitions))


def _with_defaults(definition: Definition) -> Definition:
    """With the keys that templates take for granted."""
    given = definition.get("parameters") or {}
    parameters: Schema = {"type": "object", "properties": {}} | given
    if isinstance(parameters["properties"], dict):
        parameters["properties"] = {key: _parameter(each) for key, each in parameters["properties"].items()}
    return definition | {"description": definition.get("description") or "", "parameters": parameters}


def _parameter(schema: object) -> Schema:
    own = dict(schema) if isinstance(schema, dict) else {}
    return own | {"description": own.get("description") or ""}


def _written_out(definitions: list[Definition]) -> list[Definition]:
    """With each reference replaced by its schema. One inside itself, or past the limits, leaves only its type."""
    parts = count()

    def write(node: Any, root: Schema, followed: tuple[str, ...], depth: int) -> Any:
        is_spent = next(parts) >= _MOST_PARTS or depth > _DEEPEST
        if isinstance(node, list):
            return [write(each, root, followed, depth + 1) for each in node]
        if not isinstance(node, dict):
            return node
        node = _unwrapped(node)
        if not isinstance(target := resolve(node.get("$ref"), root), dict):
            return {key: write(value, root, followed, depth + 1) for key, value in node.items()}
        if is_spent or node["$ref"] in followed:
            kind = target.get("type", "object")
            target = {"type": kind, "additionalProperties": {}} if kind == "object" else {"type": kind}
        own = {key: value for key, value in node.items() if key != "$ref"}
        return write(_without_definitions(target) | own, root, (*followed, node["$ref"]), depth + 1)

    roots = (each.get("parameters") or {} for each in definitions)
    written = (write(_without_definitions(root), root, ("#",), 0) for root in roots)
    return [_with_defaults(each | {"parameters": own}) for each, own in zip(definitions, written, strict=True)]


def _unwrapped(node: Schema) -> Schema:
    """Pydantic puts a reference that has a description into `allOf`, and one that may be null into `anyOf`."""
    for key in ("allOf", "anyOf", "oneOf"):
        listed = node[key] if isinstance(node.get(key), list) else []
        others = [each for each in listed if each != {"type": "null"}]
        if len(others) == 1 and isinstance(others[0], dict) and "$ref" in json.dumps(others[0]):
            nullable = {"nullable": True} if len(listed) > 1 else {}
            return others[0] | {name: value for name, value in node.items() if name != key} | nullable
    return node


def _without_definitions(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if key not in _DEFINITIONS}


def _with_schemas_in_words(whole: Definition, given: Definition) -> Definition:
    """For a template that shows only a parameter's name, type and description."""
    own, listed = (given.get("parameters") or {}).get("properties"), whole["parameters"]["properties"]
    described = {}
    for key, schema in listed.items() if isinstance(listed, dict) else ():
        if not isinstance(own, dict) or "$ref" in json.dumps(own.get(key)):
            shape = json.dumps(
                {name: each for name, each in schema.items() if name != "description"}, ensure_ascii=False
            )
            schema = schema | {"description": f"{schema['description']} Schema: {shape}".lstrip()}
        described[key] = schema
    return whole | {"parameters": whole["parameters"] | {"properties": described}}


def _with_plain_types(definition: Definition) -> Definition:
    """Templates that write Python's types fail on a list of types, and some on an object whose values have none."""
    copy = deepcopy(definition)
    for _, node in subschemas(copy.get("parameters") or {}):
        if isinstance(node.get("type"), list) and "anyOf" not in node:
            node["anyOf"] = [{"type": each} for each in node.pop("type")]
        elif node.get("type") == "object":
            node.setdefault("additionalProperties", {})
    return copy
