"""JSON Schemas in a preset: their parts, and those that come from a pydantic class."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, JsonValue, PydanticUserError, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

Schema = dict[str, Any]

_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")  # they describe the same value as their holder
_INNER = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_OTHER_KEYS = {"additionalProperties", "unevaluatedProperties", "patternProperties"}
_DECIMAL = r"^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_NAIVE_TIME = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_KEY_PATTERNS = {"integer": r"^-?\d+$", "number": _DECIMAL, "boolean": "^(true|false)$"}


class ModelSchema(dict[str, Any]):
    """The JSON Schema of a pydantic class. A saved preset keeps the schema, and not the class."""

    adapter: TypeAdapter[Any]


def _read_class(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, ModelSchema):
        return value
    if isinstance(value, BaseModel):
        raise ValueError(f"this is an instance. Give its class, {type(value).__name__}.")
    if not isinstance(value, type | TypeAdapter):
        return validate(value)
    try:
        adapter = value if isinstance(value, TypeAdapter) else TypeAdapter(value)
        schema = ModelSchema(closed(validate(adapter.json_schema(schema_generator=_ClassSchema))))
    except PydanticUserError as error:
        raise ValueError(f"pydantic cannot describe this class as JSON. {error.message.splitlines()[0]}") from None
    schema.adapter = adapter
    return schema


SchemaOrClass = Annotated[dict[str, JsonValue], WrapValidator(_read_class)]


def subschemas(root: Schema) -> Iterator[tuple[str, Schema]]:
    """Each schema in `root` once, with a place such as `.properties.tags`. One may be changed when it is reached."""
    waiting, seen = [("", root)], set[int]()
    targets: list[tuple[str, Schema]] = []  # of references, which can point outside the usual keywords
    while waiting or targets:
        place, node = (waiting or targets).pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        yield place, node
        waiting += reversed([(place + step, child) for step, child in _children(node, (*_MAPS, *_IN_PLACE, *_INNER))])
        if isinstance(target := resolve(node.get("$ref"), root), dict):
            targets.append((node["$ref"][1:].replace("/", "."), target))


def resolve(reference: object, root: object) -> object:
    """What a reference such as `#/$defs/Item` points to. None for any other kind, or if nothing is there."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    node: Any = root
    for key in unquote(reference).split("/")[1:]:
        if isinstance(node, list):
            node = node[int(key)] if key.isdecimal() and len(key) < 9 and int(key) < len(node) else None
        else:
            node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node


def closed(schema: Schema) -> Schema:
    """A copy whose objects take only the keys that they list, unless they say otherwise.

    An object that is described in several parts stays open, since each part would refuse the others' keys.
    """
    schema = copy.deepcopy(schema)
    nodes = [node for _, node in subschemas(schema)]
    partial = [node for node in nodes if _is_split(node)]
    spared = set(map(id, partial))
    while partial:
        node = partial.pop()
        parts = [*(child for _, child in _children(node, _IN_PLACE)), resolve(node.get("$ref"), schema)]
        partial += [part for part in parts if isinstance(part, dict) and id(part) not in spared]
        spared.update(id(part) for part in parts if isinstance(part, dict))
    for node in nodes:
        if isinstance(node.get("properties"), dict) and id(node) not in spared and _OTHER_KEYS.isdisjoint(node):
            required = node.get("required") if isinstance(node.get("required"), list) else []
            if all(isinstance(key, str) and key in node["properties"] for key in required or ()):
                node["additionalProperties"] = False
    return schema


def _is_split(node: Schema) -> bool:
    parts = len(node["allOf"]) if isinstance(node.get("allOf"), list) else 0
    return parts + sum(key in node for key in ("properties", "$ref", *_IN_PLACE[1:])) > 1 or "not" in node


def _children(node: Schema, keywords: tuple[str, ...]) -> Iterator[tuple[str, Schema]]:
    for keyword, value in node.items():
        if keyword not in keywords:
            continue
        if isinstance(value, list):
            found = [(f"[{index}]", child) for index, child in enumerate(value)]
        elif keyword in _MAPS:
            found = [(f".{key}", child) for key, child in value.items()] if isinstance(value, dict) else []
        else:
            found = [("", value)]
        yield from ((f".{keyword}{step}", child) for step, child in found if isinstance(child, dict))


class _ClassSchema(GenerateJsonSchema):
    """Adds what a pydantic class demands and pydantic's own schema leaves unsaid."""

    def tagged_union_schema(self, schema: core.TaggedUnionSchema) -> JsonSchemaValue:
        """The tag is needed even if it has a default. pydantic names it only if it has described every member."""
        union = super().tagged_union_schema(schema)
        if "discriminator" in union:
            return union
        members = [self._followed(each) for each in union["oneOf"]]
        listed = [each["properties"] for each in members if "properties" in each]
        fixed = [{key for key, value in each.items() if {"const", "enum"} & value.keys()} for each in listed]
        chooser = schema["discriminator"]
        if isinstance(chooser, str):
            tags = [chooser]
        elif isinstance(chooser, list):  # the field's name, then its alias
            tags = [str(path[0]) for path in chooser[-1:] if isinstance(path, list) and len(path) == 1]
        else:  # a function may read any key that has fixed values in all of them
            tags = sorted(set.intersection(*fixed)) if fixed and all(members) else []
        return union | {"required": tags} if tags else union

    def dict_schema(self, schema: core.DictSchema) -> JsonSchemaValue:
        """Keys are strings in JSON, which must spell the key's type."""
        described = super().dict_schema(schema)
        keys = self._followed(self.generate_inner(schema["keys_schema"])) if "keys_schema" in schema else {}
        listed = [keys["const"]] if "const" in keys else keys.get("enum", [])
        if "patternProperties" in described:
            described["additionalProperties"] = False
        elif not all(isinstance(each, str) for each in listed):
            described["propertyNames"] = {"enum": [key if isinstance(key, str) else json.dumps(key) for key in listed]}
        elif isinstance(keys.get("type"), str) and keys["type"] in _KEY_PATTERNS:
            described["propertyNames"] = {"pattern": _KEY_PATTERNS[keys["type"]]}
        return described

    def decimal_schema(self, schema: core.DecimalSchema) -> JsonSchemaValue:
        """One with limits is a number, as no keyword puts them on a string."""
        number, *_ = super().decimal_schema(schema)["anyOf"]
        if (places := schema.get("decimal_places")) is not None:
            number.setdefault("multipleOf", float(f"1e-{places}"))
        if (digits := schema.get("max_digits")) is not None:
            limit = 10 ** (digits - (places or 0))
            number["exclusiveMinimum"] = max(-limit, number.get("exclusiveMinimum", -limit))
            number["exclusiveMaximum"] = min(limit, number.get("exclusiveMaximum", limit))
        return number if len(number) > 1 else {"anyOf": [number, {"type": "string", "pattern": _DECIMAL}]}

    def datetime_schema(self, schema: core.DatetimeSchema) -> JsonSchemaValue:
        """The format `date-time` demands a time zone."""
        if schema.get("tz_constraint") == "naive":
            return {"type": "string", "pattern": rf"^\d{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T{_NAIVE_TIME}$"}
        return super().datetime_schema(schema)

    def url_schema(self, schema: core.UrlSchema) -> JsonSchemaValue:
        """With the schemes that it allows."""
        described = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            described["pattern"] = f"^({'|'.join(map(re.escape, schemes))})://[^/?#:]"
        return described

    def _followed(self, schema: JsonSchemaValue) -> JsonSchemaValue:
        """Nothing for a class that is still being described, as one that holds itself is."""
        try:
            return self.resolve_ref_schema(schema)
        except (KeyError, RuntimeError):
            return {}
