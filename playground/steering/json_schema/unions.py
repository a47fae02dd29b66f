"""`oneOf` demands that just one member fits. A grammar can promise that only where no value fits two."""

from __future__ import annotations

from collections.abc import Iterator

from playground.preset.json_schemas import Schema, resolve
from playground.steering.grammar import compiles

_REACH = 8  # references and inner unions that are followed


def tag_of(union: Schema, root: Schema) -> str | None:
    """The key that its `discriminator` names. It has to be written, though pydantic lists it as optional."""
    discriminator = union.get("discriminator")
    tag = discriminator.get("propertyName") if isinstance(discriminator, dict) else None
    if not isinstance(tag, str):
        return None
    listed = [member.get("properties") for member in _members(union, root, set())]
    return tag if any(isinstance(properties, dict) and tag in properties for properties in listed) else None


def is_exclusive(union: Schema, root: Schema) -> bool:
    """Whether the members' types or tags tell them apart. llguidance sees that itself only without references."""
    outlines = [_outline(member, root, with_keys=True) for member in _members(union, root, set())]
    shared = {key: union[key] for key in ("type", "required") if key in union}
    if tag := tag_of(union, root):
        outlines = [each | {"required": [tag, *_required(each)]} for each in outlines]
    return compiles(shared | {"oneOf": outlines})


def _members(union: Schema, root: Schema, seen: set[int]) -> Iterator[Schema]:
    """With references followed, and a member that is only a union replaced by its own."""
    members = union.get("oneOf") or union.get("anyOf")
    for member in (_followed(each, root) for each in members) if isinstance(members, list) else ():
        is_union = "type" not in member and ("oneOf" in member or "anyOf" in member)
        if is_union and id(member) not in seen and len(seen) < _REACH:
            seen.add(id(member))
            yield from _members(member, root, seen)
        else:
            yield member


def _required(node: Schema) -> list[object]:
    return required if isinstance(required := node.get("required"), list) else []


def _followed(node: object, root: Schema) -> Schema:
    for _ in range(_REACH):
        node = resolve(node["$ref"], root) if isinstance(node, dict) and "$ref" in node else node
    return node if isinstance(node, dict) else {}


def _outline(node: Schema, root: Schema, *, with_keys: bool) -> Schema:
    """A schema without references that allows all that `node` does."""
    outline: Schema = {key: node[key] for key in ("type", "const", "enum", "required") if key in node}
    if with_keys and isinstance(properties := node.get("properties"), dict):
        outline["properties"] = {
            key: _outline(_followed(value, root), root, with_keys=False) for key, value in properties.items()
        }
        if node.get("additionalProperties") is False and "patternProperties" not in node:
            outline["additionalProperties"] = False
    return outline
