"""Adds an imported preset to the user's own, and says beforehand what that will change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from playground.preset.base import Rule
from playground.preset.naming import Label, part_name, rule_name, setting_name, setting_value
from playground.preset.rules import Ban, Bias
from playground.preset.sampling import Sampling
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset
from playground.preset.stacking import stack
from playground.steering.words import ban_form

_RULES_LISTED = 60
_TITLES = ("name", "description")
_NOT_SETTINGS = {"version", "model", "sampling", *_TITLES, *RULE_LISTS, *CONSTRAINTS}


@dataclass(frozen=True)
class Addition:
    """The preset with another added, and the difference in words."""

    preset: Preset
    rules: list[str]  # the first few dozen new ones, by their content
    rule_count: int
    settings: list[tuple[str, str, str]]  # each one that changes: its name, and its value before and after
    notes: list[str]


def add(own: Preset, added: Preset, label: Label = lambda token: None) -> Addition:
    """As `stack`, but the preset keeps its title, and a rule that it has already is not added again."""
    lists: dict[str, list[Any]] = {}
    new, known = [], []
    for key in RULE_LISTS:
        rules = lists[key] = list(getattr(own, key))
        places = {_identity(rule): at for at, rule in sorted(enumerate(rules), key=lambda each: each[1].enabled)}
        for rule in getattr(added, key):
            at = places.get(identity := _identity(rule))
            if at is None:
                if isinstance(rule, Ban) and not rule.penalty:  # other rules that a file repeats add up
                    places[identity] = len(rules)
                rules.append(rule)
                new.append(rule)
            elif rule.enabled and not rules[at].enabled:
                rules[at] = rules[at].model_copy(update={"enabled": True})
                new.append(rule)
            elif at < len(getattr(own, key)):
                known.append(rule)
    kept = {key: getattr(own, key) for key in _TITLES}
    preset = stack(own.model_copy(update={key: [] for key in lists}), added.model_copy(update=lists | kept))
    notes = [f"You have these already: {', '.join(rule_name(rule, label) for rule in known)}."] * bool(known)
    texts = {rule.text for _, rule in own.named("biases")} - {None}
    if summed := [rule_name(rule, label) for rule in new if isinstance(rule, Bias) and rule.text in texts]:
        notes.append(f"These add to a bias that you have on the same text: {', '.join(summed)}.")
    names = [_full_name(rule, label) for rule in new[:_RULES_LISTED]]
    return Addition(preset, names, len(new), _changed_settings(own, preset), notes)


def stated_data(preset: Preset) -> dict[str, Any]:
    """As `to_dict`, with the keys that were given at their defaults too, because adding the preset applies those."""
    data = preset.to_dict()
    given = preset.model_dump(mode="json", exclude_unset=True, exclude={*RULE_LISTS, *CONSTRAINTS, "script", "history"})
    return data | given


def from_stated_data(data: dict[str, Any]) -> Preset:
    """The reverse of `stated_data`. Validation alone would take `seed: null` as a key left out."""
    unset: dict[str, None] = {key: None for key in ("seed", "max_thinking_tokens") if key in data and data[key] is None}
    return Preset.from_dict(data).model_copy(update=unset)


def _identity(rule: Rule) -> object:
    """Equal for two rules that act alike, such as bans on `Delve` and on `delve`."""
    if not isinstance(rule, Ban):
        return rule.model_dump_json(exclude={"enabled"})
    text = rule.text and ban_form(rule.text, cased=rule.case_sensitive)
    return text, rule.regex, rule.repeat, rule.match, rule.case_sensitive, rule.wildcards, rule.penalty


def _full_name(rule: Any, label: Label) -> str:
    inside = isinstance(rule, Ban) and rule.match == "substring"
    return rule_name(rule, label, longest=80) + ", inside words too" * inside + " (off)" * (not rule.enabled)


def _changed_settings(before: Preset, after: Preset) -> list[tuple[str, str, str]]:
    places = [
        key for key in Preset.model_fields if key not in _NOT_SETTINGS and getattr(before, key) != getattr(after, key)
    ]
    places += [
        f"sampling.{key}"
        for key in Sampling.model_fields
        if getattr(before.sampling, key) != getattr(after.sampling, key)
    ]
    changes = [
        (setting_name(place), setting_value(before, place), setting_value(after, place) or "changed")
        for place in places
    ]
    if any(getattr(before, key) != getattr(after, key) for key in (*before.constraints, *after.constraints)):
        old, new = (part_name(each, each.constraints[0]) if each.constraints else "none" for each in (before, after))
        changes.insert(0, ("constraint", old, new))
    return changes
