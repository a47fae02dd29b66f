"""Records how faithfully an export writes each part of a preset."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from backends import Vocabulary
from playground.formats.writing import parts
from playground.preset.naming import part_name
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset, Steering

Fidelity = Literal["exact", "approximate", "left_out"]
_IDLE = "This format has no counterpart. With these settings it does nothing here either."
_OWN_WAY = "The other tool holds to bans and constraints in its own way."
_WORST_FIRST = ("left_out", "approximate", "exact")
_RULES = {*RULE_LISTS, *CONSTRAINTS, "script"}
_STEERING = {*Steering.model_fields, "schema_in_prompt", "max_thinking_tokens"}
_WHY_NOT = {
    "plugins": "A rule in Python runs only in this library.",
    "template_date": "The other tool gives the chat template today's date.",
    "overflow": "The other tool has its own way with a text that outgrows the context. Shorten it before it is sent.",
    "script": "A request cannot feed text or change its rules part of the way through.",
    "token_healing": "The prompt's last token is not taken back. End the prompt without a space.",
    "prefill_ids": "Give the start of the reply as text, in prefill.",
    "exact_ids": "The other tool cuts the prompt into tokens in its own way.",
    "plain_text": "The other tool reads a control token's name in these cells as that token.",
    "tools.format": "The server writes a call in its model's own format.",
    **dict.fromkeys(
        ["ban_strategy", "lookahead", "max_rewinds", "conditioning", "particles", "max_attempts"], _OWN_WAY
    ),
}


@dataclass(frozen=True)
class Mark:
    """How faithfully one rule or setting was exported. The note says what differs, or why it was left out."""

    rule: str  # its place in the preset, such as biases[2] or sampling.top_k
    fidelity: Fidelity
    note: str


@dataclass(frozen=True)
class MarkGroup:
    """The parts that were exported with the same fidelity, for the same reason."""

    fidelity: Fidelity
    count: int
    parts: str  # all of them, by their content: `ban "red", ban "blue"`
    note: str


@dataclass(frozen=True)
class Exported:
    """An exported file, with a name to save it under and a mark for each rule and each key that is set."""

    text: str
    filename: str
    marks: list[Mark]  # in the preset's order
    groups: list[MarkGroup]  # the marks for people to read, with what is lost first
    usage: str  # a sentence on where the text goes
    route: str  # for a request, the server's path to POST it to
    advice: str  # the report's first line, where a rule is lost or changed: how to keep everything


class ExportReport:
    """The preset that is being exported, and how faithfully each of its parts has been written.

    A part is named by its place, such as `biases[2]`, and is left out until a writer marks it. Marking one that the
    preset lacks does nothing, so a writer need not check first. A later mark replaces an earlier one.
    `preset` is what to write: the `given` one, less what another tool must not act on.
    """

    def __init__(
        self, preset: Preset, vocabulary: Vocabulary | None, model: str = "", options: Mapping[str, Any] | None = None
    ) -> None:
        self.model = model or preset.model
        self.load_options = dict(options or {})
        self.usage = self.route = ""
        self.given = preset
        self.preset, self._withheld = parts.for_other_tools(preset)
        self.vocabulary = vocabulary
        self.greedy = self.preset.sampling.temperature == 0
        self._marks: dict[str, Mark | None] = dict.fromkeys(parts.places(preset))

    def acts(self, rule: str) -> bool:
        """Whether the preset has this part, and it is to be written."""
        return rule in self._marks and rule not in self._withheld

    def all_exact(self) -> None:
        """Mark every part, for an export that holds the `given` preset whole."""
        self._marks = {rule: Mark(rule, "exact", "") for rule in self._marks}

    def exact(self, *rules: str) -> None:
        """Mark parts that mean the same in the other tool."""
        for rule in rules:
            self._mark(rule, "exact", "")

    def approximate(self, rule: str, note: str) -> None:
        """Mark a part that was written, with how its meaning differs."""
        self._mark(rule, "approximate", note)

    def left_out(self, rule: str, note: str) -> None:
        """Mark a part that was not written, with the reason."""
        self._mark(rule, "left_out", note)

    def leave_to_caller(self, rule: str) -> None:
        """Give no mark to a part that the other tool takes beside the file. `usage` must say so."""
        self._marks.pop(rule, None)

    def qualify(self, rule: str, note: str) -> None:
        """Add a difference to a part that has been written."""
        if (mark := self._marks.get(rule)) and mark.fidelity != "left_out" and note not in mark.note:
            self.approximate(rule, f"{mark.note} {note}".strip())

    def sampling(self, names: Mapping[str, str], differences: Mapping[str, str] | None = None) -> dict[str, Any]:
        """Our settings under the tool's names, off or not: a key left out would take the tool's own default."""
        for key in names:
            if differences and key in differences:
                self.approximate(f"sampling.{key}", differences[key])
            else:
                self.exact(f"sampling.{key}")
        return {name: getattr(self.preset.sampling, key) for key, name in names.items()}

    def seed(self) -> int | None:
        """The preset's seed, which this marks as approximate."""
        self.approximate("seed", "It makes runs repeat there too, but each tool rolls its own dice.")
        return self.preset.seed

    def marks(self) -> list[Mark]:
        """One for each part. A part that no writer has marked was not written."""
        return [mark or Mark(rule, "left_out", self._why_not(rule)) for rule, mark in self._marks.items()]

    def loses_rules(self) -> bool:
        """Whether a rule that acts here is not exact there, or a setting that steers the text is left out."""
        for mark in self.marks():
            key = re.split(r"[.\[]", mark.rule)[0]
            is_lost = mark.fidelity != "exact" if key in _RULES else mark.fidelity == "left_out" and key in _STEERING
            if is_lost and self.acts(mark.rule) and not parts.is_idle(self.preset, mark.rule):
                return True
        return False

    def groups(self) -> list[MarkGroup]:
        """The marks that share a fidelity and a note. What was left out comes first."""
        label = self.vocabulary.label if self.vocabulary is not None else lambda token: None
        names: dict[tuple[Fidelity, str], list[str]] = defaultdict(list)
        for mark in self.marks():
            names[mark.fidelity, mark.note].append(part_name(self.given, mark.rule, label))
        groups = [MarkGroup(fidelity, len(each), ", ".join(each), note) for (fidelity, note), each in names.items()]
        return sorted(groups, key=lambda group: _WORST_FIRST.index(group.fidelity))

    def _mark(self, rule: str, fidelity: Fidelity, note: str) -> None:
        if fidelity == "approximate" and parts.is_idle(self.preset, rule):
            fidelity, note = "exact", ""
        if self.acts(rule):
            self._marks[rule] = Mark(rule, fidelity, note)

    def _why_not(self, rule: str) -> str:
        usual = _IDLE if parts.is_idle(self.preset, rule) else "This format has no counterpart."
        return self._withheld.get(rule) or _WHY_NOT.get(rule.partition("[")[0], usual)


def json_text(data: Mapping[str, Any], *, keep_empty: bool = False) -> str:
    """Less the keys whose value is None or an empty list."""
    filled = {key: value for key, value in data.items() if keep_empty or value not in (None, [])}
    return json.dumps(filled, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
