"""KoboldCpp's launch files, .kcpps and .kcppt. Most of their keys are about loading a model."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError
from playground.formats import koboldcpp, openai, server_requests
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder

KEYS = {"model_param", "gpulayers", "contextsize", "blasbatchsize", "gendefaults", "defaultgenamt", "preloadstory"}
_READ = ("jinjathink", "preloadstory")


def read_launch_file(builder: PresetBuilder) -> None:
    """The defaults for requests, and the settings of a save that is built in. Raises if there are none."""
    length = builder.take("defaultgenamt", values.whole)
    limit = builder.take("genlimit", values.whole) or 0
    openai.read_thinking(builder, "jinja_kwargs")
    if (thinks := str(builder.source.get("jinjathink")).lower()) in ("true", "false"):
        builder.put("thinking", thinks == "true", "jinjathink")
    defaults = builder.take("gendefaults", _defaults)
    if koboldcpp.read_bans(builder, "bantokens"):
        builder.changed("bantokens: KoboldCpp forbade each token that holds such a text. Here the text is banned.")
    others = [key[:40] for key, value in builder.unread.items() if key not in _READ and settings.is_on(value)]
    if isinstance(story := builder.source.get("preloadstory"), dict):
        builder.unread = dict(story)
        koboldcpp.read_save(builder)
    elif story:
        builder.left_out("preloadstory: it names a KoboldAI Lite save. Import that file too, and add it to this.")
    if defaults:
        builder.unread = dict(defaults)
        server_requests.read_keys(builder, server_requests.KOBOLDCPP)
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
    if others:
        builder.left_out(f"{', '.join(others)}: a preset has no such launch options.")


def _defaults(value: object) -> dict[str, Any]:
    """JSON in a string, whose braces may be left out."""
    return values.mapping(f"{{{value}}}" if isinstance(value, str) and not value.lstrip().startswith("{") else value)
