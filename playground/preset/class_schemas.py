"""The JSON Schema of a pydantic class, with what the class demands and pydantic's own schema leaves unsaid."""

from __future__ import annotations

import json
import re

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema as core

_DECIMAL = r"^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_NAIVE_TIME = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_KEYS = {"integer": r"^-?\d+$", "number": _DECIMAL, "boolean": "^(true|false)$"}


class ClassSchema(GenerateJsonSchema):
    """Give it to `json_schema` as its `schema_generator`."""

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
        elif isinstance(keys.get("type"), str) and keys["type"] in _KEYS:
            described["propertyNames"] = {"pattern": _KEYS[keys["type"]]}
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
