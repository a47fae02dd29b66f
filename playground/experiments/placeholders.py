"""Takes out of a preset's data the `{{column}}`s that can never reach a run."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from playground.preset.base import Part
from playground.preset.cells import PLACEHOLDER, placeholders
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset
from playground.preset.stacking import split_path

Layer: TypeAlias = Preset | Mapping[str, Any]  # a preset has no placeholders
Change: TypeAlias = tuple[str, Any]  # a key's path, and its value

_MERGED = ("sampling", "lookahead")  # stacked key by key


def in_use(layers: Sequence[Layer], changes: Sequence[Change]) -> tuple[list[Layer], list[Change]]:
    """Layers and changes that run the same, without the placeholders that are overridden or switched off."""
    paths = [(split_path(path), value) for path, value in changes]
    kept_changes = []
    for at, (path, value) in enumerate(changes):
        own = paths[at][0]
        for later, new in paths[at + 1 :] if any(placeholders(value)) else ():
            if own[: len(later)] == later:
                value = None
            elif later[: len(own)] == own:
                value = _replaced(value, later[len(own) :], new)
        kept_changes.append((path, value))
    kept: list[Layer] = [
        layer if isinstance(layer, Preset) else _pruned(layer, layers[:at], layers[at + 1 :], paths)
        for at, layer in enumerate(layers)
    ]
    return kept, kept_changes


def _pruned(
    layer: Mapping[str, Any], below: Sequence[Layer], above: Sequence[Layer], paths: Sequence[tuple[list[str], Any]]
) -> dict[str, Any]:
    data = dict(layer)
    for top in map(_given, above):
        if any(key in top and _switch(top[key]) == "true" for key in CONSTRAINTS):
            data = {key: value for key, value in data.items() if key not in CONSTRAINTS}
        for key in (top.keys() & data.keys()) - {*RULE_LISTS, *CONSTRAINTS}:
            if key not in _MERGED:
                del data[key]
            elif isinstance(data[key], Mapping):
                data[key] = {name: value for name, value in data[key].items() if name not in _given(top[key])}
    for (key, *rest), value in paths:
        if not rest:
            data.pop(key, None)
        elif key in RULE_LISTS and key in data:  # an index counts the rules of the layers below too
            earlier = [_given(each).get(key, []) for each in below]
            if rest[0].isdecimal() and all(map(_has_known_length, earlier)):
                data[key] = _replaced(data[key], [str(int(rest[0]) - sum(map(len, earlier))), *rest[1:]], value)
        elif key in data:
            data[key] = _replaced(data[key], rest, value)
    for key in data.keys() - {path[0] for path, _ in paths}:  # a change may switch a rule on
        if key in CONSTRAINTS and _switch(data[key]) == "false" and any(placeholders(data[key])):
            del data[key]
        elif key in (*RULE_LISTS, "script") and isinstance(data[key], list):
            data[key] = [_idle(rule) if _switch(rule) == "false" else rule for rule in data[key]]
    return data


def _replaced(node: Any, path: Sequence[str], value: Any) -> Any:
    """With `value` at `path`, if a placeholder is there. It cannot just be left out, as its key may be required."""
    if not any(placeholders(node)):
        return node
    if not path or (isinstance(node, str) and list(path) == ["text"]):  # or a ban in its short form
        return value
    head, *rest = path
    if isinstance(node, Mapping) and head in node:
        return {**node, head: _replaced(node[head], rest, value)}
    if isinstance(node, list) and head.isdecimal() and (at := int(head)) < len(node) and _has_known_length(node[:at]):
        return [*node[:at], _replaced(node[at], rest, value), *node[at + 1 :]]
    return node


def _idle(rule: Mapping[str, Any]) -> dict[str, Any]:
    """A rule that is off stays in its list, since the others are named by their places."""
    texts = {key: rule[key] for key in ("text", "regex", "feed") if isinstance(rule.get(key), str)}
    return {**rule, **{key: PLACEHOLDER.sub("…", text) for key, text in texts.items()}}


def _given(part: Any) -> dict[str, Any]:
    """The keys that a part of a preset sets, checked or not."""
    if isinstance(part, Mapping):
        return {key: value for key, value in part.items() if value is not None}
    return {key: getattr(part, key) for key in part.model_fields_set} if isinstance(part, Part) else {}


def _switch(rule: Any) -> str:
    """`true` or `false`, unless a row decides."""
    return str(_given(rule).get("enabled", rule is not None)).lower()


def _has_known_length(items: Any) -> bool:
    """A placeholder in the place of an item may stand for a list of them."""
    return isinstance(items, list) and not any(isinstance(each, str) and PLACEHOLDER.fullmatch(each) for each in items)
