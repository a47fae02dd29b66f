"""llama.cpp's server: reads its own keys and bare `logit_bias` lists, and writes requests."""

from __future__ import annotations

import math
from typing import Any

from playground.formats import samplers
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.samplers import ADAPTIVE, CUTS, DRY, DYNAMIC, PENALTIES, XTC
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text

_LETTERS = {"e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "y": "typ_p", "p": "top_p", "m": "min_p"}
_LETTERS |= {"x": "xtc", "t": "temperature", "a": "adaptive_p"}
USUAL_ORDER = "edskypmxt"
_RANDOM_SEED = 2**32 - 1
_MAX_BREAKERS = 64


def is_request(data: dict[str, Any]) -> bool:
    """Whether it has a key that only llama.cpp's server takes, or a `logit_bias` that is a list."""
    own_keys = {"n_predict", "repeat_penalty", "repeat_last_n", "samplers", "cache_prompt"}
    return bool(data.keys() & own_keys) or isinstance(data.get("logit_bias"), list)


def is_bias_list(pairs: list[tuple[Any, Any]]) -> bool:
    """As against an antislop list, which has only text and numbers from 0 up."""
    return any(
        type(key) is int or bias is False or (values.is_number(bias) and values.number(bias) < 0) for key, bias in pairs
    )


def apply_windows(builder: PresetBuilder, given: dict[str, Any], *, dry: bool = True) -> None:
    """Turn off the penalties, and DRY, if the keys that were `given` have a window of 0 for them."""
    windows = [("repeat_last_n", PENALTIES, "the penalties"), *[("dry_penalty_last_n", DRY, "DRY")] * dry]
    for name, keys, what in windows:
        if values.is_number(given.get(name)) and values.number(given[name]) == 0 and builder.turn_off(*keys):
            builder.left_out(f"{name}: 0 turns {what} off in llama.cpp, so the same was done here.")


def read_seed(builder: PresetBuilder) -> None:
    """The highest 32-bit seed asks for a random one, as −1 does."""
    if values.is_number(seed := builder.unread.get("seed")) and values.number(seed) == _RANDOM_SEED:
        builder.unread["seed"] = -1
    settings.read_seed(builder)


def read_sampling(builder: PresetBuilder) -> None:
    """As llama.cpp runs them inside Ollama and LM Studio. A file that names none says nothing of their order."""
    if any(builder.unread.keys() & names for key, names in samplers.NAMES.items() if key != "penalty_window"):
        given = dict(builder.unread)
        settings.read_sampling(builder)
        apply_windows(builder, given)
        read_samplers(builder)
        settings.drop_idle_window(builder)
    builder.drop("repeat_last_n")


def read_biases(builder: PresetBuilder) -> None:
    """Read `logit_bias`, as a list of pairs or as a map."""
    builder.each("logit_bias entry", builder.take("logit_bias", _entries), lambda row: read_bias(builder, row))


def read_bias(builder: PresetBuilder, row: object) -> None:
    """`[token id or text, bias]`. A bias of `false` forbids the token."""
    target, written = values.pair(row)
    if bias := values.bias(written):
        builder.token_bias(target if isinstance(target, str) else values.token_ids(target), bias)
        if isinstance(target, str) and values.is_id(target):
            builder.changed("A number in quotes is text to llama.cpp, and here too. Without them it is a token id.")


def read_samplers(builder: PresetBuilder) -> None:
    """Read the order in `samplers`. A sampler that it omits is turned off."""
    stages = samplers.as_keys(builder.take("samplers", _sampler_names) or _sampler_names(USUAL_ORDER))
    for keys in (*([key] for key in (*CUTS[:-1], *PENALTIES)), ("temperature", *DYNAMIC), DRY, XTC, ADAPTIVE):
        if keys[0] not in stages and builder.turn_off(*keys):
            builder.left_out(f"{keys[0]}: samplers does not list it, so llama.cpp does not apply it.")
    if "temperature" in stages and set(CUTS).isdisjoint(stages[stages.index("temperature") :]):
        builder.put("temperature_last", True, "samplers")
    builder.state_off("temperature_last")
    samplers.read_order(builder, "samplers", [key for key in stages if key != ADAPTIVE[0]])


def _sampler_names(value: object) -> list[str]:
    if isinstance(value, str):
        return [_LETTERS[letter] for letter in value] if set(value) <= _LETTERS.keys() else value.split(";")
    return [name.replace("-", "_") for name in values.texts(value)]


def _entries(value: object) -> list[Any]:
    if isinstance(value, dict):
        return [[values.whole(key) if values.is_id(key) else key, bias] for key, bias in value.items()]
    return values.items(value)


def write(report: ExportReport) -> str:
    """The body of a request to /completion, or to /v1/chat/completions for a chat."""
    preset, sampling = report.preset, report.preset.sampling
    data = (
        request_fields.prompt_keys(report, thought="reasoning_content")
        | request_fields.limits(report, "n_predict", "stop")
        | request_fields.local_sampling(report, samplers.LLAMA_CPP_NAMES, _MAX_BREAKERS)
    )
    request_fields.route(report, "/completion")
    order = samplers.as_names(sampling, samplers.LLAMA_CPP) + ["adaptive_p"] * bool(sampling.adaptive_target)
    report.exact("sampling.order", "ignore_eos")
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    if not sampling.dry_breakers:
        report.left_out("sampling.dry_breakers", "llama-server refuses an empty list, so its own breakers apply.")
    seed = report.seed()
    biases: list[tuple[int | str, float]] = []
    amounts = token_biases.biased_sequences(
        report, phrases=False, as_text=lambda text, bias: biases.append((text, bias))
    )
    token_biases.add_bans(report, amounts, phrases=False)
    biases += [(token, amount) for (token,), amount in amounts.items()]
    data |= {
        "top_n_sigma": sampling.top_n_sigma or -1,
        "samplers": ["penalties", "dry", *order],
        "seed": None if seed is None else seed % _RANDOM_SEED,
        "ignore_eos": preset.ignore_eos,
        "logit_bias": [[target, False if amount == -math.inf else amount] for target, amount in biases],
        "grammar": request_fields.gbnf(report),
        "json_schema": preset.json_schema,
    }
    data |= request_fields.thinking_keys(report, "reasoning_budget_tokens")
    return json_text(data | request_fields.tool_keys(report))
