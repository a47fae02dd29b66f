"""Reads the keywords of a schema's parts: checks their types, follows references, and keeps notes by place."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

from jsonschema import validators
from referencing.jsonschema import specification_with

from playground.errors import PresetError
from playground.preset.json_schemas import Schema, resolve, subschemas
from playground.steering.grammar import compiles
from playground.steering.json_schema.ecma import MAX_RANGES
from playground.steering.json_schema.patterns import parsed
from playground.steering.json_schema.validation import draft_of

_SCHEMA, _COUNT, _NUMBER = ((dict, bool), "a schema"), ((int, float), "a whole number"), ((int, float), "a number")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "enum", "prefixItems", "required"), ((list,), "a list")),
    **dict.fromkeys(("properties", "patternProperties"), ((dict,), "an object")),
    **dict.fromkeys(("$ref", "pattern", "format"), ((str,), "a string")),
    **dict.fromkeys(("additionalProperties", "additionalItems", "propertyNames"), _SCHEMA),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), _COUNT),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), ((int, float, bool), "a number")),
    "items": ((dict, bool, list), "a schema"),
    "type": ((str, list), "a name or a list of names"),
}
_MAX_WARNINGS = 10
_REACH = 8  # references and inner unions that are followed
_DRAFTS = validators.SPECIFICATIONS  # their own schemas, which a reference may point into


class Keywords:
    """Raises, naming `place`, for a pattern anywhere in the schema that cannot be used."""

    def __init__(self, place: str, root: Schema) -> None:
        self.root, self.place = root, place
        self._places = {id(node): where for where, node in subschemas(root)}
        self._notes: dict[tuple[int, str], str] = {}
        self._looked_up: dict[str, int] = {}
        dialect = draft_of(root).META_SCHEMA["$schema"]
        self.ignores_siblings = "/draft-0" in dialect  # of a `$ref`
        self.is_draft_4 = "/draft-04" in dialect
        self._draft = specification_with(dialect)
        self._resolvers: dict[int, Any] = {}  # by part, since one may have an id of its own
        self._resolver: Any = None
        for _, node in subschemas(root):
            if isinstance(node.get("pattern"), str):
                self.check_pattern(node, "pattern", node["pattern"])
            for pattern in keys if isinstance(keys := node.get("patternProperties"), dict) else ():
                self.check_pattern(node, "patternProperties", pattern)
        with suppress(AttributeError, TypeError, ValueError):  # a malformed part is refused where it is used
            self._resolver = _DRAFTS.resolver_with_root(self._draft.create_resource(root))
            self._find_resolvers(root, self._resolver)

    def get(self, node: Schema, keyword: str, default: Any = None) -> Any:
        """Raises for a value of the wrong type."""
        if keyword not in node:
            return default
        value, expected = node[keyword], _TYPES[keyword]
        if type(value) not in expected[0] or (expected is _COUNT and (value < 0 or value % 1)):
            self.refuse(node, keyword, f"must be {expected[1]}")
        if isinstance(value, float) and value - value:
            self.refuse(node, keyword, "must be finite")
        return int(value) if expected is _COUNT else value

    def all(self, nodes: tuple[Schema, ...], keyword: str) -> list[Any]:
        """From each part that has it."""
        return [self.get(node, keyword) for node in nodes if keyword in node]

    def target(self, node: Schema) -> object:
        """Of its `$ref`. Nothing is fetched."""
        reference = self.get(node, "$ref")
        resolver = self._resolvers.get(id(node), self._resolver)
        try:
            found = resolver.lookup(reference)
        except Exception:  # it fails in any way on a malformed schema
            if (target := resolve(reference, self.root)) is None:
                self.refuse(node, "$ref", f"points to {reference[:200]}, which is not in the schema")
            return target
        if isinstance(found.contents, dict) and id(found.contents) not in self._resolvers:
            with suppress(AttributeError, TypeError, ValueError):
                self._find_resolvers(found.contents, found.resolver)
        return found.contents

    def check_pattern(self, node: Schema, keyword: str, pattern: str) -> None:
        """Raises for one that cannot be used."""
        try:
            self._looked_up |= parsed(pattern).looked_up
        except ValueError as error:
            self.refuse(node, keyword, f"/{pattern[:100]}/ cannot be used as a JavaScript regex: {error}")
        if sum(self._looked_up.values()) > MAX_RANGES:
            self.refuse(node, keyword, f"takes the schema over the limit of {MAX_RANGES:,} ranges of characters")

    def name(self, node: Schema, keyword: str) -> str:
        """Such as `properties.age.minimum`."""
        return f"{self._places.get(id(node), '')}.{keyword}"[1:]

    def refuse(self, node: Schema, keyword: str, fault: str) -> NoReturn:
        """The fault goes on from the keyword's name."""
        raise PresetError(self.place, f"{self.name(node, keyword)} {fault}. Change that part, or leave it out.")

    def note(self, node: Schema, keyword: str, text: str) -> None:
        """Keeps a warning about a keyword."""
        self._notes[id(node), keyword] = f"{self.place}.{self.name(node, keyword)}: {text}"

    def warnings(self) -> list[str]:
        """In the schema's order."""
        order = {node: index for index, node in enumerate(self._places)}
        notes = [self._notes[key] for key in sorted(self._notes, key=lambda key: order.get(key[0], 0))]
        more = f"{self.place}: the grammar does not enforce {len(notes) - _MAX_WARNINGS:,} more keywords either."
        return notes[:_MAX_WARNINGS] + [more] * (len(notes) > _MAX_WARNINGS)

    def _find_resolvers(self, node: Schema, resolver: Any) -> None:
        waiting = [(self._draft.create_resource(node), resolver)]
        while waiting:
            resource, resolver = waiting.pop()
            self._resolvers[id(resource.contents)] = resolver
            inner = (each for each in resource.subresources() if isinstance(each.contents, dict))
            waiting += [(each, resolver.in_subresource(each)) for each in inner]


def tag_of(union: Schema, root: Schema) -> str | None:
    """The key that its `discriminator` names. It has to be written, though pydantic lists it as optional."""
    discriminator = union.get("discriminator")
    tag = discriminator.get("propertyName") if isinstance(discriminator, dict) else None
    if not isinstance(tag, str):
        return None
    listed = [member.get("properties") for member in _members(union, root, set())]
    return tag if any(isinstance(properties, dict) and tag in properties for properties in listed) else None


def is_exclusive(union: Schema, root: Schema) -> bool:
    """Whether the members' types or tags tell them apart. Only then can a grammar promise that just one fits.

    llguidance sees that itself only without references.
    """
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
