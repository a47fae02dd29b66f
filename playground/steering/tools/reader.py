"""Reads a reply that follows a tool grammar, finished or not: its calls, its prose, and what each character is."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from playground.steering.tools.formats import Format

Label = Literal["pre-function", "function", "pre-parameter", "parameter-name", "parameter-value"]

_CONTENT: tuple[Label, ...] = ("function", "parameter-name", "parameter-value")
_NAME = re.compile(r"[\w.-]*")
_JSON_PIECE = re.compile(r'"(?:[^"\\]|\\.?)*"?|[^"]', re.DOTALL)


@dataclass(frozen=True)
class ToolCall:
    """A finished call, with its arguments parsed."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reading:
    """What a reply holds so far."""

    labels: list[Label]  # one for each character
    calls: list[ToolCall]  # the finished ones
    prose: str

    def label(self, start: int) -> Label:
        """Of the token that wrote the characters from `start` on. Names and values outrank the signs around them."""
        written = self.labels[start:] or self.labels[-1:] or ["pre-function"]
        return next((label for label in written if label in _CONTENT), written[0])


def read_reply(text: str, form: Format, names: Collection[str], *, opened: bool) -> Reading:
    """`names` are the functions on offer. `opened` says that the first call's opening came before `text`."""
    skipped = len(form.opening) if opened else 0
    text = form.opening[:skipped] + text
    labels: list[Label] = []
    calls: list[ToolCall] = []
    prose = ""
    while len(labels) < len(text):
        at = len(labels)
        if form.prose and text.startswith(form.opening + form.prose, at):
            at += len(form.opening + form.prose)
        found = text.find(form.opening, at) if form.trigger else 0 if not at and text.startswith(form.opening) else -1
        if not calls:
            prose += text[at : found if found >= 0 else None]
        if found < 0:
            labels += ["pre-function"] * (len(text) - len(labels))
            break
        name = _NAME.match(text, found + len(form.opening))
        assert name is not None
        unfinished = name.end() == len(text) and any(known.startswith(name[0]) for known in names)
        if name[0] not in names and not unfinished:  # the recipient of prose, as it is being written
            labels += ["pre-function"] * (len(text) - len(labels))
            break
        start = min(len(text), name.end() + len(form.middle))
        labels += ["pre-function"] * (name.start() - len(labels))
        labels += ["function"] * len(name[0])
        labels += ["pre-parameter"] * (start - name.end())
        if _label_arguments(text, labels):
            calls.append(ToolCall(name[0], json.loads(text[start : len(labels)], strict=False)))
    return Reading(labels[skipped:], calls, prose.removesuffix(form.ending))


def _label_arguments(text: str, labels: list[Label]) -> bool:
    """Labels the JSON object that begins where `labels` ends. True if the text holds all of it."""
    depth, in_value = 0, False
    for piece in _JSON_PIECE.findall(text, len(labels)):
        label: Label = "pre-parameter"
        if depth > 1 or (in_value and piece not in ",}" and not piece.isspace()):
            label = "parameter-value"
        elif piece in ":,":
            in_value = piece == ":"
        if label == "pre-parameter" and piece[0] == '"':
            closed = len(piece) > 1 and piece[-1] == '"'
            labels.append(label)
            labels += ["parameter-name"] * (len(piece) - 1 - closed)
            labels += [label] * closed
        else:
            labels += [label] * len(piece)
        depth += (piece in "{[") - (piece in "}]")
        if piece == "}" and not depth:
            return True
    return False
