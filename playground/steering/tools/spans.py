"""Where the arguments' values stand in a reply that calls tools."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from playground.steering.json_values import Span, scan_json
from playground.steering.tools.reader import Reading
from playground.steering.tools.syntax import Json, Syntax

_LETTERS = {"parameter-name": "k", "parameter-value": "v"}
_ARGUMENT = re.compile("(k+)-*(v*)")


def argument_spans(reading: Reading, syntax: Syntax, text: str, start: int) -> Iterator[list[Span]]:
    """Those of each call, finished or not. The reply that was read begins at `start` in the text."""
    letters = "-" * start + "".join(_LETTERS.get(label, "-") for label in reading.labels)
    starts = [start + call.start for call in reading.written] + [len(text)]
    for call, begin, end in zip(reading.written, starts, starts[1:], strict=False):
        if isinstance(syntax.arguments, Json):
            yield [span for span in scan_json(text, begin).every_span if span.path]
        else:
            scan = scan_json(call.arguments)  # it ends after an argument, or inside one that is a string
            begun = scan.cut if scan.open_at else None
            ending = "null}" if begun else "}" * bool(scan.open_at)
            arguments = json.loads(call.arguments[: scan.end] + ending or "{}", strict=False)
            arguments = dict(list(arguments.items())[: -1 if begun else None])
            every = _ARGUMENT.finditer(letters, begin, end)
            yield [span for found in every for span in _of_argument(arguments, begun, text, found)]


def _of_argument(arguments: dict[str, Any], begun: Span | None, text: str, found: re.Match[str]) -> list[Span]:
    """A list or an object that is not written as JSON counts as one value."""
    key, (start, end) = text[found.start() : found.end(1)], found.span(2)
    if start == end:
        return []
    if key not in arguments:
        so_far = begun.value if begun and begun.path == (key,) else text[start:end]
        return [Span((key,), so_far, min(found.end(1) + 1, start), start, end, unfinished=True)]
    value = arguments[key]
    if value and isinstance(value, dict | list) and (scan := scan_json(text, start)).end == end:
        return [replace(span, path=(key, *span.path)) for span in scan.spans]
    return [Span((key,), value, min(found.end(1) + 1, start), start, end)]
