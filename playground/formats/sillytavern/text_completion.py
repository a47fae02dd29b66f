"""Reads SillyTavern's text-completion and KoboldAI presets, its templates, and the master exports that hold them."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError
from playground.formats import koboldcpp, samplers
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.samplers import PENALTIES
from playground.formats.sillytavern import rules
from playground.preset.sampling import Sampling

_TEMPLATES = ("context", "reasoning", "srw")
_ORDERS = ("sampler_priority", "samplers", "samplers_priorities")  # one for each backend, beside Kobold's
_FLOATING = ("temperature", "smoothing_factor", "top_n_sigma", "typical_p")  # the backends' defaults differ on these
_NOT_USED = "SillyTavern's templates are not used. A chat takes the model's own template."


def is_preset(data: dict[str, Any]) -> bool:
    """Whether it has `temp`, which is SillyTavern's name for the temperature, beside another sampler."""
    return "temp" in data and bool(data.keys() & {"top_k", "top_p", "rep_pen"})


def is_kobold_preset(data: dict[str, Any]) -> bool:
    return is_preset(data) and "typical" in data and "typical_p" not in data


def is_master(data: dict[str, Any]) -> bool:
    return any(isinstance(data.get(key), dict) for key in ("preset", "sysprompt", "instruct", "context"))


def read_master(builder: PresetBuilder) -> None:
    """The preset, the system prompt and the stop sequence of a master export. Its templates are left out."""
    _read_system(builder, builder.take("sysprompt", values.mapping) or {})
    if instruct := builder.take("instruct", values.mapping):
        _read_instruct_keys(builder, instruct)
    for key in _TEMPLATES:
        if builder.unread.pop(key, None):
            builder.left_out(f"{key}: {_NOT_USED}")
    builder.unread |= builder.take("preset", values.mapping) or {}
    read_preset(builder)


def read_preset(builder: PresetBuilder) -> None:
    """The samplers, biases, bans and constraint of a text-completion preset."""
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
    settings.read_switches(builder, "ignore_eos", "ban_eos_token", "ignore_eos_token", "use_default_badwordsids")
    settings.read_guidance(builder)
    builder.put("json_schema", builder.take("json_schema", values.mapping) or None)
    for key in ("grammar_string", "grammar"):
        builder.put("grammar", builder.take(key, values.text), key)
    rules.read_rules(builder)
    rules.report_macros(builder)
    settings.report_unsupported(builder)


def _read_order(builder: PresetBuilder, *, for_kobold: bool) -> None:
    """A file has a list for each backend. One counts if they agree, or if it has clearly been changed."""
    orders = {name: samplers.as_keys(names) for name in _ORDERS if (names := builder.take(name, values.texts))}
    kobold = koboldcpp.take_order(builder, places_temperature=for_kobold)
    if for_kobold and not orders:
        return samplers.read_order(builder, "sampler_order", kobold, koboldcpp.FIXED)
    for name, keys in (orders | {"sampler_order": kobold}).items():
        if name in orders and (order := samplers.unusual(builder, keys)):
            sampling = Sampling(**builder.sampling, order=order)
            if all(samplers.follows(sampling, other) for other in orders.values()):
                return samplers.read_order(builder, name, keys)
        if samplers.unusual(builder, [key for key in keys if key not in _FLOATING]):
            return samplers.read_order(builder, name, keys)
    if any(samplers.unusual(builder, keys) for keys in orders.values()):
        builder.changed(f"{', '.join(orders)}: the backends' orders of samplers disagree, so our usual one applies.")
    return None


def read_system_prompt(builder: PresetBuilder) -> None:
    """The text as a chat's system message. Raises if it is blank."""
    builder.put("name", builder.take("name", values.text))
    _read_system(builder, builder.source)
    if "system" not in builder.keys:
        raise PresetError("", "This is a SillyTavern system prompt with no text in it.")
    rules.report_macros(builder)


def _read_system(builder: PresetBuilder, prompt: dict[str, Any]) -> None:
    """Read a system prompt's keys, from a file of its own or from a master export."""
    with builder.attempt("sysprompt"):
        builder.put_system(values.text(prompt.get("content") or ""), "sysprompt")
    if prompt.get("post_history"):
        builder.left_out("post_history: a preset has no text that follows the chat's last turn.")


def read_instruct(builder: PresetBuilder) -> None:
    """The stop sequence, and the system prompt that older templates have. Raises if there is neither."""
    _read_instruct_keys(builder, builder.source)
    if not builder.keys:
        raise PresetError(
            "",
            "This is a SillyTavern instruct template with no stop sequence. It only marks a chat's turns, "
            "and a chat here takes the model's own template.",
        )
    builder.put("name", builder.take("name", values.text))
    rules.report_macros(builder)


def _read_instruct_keys(builder: PresetBuilder, template: dict[str, Any]) -> None:
    """Read an instruct template's keys, from a file of its own or from a master export."""
    with builder.attempt("instruct"):
        lines = values.text(template.get("stop_sequence") or "").split("\n")
        builder.put("stop", [line for line in lines if line.strip()] or None, "stop_sequence")
        if "system" not in builder.keys:
            builder.put_system(values.text(template.get("system_prompt") or ""), "system_prompt")
    builder.left_out(f"instruct: {_NOT_USED}")
