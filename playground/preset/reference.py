"""The preset's JSON Schema and reference page. `python -m playground.preset.reference docs` writes both."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playground.preset.files import write_text
from playground.preset.schema import VERSION, Preset, Steering
from playground.preset.syntax import to_json

_SECTIONS = {
    "Sampling": "`sampling`",
    "Bias": "`biases`",
    "When": "`when`",
    "Ban": "`bans`",
    "Lookahead": "`lookahead`",
    "NegativePrompt": "`negative_prompts`",
    "Plugin": "`plugins`",
    "Select": "`select`",
    "Tools": "`tools`",
    "Message": "`history`",
    "PlainText": "`plain_text`",
    "Entry": "`script`",
}
_KINDS = {"string": "text", "object": "JSON"}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "to", "exclusiveMaximum": "below"}
_INTRODUCTION = """\
# Preset reference

Every key of a [preset](presets.md), generated from the schema, as [preset.schema.json](preset.schema.json) is for
editors. Each rule, and each entry of a script, also takes `enabled: false`, which keeps it without applying it.
"""


def json_schema() -> dict[str, Any]:
    """For editors. It takes the short forms too, and leaves the rules that span keys to `Preset`."""
    schema = Preset.model_json_schema()
    schema["properties"]["version"]["maximum"] = VERSION
    for part in (schema, *schema["$defs"].values()):
        for key, field in part.get("properties", {}).items():
            field.pop("title", None)
            field.pop("slider", None)
            field["description"] = " ".join(field["description"].split())
            if key in ("bans", "negative_prompts"):
                field["items"] = {"anyOf": [{"type": "string"}, field["items"]]}
            elif key in ("stop", "watch"):
                field["type"] = ["array", "string"]
            elif "$ref" in field:
                field.pop("default", None)
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "Logit Playground preset"}
    return heading | schema | heading


def reference_page() -> str:
    """A table of keys for each part of the schema, in Markdown."""
    schema = json_schema()
    top = schema["properties"]
    order = sorted(top, key=lambda key: (key == "script", key in Steering.model_fields))
    lines = [_INTRODUCTION, *_table("Top level", schema, order)]
    for name, title in _SECTIONS.items():
        part = schema["$defs"][name]
        own = [key for key in part["properties"] if name != "Entry" or key not in Steering.model_fields]
        lines += _table(title, part, [key for key in own if key != "enabled"])
    lines.append(f"An entry also takes {', '.join(f'`{key}`' for key in Steering.model_fields)}.")
    return "\n".join(lines) + "\n"


def documents() -> dict[str, str]:
    """By file name."""
    return {"preset.schema.json": to_json(json_schema()), "preset-reference.md": reference_page()}


def _table(title: str, part: dict[str, Any], keys: list[str]) -> Iterator[str]:
    yield from (f"## {title}", "", part["description"], "", "| key | value | meaning |", "| --- " * 3 + "|")
    for key in keys:
        field = part["properties"][key]
        default = f"; default `{json.dumps(field['default'])}`" if field.get("default") else ""
        meaning = field["description"].replace("|", "\\|").replace("*", "\\*")
        default = "; required" if key in part.get("required", ()) else default
        yield f"| `{key}` | {_value(field)}{default} | {meaning} |"
    yield ""


def _value(field: dict[str, Any]) -> str:
    if "$ref" in field:
        title = _SECTIONS[field["$ref"].rpartition("/")[2]]
        return f"[keys](#{title.strip('`')})"
    if "anyOf" in field:
        return " or ".join(_value(option) for option in field["anyOf"] if option.get("type") != "null")
    if "enum" in field or "const" in field:
        return ", ".join(f"`{option}`" for option in field.get("enum") or [field["const"]])
    if "items" in field:
        return f"list ({_value(field['items'])})"
    bounds = [f"{word} {field[key]:,}".removesuffix(".0") for key, word in _BOUNDS.items() if key in field]
    return " ".join([_KINDS.get(field["type"], field["type"]), *bounds])


if __name__ == "__main__":
    for file_name, content in documents().items():
        write_text(Path(sys.argv[1] if len(sys.argv) > 1 else "docs") / file_name, content)
