"""The grammar of one function's arguments. llguidance compiles JSON itself, and any other notation is compiled here."""

from __future__ import annotations

import json
import re
from typing import Any

from llguidance import regex_to_lark

from playground.preset.json_schemas import Schema
from playground.steering.grammar import FEW_BLANKS, with_layout
from playground.steering.grammar_limits import check_schema
from playground.steering.lark import Lark
from playground.steering.tools.schemas import branches, kind_of
from playground.steering.tools.syntax import CDATA, KEY, Json, Kind, Notation, Syntax, terminator

_NOT_ENFORCED = {
    "string": ["format"],
    "array": ["prefixItems", "uniqueItems", "contains"],
    "object": ["minProperties", "maxProperties", "patternProperties", "propertyNames", "dependentRequired"],
}
_DEEPEST = 100  # levels of a schema that is compiled here, by recursion
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


class UnwritableError(Exception):
    """The syntax has no known way to write a value that the schema demands."""


def json_schema(schema: Schema, style: Json) -> Schema:
    """With the style's white space."""
    if style.sorts_inner_keys:
        schema = _with_sorted_keys(schema)
    elif style.sorts_keys and "properties" in schema:
        schema = schema | {"properties": dict(sorted(schema["properties"].items()))}
    if style.separators is None:
        return with_layout(schema, FEW_BLANKS)
    comma, colon = style.separators
    return with_layout(schema, {"item_separator": comma, "key_separator": colon, "whitespace_flexible": False})


def _with_sorted_keys(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _with_sorted_keys(node[key]) for key in sorted(node)}
    return list(map(_with_sorted_keys, node)) if isinstance(node, list) else node


class ArgumentsGrammar:
    """`rule` is the grammar. `not_enforced` are the schema's keywords that it cannot hold the model to."""

    def __init__(self, lark: Lark, syntax: Syntax, schema: Schema) -> None:
        self.not_enforced: dict[str, None] = {}
        self._lark, self._syntax, self._root = lark, syntax, schema
        self._containers: dict[str, str] = {}  # their rules, by schema, since a schema can hold itself
        if isinstance(syntax.arguments, Json):
            self.rule = self._json(schema, syntax.arguments)
        elif check_schema("tools", schema) > _DEEPEST:
            raise UnwritableError(f"values nested over {_DEEPEST} levels")
        else:
            objects = [each for kind, each in branches(schema, schema) if kind == "object"]
            self.rule = lark.rule(*(self._object(each, syntax.arguments) for each in objects))

    def _json(self, schema: Schema, style: Json) -> str:
        """Each has a %json of its own, so that two functions' $defs of the same name do not meet."""
        text = json.dumps(json_schema(schema, style))
        if schema is not self._root and '"$ref"' in text:
            whole = json_schema(schema, style) | {"$defs": {"root": self._root}}
            text = json.dumps(whole).replace('"$ref": "#', '"$ref": "#/$defs/root')
        return self._lark.rule(f"%json {text}")

    def _object(self, schema: Schema, notation: Notation) -> str:
        lark = self._lark
        if "const" in schema:
            given = schema["const"]
            schema = {"properties": {key: {"const": given[key]} for key in given}, "required": list(given)}
            schema["additionalProperties"] = False
        required = schema.get("required", [])
        properties = schema.get("properties", {}) | {
            key: {} for key in required if key not in schema.get("properties", {})
        }
        last, empty = lark.literal(notation.last), lark.literal(notation.empty)
        if not properties and (others := schema.get("additionalProperties", True)) is not False:
            return lark.rule(empty, self._any_keys(others, notation) + " " + last)
        # From the last key back: `rest` is what may follow a key, and `start` is what may come if none was written.
        rest, start = last, empty
        for key in reversed(sorted(properties, key=str.lower) if notation.sorts_keys else list(properties)):
            values = self._values(properties[key], notation, key)
            first, later = (
                lark.rule(*(f"{lark.literal(lead + KEY + before, {KEY: key})} {value}" for before, value in values))
                for lead in (notation.first, notation.separator)
            )
            start = lark.rule(f"{first} {rest}", *([] if key in required else [start]))
            rest = lark.rule(f"{later}{'' if key in required else '?'} {rest}")
        return lark.rule(start)

    def _any_keys(self, schema: object, notation: Notation) -> str:
        lark = self._lark
        if any(KEY in before + after for before, after in notation.around.values()):
            raise UnwritableError("keys that the schema does not list")
        values = lark.rule(*(f"{lark.literal(before)} {value}" for before, value in self._values(schema, notation, "")))
        entry = lark.rule(rf"/[\w-]{{1,100}}/ {values}")
        return f"{lark.literal(notation.first)} {entry} ({lark.literal(notation.separator)} {entry})*"

    def _values(self, schema: object, notation: Notation, key: str) -> list[tuple[str, str]]:
        """What comes between the key and the value, with the rule for the value and what follows it."""
        by_start: dict[str, list[str]] = {}
        for kind, branch in branches(schema, self._root):
            if kind in notation.around and (kind not in ("array", "object") or self._inside(kind, notation)):
                before, after = notation.around[kind]
                by_start.setdefault(before, []).append(self._value(kind, branch, notation, after.replace(KEY, key)))
            elif kind != "null" and isinstance(schema, dict) and schema.keys() - {"description", "title", "default"}:
                raise UnwritableError(f"a value of type {kind}")
        if not by_start:
            raise UnwritableError(f"the value of {key}")
        return [(before, self._lark.rule(*values)) for before, values in by_start.items()]

    def _value(self, kind: Kind, schema: Schema, notation: Notation, after: str = "") -> str:
        lark = self._lark
        if kind == "string":
            return self._string(schema, notation, after)
        if kind in ("array", "object"):
            value = self._container(kind, schema, self._inside(kind, notation))
        elif kind in ("integer", "number"):
            value = self._json(schema | {"type": kind}, Json((",", ":")))
        else:
            spellings = dict(zip((True, False, None), notation.constants, strict=True))
            values = [schema["const"]] if "const" in schema else [None] if kind == "null" else [True, False]
            return lark.rule(*(lark.literal(spellings[each] + after) for each in values))
        return f"{value} {lark.literal(after)}"

    def _inside(self, kind: Kind, notation: Notation) -> Json | Notation | None:
        return self._syntax.nested.get(kind) if notation is self._syntax.arguments else notation

    def _container(self, kind: Kind, schema: Schema, nested: Json | Notation | None) -> str:
        lark = self._lark
        assert nested is not None
        if (known := json.dumps([kind, schema, id(nested)])) in self._containers:
            return self._containers[known]
        name = self._containers[known] = lark.name()
        if isinstance(nested, Json):
            return lark.rule(self._json(schema | {"type": kind}, nested), name=name)
        self._note(kind, schema)
        return lark.rule(self._object(schema, nested) if kind == "object" else self._list(schema, nested), name=name)

    def _list(self, schema: Schema, notation: Notation) -> str:
        comma = json.dumps(notation.comma)
        if "const" in schema:
            items = (self._value(kind_of(each), {"const": each}, notation) for each in schema["const"])
            return f'"[" {f" {comma} ".join(items)} "]"'
        choices = [self._value(*branch, notation) for branch in branches(schema.get("items", {}), self._root)]
        fewest, most = int(schema.get("minItems", 0)), schema.get("maxItems")
        if most == 0 or not choices:
            return '"[]"'
        item = self._lark.rule(*choices)
        repeat = f"{{{max(0, fewest - 1)},{'' if most is None else int(most) - 1}}}"
        more = "" if most == 1 else f"({comma} {item}){repeat}"
        return f'"[" ({item} {more}){"" if fewest else "?"} "]"'

    def _string(self, schema: Schema, notation: Notation, after: str) -> str:
        lark, quote = self._lark, notation.quote
        if "const" in schema:
            start, text, end = _quoted(schema["const"], notation)
            return lark.literal(start + KEY + end + after, {KEY: text})
        self._note("string", schema)
        limits = " & ".join(_limits(schema))
        if len(quote) == 1:
            quotes = "'\"" if notation.escapes and quote == "'" else quote  # Python takes either
            bodies = [lark.rule(_in_quotes(each, limits, notation), name=lark.name("T")) for each in quotes]
            return f"({' | '.join(bodies)}) {lark.literal(after)}"
        space, marker, rest = terminator(quote + after)
        body = "ANY" if lark.is_plain(marker) and not limits else lark.without(marker, limits or "ANY")
        if limits and space:
            body = lark.rule(f"{body} {json.dumps(space)}", name=lark.name("T"))
        return f"{lark.literal(quote)} {lark.until(body, marker)} {lark.literal(rest)}"

    def _note(self, kind: Kind, schema: Schema) -> None:
        keywords = [*_NOT_ENFORCED.get(kind, ()), "not", "if"]
        self.not_enforced |= dict.fromkeys(key for key in keywords if schema.get(key))


def _limits(schema: Schema) -> list[str]:
    """Regexes that a string must match."""
    limits = []
    if schema.keys() & {"minLength", "maxLength"}:
        limits.append(f"/(?s:.{{{int(schema.get('minLength', 0))},{schema.get('maxLength', '')}}})/")
    if pattern := schema.get("pattern"):
        start = "" if pattern.startswith("^") else "(?s:.*)"
        anchored = pattern.endswith("$") and not pattern.endswith("\\$")
        middle = pattern.removeprefix("^")[: -1 if anchored else None]
        limits.append(f"/{regex_to_lark(f'{start}(?:{middle})' + ('' if anchored else '(?s:.*)'), 'd')}/")
    return limits


def _in_quotes(quote: str, limits: str, notation: Notation) -> str:
    """A string with limits has no escapes, so that its text is its value."""
    plain = rf"[^{quote}\\]"
    escape = r"""\\[\\'"nrt]""" if notation.escapes else r"\\(?s:.)"
    body = f"(/{plain}*/ & {limits})" if limits else f"/({plain}|{escape})*/"
    return f"{json.dumps(quote)} {body} {json.dumps(quote)}"


def _quoted(text: Any, notation: Notation) -> tuple[str, str, str]:
    quote = notation.quote
    if notation.cdata and re.search("[<&\n]", text):
        return CDATA[0], text, CDATA[1]
    if len(quote) == 1:
        if notation.escapes:
            quote = '"' if "'" in text and '"' not in text else quote
            text = re.sub(r"[\\\n\r\t]", lambda found: _ESCAPES[found[0]], text)
        text = text.replace(quote, "\\" + quote)
    return quote, text, quote
