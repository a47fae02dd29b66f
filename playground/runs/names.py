"""Calls a rule by its content, as in `ban "red"`, where a trace names it by its place, as in `bans[0]`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Literal

from playground.preset.naming import key_name, rule_name
from playground.preset.rules import Ban, Bias, NegativePrompt, Plugin
from playground.preset.schema import RULE_LISTS, Preset, Steering
from playground.runs.record import Record

_RULE = re.compile(rf"(?:script\[(\d{{1,9}})\]\.)?({'|'.join(RULE_LISTS)})\[(\d{{1,9}})\]")


class Names:
    """The plain names of one preset's stages. `label` gives a token's text by its id, or None if it is not known."""

    def __init__(self, preset: Preset, label: Callable[[int], str | None] = lambda token: None) -> None:
        self._preset, self._label = preset, label

    @classmethod
    def of(cls, result: Record) -> Callable[[int], Names]:
        """For each position in a run, the names under the preset that wrote it."""
        labels = cache(lambda: {token.id: token.text for step in result.steps for token in step.candidates})

        def label(token: int) -> str | None:
            return labels().get(token)

        earlier = [(stretch.until, cls(stretch.preset, label)) for stretch in result.earlier]
        latest = cls(result.preset, label)
        return lambda position: next((names for until, names in earlier if position < until), latest)

    def __call__(self, stage: str, entry: int | None = None) -> str:
        """`entry` is the step's script entry, which may have samplers of its own."""
        if (rule := self.rule(stage)) is not None:
            return "wildcard " * (self.ban_style(stage) == "wildcard") + rule_name(rule, self._label)
        if stage.startswith("rules["):
            return f"rule {stage.partition('.')[2]}"
        key = stage.rpartition(".")[2]
        name = key_name(key)
        parts: list[Steering] = [self._preset, *(() if entry is None else self._preset.script[entry : entry + 1])]
        own = [part.sampling for part in parts if key in part.sampling.model_fields_set]
        sign = "±" if key == "dynamic_temperature" else ""
        return f"{name} {sign}{getattr(own[-1], key):g}" if own and stage.startswith("sampling.") else name

    def rule(self, place: str) -> Bias | Ban | NegativePrompt | Plugin | None:
        """None for a place that is not in one of the preset's lists."""
        if not (found := _RULE.fullmatch(place)):
            return None
        try:
            part = self._preset if found[1] is None else self._preset.script[int(found[1])]
            rule: Bias | Ban | NegativePrompt | Plugin = getattr(part, found[2])[int(found[3])]
        except IndexError:
            return None
        return rule

    def ban_style(self, place: str) -> Literal["soft", "wildcard"] | None:
        """None for a plain hard ban, and for any other rule."""
        if not isinstance(rule := self.rule(place), Ban):
            return None
        return "soft" if rule.penalty else "wildcard" if rule.uses_wildcards else None

    def within(self, message: str) -> str:
        """A warning or an error, with each rule's place replaced by its name."""
        return _RULE.sub(lambda place: self(place[0]) if self.rule(place[0]) else place[0], message)
