"""How deep a JSON Schema goes once its references are followed."""

from __future__ import annotations

import re

from playground.errors import PresetError
from playground.preset.limits import MAX_PROPERTIES
from playground.steering.grammar_limits.graphs import heaviest_path
from playground.steering.grammar_limits.refusals import check_depth, check_optional_parts

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NOT_SCHEMAS = ("const", "enum", "default", "examples")


def check_schema(place: str, schema: object) -> int:
    """Raises for a JSON Schema that is past a limit. Returns the most levels that following its `$ref`s could take."""
    return check_depth(place, _Schema(place, schema).depth())


class _Schema:
    """A graph of a schema's objects and its distinct `$ref`s. llguidance is inside each `$ref` at most once at a time.

    An object is known by its `id`. Any key counts as a keyword, since a `$ref` can point anywhere.
    """

    def __init__(self, place: str, root: object) -> None:
        self._place, self._root = place, root
        self._edges: dict[int | str, list[int | str]] = {}
        self._heights: dict[int | str, int] = {}  # in schemas inside schemas
        self._references: list[tuple[int, str]] = []
        self._has_inner_ids = False
        self._visit(root, is_map=False)

    def depth(self) -> int:
        weights: dict[int | str, int] = {}
        tallest, anywhere = max(self._heights.values(), default=0), "*"
        self._edges[anywhere] = list(self._heights)
        for holder, reference in self._references:
            # Under an inner `$id`, equal text can name different places.
            name = f"{reference} {holder if self._has_inner_ids else ''}"
            target = self._resolve(reference)
            self._edges[holder].append(name)
            self._edges[name] = [target if target in self._heights else anywhere]
            weights[name] = self._heights.get(target, tallest)
        chains = heaviest_path(self._edges, self._edges.__getitem__, lambda node: weights.get(node, 0))
        return self._heights.get(id(self._root), 0) + chains

    def _visit(self, node: object, *, is_map: bool) -> int:
        """Adds an object or a list, with all that it holds, and returns its height."""
        if not isinstance(node, dict | list):
            return 0
        edges = self._edges[id(node)] = []
        height = 0
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            inner = self._visit(child, is_map=not is_map and key in _SCHEMA_MAPS)
            if isinstance(child, dict | list) and (is_map or key not in (*_NOT_SCHEMAS, "$defs", "definitions")):
                edges.append(id(child))
                height = max(height, inner)
            self._note(node, key, child)
        self._heights[id(node)] = height + (isinstance(node, dict) and not is_map)
        return self._heights[id(node)]

    def _note(self, holder: object, key: object, value: object) -> None:
        if key == "$ref" and isinstance(value, str):
            self._references.append((id(holder), value))
        elif key in ("$id", "id") and isinstance(value, str) and holder is not self._root:
            self._has_inner_ids |= key == "$id" or self._is_draft_4(holder) or self._is_draft_4(self._root)
        elif key == "pattern" and isinstance(value, str):
            check_optional_parts(self._place, value.count("?") + value.count("*"))
        elif key in ("properties", "required") and isinstance(value, dict | list) and len(value) > MAX_PROPERTIES:
            raise PresetError(
                self._place, f"an object has {len(value):,} keys, over the limit of {MAX_PROPERTIES:,}. Split it."
            )

    @staticmethod
    def _is_draft_4(node: object) -> bool:
        return isinstance(node, dict) and "draft-04" in str(node.get("$schema"))

    def _resolve(self, reference: str) -> int:
        """0 unless it is a plain pointer from the root. Any other is taken to lead anywhere."""
        start, *keys = reference.split("/")
        if start != "#" or "%" in reference or self._has_inner_ids:
            return 0
        node = self._root
        for key in keys:
            if isinstance(node, list):
                node = node[int(key)] if re.fullmatch("[0-9]{1,9}", key) and int(key) < len(node) else None
            else:
                node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return id(node)
