"""Measures a grammar before llguidance sees it.

llguidance follows references by recursion, in native code, so a long chain of them overflows the stack and ends the
process. It also writes terminals out in full. Its own limits cover the rest, such as groups nested in a regex.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from playground.errors import PresetError
from playground.preset.json_schemas import resolve
from playground.preset.limits import MAX_GRAMMAR, MAX_GRAMMAR_DEPTH, MAX_OPTIONAL_PARTS, MAX_PROPERTIES
from playground.steering.graphs import components, heaviest_path

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NOT_SCHEMAS = ("const", "enum", "default", "examples")
_Name = tuple[int, str]  # each `%lark { }` has names of its own

# As llguidance cuts Lark. A closing sign is optional, so that an unclosed literal is read only once.
_TOKEN = re.compile(
    r"""(?:\#|//)[^\n]* | [0-9]+(?:[xX][0-9a-fA-F]+|(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?) | <[^<>\s]+> | @[\w-]+ | ::
    | (?P<literal> "(?:\\.|[^"\\\n])*+(?:"i?)? | /(?:\\.|[^/\\])*+(?:/[imslux]*)? )
    | (?P<json> %(?:json|regex|llguidance)\s* )
    | (?P<nested> %lark\s*\{ )
    | %(?:ignore|import|declare|override|if)
    | !?\??(?P<name> _?[a-z][_a-z0-9-]* | _?[A-Z][_A-Z0-9-]* )
    | (?P<sign> [][(){}:|?*] )""",
    re.VERBOSE,
)


@lru_cache(maxsize=8)  # a run asks several times
def check_lark(place: str, text: str) -> None:
    """Raises, naming `place`, for a grammar that is past a limit."""
    _check_depth(place, _Lark(place, text).depth())


@dataclass
class _Definition:
    """A rule or terminal."""

    parts: list[_Name | str | int] = field(default_factory=list)  # a reference, a sign, or the length of a literal
    levels: int = 1
    optional_parts: int = 0
    brackets: int = 0  # open, while it is being read
    last_name: int = 0  # the place in `parts` of the latest name outside any bracket


class _Lark:
    """Reads only as much as measuring needs. Bad syntax is llguidance's to report."""

    def __init__(self, place: str, text: str) -> None:
        self._place = place
        self._definitions: dict[_Name, _Definition] = {}
        self._scope, self._current = 0, _Definition()
        self._outer: list[tuple[int, _Definition]] = []
        self._read(text)

    def depth(self) -> int:
        """Raises for a terminal that is too long once it is written out."""
        lengths: dict[_Name, int] = {}
        for names in components(self._definitions, self._references):
            for name in names:
                if name[1].isupper():
                    lengths[name] = _longest_choice(self._definitions[name].parts, lengths)
                    if lengths[name] > MAX_GRAMMAR:
                        limit = f"the limit of {MAX_GRAMMAR:,} characters"
                        raise PresetError(
                            self._place, f"with its terminals written out, it is over {limit}. Shorten it."
                        )
        return heaviest_path(self._definitions, self._references, lambda name: self._definitions[name].levels)

    def _references(self, name: _Name) -> Iterator[_Name]:
        return (part for part in self._definitions[name].parts if isinstance(part, tuple) and part in self._definitions)

    def _read(self, text: str) -> None:
        at = 0
        while token := _TOKEN.search(text, at):
            at, current = token.end(), self._current
            if token["name"]:
                current.last_name = current.last_name if current.brackets else len(current.parts)
                current.parts.append((self._scope, token["name"]))
            elif literal := token["literal"]:
                current.parts.append(len(literal))
                current.optional_parts += literal.count("?") + literal.count("*") if literal[0] == "/" else 0
            elif token["json"]:
                at = self._read_json(text, at)
            elif token["nested"]:
                current.parts.append((at, "start"))
                self._outer.append((self._scope, current))
                self._scope, self._current = at, _Definition()
            elif token["sign"]:
                self._read_sign(token["sign"])
            _check_optional_parts(self._place, current.optional_parts)
            _check_depth(self._place, current.levels + len(self._outer))

    def _read_json(self, text: str, at: int) -> int:
        try:
            data, end = json.JSONDecoder().raw_decode(text, at)
            levels = check_schema(self._place, data)
        except (ValueError, RecursionError) as error:
            line, cause = text.count("\n", 0, at) + 1, getattr(error, "msg", "It is too large")
            raise PresetError(self._place, f"the JSON that begins on line {line} is not valid. {cause}.") from None
        self._current.levels = max(self._current.levels, 1 + self._current.brackets + levels)
        return end

    def _read_sign(self, sign: str) -> None:
        current = self._current
        if sign == ":" and not current.brackets:  # so the name before it was no reference, but a definition's own
            head = current.parts[current.last_name :]
            del current.parts[current.last_name :]
            if head and isinstance(head[0], tuple):
                self._current = self._definitions.setdefault(head[0], _Definition())
        elif sign == "}" and not current.brackets and self._outer:
            self._scope, self._current = self._outer.pop()
        elif sign in "?*":
            current.optional_parts += 1
        elif sign in "([{":
            current.parts.append("(")
            current.brackets += 1
            current.levels = max(current.levels, 1 + current.brackets)
        elif sign in ")]}" and current.brackets:
            current.parts.append(")")
            current.brackets -= 1
        elif sign == "|":
            current.parts.append(sign)


def _longest_choice(parts: list[_Name | str | int], lengths: Mapping[_Name, int]) -> int:
    groups = [[0]]  # for each open bracket, the length of each choice so far
    for part in parts:
        if part == "(":
            groups.append([0])
        elif part == "|":
            groups[-1].append(0)
        elif isinstance(part, str):
            longest = max(groups.pop()) if len(groups) > 1 else 0
            groups[-1][-1] += longest
        else:
            groups[-1][-1] += part if isinstance(part, int) else lengths.get(part, 1)
    return max(groups[0])


def check_schema(place: str, schema: object) -> int:
    """Raises for a JSON Schema that is past a limit. Returns the most levels that following its `$ref`s could take."""
    return _check_depth(place, _Schema(place, schema).depth())


class _Schema:
    """A graph of a schema's objects and its distinct `$ref`s. llguidance is inside each `$ref` at most once at a time.

    An object is known by its `id`. Any key counts as a keyword, since a `$ref` can point anywhere.
    """

    def __init__(self, place: str, root: Any) -> None:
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
            # Any but a plain pointer from the root is taken to lead anywhere.
            target = 0 if "%" in reference or self._has_inner_ids else id(resolve(reference, self._root))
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
            self._has_inner_ids |= key == "$id" or _is_draft_4(holder) or _is_draft_4(self._root)
        elif key == "pattern" and isinstance(value, str):
            _check_optional_parts(self._place, value.count("?") + value.count("*"))
        elif key in ("properties", "required") and isinstance(value, dict | list) and len(value) > MAX_PROPERTIES:
            raise PresetError(
                self._place, f"an object has {len(value):,} keys, over the limit of {MAX_PROPERTIES:,}. Split it."
            )


def _is_draft_4(node: object) -> bool:
    return isinstance(node, dict) and "draft-04" in str(node.get("$schema"))


def _check_depth(place: str, depth: int) -> int:
    """Returns the depth, unless it is past the limit."""
    if depth > MAX_GRAMMAR_DEPTH:
        raise PresetError(
            place,
            f"with its references followed, it is nested over the limit of {MAX_GRAMMAR_DEPTH} levels. "
            "Shorten the chain of parts that refer to one another.",
        )
    return depth


def _check_optional_parts(place: str, count: int) -> None:
    """Each one costs llguidance's lexer about 10 kB before its own limit applies."""
    if count > MAX_OPTIONAL_PARTS:
        raise PresetError(
            place, f"a regex or rule has more ? and * operators than the limit of {MAX_OPTIONAL_PARTS:,}. Simplify it."
        )
