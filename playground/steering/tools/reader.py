"""Reads a reply that follows a tool grammar, finished or not: its calls, its prose, and what each character is."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from playground.chat.markers import leading_space, overlap
from playground.steering.json_values import Span, scan_json
from playground.steering.tools.argument_reader import read_arguments
from playground.steering.tools.cursor import Bookmarks, Cursor, Label, UnreadableError
from playground.steering.tools.schemas import arguments_schema
from playground.steering.tools.syntax import ID, INDEX, NAME, SLOT, Json, Syntax

_CONTENT: tuple[Label, ...] = ("function", "parameter-name", "parameter-value")
_SLOTS = {NAME: re.compile(r"[\w.-]*"), ID: re.compile(r"[\w-]*"), INDEX: re.compile(r"[0-9]*")}
_LETTERS = {"parameter-name": "k", "parameter-value": "v"}
_ARGUMENT = re.compile("(k+)-*(v*)")


@dataclass(frozen=True)
class ToolCall:
    """A finished call, with its arguments parsed."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default="", compare=False, repr=False)  # where the syntax has the model write one

    def to_dict(self) -> dict[str, Any]:
        """With `id` only if there is one."""
        return {"name": self.name, "arguments": self.arguments} | ({"id": self.id} if self.id else {})


@dataclass(frozen=True)
class CallText:
    """A call, finished or not. Its arguments are JSON text, which only grows as the reply goes on."""

    name: str
    arguments: str
    start: int  # of its arguments, in the reply


@dataclass(frozen=True)
class Reading:
    """What a reply holds so far."""

    labels: list[Label]  # one for each character
    calls: list[ToolCall]  # the finished ones
    prose: range  # the characters that are words, if the reply ends here
    settled: int  # up to here they stay words, however it goes on
    written: list[CallText]  # the finished calls, and then any other that has come as far as its arguments

    def label(self, start: int) -> Label:
        """Of the token that wrote the characters from `start` on. Names and values outrank the signs around them."""
        written = self.labels[start:] or self.labels[-1:] or ["pre-function"]
        return next((label for label in written if label in _CONTENT), written[0])


def read_reply(
    text: str,
    syntax: Syntax,
    functions: Mapping[str, dict[str, Any]],
    *,
    opened: bool = False,
    bookmarks: Bookmarks | None = None,
) -> Reading:
    """`functions` are the definitions on offer. `opened` says that the first call's opening came before `text`.

    To read a reply as it grows, give the same `bookmarks` each time.
    """
    skipped = len(syntax.opening) if opened else 0
    text = syntax.opening[:skipped] + text
    first, lead = len(leading_space(text)), syntax.lead.lstrip()
    tries = [_Calls(Cursor(text, first, bookmarks), head, syntax, functions) for head in syntax.heads]
    calls = next((each for each in tries if each.has_begun), None)
    start = end = settled = 0
    if calls is None:
        start = first + len(lead) if lead and text.startswith(lead, first) else 0
        found = text.find(syntax.trigger, start) if syntax.trigger else -1
        calls = _Calls(Cursor(text, found, bookmarks), syntax.heads[0], syntax, functions) if found >= 0 else None
        end = found if calls else len(text)
        end = settled = tail if syntax.tail and (tail := text.find(syntax.tail, start, end)) >= 0 else end
        if end == len(text):
            settled -= max(overlap(text[start:], marker) for marker in (syntax.trigger, syntax.tail))
        if any(each.may_begin for each in tries) or (not start and lead.startswith(text[first:])):
            settled = start
            end = end if syntax.trigger and not lead else start  # the grammar lets no other words end like this
    labels = calls.cursor.labels if calls else []
    labels += ["pre-function"] * (len(text) - len(labels))
    prose = range(max(0, start - skipped), max(0, end - skipped))
    made, written = (calls.made, calls.written) if calls else ([], [])
    written = [replace(call, start=call.start - skipped) for call in written]
    return Reading(labels[skipped:] if skipped else labels, made, prose, max(0, settled - skipped), written)


class _Calls:
    """The calls that begin at the cursor, as far as the text has them."""

    def __init__(self, cursor: Cursor, head: str, syntax: Syntax, functions: Mapping[str, dict[str, Any]]) -> None:
        self.cursor, text, start = cursor, cursor.text, len(cursor.labels)
        self.made: list[ToolCall] = []
        self.written: list[CallText] = []
        self.has_begun = False  # the first head is all there
        self._functions = functions
        self._slots: dict[str, str] = {}
        with suppress(UnreadableError):
            while True:
                self._slots = {}
                self._read(head, after_name="pre-parameter")
                self.has_begun = True
                name, as_json, begin = self._slots[NAME], list[str](), len(cursor.labels)
                try:
                    arguments = read_arguments(cursor, syntax, arguments_schema(functions[name]), name, as_json)
                finally:
                    self.written.append(CallText(name, "".join(as_json), begin))
                try:
                    self._read(syntax.closing)
                finally:
                    self.made.append(ToolCall(name, arguments, self._slots.get(ID, "")))
                if syntax.later_head is None:
                    break
                head = syntax.later_head
        self.may_begin = not self.has_begun and len(cursor.labels) == len(text)
        if self.may_begin and NAME in self._slots and not syntax.lead.lstrip().startswith(text[start:]):
            self.has_begun = bool(self._slots[NAME] and (syntax.opening or syntax.lead))

    def _read(self, pattern: str, after_name: Label = "pre-function") -> None:
        cursor = self.cursor
        label: Label = "pre-function"
        for part in filter(None, SLOT.split(pattern)):
            if part not in _SLOTS:
                cursor.expect(part, label)
                continue
            found = cursor.peek(_SLOTS[part])
            is_last = len(cursor.labels) + len(found) == len(cursor.text)
            begins_one = is_last and any(name.startswith(found) for name in self._functions)
            if part == NAME and found not in self._functions and not begins_one:
                raise UnreadableError
            cursor.take(len(found), "function" if part == NAME and NAME not in self._slots else label)
            self._slots[part] = found
            label = after_name if part == NAME else label
            if is_last:
                raise UnreadableError


def argument_spans(reading: Reading, syntax: Syntax, text: str, start: int) -> Iterator[list[Span]]:
    """Where the values stand in each call, finished or not. The reply that was read begins at `start` in the text."""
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
