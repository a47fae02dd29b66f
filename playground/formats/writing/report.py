"""Finds the parts of a preset that act on its text, and records how faithfully an export writes each."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from backends import Vocabulary
from playground.formats.part_names import part_name
from playground.formats.sampler_groups import CUTS, DRY, PENALTIES, SWITCHES
from playground.formats.sampler_order import acting
from playground.formats.writing.result import Fidelity, Mark, MarkGroup
from playground.preset.sampling import Sampling
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset

# Those that act after the rules, beside the temperature. A new one is among them without being listed.
_SAMPLERS = Sampling.model_fields.keys() - {
    "temperature",
    "temperature_last",
    "penalty_window",
    "order",
    *(key for key, switch in SWITCHES.items() if key != switch),
    *PENALTIES,
    *DRY,
}
# Any other key that is set gets a mark, so a new one is reported as left out until a writer carries it.
_UNMARKED = {
    "particles",
    "max_attempts",
    "version",
    "name",
    "description",
    "model",
    "trace_top_k",
    "watch",
    "prompt_format",
    "max_rewinds",
}
_UNMARKED |= {"ban_strategy", "lookahead", "sampling", "script", *RULE_LISTS, *CONSTRAINTS}  # their parts are marked
_CHAT_ONLY = ("system", "history", "thinking", "template_variables", "template_date")
_WORST_FIRST = ("left_out", "approximate", "exact")
_WHY_NOT = {
    "plugins": "A rule in Python runs only in this library.",
    "template_date": "The other tool gives the chat template today's date.",
    "script": "A request cannot feed text or change its rules part of the way through.",
    "token_healing": "The prompt's last token is not taken back. End the prompt without a space.",
    "prefill_ids": "Give the start of the reply as text, in prefill.",
    "exact_ids": "The other tool cuts the prompt into tokens in its own way.",
}


class ExportReport:
    """The preset that is being exported, and how faithfully each of its parts has been written.

    A part is named by its place, such as `biases[2]`. Marking one that has no effect on the text does nothing, so a
    writer need not check first. A later mark replaces an earlier one.
    """

    def __init__(
        self, preset: Preset, vocabulary: Vocabulary | None, model: str = "", options: Mapping[str, Any] | None = None
    ) -> None:
        self.model = model or preset.model
        self.load_options = dict(options or {})
        self.usage = ""
        self.preset = preset
        self.vocabulary = vocabulary
        self.greedy = preset.sampling.temperature == 0
        self._marks: dict[str, Mark | None] = dict.fromkeys(self._acting())

    def acts(self, rule: str) -> bool:
        """Whether the preset has this part, and it has an effect on the text."""
        return rule in self._marks

    def exact(self, rule: str, note: str = "") -> None:
        """Mark a part that means the same in the other tool."""
        self._mark(rule, "exact", note)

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
        sampling = self.preset.sampling
        if self.greedy:  # elsewhere, these would draw even at temperature 0
            sampling = sampling.model_copy(update={"dynamic_temperature": 0.0, "adaptive_target": 0.0})
        return {name: getattr(sampling, key) for key, name in names.items()}

    def seed(self) -> int | None:
        """The preset's seed, which this marks as approximate."""
        self.approximate("seed", "It makes runs repeat there too, but each tool rolls its own dice.")
        return self.preset.seed

    def marks(self) -> list[Mark]:
        """One for each part that acts. A part that no exporter has marked was not written."""
        return [
            mark or Mark(rule, "left_out", _WHY_NOT.get(rule.partition("[")[0], "This format has no counterpart."))
            for rule, mark in self._marks.items()
        ]

    def groups(self) -> list[MarkGroup]:
        """The marks that share a fidelity and a note. What was left out comes first."""
        label = self.vocabulary.label if self.vocabulary is not None else lambda token: None
        names: dict[tuple[Fidelity, str], list[str]] = defaultdict(list)
        for mark in self.marks():
            names[mark.fidelity, mark.note].append(part_name(self.preset, mark.rule, label))
        groups = [MarkGroup(fidelity, len(each), ", ".join(each), note) for (fidelity, note), each in names.items()]
        return sorted(groups, key=lambda group: _WORST_FIRST.index(group.fidelity))

    def _mark(self, rule: str, fidelity: Fidelity, note: str) -> None:
        if rule in self._marks:
            self._marks[rule] = Mark(rule, fidelity, note)

    def _acting(self) -> Iterator[str]:
        preset = self.preset
        for key in RULE_LISTS:
            yield from (name for name, rule in preset.named(key) if getattr(rule, "scale", 0) != 1)
        yield from preset.constraints
        if preset.select and preset.select.enabled and preset.select.offsets:
            yield "select.offsets"
        if preset.json_schema is not None and "tools" in preset.constraints:
            yield "json_schema"
        yield from (name for name, _ in preset.named("script"))
        yield from (f"sampling.{key}" for key in Sampling.model_fields if self._samples_with(key))
        ends_in_space = (preset.prefill or (preset.prompt if preset.prompt_format == "raw" else "")).endswith(" ")
        conditions = {
            "max_tokens": True,
            "seed": preset.seed is not None and not self.greedy,
            "token_healing": ends_in_space if preset.token_healing == "auto" else preset.token_healing,
            "guidance_min_p": preset.guidance_min_p and preset.named("negative_prompts"),
            "schema_in_prompt": preset.schema_in_prompt and preset.json_schema is not None,
        } | dict.fromkeys(_CHAT_ONLY if preset.prompt_format == "raw" else (), False)
        for key, field in Preset.model_fields.items():
            if key not in _UNMARKED and conditions.get(key, getattr(preset, key) != field.default):
                yield key

    def _samples_with(self, key: str) -> bool:
        def is_set(*keys: str) -> bool:
            return any(getattr(self.preset.sampling, key) != Sampling.model_fields[key].default for key in keys)

        switch = SWITCHES.get(key, key)
        if not is_set(key) or (self.greedy and switch in (*_SAMPLERS, "temperature_last", "order")):
            return False
        if key == "order":
            return acting(self.preset.sampling) != acting(self.preset.sampling.model_copy(update={"order": []}))
        if key == "temperature_last":
            return is_set("temperature", "dynamic_temperature", "smoothing_factor") and is_set(*CUTS)
        if key == "penalty_window":
            return is_set(*PENALTIES, "dry_multiplier")
        return is_set(switch)


def same_names(*keys: str) -> dict[str, str]:
    """A table of names for `ExportReport.sampling`, for keys that the tool calls what we do."""
    return {key: key for key in keys}


def json_text(data: Mapping[str, Any], *, keep_empty: bool = False) -> str:
    """Less the keys whose value is None or an empty list."""
    filled = {key: value for key, value in data.items() if keep_empty or value not in (None, [])}
    return json.dumps(filled, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
