"""Where the arguments' values stand in a reply that calls tools."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from playground.steering.json_values import Span, scan_json
from playground.steering.tools.reader import Reading, ToolCall
from playground.steering.tools.syntax import Json, Syntax

_LETTERS = {"parameter-name": "k", "parameter-value": "v"}
_ARGUMENT = re.compile("(k+)-*(v*)")


def argument_spans(reading: Reading, syntax: Syntax, text: str, start: int) -> Iterator[list[Span]]:
    """Those of each finished call. The reply that was read begins at `start` in the text."""
    letters = "-" * start + "".join(_LETTERS.get(label, "-") for label in reading.labels)
    starts = [start + call.start for call in reading.written] + [len(text)]
    for call, begin, end in zip(reading.calls, starts, starts[1:], strict=False):
        if isinstance(syntax.arguments, Json):
            yield [span for span in scan_json(text, begin).spans if span.path]
        else:
            yield [
                span for found in _ARGUMENT.finditer(letters, begin, end) for span in _of_argument(call, text, found)
            ]


def _of_argument(call: ToolCall, text: str, found: re.Match[str]) -> list[Span]:
    """A list or an object that is not written as JSON counts as one value."""
    key, (start, end) = text[found.start() : found.end(1)], found.span(2)
    if start == end or key not in call.arguments:
        return []
    value = call.arguments[key]
    if value and isinstance(value, dict | list) and (scan := scan_json(text, start)).end == end:
        return [replace(span, path=(key, *span.path)) for span in scan.spans]
    return [Span((key,), value, min(found.end(1) + 1, start), start, end)]
