"""Makes one preset out of several, or out of a preset and some changes."""

from __future__ import annotations

import re
from typing import Annotated, Any, TypeVar, get_args, get_origin

from playground.errors import PresetError
from playground.preset.base import Part
from playground.preset.limits import MAX_DEPTH
from playground.preset.rules import Ban, NegativePrompt
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset, Steering

_Steering = TypeVar("_Steering", bound=Steering)
_LONGEST_PATH = 1000  # characters


def stack(*presets: Preset) -> Preset:
    """Rule lists join, and a setting that a later preset gives wins. So does its constraint."""
    stacked = Preset()
    for preset in presets:
        stacked = overlay(stacked, preset)
    return stacked.replace()  # checks the limits on the whole


def overlay(base: _Steering, top: Steering) -> _Steering:
    """`base` with the keys that `top` sets, as in `stack`, but without checking the limits."""
    changes: dict[str, Any] = dict.fromkeys(CONSTRAINTS) if top.constraints else {}
    for key in top.model_fields_set & type(base).model_fields.keys():
        old, new = getattr(base, key), getattr(top, key)
        if key in RULE_LISTS:
            changes[key] = old + new
        elif key in CONSTRAINTS:
            if top.constraints or old is None:
                changes[key] = new
        elif isinstance(new, Part):
            changes[key] = old.model_copy(update={name: getattr(new, name) for name in new.model_fields_set})
        else:
            changes[key] = new
    return base.model_copy(update=changes)


def split_path(path: str) -> list[str]:
    """`biases.0.bias` or `biases[0].bias`, as its parts."""
    parts = re.findall(r"[^.\[\]\s]+", path)
    if not 0 < len(parts) <= MAX_DEPTH or len(path) > _LONGEST_PATH:
        raise PresetError("", f"{path[:60]!r} is not a key. Write one such as sampling.top_k or biases.0.bias.")
    return parts


def takes_text(path: str, value: str) -> bool:
    """Whether the schema wants text at `path`. A rule with a short form does, unless `value` is a group of keys."""

    def choices(kind: Any) -> list[Any]:
        if get_origin(kind) is Annotated:
            return choices(get_args(kind)[0])
        return [each for inner in get_args(kind) for each in choices(inner)] if type(None) in get_args(kind) else [kind]

    kinds: list[Any] = [Preset]
    for part in split_path(path):
        items = [get_args(kind)[0] for kind in kinds if get_origin(kind) is list and part.isdecimal()]
        fields = [kind.model_fields[part].annotation for kind in kinds if part in getattr(kind, "model_fields", ())]
        kinds = [each for kind in items + fields for each in choices(kind)]
    return str in kinds or (kinds in ([Ban], [NegativePrompt]) and not re.match(r"\{[^{}]*:", value))


def assign(data: Any, path: str, value: object) -> Any:
    """A copy of a preset's data with `value` at `path`. The index after a list's last one adds to the list."""

    def put(node: Any, parts: list[str]) -> Any:
        if not parts:
            return value
        head, *rest = parts
        if isinstance(node, list) or (node is None and head.isdecimal()):
            items = node or []
            if not head.isdecimal() or int(head) > len(items):
                raise PresetError(path, f"that list has {len(items)} items, counted from 0, and no item {head}.")
            at = int(head)
            return [*items[:at], put(items[at] if at < len(items) else None, rest), *items[at + 1 :]]
        if isinstance(node, str):  # a ban in its short form
            node = {"text": node}
        if not isinstance(node, dict | None):
            raise PresetError(path, f"{node!r} has no key {head!r}. Shorten the path.")
        return {**(node or {}), head: put((node or {}).get(head), rest)}

    return put(data, split_path(path))
