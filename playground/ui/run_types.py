"""The scripts' types for a run, made from the API's schema. `python -m playground.ui.run_types` writes them."""

from __future__ import annotations

import json
from typing import Any

from playground.api.openapi import describe_as_sent
from playground.runs.bundling import STATIC
from playground.runs.step import RARE_KEYS

FILE = STATIC / "viewer" / "record.d.ts"
_HEAD = """// Written by `python -m playground.ui.run_types` from the dataclasses in playground/runs. Do not edit it.
import type { Preset } from "./types.js";
"""
_NAMES = {"integer": "number", None: "unknown"}


def declarations() -> str:
    """An interface for `Result` and for each record in it."""
    schemas: dict[str, Any] = {}
    describe_as_sent(schemas)
    wanted = ["Result"]

    def type_of(schema: dict[str, Any]) -> str:
        if "$ref" in schema:
            name: str = schema["$ref"].rpartition("/")[2]
            if name not in (*wanted, "Preset"):  # the page holds a preset as it was typed, faults and all
                wanted.append(name)
            return name
        if "anyOf" in schema:
            return " | ".join(map(type_of, schema["anyOf"]))
        if "enum" in schema:
            return " | ".join(map(json.dumps, schema["enum"]))
        if "prefixItems" in schema:
            return f"[{', '.join(map(type_of, schema['prefixItems']))}]"
        if "items" in schema:
            return f"Array<{type_of(schema['items'])}>"
        if values := schema.get("additionalProperties"):
            return f"Record<string, {type_of({} if values is True else values)}>"
        return _NAMES.get(schema.get("type"), schema.get("type", ""))

    lines = [_HEAD]
    for name in wanted:  # it grows on the way
        keys = schemas[name]["properties"]
        always = keys.keys() - RARE_KEYS if name == "Step" else schemas[name]["required"]
        fields = (f"  {key}{'?' * (key not in always)}: {type_of(each)};" for key, each in keys.items())
        lines += [f"export interface {name} {{", *fields, "}\n"]
    return "\n".join(lines)


if __name__ == "__main__":
    FILE.write_text(declarations(), encoding="utf-8")
