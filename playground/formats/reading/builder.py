"""Collects what a reader finds in another tool's file into a preset and its notes."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import regex
from pydantic import ValidationError

from playground.errors import PresetError
from playground.formats.reading.values import Unreadable
from playground.preset.base import explain
from playground.preset.imported import Imported, Kind, Note
from playground.preset.limits import check_rule_count
from playground.preset.rules import Ban, Bias
from playground.preset.sampling import Sampling
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset

_Row = TypeVar("_Row")
_Value = TypeVar("_Value")
_KINDS: tuple[Kind, ...] = ("carried", "changed", "left_out")
_COMBINED = {"tools": {"json_schema"}, "json_schema": {"tools"}}  # the constraints that can go together
_FOREIGN_IDS = (
    "Token ids belong to the tokenizer they were made with, which the file does not name. "
    "On another model they mean other words."
)


class PresetBuilder:
    """Builds a preset from another tool's settings, with a note on what became of each.

    A reader takes the file's keys out of `unread` and puts ours in. A value that cannot be used is noted and skipped.
    """

    def __init__(self, source: dict[str, Any] | None = None, ids_note: str = _FOREIGN_IDS) -> None:
        self.source = source or {}
        self.unread = dict(self.source)
        self.keys: dict[str, Any] = {}
        self.sampling: dict[str, Any] = {}
        self.ids_note = ids_note
        self._off: set[str] = set()
        self._origins: dict[str, str] = {}  # our key to the file's
        self._notes: dict[Note, None] = {}
        self._skipped: dict[str, list[str]] = defaultdict(list)  # places, by the cause

    def take(self, key: str, read: Callable[[Any], _Value]) -> _Value | None:
        """The value of one of the file's keys. None if it is absent or empty, or unreadable, which is noted."""
        value = self.unread.pop(key, None)
        if value not in (None, "", [], {}):
            with self.attempt(key):
                return read(value)
        return None

    def drop(self, *keys: str) -> None:
        """Say nothing of these keys of the file."""
        for key in keys:
            self.unread.pop(key, None)

    def put(self, key: str, value: object, origin: str = "") -> None:
        """Set a key of the preset or of its sampling, unless the value is None. The first constraint wins."""
        if value is None:
            return
        origin = origin or key
        rivals = (self.keys.keys() & CONSTRAINTS) - _COMBINED.get(key, set()) if key in CONSTRAINTS else set()
        if rivals:
            if self.keys.get(key) != value:  # front ends send one grammar under several names
                self.outranked(origin, self._origins[min(rivals)])
            return
        with self.attempt(origin):
            if key in Sampling.model_fields:
                self.sampling[key] = getattr(Sampling.model_validate({key: value}), key)
            else:
                self.keys[key] = getattr(Preset.from_dict({key: value}), key)
            self._origins[key] = origin

    def outranked(self, origin: str, winner: str) -> None:
        """Note that the constraint under the file's key `origin` gives way to that under `winner`."""
        self.left_out(f"{origin}: {winner} takes precedence over it.")

    def put_system(self, text: str | None, origin: str) -> None:
        """Set the system message, unless it is blank, and make the preset a chat."""
        if text and text.strip():
            self.put("system", text, origin)
            self.put("prompt_format", "chat")

    def state_off(self, *keys: str) -> None:
        """Record that the file has these keys at our defaults, unless they are put. Stacking then applies them too."""
        self._off.update(keys)

    def turn_off(self, *keys: str) -> bool:
        """Remove sampling keys, and tell whether any was there."""
        self.state_off(*(key for key in keys if key in self.sampling))
        return bool([self.sampling.pop(key) for key in keys if key in self.sampling])

    def bias(self, **rule: Any) -> None:
        """Add a rule with these fields of `Bias`."""
        self.keys.setdefault("biases", []).append(Bias(**rule))

    def token_bias(self, target: str | Sequence[int], bias: float) -> None:
        """The nearest rule to one that biases each of these ids, or each of a text's tokens. 0 makes no rule."""
        if bias and isinstance(target, str):
            self.bias(text=target, exact=True, shape="flat", bias=bias)
            self.changed(
                "Biases on text: the other tool moves each of a text's tokens wherever it occurs. Here a token is "
                "moved once those before it are written, which is the same for one token and narrower for more."
            )
        elif bias:
            self.bias(ids=list(target), bias=bias)

    def ban(self, text: str, **rule: Any) -> None:
        """Add a phrase ban, or a regex ban if the text depends on its kind of white space."""
        if text.isspace() or "\n" in text or "\t" in text:  # to a phrase ban, all white space is alike
            pattern = regex.escape(text, literal_spaces=True).replace("\\\n", r"\n").replace("\\\t", r"\t")
            self.ban_pattern(f"(?i){pattern}" if text.lower() != text.upper() else pattern, rule.get("penalty"))
        else:
            self.keys.setdefault("bans", []).append(Ban(text=text, **rule))

    def ban_pattern(self, pattern: str, penalty: float | None = None) -> None:
        """Add a regex ban, which is hard unless it has a penalty."""
        self.keys.setdefault("bans", []).append(Ban(regex=pattern, penalty=penalty))

    def ban_ids(self, ids: list[int] | None) -> None:
        """Forbid these tokens, if there are any, with a bias of -inf."""
        if ids:
            self.bias(ids=ids, bias=-math.inf)

    def each(self, place: str, rows: Iterable[_Row] | None, read: Callable[[_Row], _Value]) -> list[_Value]:
        """What `read` makes of each row. Those that cannot be used are noted."""
        rows, found = list(rows or ()), []
        check_rule_count(len(rows))
        for count, row in enumerate(rows, 1):
            with self.attempt(f"{place} {count}"):
                found.append(read(row))
        return found

    @contextmanager
    def attempt(self, place: str) -> Iterator[None]:
        """What cannot be read inside this is noted and skipped."""
        try:
            yield
        except Unreadable as error:
            self._skipped[str(error)].append(place)
        except (ValidationError, PresetError) as error:
            _, message = (explain(error) if isinstance(error, ValidationError) else error).problems[0]
            self._skipped[message.partition(", not ")[0].rstrip(".")].append(place)  # the rest quotes the value

    def changed(self, text: str) -> None:
        """Note, once, that something means a different thing here."""
        self._notes[Note("changed", text)] = None

    def left_out(self, text: str) -> None:
        """Note, once, that something was not imported."""
        self._notes[Note("left_out", text)] = None

    def finish(self, title: str) -> Imported:
        """The preset and its notes, sorted by kind. `title` names the format for the user."""
        if any(rule.text is None for rule in self.keys.get("biases", ())):
            self.changed(self.ids_note)
        for cause, places in self._skipped.items():
            self.left_out(f"{_in_ranges(places)}: {cause}.")
        carried = []
        for key, value in (self.keys | self.sampling).items():
            origin = self._origins.get(key, key)
            name = key if origin == key else f"{origin} as {key}"
            carried.append(Note("carried", f"{name} ({len(value):,})" if key in RULE_LISTS else name))
        notes = sorted([*carried, *self._notes], key=lambda note: _KINDS.index(note.kind))
        return Imported(self._preset(), title, notes)

    def _preset(self) -> Preset:
        sampling = {key: field.default for key, field in Sampling.model_fields.items() if key in self._off}
        preset = Preset(**self.keys, **({"sampling": sampling | self.sampling} if sampling or self.sampling else {}))
        off = (self._off & Preset.model_fields.keys()) - self.keys.keys()
        return preset.model_copy(update={key: getattr(preset, key) for key in off})  # validation would drop a None


def _in_ranges(places: list[str]) -> str:
    """All of them, with neighbours together: `row 2, row 5 to 90, top_k`."""
    runs: list[list[str]] = []
    following = ""
    for place in places:
        kind, _, number = place.rpartition(" ")
        if place == following:
            runs[-1][1:] = [number]
        else:
            runs.append([place])
        following = f"{kind} {int(number) + 1}" if kind and number.isdecimal() else ""
    return ", ".join(map(" to ".join, runs))
