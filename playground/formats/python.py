"""A Python program that runs the preset with this library."""

from __future__ import annotations

from pprint import pformat
from textwrap import indent

from playground.formats.writing.report import ExportReport

_GALLERY_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write(report: ExportReport) -> str:
    """A program that holds the whole preset, so every part of it is marked exact."""
    report.all_exact()
    options = "".join(f", {key}={value!r}" for key, value in report.load_options.items())
    report.usage = "Run this with the Python in which Logit Playground is installed."
    arguments = "".join(_argument(key, value) for key, value in report.given.to_dict().items())
    roles = ", ".join(f"{role!r}: playground.load_model({_SMALL_MODEL!r})" for role in report.given.roles)
    if roles:
        report.usage += " A preset does not name its second models, so put yours into the last line."
    return (
        "import playground\n\n"
        f"model = playground.load_model({report.model or _GALLERY_MODEL!r}{options})\n"
        f"preset = playground.Preset(\n{indent(arguments, '    ')})\n"
        f"print(playground.generate(model, preset{f', models={{{roles}}}' if roles else ''}).text)\n"
    )


def _argument(key: str, value: object) -> str:
    if len(repr(value)) < 100 or isinstance(value, str):
        return f"{key}={value!r},\n"
    if isinstance(value, list):
        return f"{key}=[\n" + "".join(f"    {item!r},\n" for item in value) + "],\n"
    return f"{key}=" + pformat(value, width=100, sort_dicts=False).replace("\n", "\n " + " " * len(key)) + ",\n"
