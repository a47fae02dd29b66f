"""Finds every part of a preset that an export must account for, and those that no other tool should be given.

The parts come from the schema, so a key that no writer knows is reported as left out.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from playground.formats.samplers import ADAPTIVE, CUTS, DRY, DYNAMIC, PENALTIES, SWITCHES, XTC, acting
from playground.preset.base import Part
from playground.preset.sampling import Sampling
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset

LABELS = ("version", "name", "description", "model", "trace_top_k", "watch")  # these have no bearing on the text
# The keys that the mark of a rule, a constraint or the history speaks for. Any other gets a mark of its own.
_COVERED = {
    "biases": {"text", "ids", "sequence", "bias", "shape", "exact", "times", "when"},
    "bans": {"text", "regex", "repeat", "match", "case_sensitive", "wildcards", "penalty", "group"},
    "negative_prompts": {"text", "scale", "mode", "model"},
    "plugins": {"name", "settings"},
    "select": {"options", "method", "domain", "end", "separator", "beams"},
    "tools": {"functions", "choice"},
    "history": {"role", "content", "name", "reasoning", "tool_calls", "tool_call_id"},
}
_CHAT_ONLY = ("system", "history", "skip_empty_prompt", "thinking", "template_variables", "template_date")
_DRAWING = (*DYNAMIC, *ADAPTIVE, *XTC, "typical_p")  # elsewhere these can pass over the best token at temperature 0
_OFF = "It is switched off."
_SELECT = "A select takes its best option whole, so the export is greedy and does without this."


def places(preset: Preset) -> Iterator[str]:
    """Each rule, and each key that is set, by a name such as `bans[2]`, `select.offsets` or `sampling.top_k`."""
    for key in RULE_LISTS:
        for index, rule in enumerate(getattr(preset, key)):
            yield f"{key}[{index}]"
            yield from (f"{key}[{index}].{own}" for own in _set_keys(rule, _COVERED[key]))
    for key in CONSTRAINTS:
        if (constraint := getattr(preset, key)) is not None:
            yield key
        if isinstance(constraint, Part) and key in preset.constraints:
            yield from (f"{key}.{own}" for own in _set_keys(constraint, _COVERED[key]))
    yield from (f"script[{index}]" for index in range(len(preset.script)))
    yield from (f"sampling.{key}" for key in _set_keys(preset.sampling))
    ending = preset.prefill or (preset.prompt if preset.prompt_format == "raw" else "")
    by_default = {"max_tokens", *["token_healing"] * ending.endswith(" ")}
    given = by_default | {*_set_keys(preset, {*LABELS, *RULE_LISTS, *CONSTRAINTS, "script", "sampling"})}
    yield from (key for key in Preset.model_fields if key in given)
    for index, turn in enumerate(preset.history):
        yield from (f"history[{index}].{own}" for own in _set_keys(turn, _COVERED["history"]))


def for_other_tools(preset: Preset) -> tuple[Preset, dict[str, str]]:
    """The preset less what does nothing here and might there, and by place the reason why each such part is gone."""
    reasons: dict[str, str] = {}
    for key in (*RULE_LISTS, "script"):
        for index, rule in enumerate(getattr(preset, key)):
            if not rule.enabled or getattr(rule, "scale", 0) == 1:
                reasons[f"{key}[{index}]"] = "At a scale of 1 it does nothing." if rule.enabled else _OFF
    reasons |= {key: _OFF for key in CONSTRAINTS if not getattr(getattr(preset, key), "enabled", True)}
    reset: dict[str, str] = {}
    if preset.prompt_format == "raw":
        reset |= dict.fromkeys(_CHAT_ONLY, "A raw prompt does not use it, here or there. Set prompt_format to chat.")
    if preset.json_schema is None and not preset.script:
        reset["schema_in_prompt"] = "There is no schema to show."
    sampling, why = preset.sampling, _SELECT
    if "select" in preset.constraints:
        reset |= dict.fromkeys(("stop", "ignore_eos"), _SELECT)
        sampling = Sampling(temperature=0)
    elif sampling.temperature == 0:
        why = "At temperature 0 it does nothing here, and another tool could still apply it."
        sampling = sampling.model_copy(update=_defaults(Sampling, _DRAWING))
    reasons |= {f"sampling.{key}": why for key, value in sampling if value != getattr(preset.sampling, key)}
    return preset.model_copy(update=_defaults(Preset, reset) | {"sampling": sampling}), reasons | reset


def is_idle(preset: Preset, place: str) -> bool:
    """Whether a sampler or the seed is set and changes nothing, so that it cannot differ in another tool."""
    sampling, key = preset.sampling, place.removeprefix("sampling.")
    if key == place:
        return place == "seed" and sampling.temperature == 0

    def is_set(*keys: str) -> bool:
        return any(getattr(sampling, key) != Sampling.model_fields[key].default for key in keys)

    if sampling.temperature == 0 and key not in ("temperature", "penalty_window", *PENALTIES, *DRY):
        return True
    if key == "order":
        return acting(sampling) == acting(sampling.model_copy(update={"order": []}))
    if key == "temperature_last":
        return not (is_set("temperature", "dynamic_temperature", "smoothing_factor") and is_set(*CUTS))
    return not is_set(*((*PENALTIES, "dry_multiplier") if key == "penalty_window" else [SWITCHES.get(key, key)]))


def _set_keys(part: Part, covered: Collection[str] = ()) -> list[str]:
    fields = type(part).model_fields
    others = (key for key in fields if key not in covered and key != "enabled")
    return [key for key in others if getattr(part, key) != fields[key].default]


def _defaults(kind: type[Part], keys: Collection[str]) -> dict[str, Any]:
    return {key: kind.model_fields[key].default for key in keys}
