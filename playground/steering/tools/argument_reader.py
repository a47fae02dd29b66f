"""Reads one call's arguments, in JSON or in another notation, and labels their characters."""

import json
import re
from collections.abc import Set
from typing import Any

from playground.chat.markers import overlap
from playground.preset.json_schemas import Schema
from playground.steering.markup import decoded
from playground.steering.tools.cursor import Bookmark, Cursor, Label, UnreadableError
from playground.steering.tools.schemas import KINDS, branches, kind_of
from playground.steering.tools.syntax import CDATA, KEY, NAME, SLOT, Json, Kind, Notation, Syntax, terminator

_JSON_PIECE = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[^"]', re.DOTALL)
_BOOKMARK_EVERY = 32  # characters
_JSON = json.JSONDecoder(strict=False)
_SCALAR = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?|[Tt]rue|[Ff]alse|null|None")
_OPEN_QUOTE = re.compile(r"""'(?:[^'\\]++|\\.)*+|"(?:[^"\\]++|\\.)*+""", re.DOTALL)
_CONSTANTS = ("true", "True", "false", "False", "null", "None")
_FREE_KEY = re.compile(r"[\w-]*")


def read_arguments(cursor: Cursor, syntax: Syntax, schema: Schema, name: str, as_json: list[str]) -> dict[str, Any]:
    """Raises `UnreadableError` unless the text holds all of them. `name` is the function's.

    Either way, the pieces of their JSON text are added to `as_json`, as far as no more text could change them.
    """
    try:
        if isinstance(syntax.arguments, Json):
            start = len(cursor.labels)
            try:
                return _read_json(cursor)
            finally:
                as_json.append(cursor.text[start : len(cursor.labels)])
        closing = SLOT.split(syntax.closing.replace(NAME, name))[0]
        return _NotationReader(cursor, syntax, schema).entries([schema], syntax.arguments, closing, as_json)
    except (RecursionError, ValueError):  # deeper, or with more digits, than Python reads
        raise UnreadableError from None


def _read_json(cursor: Cursor) -> dict[str, Any]:
    start, depth, in_value = len(cursor.labels), 0, False
    if (mark := cursor.bookmarks.get(start)) and cursor.text.startswith(mark.text, start):
        cursor.labels += mark.labels
        depth, in_value = mark.depth, mark.in_value
    due = len(cursor.labels) + _BOOKMARK_EVERY
    for found in _JSON_PIECE.finditer(cursor.text, len(cursor.labels)):
        if found.start() >= due:
            cursor.bookmarks[start] = Bookmark(
                cursor.text[start : found.start()], cursor.labels[start:], depth, in_value
            )
            due = found.start() + max(_BOOKMARK_EVERY, (len(cursor.text) - found.start()) // 2)
        piece = found[0]
        label: Label = "pre-parameter"
        if depth > 1 or (in_value and piece not in ",}" and not piece.isspace()):
            label = "parameter-value"
        elif piece in ":,":
            in_value = piece == ":"
        if label == "pre-parameter" and piece[0] == '"':
            closed = len(piece) > 1 and piece[-1] == '"'
            cursor.take(1, label)
            cursor.take(len(piece) - 1 - closed, "parameter-name")
            cursor.take(closed, label)
        else:
            cursor.take(len(piece), label)
        depth += (piece in "{[") - (piece in "}]")
        if piece == "}" and not depth:
            return dict(_JSON.decode(cursor.text[start : found.end()]))
    raise UnreadableError


class _NotationReader:
    """A bare value's text does not tell its type, so the schema does."""

    def __init__(self, cursor: Cursor, syntax: Syntax, root: Schema) -> None:
        self._cursor, self._syntax, self._root = cursor, syntax, root
        self._string: str | None = None  # how the value that is being read begins, if it is sure to be a string

    def entries(self, schemas: list[Any], notation: Notation, closing: str, as_json: list[str]) -> dict[str, Any]:
        """An object that meets one of `schemas`, and that `closing` follows."""
        cursor, entries = self._cursor, dict[str, Any]()
        as_json.append("{")
        objects = self._of_kind("object", schemas)
        listed = [
            each.get("properties") or {key: {"const": v} for key, v in each.get("const", {}).items()}
            for each in objects
        ]
        lead, end = notation.first, notation.empty
        while not cursor.sees(end + closing) or (not end + closing and lead and cursor.sees(lead)):
            if (end + closing).startswith(cursor.text[len(cursor.labels) :]):
                cursor.run_out("pre-parameter")
            cursor.expect(lead, "pre-parameter")
            known = [key for properties in listed for key in properties if cursor.sees(key)]
            key = cursor.take(max(map(len, [cursor.peek(_FREE_KEY), *known])), "parameter-name")
            allowed = [each[key] for each in listed if key in each]
            others = [each.get("additionalProperties", True) for each in objects]
            heading, self._string = f"{', ' if entries else ''}{_dump(key)}: ", None
            try:
                entries[key] = self._entry(key, allowed or others, notation)
            except UnreadableError:
                if self._string is not None:
                    as_json.append(heading + _dump(self._string).removesuffix('"'))
                raise
            as_json.append(heading + _dump(entries[key]))
            lead, end = notation.separator, notation.last
        cursor.take(len(end), "pre-parameter")
        as_json.append("}")
        return entries

    def _entry(self, key: str, schemas: list[Any], notation: Notation) -> Any:
        cursor = self._cursor
        allowed = [branch for schema in schemas for branch in branches(schema, self._root)]
        kinds = {kind for kind, _ in allowed} or set(KINDS)
        kinds |= {"integer"} if "number" in kinds else set()
        around = {
            kind: [text.replace(KEY, key) for text in pair] for kind, pair in notation.around.items() if kind in kinds
        }
        starts = [before for before, _ in around.values() if cursor.sees(before)]
        if not starts:
            cursor.run_out("pre-parameter")
        before = cursor.take(max(map(len, starts)), "pre-parameter")
        afters = {kind: after for kind, (start, after) in around.items() if start == before}
        if "string" in afters and not notation.quote:
            return self._bare(afters, notation, schemas, [each.get("const") for _, each in allowed])
        value = self._value(schemas, notation)
        cursor.expect(afters.get(kind_of(value), next(iter(afters.values()))), "pre-parameter")
        return value

    def _bare(self, afters: dict[Kind, str], notation: Notation, schemas: list[Any], constants: list[Any]) -> Any:
        """A string without quotes, unless its text spells another kind of value that is allowed."""
        cursor = self._cursor
        space, marker, rest = terminator(afters["string"])
        start, end = len(cursor.labels), cursor.text.find(marker, len(cursor.labels))
        if end < 0:
            written = cursor.text[start:]
            size = len(written) - max(overlap(written, space + marker), overlap(written, marker))
        else:
            size = len(cursor.text[start:end].removesuffix(space))
        text = cursor.take(size, "parameter-value")
        self._string = text if _stays_a_string(text, afters.keys(), cdata=notation.cdata) else None
        if end < 0:
            cursor.run_out("pre-parameter")
        cursor.take(end - len(cursor.labels), "pre-parameter")
        cursor.expect(marker + rest, "pre-parameter")
        if notation.cdata and text.startswith(CDATA[0]) and text.endswith(CDATA[1]):
            return text[len(CDATA[0]) : -len(CDATA[1])]
        other = Cursor(text)
        try:
            value = _NotationReader(other, self._syntax, self._root)._value(schemas, notation)
        except UnreadableError:
            return text
        return value if len(other.labels) == len(text) and kind_of(value) in afters and text not in constants else text

    def _value(self, schemas: list[Any], notation: Notation) -> Any:
        cursor = self._cursor
        if len(notation.quote) > 1 and cursor.sees(notation.quote):
            cursor.take(len(notation.quote), "parameter-value")
            text, closed, _ = cursor.text[len(cursor.labels) :].partition(notation.quote)
            self._string = text if closed else text[: len(text) - overlap(text, notation.quote)]
            cursor.take_until(notation.quote, "parameter-value")
            cursor.take(len(notation.quote), "parameter-value")
            return text
        if len(notation.quote) == 1 and (opened := cursor.peek(_OPEN_QUOTE)):
            quote, body = opened[0], opened[1:]
            self._string = decoded(body) if notation.escapes else body.replace("\\" + quote, quote)
            cursor.take(len(opened), "parameter-value")
            if not cursor.sees(quote):
                cursor.run_out("parameter-value")
            cursor.take(1, "parameter-value")
            return self._string
        if scalar := cursor.peek(_SCALAR):
            if re.fullmatch(r"[.eE+-]*", cursor.text[len(cursor.labels) + len(scalar) :]) and cursor.text != scalar:
                cursor.run_out("parameter-value")  # the number may go on
            return json.loads(cursor.take(len(scalar), "parameter-value").lower().replace("none", "null"))
        if not (cursor.sees("[") or cursor.sees("{")):
            cursor.run_out("parameter-value")
        start = len(cursor.labels)
        try:
            return self._container(schemas, notation)
        except (UnreadableError, json.JSONDecodeError):
            cursor.run_out("parameter-value")
        finally:
            self._string = None
            cursor.labels[start:] = ["parameter-value"] * (len(cursor.labels) - start)

    def _container(self, schemas: list[Any], notation: Notation) -> Any:
        cursor = self._cursor
        nested = self._syntax.inside("object" if cursor.sees("{") else "array", notation)
        if not isinstance(nested, Notation):
            value, end = _JSON.raw_decode(cursor.text, len(cursor.labels))
            cursor.take(end - len(cursor.labels), "parameter-value")
            return value
        if cursor.sees("{"):
            return self.entries(schemas, nested, "", [])
        cursor.take(1, "parameter-value")
        inner = [each.get("items", {}) for each in self._of_kind("array", schemas)]
        items: list[Any] = []
        while not cursor.sees("]"):
            cursor.expect(nested.comma if items else "", "parameter-value")
            items.append(self._value(inner, nested))
        cursor.take(1, "parameter-value")
        return items

    def _of_kind(self, wanted: Kind, schemas: list[Any]) -> list[Schema]:
        return [each for schema in schemas for kind, each in branches(schema, self._root) if kind == wanted]


def _stays_a_string(begun: str, kinds: Set[Kind], *, cdata: bool) -> bool:
    """Whether a bare value that begins like this is that very text, however it goes on."""
    if cdata and CDATA[0].startswith(begun[: len(CDATA[0])]):
        return False
    return kinds == {"string"} or not (begun[:1] in "-0123456789[{" or any(c.startswith(begun) for c in _CONSTANTS))


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
