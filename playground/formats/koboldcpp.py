"""KoboldCpp: reads its own keys and the saves of its page, Lite, and writes requests."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import Any

from playground.chat.prompt_text import raw_memory
from playground.formats import openai, samplers
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.samplers import PENALTIES
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text

USUAL_ORDER = [6, 0, 1, 3, 4, 2, 5]
_TEMPERATURE, _CUTS = 5, {0, 2, 4}
_STEPS = {
    0: ["top_k"],
    2: ["top_p", "min_p"],
    4: ["typical_p"],
    5: ["temperature", "smoothing_factor"],
    6: [*PENALTIES],
}
FIXED = ("top_n_sigma", "xtc_probability")  # before and after all that `sampler_order` lists
MAX_BIAS = 100
SAVE_KEYS = {"savedsettings", "logitbiasdict", "tokenbans", "extrastopseq"}  # only Lite's saves have these

_FIXED_PLACES = (
    "In KoboldCpp, min_p always follows top_p, smoothing follows the temperature, and top_n_sigma and XTC do not move."
)
_MAX_BANS, _MAX_BIASED_TOKENS, _MAX_STOPS, _MAX_BREAKERS = 768, 512, 256, 128  # KoboldCpp drops the rest in silence


def is_request(data: dict[str, Any]) -> bool:
    """Whether it has a key of KoboldCpp's API. SillyTavern shares some of those, but calls the temperature `temp`."""
    own_keys = {"rep_pen", "max_context_length", "stop_sequence", "banned_tokens", "banned_strings"}
    return "temp" not in data and bool(data.keys() & own_keys)


def read_request_bans(builder: PresetBuilder) -> None:
    """Read the phrases and the token ids that a request bans."""
    key = "banned_tokens" if builder.unread.get("banned_tokens") else "banned_strings"
    phrases = read_bans(builder, key)
    if (others := builder.take("banned_strings", values.texts)) and others != phrases:
        builder.left_out("banned_strings: KoboldCpp ignores it when banned_tokens is there.")
    builder.ban_ids(builder.take("custom_token_bans", values.token_ids))


def read_bans(builder: PresetBuilder, key: str, read: Callable[[Any], list[str]] = values.texts) -> list[str] | None:
    """Ban the phrases under `key`, inside longer words too, and return them."""
    phrases = builder.take(key, read)
    builder.each(f"{key} item", phrases, lambda phrase: builder.ban(phrase, match="substring"))
    return phrases


def read_grammar(builder: PresetBuilder) -> None:
    """A `grammar` that is JSON is a schema."""
    grammar = builder.take("grammar", lambda value: value if isinstance(value, dict) else values.text(value))
    schema = values.embedded_json(grammar) if isinstance(grammar, str) else grammar
    if isinstance(schema, dict):
        builder.put("json_schema", schema or None, "grammar")
    else:
        builder.put("grammar", grammar)


def apply_window(builder: PresetBuilder, given: dict[str, Any]) -> None:
    """Turn off the penalties if the keys that were `given` leave them no tokens to look at."""
    window = given.get("rep_pen_range")
    if values.is_number(window) and values.number(window) < 1 and builder.turn_off(*PENALTIES):
        builder.left_out("rep_pen, presence_penalty: with a rep_pen_range under 1, KoboldCpp looks at one token only.")


def read_order(builder: PresetBuilder) -> None:
    """Read `sampler_order`, or else take the usual one."""
    samplers.read_order(builder, "sampler_order", take_order(builder, places_temperature=True), FIXED)


def read_save(builder: PresetBuilder) -> None:
    """The settings, bans and biases of a KoboldAI Lite save. Its story is not copied."""
    if any(builder.unread.get(key) for key in ("prompt", "memory", "actions")):
        builder.left_out("prompt, memory, actions: the story is not a setting, and was not copied.")
    if saved := builder.take("savedsettings", values.mapping):
        builder.unread |= saved
        given = dict(builder.unread)
        settings.read_sampling(builder)
        apply_window(builder, given)
        read_order(builder)
        settings.read_length(builder, "max_length")
        settings.read_seed(builder, "sampler_seed", lowest=1)
        settings.read_guidance(builder, "guidance_prompt")
        read_grammar(builder)
    if builder.take("eos_ban_mode", values.whole) == 2:
        builder.put("ignore_eos", True, "eos_ban_mode")
    builder.put("stop", builder.take("extrastopseq", _split), "extrastopseq")
    read_bans(builder, "tokenbans", _split)
    openai.read_biases(builder, "logitbiasdict entry", builder.take("logitbiasdict", values.mapping), MAX_BIAS)
    settings.report_unsupported(builder, name_others=False)


def take_order(builder: PresetBuilder, *, places_temperature: bool) -> list[str]:
    """`sampler_order`, as our keys.

    With `places_temperature`, a temperature that comes after every cut sets `temperature_last`.
    """
    order = builder.take("sampler_order", values.token_ids) or USUAL_ORDER
    if places_temperature and _TEMPERATURE in order and _CUTS.isdisjoint(order[order.index(_TEMPERATURE) :]):
        builder.put("temperature_last", True, "sampler_order")
    elif places_temperature:
        builder.state_off("temperature_last")
    return _order_keys(order)


def _order_keys(order: list[int]) -> list[str]:
    return [FIXED[0], *(key for step in dict.fromkeys(order) for key in _STEPS.get(step, ())), FIXED[1]]


def _split(value: object) -> list[str]:
    return values.texts(values.text(value).replace("\\n", "\n").split("||$||"))


def write(report: ExportReport) -> str:
    """The body of a request to /api/v1/generate, or to /v1/chat/completions for a chat."""
    preset = report.preset
    request_fields.route(report, "/api/v1/generate")
    data = request_fields.prompt_keys(report) | request_fields.limits(report, "max_length", "stop_sequence", _MAX_STOPS)
    if preset.prompt_format == "raw" and (memory := raw_memory(preset.memory)):
        data = {"memory": memory} | data | {"prompt": data["prompt"].removeprefix(memory)}
    report.approximate("overflow", "KoboldCpp always trims, and cuts in other places.")
    data |= request_fields.local_sampling(report, samplers.KOBOLDCPP_NAMES, _MAX_BREAKERS)
    data["sampler_order"] = write_order(report)
    report.approximate("sampling.top_n_sigma", "KoboldCpp skips most other cuts while it is on.")
    report.exact("ignore_eos")
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    data |= {"sampler_seed": report.seed(), "ban_eos_token": preset.ignore_eos}
    if preset.seed == 0:
        report.left_out("seed", "KoboldCpp takes seed 0 as a random one.")
    sequences = token_biases.biased_sequences(report, phrases=False, limit=MAX_BIAS, room=_MAX_BIASED_TOKENS)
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
    ours, numbers = samplers.acting(sampling), {key: step for step, keys in _STEPS.items() for key in keys}
    usual = USUAL_ORDER if sampling.temperature_last else [6, _TEMPERATURE, *USUAL_ORDER[1:-1]]
    on = list(dict.fromkeys(numbers[key] for key in ours if key in numbers))
    moved = iter(on)
    order = [next(moved) if step in on else step for step in usual]
    if samplers.follows(sampling, _order_keys(order)):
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
