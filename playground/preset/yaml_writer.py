"""Writes preset data as YAML that people can read and edit: a rule a line, and quotes only where they are needed."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import yaml

FOREIGN_KEYS = {"json_schema", "functions", "tool_calls"}  # JSON that the schema knows nothing about
CORE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)
_LONG_LIST = 200
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[^\W\d_][\w'’ -]*(?<! )")


def to_yaml(data: Any) -> str:
    if not isinstance(data, dict) or not data:
        return _dump(data)
    return "".join(
        _long_list(key, value) if key in ("biases", "bans") and _is_long(value) else _dump({key: value})
        for key, value in data.items()
    )


def _dump(data: Any) -> str:
    text = yaml.dump(_readable(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text  # more keys may follow in this document


def _is_long(value: object) -> bool:
    return isinstance(value, list) and len(value) > _LONG_LIST


def _long_list(key: str, rules: list[Any]) -> str:
    """Written directly, because PyYAML's emitter would take a quarter of a minute over 50,000 rules."""
    return f"{key}:\n" + "".join(f"  - {_flow(rule)}\n" for rule in rules)


def _flow(value: Any, key: str = "") -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(item, name)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if key == "bias" and value in ("-inf", -math.inf):
        return "-.inf"
    if not isinstance(value, str):
        return json.dumps(value).removesuffix(".0")
    if _PLAIN.fullmatch(value):
        return value
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    escaped = (char if char.isprintable() and char != "\\" else repr(char)[1:-1] for char in value)
    return '"' + "".join(escaped).replace('"', '\\"') + '"'


class _Row(dict[str, Any]):
    """A rule, written on one line."""


def _readable(data: Any, key: str = "", foreign: bool = False) -> Any:
    foreign = foreign or key in FOREIGN_KEYS
    if isinstance(data, list):
        items = [_readable(item, foreign=foreign) for item in data]
        return [_Row(item) if isinstance(item, dict) and len(repr(item)) < 100 else item for item in items]
    if isinstance(data, dict):
        return {name: _readable(value, name, foreign) for name, value in data.items()}
    if foreign:
        return data
    if key == "bias" and data == "-inf":
        return -math.inf
    return int(data) if isinstance(data, float) and data.is_integer() else data


def _write_text(dumper: Any, text: str) -> Any:
    style = None
    if re.search("[\x85\u2028\u2029]", text):
        style = '"'
    elif "\n" in text:
        style = "|" if "\n" in text.strip("\n") else '"'
    elif CORE_NUMBER.fullmatch(text):  # 1e3 is text to PyYAML, and a number to JSON
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def _write_list(dumper: Any, items: list[Any]) -> Any:
    short = all(isinstance(item, int) for item in items) or (
        len(items) < 12 and all(isinstance(item, str) for item in items) and len(repr(items)) < 80
    )
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=short)


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)  # a list's dashes stand in from its key

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "~"))
_Dumper.add_representer(str, _write_text)
_Dumper.add_representer(list, _write_list)
_Dumper.add_representer(_Row, lambda dumper, row: dumper.represent_mapping("tag:yaml.org,2002:map", row, True))
