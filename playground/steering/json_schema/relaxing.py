"""Takes out of a JSON Schema what a grammar cannot enforce, and says where."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from itertools import combinations

from backends import Vocabulary
from playground.errors import PresetError
from playground.preset.json_schemas import Schema, subschemas
from playground.steering.grammar import check, compiles, from_schema
from playground.steering.grammar_limits import check_schema
from playground.steering.json_schema.patterns import without_assertions
from playground.steering.json_schema.unions import is_exclusive, require_tag
from playground.steering.json_schema.validation import can_check_format, knows_keyword

_UNENFORCED = (
    *("not", "if", "then", "else", "dependencies", "dependentRequired", "dependentSchemas", "propertyNames"),
    *("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"),
    *("$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor"),
)
_NUMERIC = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_ANNOTATIONS = {"$defs", "definitions", "$schema", "$id", "id", "$anchor", "title", "description", "x-guidance"}
_UUIDS = {  # pydantic's names
    f"uuid{version}": f"^[0-9a-f]{{8}}-[0-9a-f]{{4}}-{version}[0-9a-f]{{3}}-[89ab][0-9a-f]{{3}}-[0-9a-f]{{12}}$"
    for version in range(1, 9)
}
_CHECKED = "the grammar cannot enforce this, so it is checked on the finished value."
_MAX_WARNINGS = 10

Notes = Iterator[tuple[str, str]]  # a keyword, and what became of it


def enforceable(place: str, schema: Schema, vocabulary: Vocabulary) -> tuple[Schema, list[str]]:
    """A schema that the grammar can enforce, with a warning for each keyword that it lacks. Raises if there is none."""
    check_schema(place, schema)
    if not any(keyword in node for _, node in subschemas(schema) for keyword in _UNENFORCED):
        try:
            return schema, check(place, from_schema(schema), vocabulary)
        except PresetError:
            pass
    relaxed, notes = _changed(schema, [_relax_keywords])
    # What is left fails only in some company. So the fewest of these that do the job are used.
    useful = [change for change in _LAST_RESORTS if _changed(relaxed, [change])[0] != relaxed]
    for changes in (each for count in range(len(useful) + 1) for each in combinations(useful, count)):
        tried, more = _changed(relaxed, list(changes))
        if compiles(tried):
            relaxed, notes = tried, notes + more
            break
    warnings = [f"{place}{note}" for note in notes[:_MAX_WARNINGS]]
    if len(notes) > _MAX_WARNINGS:
        warnings.append(f"{place}: the grammar does not enforce {len(notes) - _MAX_WARNINGS:,} more keywords either.")
    return relaxed, warnings + check(place, from_schema(relaxed), vocabulary)


def _changed(schema: Schema, changes: list[Callable[[Schema, Schema], Notes]]) -> tuple[Schema, list[str]]:
    root = copy.deepcopy(dict(schema))
    notes = [
        f"{place}.{keyword}: {note}"
        for place, node in subschemas(root)
        for change in changes
        for keyword, note in change(node, root)
    ]
    return root, notes


def _relax_keywords(node: Schema, root: Schema) -> Notes:
    """Those that fail whatever stands beside them."""
    for keyword in [keyword for keyword in _UNENFORCED if keyword in node]:
        value = node.pop(keyword)
        if knows_keyword(root, keyword) and not _allows_anything(keyword, value):
            yield keyword, _CHECKED
    if isinstance(node.get("oneOf"), list):
        require_tag(node, root)
        if not is_exclusive(node, root):
            yield "oneOf", "the grammar allows any member. That only one fits is checked on the finished value."
        members = node.pop("oneOf")
        if "anyOf" not in node:
            node["anyOf"] = members
        elif isinstance(parts := node.setdefault("allOf", []), list):
            parts.append({"anyOf": members})
    kinds = node.get("type", "string")
    if "string" in (kinds if isinstance(kinds, list) else [kinds]):
        yield from _relax_string(node)
    for keyword in _NUMERIC:
        if type(node.get(keyword)) in (int, float) and not compiles({"type": "number", keyword: node[keyword]}):
            del node[keyword]
            yield keyword, _CHECKED
    patterns = node.get("patternProperties")
    if isinstance(patterns, dict) and not compiles({"patternProperties": dict.fromkeys(patterns, True)}):
        yield from _without_key_patterns(node, root)


def _allows_anything(keyword: str, value: object) -> bool:
    if keyword == "uniqueItems":
        return value is False
    if keyword == "propertyNames" and value == {"type": "string"}:  # zod writes this for every record
        return True
    return keyword not in ("not", "if", "contains") and (value is True or value == {})


def _relax_string(node: Schema) -> Notes:
    if isinstance(name := node.get("format"), str) and not compiles({"type": "string", "format": name}):
        del node["format"]
        if name in _UUIDS and "pattern" not in node:
            node["pattern"] = _UUIDS[name]
        else:
            unknown = f"{name[:60]!r} is not a known format, so any text passes. Add a pattern to enforce it."
            yield "format", _CHECKED if can_check_format(name) else unknown
    if isinstance(pattern := node.get("pattern"), str) and not compiles({"type": "string", "pattern": pattern}):
        node["pattern"] = without_assertions(pattern)
        if compiles({"type": "string", "pattern": node["pattern"]}):
            yield "pattern", r"the grammar leaves out its look-arounds and \b. They are checked on the finished value."
        else:
            del node["pattern"]
            yield "pattern", _CHECKED


def _without_key_patterns(node: Schema, root: Schema) -> Notes:
    if isinstance(patterns := node.get("patternProperties"), dict):
        del node["patternProperties"]
        node["additionalProperties"] = {"anyOf": [*patterns.values(), node.get("additionalProperties", True)]}
        yield "patternProperties", _CHECKED


def _without_key_counts(node: Schema, root: Schema) -> Notes:
    for keyword in ("minProperties", "maxProperties"):
        if type(node.get(keyword)) is int:
            del node[keyword]
            yield keyword, _CHECKED


def _with_bare_references(node: Schema, root: Schema) -> Notes:
    """llguidance cannot add anything to a reference that is part of a cycle."""
    if "$ref" in node:
        for keyword in [key for key in node if key not in ("$ref", *_ANNOTATIONS) and knows_keyword(root, key)]:
            del node[keyword]
            yield keyword, _CHECKED


_LAST_RESORTS = (_without_key_counts, _without_key_patterns, _with_bare_references)
