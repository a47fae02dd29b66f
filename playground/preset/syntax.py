"""Preset data to and from YAML and JSON text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from playground.errors import PresetError
from playground.preset.limits import MAX_DEPTH, check_data, check_size, too_deep

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_FOREIGN_KEYS = {"json_schema", "functions", "tool_calls"}  # JSON that the schema knows nothing about
_WORDING_KEYS = {"text", "feed", "content"}  # where even a bare `null` is the word
_CORE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)


def parse(text: str, *, key: str = "", typed: bool = False) -> Any:
    """YAML or JSON as plain data, read as the value of `key`.

    A bare YAML scalar stays the text that was typed (`No`, `010`, `12:30`): the schema turns it into a number or a
    switch where it wants one. Inside a JSON Schema, or everywhere with `typed`, it is read by JSON's rules.
    """
    check_size(len(text))
    text = text.removeprefix("\ufeff")
    may_be_json = text.lstrip()[:1] in ("{", "[") and ('"' in text or not key)  # a key's [1.10] stays as typed
    try:
        data = parse_json(text) if may_be_json else _parse_yaml(text, key, typed)
    except ValueError as error:
        data = _parse_flow(text, key, typed, error)
    check_data(data)
    return data


def parse_json(text: str) -> Any:
    """Raises ValueError for text that is not JSON."""
    try:
        return json.loads(text, object_pairs_hook=_unique_keys, strict=False)
    except RecursionError:
        raise too_deep() from None


def to_yaml(data: Any) -> str:
    return yaml.dump(_readable(data), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def to_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


class _DuplicateKey(ValueError):
    pass


def _parse_flow(text: str, key: str, typed: bool, fault: ValueError) -> Any:
    """Text that looks like JSON and is not may be YAML's flow style. If it is neither, the apter error is given."""
    try:
        return _parse_yaml(text, key, typed)
    except PresetError as error:
        if isinstance(fault, _DuplicateKey) and "twice" not in str(error):  # only YAML's error has the line
            raise PresetError("", str(fault)) from None
        if isinstance(fault, json.JSONDecodeError) and re.match(r'[\s{\[]*+"', text) and "limit" not in str(error):
            cause = "the text ends too soon" if fault.pos >= len(text.rstrip()) else fault.msg.removesuffix(" at")
            raise PresetError(
                f"line {fault.lineno}", f"this is not valid JSON: {cause}. Check the commas, quotes and brackets."
            ) from None
        raise


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise _DuplicateKey(f"the key {key[:60]!r} is given twice. Remove one, or join their lists.")
        data[key] = value
    return data


def _parse_yaml(text: str, key: str, typed: bool) -> Any:
    # Built from the parser's events, so that depth is checked on the way down and no tag ever makes an object.
    events = yaml.parse(text, Loader=_Loader)
    try:
        documents = [
            _Builder(events).value(next(events), key, foreign=typed, depth=0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        source = "".join(text.split("\n")[line : line + 1])
        tabs = "\t" in source[: len(source) - len(source.lstrip())]
        remedy = "Indent with spaces, not tabs." if tabs else "Check the indentation, and quote text that holds signs."
        raise PresetError(f"line {line + 1}", f"{error.problem}. {remedy}") from None
    except (yaml.YAMLError, UnicodeError):
        raise PresetError("", "This holds control characters, so it is not a text file. Save it as UTF-8.") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise PresetError("", "This holds several YAML documents. Keep one preset in a file.")
    return documents[0] if documents else None


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Any] = {}

    def value(self, event: Any, key: str | None, *, foreign: bool, depth: int) -> Any:
        """`key` is None for an item of one of the schema's lists."""
        foreign = foreign or key in _FOREIGN_KEYS
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _at(event, f"*{event.anchor} refers to nothing before it. Quote text that starts with *.")
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _at(event, "a preset is plain data and takes no tags. Quote text that starts with !.")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _bare(event.value, key, foreign)
        elif depth >= MAX_DEPTH:
            raise too_deep()
        elif isinstance(event, yaml.SequenceStartEvent):
            inner = key if foreign else None  # `type: [string, null]` names two types
            value = [self.value(item, inner, foreign=foreign, depth=depth + 1) for item in self._until_end()]
        else:
            value = self._mapping(foreign, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, foreign: bool, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key in self._until_end():
            if not isinstance(key, yaml.ScalarEvent):
                raise _at(key, "a key must be plain text. Quote text that starts with { or [.")
            if key.value in own:
                raise _at(key, f"the key {key.value[:60]!r} is given twice. Remove one, or join their lists.")
            value = self.value(next(self._events), key.value, foreign=foreign, depth=depth)
            if key.value == "<<" and not key.style and isinstance(value, dict) and len(value) <= MAX_DEPTH:
                inherited = value
            else:
                own[key.value] = value
        return inherited | own

    def _until_end(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event


def _bare(text: str, key: str | None, foreign: bool) -> Any:
    if not foreign:
        return None if not text or (text in _NULLS and key is not None and key not in _WORDING_KEYS) else text
    if text in _NULLS:
        return "null" if key == "type" and text == "null" else None
    if text in ("true", "false", "True", "False"):
        return text.lower() == "true"
    return json.loads(text) if _CORE_NUMBER.fullmatch(text) else text


def _at(event: Any, message: str) -> PresetError:
    return PresetError(f"line {event.start_mark.line + 1}", message)


class _Row(dict[str, Any]):
    """A rule, written on one line."""


def _readable(data: Any, key: str = "", foreign: bool = False) -> Any:
    foreign = foreign or key in _FOREIGN_KEYS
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
    elif _CORE_NUMBER.fullmatch(text):  # 1e3 is text to PyYAML, and a number to JSON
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
