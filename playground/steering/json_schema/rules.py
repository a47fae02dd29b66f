"""The grammar of a JSON Schema.

llguidance's own compiler for schemas is not used. It has one order of keys, no exponent in a number with bounds, and
few escapes in a string with a pattern, so it turns some valid texts into other values.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial
from typing import Any

from llguidance import regex_to_lark

from backends import Vocabulary
from playground.errors import PresetError
from playground.preset.json_schemas import Schema
from playground.steering.characters import JSON
from playground.steering.grammar import Source, check
from playground.steering.json_schema.members import Member, array_choices, object_choices
from playground.steering.json_schema.numbers import Numbers, fixed_number, number_choices
from playground.steering.json_schema.reading import read_schema
from playground.steering.json_schema.shapes import Array, Constant, Object, Shape, Value
from playground.steering.json_schema.strings import NOTHING, Strings, Text
from playground.steering.lark import Lark

Layout = Mapping[str, Any]  # as under a schema's `x-guidance`

# One fixed layout leaves the model no white space to get lost in, and lets keys be fed without a draw.
ONE_LINE: Layout = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
FEW_BLANKS: Layout = {"whitespace_pattern": r"[ \t\n\r]{1,20}"}
_CHOICES = 500  # in one terminal, so that a long enum stays within the limit of optional parts
_LAYOUT_KEYS = {*ONE_LINE, *FEW_BLANKS}
_OPTIONS = {
    **dict.fromkeys(("item_separator", "key_separator", "whitespace_pattern", "json_allowed_escapes"), str),
    **dict.fromkeys(("whitespace_flexible", "lenient", "coerce_one_of", "json_allow_general_unicode_escapes"), bool),
}


def from_schema(place: str, schema: Schema, vocabulary: Vocabulary) -> tuple[Source, list[str]]:
    """JSON on one line, unless the schema asks for other white space. Warns of each keyword that it cannot enforce."""
    source, warnings = _source(place, schema, ONE_LINE)
    return source, warnings + check(place, source, vocabulary)


def in_any_layout(place: str, schema: Schema) -> Source:
    """The grammar from `from_schema`, with free white space."""
    options = {key: value for key, value in options_of(place, schema).items() if key not in _LAYOUT_KEYS}
    return _source(place, schema | {"x-guidance": options}, FEW_BLANKS)[0]


def _source(place: str, schema: Schema, layout: Layout) -> tuple[Source, list[str]]:
    lark, (value, warnings) = Lark(), read_schema(place, schema)
    lark.rule(JsonRules(lark, layout, options_of(place, schema)).rule(value), name="start")
    lark.finish()
    return str(lark), warnings


def options_of(place: str, schema: Schema) -> Layout:
    """What it has under `x-guidance`."""
    options = schema.get("x-guidance")
    for key, value in options.items() if isinstance(options, dict) else ():
        if type(value) is not _OPTIONS.get(key):
            raise PresetError(place, f"x-guidance cannot have {key[:60]}: {str(value)[:60]}. Leave it out.")
    return options if isinstance(options, dict) else {}


class JsonRules:
    """Adds the rules of JSON values to a grammar.

    A schema's `own` options may choose other white space, but not an endless run of it.
    """

    def __init__(self, lark: Lark, layout: Layout, own: Layout, *, sorts_keys: bool = False) -> None:
        self._lark, self._sorts_keys = lark, sorts_keys
        if not _LAYOUT_KEYS.isdisjoint(own):
            layout = {**FEW_BLANKS, **own} if own.get("whitespace_flexible", True) else own
        blank = f"/{regex_to_lark(layout['whitespace_pattern'], '')}/?" if "whitespace_pattern" in layout else ""
        self._comma, self._colon = (
            lark.terminal(f"{blank} /{regex_to_lark(layout.get(key, sign), '')}/ {blank}")
            for key, sign in (("item_separator", ","), ("key_separator", ":"))
        )
        self._signs = {
            sign: lark.terminal(f'"{sign}" {blank}' if sign in "{[" else f'{blank} "{sign}"') for sign in "{[]}"
        }
        spelling = JSON
        if (letters := own.get("json_allowed_escapes")) is not None:
            escapes = tuple(each for each in JSON.escapes if each[1] in letters)
            spelling = replace(JSON, escapes=escapes, hexadecimal="u" in letters)
        self._strings = Strings(lark, spelling)
        self._names: dict[tuple[Shape, ...], str] = {}
        self._numbers = cache(partial(number_choices, lark))

    def rule(self, value: Value) -> str:
        """The name of its rule, which is whole once the grammar is finished."""
        lark = self._lark
        if (shapes := tuple(value.shapes)) not in self._names:
            terminals = [self._scalar(each) for each in shapes if isinstance(each, Constant | Text)]
            containers = (each for each in shapes if isinstance(each, Array | Object))
            rules = [lark.promise((self, each), partial(self._container, each)) for each in containers]
            for spelt, checked in (self._numbers(each) for each in shapes if isinstance(each, Numbers)):
                terminals += spelt
                rules += checked
            if terminals:
                starts = range(0, len(terminals), _CHOICES)
                rules.append(lark.terminal(*(lark.terminal(*terminals[at : at + _CHOICES]) for at in starts)))
            self._names[shapes] = rules[0] if len(rules) == 1 and rules[0].isalnum() else lark.rule(*rules)
        return self._names[shapes]

    def _scalar(self, shape: Constant | Text) -> str:
        if isinstance(shape, Text):
            return f'"\\"" {self._strings.any_of(shape) or NOTHING} "\\""'
        if isinstance(shape.value, str):
            return self._strings.fixed(shape.value, '"') or NOTHING
        if isinstance(shape.value, Fraction):
            return fixed_number(self._lark, shape.value)
        return f'"{json.dumps(shape.value)}"'

    def _container(self, shape: Array | Object) -> list[str]:
        if isinstance(shape, Array):
            opening = self._signs["["]
            return array_choices(
                self._lark, shape, self.rule, (opening, self._comma, self._signs["]"], f'{opening} "]"')
            )
        opening = self._signs["{"]

        def member(key: Constant | Text, value: Value, *, required: bool = False) -> Member:
            text = f"{self._lark.terminal(self._scalar(key))} {self._colon} {self.rule(value)}"
            return Member(f"{opening} {text}", f"{self._comma} {text}", required)

        listed = [
            member(Constant(key, "string"), shape.listed[key], required=key in shape.required)
            for key in (sorted(shape.listed) if self._sorts_keys else shape.listed)
            if shape.listed[key].shapes
        ]
        others = [member(keys, value) for keys, value in shape.others if value.shapes]
        return object_choices(self._lark, shape, listed, others, self._signs["}"], f'{opening} "}}"')
