"""Keeps a refusal cheap. pydantic lists every fault, and each takes a hundred times the memory of a wrong item."""

import math
from itertools import islice
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError, ValidationInfo, field_validator
from pydantic import ValidatorFunctionWrapHandler as Read
from pydantic_core import SchemaValidator

MAX_FAULTS = 50  # in one list, after which the rest of it is not read


class FailFastModel(BaseModel):
    """A model that reads a long list or mapping in batches, and only as far as its first faults."""

    @field_validator("*", mode="wrap")
    @classmethod
    def _read_in_batches(cls, value: Any, read: Read, info: ValidationInfo) -> Any:
        kind = type(value)
        if kind not in (list, dict) or len(value) <= MAX_FAULTS:
            return read(value)
        for rule in cls.__pydantic_fields__[info.field_name or ""].metadata:
            if len(value) > getattr(rule, "max_length", math.inf):
                raise ValueError(f"{len(value):,} items are over the limit of {rule.max_length:,}.")
        rest, faults = iter(value.items() if kind is dict else value), 0
        items: list[Any] = []
        while faults < MAX_FAULTS and (batch := kind(islice(rest, MAX_FAULTS))):
            try:
                if type(checked := read(batch)) is not kind:  # the keys of one model
                    return read(value)
                batch = checked
            except ValidationError as error:
                faults += error.error_count()
            items += batch.items() if isinstance(batch, dict) else batch
        if not faults:
            return kind(items)
        read(kind(items))  # raises, with each fault at its place in the whole
        return read(value)


def first_fault_reader(kind: type) -> SchemaValidator:
    """Validates a dataclass, and leaves each list or mapping in it at its first fault."""

    def failing_fast(schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(failing_fast, schema))
        if not isinstance(schema, dict) or schema.get("type") == "model":
            return schema
        inner = {key: part if key == "default" else failing_fast(part) for key, part in schema.items()}
        return inner | {"fail_fast": True} if schema.get("type") in ("list", "tuple", "dict") else inner

    return SchemaValidator(failing_fast(TypeAdapter(kind).core_schema))
