"""Writes preset data as YAML that people can read and edit: a rule a line, and quotes only where they are needed.

This module chooses the styles, and PyYAML's dumper does the quoting, escaping and layout. The dumper is given events,
because `yaml.dump` would first build a node for every value, which takes seconds for 50,000 rules.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import Any

import yaml

from playground.preset.limits import check_characters

FOREIGN_KEYS = {"json_schema", "functions", "tool_calls", "settings"}  # JSON that the schema knows nothing about
CORE_NUMBER = re.compile(r"-?(0|[1-9]\d{0,400})(\.\d+)?([eE][-+]?\d{1,3})?", re.ASCII)

_Dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_resolver: Any = yaml.resolver.Resolver()
_NEEDS_ESCAPES = re.compile(r"[\x85\u2028\u2029]|\\U")  # `\U`, so that `_restore_emoji` meets only real escapes
_ESCAPE = re.compile(r"\\\\|\\U([0-9A-F]{8})")


def to_yaml(data: Any) -> str:
    """Text that `syntax.parse`, and any other YAML reader, reads back as the same preset."""
    start = [yaml.StreamStartEvent(), yaml.DocumentStartEvent()]
    end = [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    text: str = yaml.emit(chain(start, _events(data), end), Dumper=_Dumper, allow_unicode=True, width=110)
    text = _ESCAPE.sub(_restore_emoji, text)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text  # so that a user can type more keys


def _events(data: Any, key: str | None = "", foreign: bool = False) -> Iterator[yaml.Event]:
    """`key` is None for an item of a list."""
    foreign = foreign or key in FOREIGN_KEYS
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
    may_be_bare = tag == _resolver.DEFAULT_SCALAR_TAG and not CORE_NUMBER.fullmatch(text)
    return yaml.ScalarEvent(None, None, (may_be_bare, True), text, style=style)


_short_text = lru_cache(maxsize=256)(_text)  # the keys of a long list of rules come again and again


def _restore_emoji(escape: re.Match[str]) -> str:
    """libyaml escapes every character above U+FFFF, although YAML allows them as they are."""
    char = chr(int(escape[1], 16)) if escape[1] else ""
    return char if char and char.isprintable() else escape[0]
