"""KoboldCpp: reads its requests and the saves of its page, Lite, and writes requests."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from playground.formats import openai, sampler_order
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.result import Imported
from playground.formats.reading.unsupported import report_unsupported
from playground.formats.sampler_groups import ADAPTIVE, DRY, PENALTIES, XTC
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text, same_names

_USUAL_ORDER = [6, 0, 1, 3, 4, 2, 5]
_TEMPERATURE, _CUTS = 5, {0, 2, 4}
_STEPS = {
    0: ["top_k"],
    2: ["top_p", "min_p"],
    4: ["typical_p"],
    5: ["temperature", "smoothing_factor"],
    6: [*PENALTIES],
}
FIXED = ("top_n_sigma", "xtc_probability")  # before and after all that `sampler_order` lists
_MAX_BIAS = 100
_SERVER_DEFAULTS = {"top_k": 100, "top_p": 0.92}

_SAMPLER_NAMES = (
    {
        "typical_p": "typical",
        "top_n_sigma": "nsigma",
        "repetition_penalty": "rep_pen",
        "penalty_window": "rep_pen_range",
    }
    | same_names(
        "temperature", "top_k", "top_p", "min_p", "presence_penalty", "smoothing_factor", *DRY, *XTC, *ADAPTIVE
    )
    | request_fields.DYNAMIC_NAMES
    | {"dry_breakers": "dry_sequence_breakers"}
)
_DIFFERENCES = {
    "presence_penalty": request_fields.COUNTS_PROMPT,
    "top_n_sigma": "KoboldCpp skips most other cuts while it is on.",
    "dry_breakers": request_fields.OTHER_DRY,
    "xtc_probability": request_fields.OTHER_XTC,
}
_FIXED_PLACES = (
    "In KoboldCpp, min_p always follows top_p, smoothing follows the temperature, and top_n_sigma and XTC do not move."
)
_MAX_BANS, _MAX_BIASED_TOKENS, _MAX_STOPS, _MAX_BREAKERS = 768, 512, 256, 128  # KoboldCpp drops the rest in silence


def is_request(data: dict[str, Any]) -> bool:
    """Whether it has a key of KoboldCpp's API. SillyTavern shares some of those, but calls the temperature `temp`."""
    own_keys = {"rep_pen", "max_context_length", "stop_sequence", "banned_tokens", "banned_strings"}
    return "temp" not in data and bool(data.keys() & own_keys)


def is_save(data: dict[str, Any]) -> bool:
    """Whether it has a key that only KoboldAI Lite's saves have."""
    return bool(data.keys() & {"savedsettings", "logitbiasdict", "tokenbans", "extrastopseq"})


def read_request(data: dict[str, Any]) -> Imported:
    """A request to /api/v1/generate or to the chat route. Keys that it leaves out are off, which is noted."""
    builder = PresetBuilder(data)
    settings.note_unsent(builder, "KoboldCpp", _SERVER_DEFAULTS)
    read_request_keys(builder)
    report_unsupported(builder)
    return builder.finish("KoboldCpp request")


def read_request_keys(builder: PresetBuilder) -> None:
    """Read the keys of a request, which a launch file may give defaults for."""
    prompt = [builder.take(key, values.text) or "" for key in ("memory", "prompt")]
    builder.put("prompt", "".join(prompt) or None, "memory and prompt" if prompt[0] else "prompt")
    openai.read_messages(builder)
    _read_settings(builder)
    for key in ("stop", "stop_sequence"):
        settings.read_stop(builder, key)
    key = "banned_tokens" if "banned_tokens" in builder.unread else "banned_strings"
    _read_bans(builder, key, builder.take(key, values.texts))
    if builder.take("banned_strings", values.texts):
        builder.left_out("banned_strings: KoboldCpp ignores it when banned_tokens is there.")
    builder.ban_ids(builder.take("custom_token_bans", values.token_ids))
    _read_biases(builder, "logit_bias")


def read_save(data: dict[str, Any]) -> Imported:
    """The settings, bans and biases of a KoboldAI Lite save. Its story is not copied."""
    builder = PresetBuilder(data)
    read_save_keys(builder)
    return builder.finish("KoboldAI Lite save")


def read_save_keys(builder: PresetBuilder) -> None:
    """Read all of a save, which a launch file may hold too."""
    if any(builder.unread.get(key) for key in ("prompt", "memory", "actions")):
        builder.left_out("prompt, memory, actions: the story is not a setting, and was not copied.")
    if saved := builder.take("savedsettings", values.mapping):
        builder.unread |= saved
        _read_settings(builder, negative_prompt="guidance_prompt")
    if builder.take("eos_ban_mode", values.whole) == 2:
        builder.put("ignore_eos", True, "eos_ban_mode")
    builder.put("stop", builder.take("extrastopseq", _split), "extrastopseq")
    _read_bans(builder, "tokenbans", builder.take("tokenbans", _split))
    _read_biases(builder, "logitbiasdict")
    report_unsupported(builder, name_others=False)


def take_order(builder: PresetBuilder, *, places_temperature: bool) -> list[str]:
    """`sampler_order`, as our keys.

    With `places_temperature`, a temperature that comes after every cut sets `temperature_last`.
    """
    order = builder.take("sampler_order", values.token_ids) or _USUAL_ORDER
    if places_temperature and _TEMPERATURE in order and _CUTS.isdisjoint(order[order.index(_TEMPERATURE) :]):
        builder.put("temperature_last", True, "sampler_order")
    elif places_temperature:
        builder.state_off("temperature_last")
    return _order_keys(order)


def _order_keys(order: list[int]) -> list[str]:
    return [FIXED[0], *(key for step in dict.fromkeys(order) for key in _STEPS.get(step, ())), FIXED[1]]


def _read_settings(builder: PresetBuilder, negative_prompt: str = "negative_prompt") -> None:
    window = builder.unread.get("rep_pen_range")
    settings.read_sampling(builder)
    if values.is_number(window) and values.number(window) < 1 and builder.turn_off(*PENALTIES):
        builder.left_out("rep_pen, presence_penalty: with a rep_pen_range under 1, KoboldCpp looks at one token only.")
    sampler_order.read_order(builder, "sampler_order", take_order(builder, places_temperature=True), FIXED)
    settings.read_length(builder, "max_length", "max_tokens")
    settings.read_seed(builder, "sampler_seed", lowest=1)
    settings.read_ignore_eos(builder, "ban_eos_token", "use_default_badwordsids")
    settings.read_guidance(builder, negative_prompt)
    grammar = builder.take("grammar", lambda value: value if isinstance(value, dict) else values.text(value))
    schema = values.embedded_json(grammar) if isinstance(grammar, str) else grammar
    if isinstance(schema, dict):
        builder.put("json_schema", schema or None, "grammar")
    else:
        builder.put("grammar", grammar)


def _read_bans(builder: PresetBuilder, key: str, phrases: list[str] | None) -> None:
    builder.each(f"{key} item", phrases, lambda phrase: builder.ban(phrase, match="substring"))


def _read_biases(builder: PresetBuilder, key: str) -> None:
    def read(entry: tuple[str, object]) -> None:
        bias = values.number(entry[1])
        if abs(bias) > _MAX_BIAS:
            builder.changed(f"{key}: biases were clamped to ±{_MAX_BIAS:g}, as KoboldCpp does.")
        if bias:
            builder.bias(ids=values.token_ids(entry[0]), bias=max(-_MAX_BIAS, min(_MAX_BIAS, bias)))

    builder.each(f"{key} entry", (builder.take(key, values.mapping) or {}).items(), read)


def _split(value: object) -> list[str]:
    return values.texts(values.text(value).replace("\\n", "\n").split("||$||"))


def write(report: ExportReport) -> str:
    """The body of a request to /api/v1/generate, or to /v1/chat/completions for a chat."""
    preset, window = report.preset, request_fields.window(report)
    request_fields.route(report, "/api/v1/generate")
    data = request_fields.prompt_keys(report) | request_fields.limits(report, "max_length", "stop_sequence", _MAX_STOPS)
    data |= report.sampling(_SAMPLER_NAMES, _DIFFERENCES) | {"rep_pen_range": window, "dry_penalty_last_n": window}
    data["dry_sequence_breakers"] = request_fields.dry_breakers(report, _MAX_BREAKERS)
    data |= {"sampler_order": write_order(report), "adaptive_target": data["adaptive_target"] or -1}
    report.exact("sampling.temperature_last")
    report.exact("ignore_eos")
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    data |= {"sampler_seed": report.seed(), "ban_eos_token": preset.ignore_eos}
    if preset.seed == 0:
        report.left_out("seed", "KoboldCpp takes seed 0 as a random one.")
    sequences = token_biases.biased_sequences(report, phrases=False, limit=_MAX_BIAS, room=_MAX_BIASED_TOKENS)
    amounts = {token: amount for (token,), amount in sequences.items()}
    data |= {
        "grammar": request_fields.gbnf(report) if preset.json_schema is None else json.dumps(preset.json_schema),
        "logit_bias": {str(token): amount for token, amount in amounts.items() if amount != -math.inf} or None,
        "custom_token_bans": ",".join(str(token) for token, amount in amounts.items() if amount == -math.inf) or None,
        "banned_tokens": _write_bans(report),
    }
    return json_text(data | request_fields.guidance_keys(report) | request_fields.tool_keys(report))


def write_order(report: ExportReport) -> list[int]:
    """`sampler_order`. The samplers that are off keep their usual places, as KoboldCpp warns of any other order."""
    sampling = report.preset.sampling
    ours, numbers = sampler_order.acting(sampling), {key: step for step, keys in _STEPS.items() for key in keys}
    usual = _USUAL_ORDER if sampling.temperature_last else [6, _TEMPERATURE, *_USUAL_ORDER[1:-1]]
    on = list(dict.fromkeys(numbers[key] for key in ours if key in numbers))
    moved = iter(on)
    order = [next(moved) if step in on else step for step in usual]
    if sampler_order.follows(sampling, _order_keys(order)):
        report.exact("sampling.order")
    else:
        report.approximate("sampling.order", _FIXED_PLACES)
    return order


def _write_bans(report: ExportReport) -> list[str]:
    phrases: list[str] = []
    for name, rule, text in token_biases.hard_phrases(report):
        if len(phrases) == _MAX_BANS:
            report.left_out(name, f"KoboldCpp reads only the first {_MAX_BANS} bans.")
            continue
        phrases.append(text)
        if rule.match == "word" or rule.case_sensitive:
            report.approximate(name, "KoboldCpp matches it in any case, and inside longer words too.")
        elif not re.fullmatch(r"[A-Za-z0-9]+", text):
            report.approximate(name, "KoboldCpp lets it through with other quotes, accents or white space.")
        elif report.preset.ban_strategy != "rewind":
            report.approximate(name, "KoboldCpp always rewinds.")
        else:
            report.exact(name)
    return phrases
