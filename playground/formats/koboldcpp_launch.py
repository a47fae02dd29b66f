"""KoboldCpp's launch files, .kcpps and .kcppt. Most of their keys are about loading a model."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError
from playground.formats import koboldcpp, openai
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.result import Imported
from playground.formats.reading.unsupported import report_unsupported

_OWN_KEYS = {"model_param", "gpulayers", "contextsize", "blasbatchsize", "gendefaults", "defaultgenamt", "preloadstory"}


def is_launch_file(data: dict[str, Any]) -> bool:
    """Whether it has one of the launcher's own flags as a key."""
    return bool(data.keys() & _OWN_KEYS)


def read_launch_file(data: dict[str, Any]) -> Imported:
    """The defaults for requests, and the settings of a save that is built in. Raises if there are none."""
    builder = PresetBuilder(data)
    length = builder.take("defaultgenamt", values.whole)
    limit = builder.take("genlimit", values.whole) or 0
    openai.read_thinking(builder, "jinja_kwargs")
    if (thinks := str(data.get("jinjathink")).lower()) in ("true", "false"):
        builder.put("thinking", thinks == "true", "jinjathink")
    defaults = builder.take("gendefaults", _defaults)
    if isinstance(story := data.get("preloadstory"), dict):
        builder.unread = dict(story)
        koboldcpp.read_save_keys(builder)
    elif story:
        builder.left_out("preloadstory: it names a KoboldAI Lite save. Import that file too, and add it to this.")
    if defaults:
        builder.unread = dict(defaults)
        koboldcpp.read_request_keys(builder)
        settings.read_seed(builder)
        openai.read_thinking(builder)
        report_unsupported(builder)
    if "max_tokens" not in builder.keys:
        builder.put("max_tokens", length, "defaultgenamt")
    if 0 < limit < builder.keys.get("max_tokens", limit + 1):
        builder.put("max_tokens", limit, "genlimit")
    if not (builder.keys or builder.sampling or defaults):
        raise PresetError(
            "",
            "This is a KoboldCpp launch file (.kcpps) with no generation settings: it only says how to load a model. "
            "The samplers are in your front end's preset, or in a KoboldAI Lite save.",
        )
    builder.left_out("The model's file, the context size and the other launch options are not part of a preset.")
    return builder.finish("KoboldCpp launch file")


def _defaults(value: object) -> dict[str, Any]:
    """JSON in a string, whose braces may be left out."""
    return values.mapping(f"{{{value}}}" if isinstance(value, str) and not value.lstrip().startswith("{") else value)
