"""Preset data to and from YAML and JSON text.

YAML is written for people to edit: a rule a line, and quotes only where they are needed. PyYAML's dumper is given
events, because `yaml.dump` would first build a node for every value, which takes seconds for 50,000 rules.
"""

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml

from playground.errors import PresetError
from playground.preset.limits import MAX_DEPTH, TooDeepError, check_characters, check_data, check_size, too_deep

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_WORDING_KEYS = {"text", "feed", "content"}  # where even a bare `null` is the word
_FOREIGN_KEYS = {"json_schema", "functions", "tool_calls", "settings"}  # JSON that the schema knows nothing about
_CORE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_resolver: Any = yaml.resolver.Resolver()
_NEEDS_ESCAPES = re.compile(r"[\x85\u2028\u2029]|\\U")  # `\U`, so that `_restore_emoji` meets only real escapes
_ESCAPE = re.compile(r"\\\\|\\U([0-9A-F]{8})")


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


def to_json(data: Any) -> str:
    """Indented for people to read, with no character escaped that need not be."""
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


class _DuplicateJsonKey(ValueError):
    pass


class _DuplicateYamlKey(PresetError):
    pass


def _parse_flow(text: str, key: str, typed: bool, fault: ValueError) -> Any:
    """Text that looks like JSON and is not may be YAML's flow style. If it is neither, the apter error is given."""
    try:
        return _parse_yaml(text, key, typed)
    except (_DuplicateYamlKey, TooDeepError):  # true of the JSON too, and only YAML's error gives the key's line
        raise
    except PresetError:
        if isinstance(fault, _DuplicateJsonKey):
            raise PresetError("", str(fault)) from None
        if isinstance(fault, json.JSONDecodeError) and re.match(r'[\s{\[]*+"', text):
            cause = "the text ends too soon" if fault.pos >= len(text.rstrip()) else fault.msg.removesuffix(" at")
            raise PresetError(
                f"line {fault.lineno}", f"this is not valid JSON: {cause}. Check the commas, quotes and brackets."
            ) from None
        raise


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise _DuplicateJsonKey(_given_twice(key))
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
        line, column = (error.problem_mark.line, error.problem_mark.column) if error.problem_mark else (0, 0)
        source = "".join(text.split("\n")[line : line + 1])
        if _open_brackets(source[:column]) > MAX_DEPTH:  # libyaml reads a line ahead, and may meet its own limit first
            raise too_deep() from None
        remedy = "Check the indentation, and put quotes around text that contains `:`, `#` or `[`."
        if "\t" in source[: len(source) - len(source.lstrip())]:
            remedy = "Indent with spaces, not tabs."
        if "\xa0" in "".join(text.split("\n")[max(0, line - 1) : line + 1]):
            remedy = "There is a no-break space on this line or the one above. Retype it as a plain space."
        raise PresetError(f"line {line + 1}", f"{error.problem}. {remedy}") from None
    except (yaml.YAMLError, UnicodeError):
        raise PresetError("", "This contains control characters, so it is not a text file. Save it as UTF-8.") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise PresetError("", "This contains several YAML documents. Keep one preset in a file.")
    return documents[0] if documents else None


def _open_brackets(text: str) -> int:
    return sum(map(text.count, "[{")) - sum(map(text.count, "]}"))


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Any] = {}

    def value(self, event: Any, key: str | None, *, foreign: bool, depth: int) -> Any:
        """`key` is None for an item of one of the schema's lists."""
        foreign = foreign or key in _FOREIGN_KEYS
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _at(
                    event, f"*{event.anchor} refers to nothing before it. Put quotes around text that starts with *."
                )
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise _at(event, "YAML tags are not allowed. Put quotes around text that starts with !.")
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
                raise _at(key, "a key must be plain text. Put quotes around text that starts with { or [.")
            if key.value in own:
                raise _at(key, _given_twice(key.value), _DuplicateYamlKey)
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


def _given_twice(key: str) -> str:
    return f"the key {key[:60]!r} is given twice. Remove one, or join their lists."


def _at(event: Any, message: str, kind: type[PresetError] = PresetError) -> PresetError:
    return kind(f"line {event.start_mark.line + 1}", message)


def to_yaml(data: Any) -> str:
    """Text that `parse`, and any other YAML reader, reads back as the same preset."""
    start = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    end = [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(chain(start, _events(data), end), Dumper=_Dumper, allow_unicode=True, width=110)
    text = _ESCAPE.sub(_restore_emoji, text)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text  # so that a user can type more keys


def _events(data: Any, key: str | None = "", foreign: bool = False) -> Iterator[yaml.Event]:
    """`key` is None for an item of a list."""
    foreign = foreign or key in _FOREIGN_KEYS
    if isinstance(data, dict):
        yield yaml.MappingStartEvent(None, None, True, flow_style=key is None and len(repr(data)) < 100)
        for name, value in data.items():
            yield _scalar(name)
            yield from _events(value, name, foreign)
        yield yaml.MappingEndEvent()
    elif isinstance(data, list | tuple):
        yield yaml.SequenceStartEvent(None, None, True, flow_style=_fits_a_line(data))
        for item in data:
            yield from _events(item, None, foreign)
        yield yaml.SequenceEndEvent()
    elif not foreign and key == "bias" and data == "-inf":
        yield _scalar(-math.inf)
    elif not foreign and isinstance(data, float) and data.is_integer():
        yield _scalar(int(data))
    else:
        yield _scalar(data)


def _fits_a_line(items: list[Any] | tuple[Any, ...]) -> bool:
    """Token ids, or a few short texts."""
    return all(isinstance(item, int) for item in items) or (
        len(items) < 12 and all(isinstance(item, str) for item in items) and len(repr(items)) < 80
    )


def _scalar(value: Any) -> yaml.ScalarEvent:
    if isinstance(value, str):
        return _text(value) if len(value) > 20 else _short_text(value)
    written = "~" if value is None else yaml.representer.SafeRepresenter().represent_data(value).value
    return yaml.ScalarEvent(None, None, (True, False), written)


def _text(text: str) -> yaml.ScalarEvent:
    check_characters(text)  # libyaml cannot take half of a surrogate pair
    style = None
    if _NEEDS_ESCAPES.search(text):
        style = '"'
    elif "\n" in text:
        style = "|" if "\n" in text.strip("\n") else '"'
    # Bare, `Yes` would be a switch to other YAML readers, and 1e3 a number to us inside a JSON Schema.
    tag = _resolver.resolve(yaml.ScalarNode, text, (True, False))
    may_be_bare = tag == _resolver.DEFAULT_SCALAR_TAG and not _CORE_NUMBER.fullmatch(text)
    return yaml.ScalarEvent(None, None, (may_be_bare, True), text, style=style)


_short_text = lru_cache(maxsize=256)(_text)  # the keys of a long list of rules come again and again


def _restore_emoji(escape: re.Match[str]) -> str:
    """libyaml escapes every character above U+FFFF, although YAML allows them as they are."""
    char = chr(int(escape[1], 16)) if escape[1] else ""
    return char if char and char.isprintable() else escape[0]
