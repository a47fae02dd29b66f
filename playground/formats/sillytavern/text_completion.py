"""Reads SillyTavern's text-completion and KoboldAI presets, and the master exports that hold one."""

from __future__ import annotations

from typing import Any

from playground.formats import koboldcpp, sampler_order
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.unsupported import report_unsupported
from playground.formats.sampler_groups import PENALTIES
from playground.formats.sillytavern import rules, templates
from playground.preset.imported import Imported
from playground.preset.sampling import Sampling

_TEMPLATES = ("context", "reasoning", "srw")
_ORDERS = ("sampler_priority", "samplers", "samplers_priorities")  # one for each backend, beside Kobold's
_FLOATING = ("temperature", "smoothing_factor", "top_n_sigma", "typical_p")  # the backends' defaults differ on these


def is_preset(data: dict[str, Any]) -> bool:
    """Whether it has `temp`, which is SillyTavern's name for the temperature, beside another sampler."""
    return "temp" in data and bool(data.keys() & {"top_k", "top_p", "rep_pen"})


def is_master(data: dict[str, Any]) -> bool:
    """Whether it has one of the sections of a master export."""
    return any(isinstance(data.get(key), dict) for key in ("preset", "sysprompt", "instruct", "context"))


def read_preset(data: dict[str, Any]) -> Imported:
    """The samplers, biases, bans and constraint of a text-completion preset."""
    builder = PresetBuilder(data)
    _read_settings(builder)
    for_kobold = "typical" in data and "typical_p" not in data
    return builder.finish("SillyTavern KoboldAI preset" if for_kobold else "SillyTavern preset")


def read_master(data: dict[str, Any]) -> Imported:
    """The preset, the system prompt and the stop sequence of a master export. Its templates are left out."""
    builder = PresetBuilder(data)
    templates.read_system(builder, builder.take("sysprompt", values.mapping) or {})
    if instruct := builder.take("instruct", values.mapping):
        templates.read_instruct_keys(builder, instruct)
    for key in _TEMPLATES:
        if builder.unread.pop(key, None):
            builder.left_out(f"{key}: {templates.NOT_USED}")
    nested = builder.take("preset", values.mapping)
    builder.unread |= nested or {}
    _read_settings(builder)
    return builder.finish("SillyTavern master export")


def _read_settings(builder: PresetBuilder) -> None:
    for_kobold = "temperature_last" not in builder.unread and "sampler_order" in builder.unread
    builder.put("name", builder.take("name", values.text))
    no_window = str(builder.unread.get("rep_pen_range")) == "0"
    settings.read_sampling(builder)
    if no_window and builder.sampling.keys() & PENALTIES:
        builder.changed(
            "rep_pen_range: 0 was read as the whole context, as text-generation-webui reads it. "
            "In llama.cpp and KoboldCpp it turns the penalties off."
        )
    _read_order(builder, for_kobold=for_kobold)
    settings.read_length(builder, "genamt")
    builder.drop("max_length")  # the context size
    settings.read_seed(builder)
    settings.read_ignore_eos(builder, "ban_eos_token", "ignore_eos_token", "use_default_badwordsids")
    settings.read_guidance(builder)
    builder.put("json_schema", builder.take("json_schema", values.mapping) or None)
    for key in ("grammar_string", "grammar"):
        builder.put("grammar", builder.take(key, values.text), key)
    rules.read_rules(builder)
    rules.report_macros(builder)
    report_unsupported(builder)


def _read_order(builder: PresetBuilder, *, for_kobold: bool) -> None:
    """A file has a list for each backend. One counts if they agree, or if it has clearly been changed."""
    orders = {name: sampler_order.as_keys(names) for name in _ORDERS if (names := builder.take(name, values.texts))}
    kobold = koboldcpp.take_order(builder, places_temperature=for_kobold)
    if for_kobold and not orders:
        return sampler_order.read_order(builder, "sampler_order", kobold, koboldcpp.FIXED)
    for name, keys in (orders | {"sampler_order": kobold}).items():
        if name in orders and (order := sampler_order.unusual(builder, keys)):
            sampling = Sampling(**builder.sampling, order=order)
            if all(sampler_order.follows(sampling, other) for other in orders.values()):
                return sampler_order.read_order(builder, name, keys)
        if sampler_order.unusual(builder, [key for key in keys if key not in _FLOATING]):
            return sampler_order.read_order(builder, name, keys)
    if any(sampler_order.unusual(builder, keys) for keys in orders.values()):
        builder.changed(f"{', '.join(orders)}: the backends' orders of samplers disagree, so our usual one applies.")
    return None
