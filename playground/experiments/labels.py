"""Labels, and whether an answer agrees with them. A label matches however a person or a spreadsheet spelled it."""

from __future__ import annotations

import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from playground.errors import PlaygroundError, PresetError
from playground.preset.cells import as_text
from playground.preset.limits import check_data
from playground.steering.json_values import path_text

MAX_FIELDS = 200
# `010` is a code and no number. `1,5` has a decimal comma, while `1,500` could mean either of two numbers.
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9]\d*)(?:\.\d*|,(?!\d{3}\Z)\d+)?|\.\d+)(?:e[-+]?\d{1,3})?", re.ASCII)
_TRUTHS = {"true": True, "yes": True, Decimal(1): True, "false": False, "no": False, Decimal(0): False}
_NOTHING = ("", "null")


@dataclass(frozen=True)
class Verdict:
    """One labelled field of one run."""

    label: Any
    value: Any = None  # None if the reply has no such field
    correct: bool | None = None  # None until it is judged


@dataclass(frozen=True)
class Judgement:
    """How one answer compares with its row's labels."""

    correct: bool | None  # None if the row has no label
    fields: dict[str, Verdict]
    warnings: list[str]


@dataclass(frozen=True)
class Labels:
    """The columns that hold the right answers."""

    column: str | None
    fields: dict[str, str]  # the column for each path

    @classmethod
    def of(cls, column: str | None, fields: Mapping[str, str] | Sequence[str]) -> Labels:
        """A field is a path, whose column has the same name, or `PATH=COLUMN`."""
        if not isinstance(fields, Mapping):
            written = [text.partition("=") for text in ([fields] if isinstance(fields, str) else fields)]
            fields = {path.strip(): (own if equals else path).strip() for path, equals, own in written}
        if not all(isinstance(text, str) and text for pair in fields.items() for text in pair):
            raise PresetError("fields", "a path or a column is blank. Write PATH or PATH=COLUMN, as in order.id=id.")
        if len(fields) > MAX_FIELDS:
            raise PresetError("fields", f"{len(fields):,} are over the limit of {MAX_FIELDS}. Leave some out.")
        return cls(column or None, dict(fields))

    def __bool__(self) -> bool:
        return bool(self.column or self.fields)

    def read(self, cells: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
        """A row's label, or None if that is empty, and its label for each field."""
        label = _known(cells[self.column]) if self.column else None
        text = None if label is None else as_text(label).strip()
        return text or None, {path: _known(cells[column]) for path, column in self.fields.items()}


def judge(
    label: str | None, fields: Mapping[str, Any], answer: str, parsed: Any, options: Collection[str] = ()
) -> Judgement:
    """`parsed` is the answer's JSON value, if it has one. `options` are all that the answer could be, if they are few.

    A label that is a JSON object labels each field in it.
    """
    marks, warnings = [], []
    structure = json_container(label) if label and (parsed is not None or not options) else None
    if isinstance(structure, dict) and structure:
        fields = dict(_leaves(structure)) | dict(fields)
    elif structure is not None:
        marks.append(parsed is not None and same_value(structure, parsed))
    elif label is not None:
        meant = meant_by(label, options or [answer])
        marks.append(meant == answer or (not options and isinstance(parsed, str | bool) and same_value(label, parsed)))
        if options and meant is None:
            warnings.append(f"label: {label[:60]!r} is none of the options, so the answer counts as wrong.")
    values = dict(nodes(parsed)) if fields else {}
    folded = {path.casefold(): value for path, value in values.items()}
    verdicts = {}
    for path, wanted in fields.items():
        value = values.get(path, folded.get(path.casefold()))
        verdicts[path] = Verdict(wanted, value, parsed is not None and same_value(wanted, value))
        if type(value) in (int, float) and isinstance(key := spelling_key(wanted), str) and key not in _NOTHING:
            warnings.append(
                f"fields: {path} is a number and its label is not, so it counts as wrong. "
                "Write the label as in 1234.5, or leave it empty."
            )
    if fields and parsed is None:
        warnings.append("fields: the reply is not finished, valid JSON, so all its fields count as wrong.")
    marks += [bool(verdict.correct) for verdict in verdicts.values()]
    return Judgement(all(marks) if marks else None, verdicts, warnings)


def meant_by(label: str, texts: Collection[str]) -> str | None:
    """The text that a label stands for. The closest spelling wins, so `1.10` and `1.1` can both be options."""
    for form in (str.strip, _folded, spelling_key):
        wanted = form(label)
        if (found := next((text for text in texts if form(text) == wanted), None)) is not None:
            return found
    return None


def same_value(label: Any, value: Any) -> bool:
    """Whether a label, which from CSV is always text, stands for a JSON value. An empty one stands for no value."""
    if isinstance(label, str) and isinstance(value, list | dict):
        if spelling_key(label) in _NOTHING:
            return not value
        label = json_container(label) if label.lstrip().startswith(("[", "{")) else label
    if isinstance(value, dict):
        keys = value.keys() | label.keys() if isinstance(label, dict) else None
        return not (label or value) if keys is None else all(same_value(label.get(k), value.get(k)) for k in keys)
    if isinstance(value, list):
        if not isinstance(label, list | tuple):
            return label is None and not value
        return len(label) == len(value) and all(map(same_value, label, value))
    if isinstance(label, list | tuple | dict):
        return False
    if isinstance(value, bool):
        return _TRUTHS.get(spelling_key(label)) is value
    if value is None:
        return spelling_key(label) in _NOTHING
    return spelling_key("" if label is None else label) == spelling_key(value)


def json_container(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or list that a text spells, if it spells one."""
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError, PlaygroundError):
            value: dict[str, Any] | list[Any] = json.loads(text)
            check_data(value)
            return value
    return None


def nodes(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A JSON value and all that is inside it, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from nodes(item, _below(path, key))


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """A list is one leaf, so that an item too many makes it wrong."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, _below(path, key))
    else:
        yield path, value


def _below(path: str, key: str | int) -> str:
    """Spelled as in a result's `fields`."""
    part = path_text([key])
    return f"{path}.{part}" if path and not part.startswith("[") else path + part


def _known(cell: Any) -> Any:
    """pandas has NaN for an empty cell."""
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def _folded(text: str) -> str:
    return text.strip().casefold()


def spelling_key(value: Any) -> str | Decimal:
    """Equal for two spellings of one text or number."""
    text = _folded(unicodedata.normalize("NFKC", as_text(value)))
    plain = text.replace("−", "-")
    return Decimal(plain.replace(",", ".")) if _NUMBER.fullmatch(plain) else text
