"""Names a preset's settings and rules by their content, for the reports of an import and an export."""

from __future__ import annotations

from operator import attrgetter

from playground.preset.naming import Label, key_name, quote, rule_name
from playground.preset.rules import Select, Tools
from playground.preset.schema import RULE_LISTS, Preset

_NAMES = {"system": "system message", "history": "earlier turns", "stop": "stop strings", "order": "sampler order"}
_NAMES |= {"prompt_format": "prompt format", "ignore_eos": "ignore EOS", "dry_breakers": "DRY breakers"}
_NAMES |= {"select.offsets": "the select's offsets", "add_bos": "add BOS"}
_NAMES |= {"select.list_in_prompt": "the options in the prompt", "tools.format": "format of calls"}
_NAMES |= {"tools.parallel": "parallel calls"}
_CHOICES = ("prompt_format", "token_healing", "ban_strategy", "conditioning", "tools.format")


def part_name(preset: Preset, place: str, label: Label = lambda token: None) -> str:
    """What is at a place such as `bans[2]`, `script[0]` or `sampling.top_k`."""
    owner, _, own_key = place.partition("].")
    key, _, index = owner.removesuffix("]").partition("[")
    if own_key:
        return f"{key_name(own_key)} of {part_name(preset, f'{owner}]', label)}"
    if key == "history" and index:
        return f"turn {int(index) + 1}"
    if key in RULE_LISTS:
        return rule_name(getattr(preset, key)[int(index)], label)
    if key == "script":
        entry = preset.script[int(index)]
        return f"script entry {quote(entry.name or entry.feed) if entry.name or entry.feed else int(index) + 1}"
    value = setting_value(preset, place)
    return setting_name(place) if value in ("on", "") else f"{setting_name(place)} {value}"


def setting_name(place: str) -> str:
    """In words, without its value."""
    key = place.removeprefix("sampling.")
    return _NAMES.get(key) or key_name(key).replace("dry ", "DRY ").replace("xtc ", "XTC ")


def setting_value(preset: Preset, place: str) -> str:
    """On one short line. Nothing for a value that has no short form, such as a schema."""
    value = attrgetter(place)(preset)
    if isinstance(value, bool):
        return "on" if value else "off"
    if value in (None, "", []) or (value == {} and place == "template_variables"):
        return "none"
    if isinstance(value, int | float):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if isinstance(value, str):
        return value if place in _CHOICES else quote(value, 60)
    if isinstance(value, Select | Tools):
        value = value.options if isinstance(value, Select) else list(value.definitions)
    elif place == "template_variables":
        value = list(value)
    if not isinstance(value, list):
        return ""
    return ", ".join(map(quote, value)) if isinstance(value[0], str) else f"({len(value):,})"
