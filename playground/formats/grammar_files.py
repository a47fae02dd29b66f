"""Files that are one constraint: a GBNF or Lark grammar, or a JSON Schema."""

from __future__ import annotations

import re
from typing import Any

from playground.errors import PresetError
from playground.formats.phrase_lines import Lines
from playground.preset.imported import Imported, Note
from playground.preset.limits import MAX_GRAMMAR
from playground.preset.schema import Preset
from playground.steering.gbnf.parser import GbnfError, Parser
from playground.steering.grammar import is_lark

_GBNF_RULE = re.compile(r"[\w-]++\s*+::=")
_LARK_LINE = re.compile(r"%(?:llguidance|import|ignore)\b|//|[?!]?\w++(?:\.\d++|\[.*\])?\s*+:")
_TYPES = ("object", "array", "string", "number", "integer", "boolean")


def is_grammar(text: str, lines: Lines, name: str) -> bool:
    """Whether it begins with a rule. Lark's rules look like YAML's keys, but no settings file has the key `start`."""
    first = lines[0][1]
    if _GBNF_RULE.match(first) or (_LARK_LINE.match(first) and re.search(r"(?m)^(?:%llguidance\b|start *+:)", text)):
        return True
    return name.lower().endswith((".gbnf", ".lark"))


def read_grammar(text: str) -> Imported:
    """The whole text as `grammar`. Raises for a fault in GBNF. Lark is checked when it is compiled for a model."""
    if len(text) > MAX_GRAMMAR:
        raise PresetError("grammar", f"it is over the limit of {MAX_GRAMMAR:,} characters. Shorten it.")
    notes = [Note("carried", "grammar")]
    if not is_lark(text):
        try:
            notes += [Note("changed", f"grammar: {warning}") for warning in Parser(text).warnings[:20]]
        except GbnfError as error:
            raise PresetError("grammar", str(error)) from None
    return Imported(Preset(grammar=text.strip() + "\n"), "Lark grammar" if is_lark(text) else "GBNF grammar", notes)


def is_schema(data: dict[str, Any]) -> bool:
    """Whether it has a JSON Schema's keywords at the top."""
    if data.keys() & {"$schema", "$defs", "$ref"} or data.get("type") in _TYPES:
        return True
    return any(isinstance(data.get(key), list) for key in ("anyOf", "oneOf", "allOf", "enum")) or isinstance(
        data.get("properties"), dict
    )


def read_schema(data: dict[str, Any]) -> Imported:
    """The whole file as `json_schema`."""
    return Imported(Preset(json_schema=data), "JSON Schema", [Note("carried", "json_schema")])
