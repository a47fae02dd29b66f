"""Finds where each value stands in a JSON text, finished or not."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from playground.steering.markup import decoded

Path = tuple[str | int, ...]

_STRING = r'"(?:[^"\\]|\\.)*+'
_PIECE = re.compile(
    rf'\s*+({_STRING}"|-?\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+(?![.eE])|true|false|null|\{{\s*+\}}|\[\s*+\]|[][{{}},:])',
    re.DOTALL,
)
_CUT_PIECE = re.compile(rf"\s*+(?:{_STRING}\\?|[-+.\deE]++|t(?:ru?)?|f(?:a(?:ls?)?)?|n(?:ul?)?)?", re.DOTALL)
_OPENER = re.compile(r"[{\[]")
_MAX_DEPTH = 200


@dataclass(frozen=True)
class Span:
    """A value that holds no others. The numbers are offsets into the text."""

    path: Path
    value: Any
    lead: int  # just after its colon, or the bracket or comma before it
    start: int
    end: int
    unfinished: bool = False  # the text ends inside it, and `value` is its text so far


@dataclass
class JsonScan:
    """How far a text is JSON, and the values that it has finished."""

    end: int
    spans: list[Span] = field(default_factory=list)
    open_at: list[int] = field(default_factory=list)  # where the objects and arrays that are still open begin
    cut: Span | None = None  # the value that the text ends inside of

    @property
    def every_span(self) -> list[Span]:
        return [*self.spans, self.cut] if self.cut else self.spans


def scan_json(text: str, start: int = 0) -> JsonScan:
    """Reads one value. It trusts a grammar for the finer points, such as commas."""
    scan, path, lead = JsonScan(start), list[str | int | None](), start  # None in the path stands for a key to come
    while (found := _PIECE.match(text, scan.end)) and len(path) < _MAX_DEPTH:
        piece = found[1]
        try:
            if piece in ("{", "["):
                path.append(0 if piece == "[" else None)
                scan.open_at.append(found.start(1))
            elif piece in ("}", "]"):
                path.pop()
                scan.open_at.pop()
            elif piece == ",":
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
            elif path and path[-1] is None:
                path[-1] = str(json.loads(piece, strict=False))
            elif path and piece[-1].isdigit() and found.end() == len(text):  # it may go on
                break
            elif piece != ":":
                keys = tuple(key for key in path if key is not None)
                scan.spans.append(Span(keys, json.loads(piece, strict=False), lead, found.start(1), found.end()))
        except (ValueError, IndexError):
            break
        scan.end = lead = found.end()
        if not path:
            return scan
    rest = text[scan.end :].lstrip()
    is_due = text.endswith(":", start, scan.end) or (bool(rest) and None not in path)
    if is_due and _CUT_PIECE.fullmatch(rest):
        keys = tuple(key for key in path if key is not None)
        so_far = decoded(rest[1:]) if rest.startswith('"') else rest
        scan.cut = Span(keys, so_far, lead, len(text) - len(rest), len(text), unfinished=True)
    return scan


def open_values(text: str, start: int = 0) -> list[int]:
    """Where the objects and arrays begin that the text ends inside of, the outermost first."""
    while opener := _OPENER.search(text, start):
        scan = scan_json(text, opener.start())
        if scan.open_at and _CUT_PIECE.fullmatch(text, scan.end):
            return scan.open_at
        start = max(scan.end, opener.end())
    return []


def path_text(path: Iterable[str | int]) -> str:
    """Such as `order.items[0].size`. A key that could be misread is quoted: `sizes["1.5"]`."""
    parts = (
        f".{key}"
        if isinstance(key, str) and re.fullmatch(r'[^.\[\]"]+', key)
        else f"[{json.dumps(key, ensure_ascii=False)}]"
        for key in path
    )
    return "".join(parts).removeprefix(".")
