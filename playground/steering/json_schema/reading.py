"""Turns a schema into shapes. A place in a value is described by some parts of the schema, which must all hold."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

from playground.errors import PresetError
from playground.preset.json_schemas import Schema
from playground.steering.grammar_limits import check_schema
from playground.steering.json_schema.ecma import UNBOUNDED
from playground.steering.json_schema.formats import FORMATS
from playground.steering.json_schema.keywords import Keywords, is_exclusive, tag_of
from playground.steering.json_schema.members import can_count, keeps_order
from playground.steering.json_schema.numbers import Bound, Numbers, common_multiple
from playground.steering.json_schema.patterns import is_found
from playground.steering.json_schema.shapes import Array, Constant, Object, Shape, Value, prune
from playground.steering.json_schema.strings import Text, is_empty, is_exact, simplified
from playground.steering.json_schema.validation import can_check_format, knows_keyword

MAX_STEPS = 500_000  # unions beside unions multiply
MAX_KEY_KINDS = 64  # that overlapping `patternProperties` make

Parts = tuple[Schema, ...]
_Waiting = tuple[tuple[object, str, frozenset[int]], ...]  # a part, the keyword to take next, and the parts it is in

_KINDS = ("null", "boolean", "integer", "number", "string", "array", "object")
_KIND_OF: dict[type, Any] = {bool: "boolean", str: "string", list: "array", dict: "object", type(None): "null"}
_IN_PLACE = ("$ref", "allOf", "anyOf", "oneOf")
_UNENFORCED = {
    "any": ("not", "if", "$dynamicRef", "$recursiveRef"),
    "array": ("contains", "unevaluatedItems"),
    "object": ("dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"),
}
_OWN = {
    *("type", "const", "enum", "pattern", "format", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems"),
    *("properties", "patternProperties", "additionalProperties", "propertyNames"),
    *("required", "minProperties", "maxProperties", "discriminator"),
    *(keyword for keywords in _UNENFORCED.values() for keyword in keywords),
}
_CHECKED = "the grammar cannot enforce this, so it is checked on the finished value."
_INEXACT = "the grammar enforces only part of this pattern. The rest is checked on the finished value."
_OVERLAPS = "the grammar allows any member. That only one fits is checked on the finished value."
_ORDERED = (
    "there are too many optional keys to take them in any order, so once one is written, those listed before it "
    "are locked out. Group them into smaller objects."
)


def read_schema(place: str, schema: Schema) -> tuple[Value, list[str]]:
    """With a warning for each keyword that is left out. Raises if no value fits."""
    value, warnings = _read(place, json.dumps(schema))
    return value, list(warnings)


@lru_cache(maxsize=32)  # an experiment has the same schema for every row
def _read(place: str, text: str) -> tuple[Value, list[str]]:
    schema = json.loads(text)
    check_schema(place, schema)
    reader = _Reader(place, schema)
    value = reader.read()
    if not value.shapes:
        raise PresetError(place, "no value fits this schema." + f" Look at {value.fault}." * bool(value.fault))
    return value, reader.keywords.warnings()


class _Reader:
    """What it cannot put into a shape, it leaves out with a note. So the shapes allow every valid value."""

    def __init__(self, place: str, root: Schema) -> None:
        self.keywords = Keywords(place, root)
        self._get, self._all = self.keywords.get, self.keywords.all
        self._values: dict[tuple[int, ...], tuple[Value, list[object]]] = {}  # the parts are kept for their ids' sake
        self._shapes: dict[tuple[int, ...], tuple[Value, Parts]] = {}
        self._unread: list[tuple[Value, list[object]]] = []
        self._sets: list[tuple[Schema, Array]] = []
        self._unions: set[int] = set()
        self._steps = 0

    def read(self) -> Value:
        value = self._value([self.keywords.root])
        try:
            while self._unread:
                unread, parts = self._unread.pop()
                for each in map(self._plain, self._alternatives(parts)):
                    unread.shapes += each.shapes
                    unread.fault = each.fault or unread.fault
                unread.shapes = list(dict.fromkeys(unread.shapes))
        except TimeoutError:
            self.keywords.refuse(self.keywords.root, "pattern", "takes too long on one of the schema's own strings")
        prune([each for each, _ in self._values.values()])
        for node, array in self._sets:
            is_listed = all(isinstance(each, Constant) for each in array.rest.shapes) and not array.first
            size = len(array.rest.shapes)
            if not is_listed or size < array.fewest or keeps_order(size, 0):
                array.is_set = False
                self.keywords.note(node, "uniqueItems", _CHECKED)
        return value

    def _value(self, parts: Iterable[object]) -> Value:
        """It gets its shapes later, so that no recursion follows the schema's."""
        kept = {id(part): part for part in parts if part is not True and part != {}}
        if tuple(kept) not in self._values:
            self._values[tuple(kept)] = Value(), list(kept.values())
            self._unread.append(self._values[tuple(kept)])
        return self._values[tuple(kept)][0]

    def _alternatives(self, parts: list[object]) -> Iterator[Parts]:
        """One for each way to choose the members of the unions."""
        stack: list[tuple[Parts, _Waiting]] = [((), tuple((part, "", frozenset[int]()) for part in parts))]
        while stack:
            done, waiting = stack.pop()
            self._count(1 + len(done) + len(waiting) // 8)
            if not waiting:
                yield done
                continue
            (node, keyword, outer), waiting = waiting[0], waiting[1:]
            if not isinstance(node, dict):
                if not isinstance(node, bool):
                    self.keywords.refuse(self.keywords.root, "schema", f"holds {str(node)[:40]} in place of a schema")
                stack += [(done, waiting)] * node
            elif not keyword:
                steps = tuple((node, each, outer | {id(node)}) for each in self._order(node))
                stack += [(done, steps + waiting)] * (id(node) not in outer)
            elif keyword not in _IN_PLACE:
                done = done if any(each is node for each in done) else (*done, node)
                stack += [(done, waiting)] * bool(self._kinds(done))
            else:
                members = [self.keywords.target(node)] if keyword == "$ref" else self._get(node, keyword)
                inner = tuple((member, "", outer) for member in members)
                choices = [inner] if keyword == "allOf" else [(each,) for each in reversed(inner)]
                stack += [(done, choice + waiting) for choice in choices]
                if keyword == "oneOf" and id(node) not in self._unions:
                    self._unions.add(id(node))
                    if not is_exclusive(node, self.keywords.root):
                        self.keywords.note(node, "oneOf", _OVERLAPS)

    def _order(self, node: Schema) -> list[str]:
        """Keys come in the order of the keywords that list them. `properties` stands for all of the part's own."""
        if "$ref" in node and self.keywords.ignores_siblings:
            return ["$ref"]
        order = [keyword for keyword in node if keyword in (*_IN_PLACE, "properties")]
        return order if "properties" in node or _OWN.isdisjoint(node) else ["properties", *order]

    def _count(self, steps: int = 1) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            self.keywords.refuse({}, "schema", f"takes over the limit of {MAX_STEPS:,} steps to combine its parts")

    def _kinds(self, parts: Parts) -> list[str]:
        kinds = list(_KINDS)
        for node in parts:
            named = self._get(node, "type", _KINDS)
            named = [named] if isinstance(named, str) else named
            if any(each not in _KINDS for each in named):
                self.keywords.refuse(node, "type", f"must be one of {', '.join(_KINDS)}")
            kinds = [kind for kind in kinds if kind in named or (kind == "integer" and "number" in named)]
        return kinds

    def _plain(self, parts: Parts) -> Value:
        """The shapes that the parts' own keywords allow."""
        key = tuple(map(id, parts))
        if key not in self._shapes:
            found = Value()
            self._shapes[key] = found, parts
            self._note_unenforced(parts, "any")
            lists = self._all(parts, "enum") + [[node["const"]] for node in parts if "const" in node]
            kinds = self._kinds(parts)
            if lists:
                found.shapes = list(self._constants(lists, kinds, parts))
            for kind in kinds if not lists else ():
                found.shapes += self._of_kind(kind, kinds, parts)
            if not found.shapes and parts:
                names = (self.keywords.name(node, keyword) for node in parts for keyword in node if keyword in _OWN)
                found.fault = ", ".join(names)[:400]
        return self._shapes[key][0]

    def _of_kind(self, kind: str, kinds: list[str], parts: Parts) -> list[Shape]:
        self._note_unenforced(parts, kind)
        match kind:
            case "null":
                return [Constant(None, "null")]
            case "boolean":
                return [Constant(True, "boolean"), Constant(False, "boolean")]
            case "string":
                return self._enforceable_text(parts)
            case "array":
                return self._array(parts)
            case "object":
                return self._object(parts)
        if kind == "integer" and "number" in kinds:
            return []
        numbers = self._numbers(parts, kinds)
        if not numbers.is_empty and not numbers.is_enforceable:
            numbers = replace(numbers, step=None if kind == "number" else Fraction(1))
            self._note(parts, "multipleOf", _CHECKED)
        return [] if numbers.is_empty else [numbers]

    def _constants(self, lists: list[list[Any]], kinds: list[str], parts: Parts) -> Iterator[Shape]:
        others = [set(map(_frozen, each)) for each in lists[1:]]
        text = self._text(parts) if "string" in kinds else None
        numbers = self._numbers(parts, kinds) if "integer" in kinds else None
        for value in lists[0]:
            kind, frozen = _KIND_OF.get(type(value), "integer"), _frozen(value)
            if kind not in kinds or not all(frozen in each for each in others) or frozen is None:
                continue
            if isinstance(value, dict):
                exact: Schema = {"properties": {key: {"const": value[key]} for key in value}, "required": list(value)}
                yield from self._object((exact | {"additionalProperties": False}, *parts))
            elif isinstance(value, list):
                exact = {"prefixItems": [{"const": each} for each in value], "minItems": len(value), "items": False}
                yield from self._array((exact, *parts))
            elif isinstance(frozen, Constant) and _fits(frozen, text, numbers):
                exactly = Bound(frozen.value) if isinstance(frozen.value, Fraction) else None
                yield (
                    replace(numbers, low=exactly, high=exactly)
                    if exactly and numbers and numbers.only_digits
                    else frozen
                )

    def _numbers(self, parts: Parts, kinds: list[str]) -> Numbers:
        lows, highs = (list(self._bounds(parts, name)) for name in ("Minimum", "Maximum"))
        steps = [Fraction(str(each)) for each in self._all(parts, "multipleOf")]
        if any(step <= 0 for step in steps):
            self.keywords.refuse(next(node for node in parts if "multipleOf" in node), "multipleOf", "must be over 0")
        steps += [Fraction(1)] * ("number" not in kinds)
        high = min(highs, key=lambda bound: (bound.value, not bound.is_open), default=None)
        step = reduce(common_multiple, steps) if steps else None
        return Numbers(max(lows, default=None), high, step, self.keywords.is_draft_4 and "number" not in kinds)

    def _bounds(self, parts: Parts, name: str) -> Iterator[Bound]:
        for node in parts:
            closed, exclusive = self._get(node, name.lower()), self._get(node, f"exclusive{name}", False)
            for value, is_open in ((closed, exclusive is True), (exclusive, True)):  # draft 4 writes `true`
                if type(value) in (int, float):
                    if abs(value) >= 10**309:
                        self.keywords.refuse(node, name.lower(), "is too large")
                    yield Bound(Fraction(str(value)), is_open)

    def _text(self, parts: Parts) -> Text:
        patterns = []
        for node in parts:
            if (name := self._get(node, "format")) in FORMATS:
                patterns.append(FORMATS[name])
            elif name is not None:
                unknown = f"{name[:60]!r} is not a known format, so any text passes. Add a pattern to enforce it."
                self.keywords.note(node, "format", _CHECKED if can_check_format(name) else unknown)
            if pattern := self._get(node, "pattern"):
                self.keywords.check_pattern(node, "pattern", pattern)
                patterns.append(pattern)
        return Text(tuple(dict.fromkeys(patterns)), *self._counts(parts, "Length"))

    def _enforceable_text(self, parts: Parts) -> list[Shape]:
        text = self._text(parts)
        kept = simplified(text)
        for node in parts:
            if "pattern" in node and (kept != text or not is_exact(node["pattern"])):
                self.keywords.note(node, "pattern", _INEXACT if kept.patterns else _CHECKED)
        if kept.patterns != text.patterns:
            self._note(parts, "format", _CHECKED)
        return [] if is_empty(kept) else [kept]

    def _counts(self, parts: Parts, of: str) -> tuple[int, int | None]:
        most = min(self._all(parts, f"max{of}"), default=UNBOUNDED)
        return max(self._all(parts, f"min{of}"), default=0), most if most < UNBOUNDED else None

    def _array(self, parts: Parts) -> list[Shape]:
        firsts, rests = [], []
        for node in parts:
            items = self._get(node, "items", True)
            is_old = isinstance(items, list)
            firsts.append(items if is_old else self._get(node, "prefixItems", []))
            rests.append(self._get(node, "additionalItems", True) if is_old else items)
        first = [
            self._value(each[at] if at < len(each) else rest for each, rest in zip(firsts, rests, strict=True))
            for at in range(max(map(len, firsts), default=0))
        ]
        fewest, most = self._counts(parts, "Items")
        sets = [node for node in parts if node.get("uniqueItems") is True and (most is None or most > 1)]
        array = Array(first, self._value(rests), fewest, most, bool(sets))
        self._sets += [(node, array) for node in sets]
        return [array] if fewest <= (UNBOUNDED if most is None else most) else []

    def _object(self, parts: Parts) -> list[Shape]:
        tags = [tag for node in parts if (tag := tag_of(node, self.keywords.root))]
        required = [key for keys in self._all(parts, "required") for key in keys] + tags
        if not all(isinstance(key, str) for key in required):
            self.keywords.refuse(next(node for node in parts if "required" in node), "required", "must list strings")
        patterns = list(dict.fromkeys(pattern for each in self._all(parts, "patternProperties") for pattern in each))
        for node in parts:
            for pattern in self._get(node, "patternProperties", {}):
                self.keywords.check_pattern(node, "patternProperties", pattern)
        names = self._key_names(parts)
        keys = [key for each in self._all(parts, "properties") for key in each]
        listed = {}
        for key in dict.fromkeys([*keys, *required, *(each for each in names if isinstance(each, str))]):
            self._count()
            is_allowed = any(each == key if isinstance(each, str) else each.holds(key) for each in names)
            found = [each for each in patterns if is_found(each, key)]
            listed[key] = self._value([*self._schemas_at(parts, found, key), is_allowed])
        others = []
        for name in names:
            if isinstance(name, Text):
                others += self._other_keys(parts, replace(name, other_than=tuple(listed)), patterns)
        fewest, most = self._counts(parts, "Properties")
        needed = set(required)
        optional = len(listed) - len(needed)
        if keeps_order(optional, len(needed)):
            self._note(parts, "properties", _ORDERED)
        is_possible = max(fewest, len(needed)) <= (UNBOUNDED if most is None else most)
        is_closed = any(node.get("additionalProperties") is False for node in parts) and not patterns
        if not can_count(optional, len(needed), 0 if is_closed else max(0, max(fewest, most or 0) - len(needed))):
            fewest, most = 0, None
            self._note(parts, "minProperties", _CHECKED)
            self._note(parts, "maxProperties", _CHECKED)
        return [Object(listed, needed, others, fewest, most)] * is_possible

    def _key_names(self, parts: Parts) -> list[Text | str]:
        names: list[Text | str] = []
        for each in self._alternatives([*self._all(parts, "propertyNames"), _STRING]):
            for shape in self._plain(each).shapes:
                names.append(shape if isinstance(shape, Text) else str(getattr(shape, "value", "")))
        return names

    def _schemas_at(self, parts: Parts, patterns: list[str], key: str | None = None) -> Iterator[object]:
        """Of the value of a key in which those patterns are found."""
        for node in parts:
            properties, by_pattern = node.get("properties", {}), node.get("patternProperties", {})
            own = [properties[key]] if key in properties else []
            own += [by_pattern[each] for each in patterns if each in by_pattern]
            yield from own or [self._get(node, "additionalProperties", True)]

    def _other_keys(self, parts: Parts, keys: Text, patterns: list[str]) -> list[tuple[Text, Value]]:
        """The keys are sorted by which patterns are found in them."""
        kinds: list[tuple[Text, list[str]]] = [(keys, [])]
        for pattern in patterns:
            split = [(replace(text, patterns=(*text.patterns, pattern)), [*found, pattern]) for text, found in kinds]
            split += [(replace(text, unlike=(*text.unlike, pattern)), found) for text, found in kinds]
            kinds = [each for each in split if not is_empty(each[0])]
            if len(kinds) > MAX_KEY_KINDS or any(is_empty(text) is None for text, _ in kinds):
                self._note(parts, "patternProperties", _CHECKED)
                return [(keys, self._value([]))]
            if not is_exact(pattern):
                self._note(parts, "patternProperties", _INEXACT)
        return [(text, self._value(self._schemas_at(parts, found))) for text, found in kinds if not is_empty(text)]

    def _note(self, parts: Parts, keyword: str, text: str) -> None:
        for node in parts:
            if keyword in node:
                self.keywords.note(node, keyword, text)

    def _note_unenforced(self, parts: Parts, kind: str) -> None:
        for node in parts:
            for keyword in (each for each in _UNENFORCED.get(kind, ()) if each in node):
                is_idle = keyword not in ("not", "if", "contains") and node[keyword] in (True, {})
                if not is_idle and knows_keyword(self.keywords.root, keyword):
                    self.keywords.note(node, keyword, _CHECKED)


_STRING = {"type": "string"}


def _frozen(value: Any) -> object:
    """Equal for equal JSON values. None for a number that JSON cannot hold."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if type(value) in _KIND_OF:
        return Constant(value, _KIND_OF[type(value)])
    return None if value - value else Constant(Fraction(str(value)), "number")


def _fits(constant: Constant, text: Text | None, numbers: Numbers | None) -> bool:
    if isinstance(constant.value, Fraction):
        return bool(numbers and numbers.holds(constant.value))
    if isinstance(constant.value, str):
        return bool(text and text.holds(constant.value)) and not any("\ud800" <= c <= "\udfff" for c in constant.value)
    return True
