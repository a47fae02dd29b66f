"""SillyTavern: reads text-completion presets, master exports and chat-completion biases, and writes presets."""

from __future__ import annotations

import json
import math
import uuid
from collections import defaultdict
from typing import Any

from playground.formats import koboldcpp, sampler_order
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.result import Imported
from playground.formats.reading.unsupported import report_unsupported
from playground.formats.sampler_groups import ADAPTIVE, DRY, PENALTIES, XTC
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text, same_names
from playground.preset.sampling import Sampling

_TEMPLATES = ("instruct", "context", "reasoning", "srw")
_ORDERS = ("sampler_priority", "samplers", "samplers_priorities")  # one for each backend, beside Kobold's
_FLOATING = ("temperature", "smoothing_factor", "top_n_sigma", "typical_p")  # the backends' defaults differ on these

_SAMPLER_NAMES = (
    {"temperature": "temp", "top_n_sigma": "nsigma", "repetition_penalty": "rep_pen", "penalty_window": "rep_pen_range"}
    | {"frequency_penalty": "freq_pen", "presence_penalty": "presence_pen"}
    | same_names("top_k", "top_p", "min_p", "typical_p", "temperature_last", "smoothing_factor", *DRY, *XTC, *ADAPTIVE)
    | {"dynamic_temperature": "dynatemp", "dynamic_exponent": "dynatemp_exponent"}
    | {"dry_breakers": "dry_sequence_breakers"}
)
_DIFFERENCES = dict.fromkeys(("frequency_penalty", "presence_penalty"), "Some backends count the prompt's tokens too.")
_DIFFERENCES |= {
    "penalty_window": "Some backends, such as vLLM, have no window and look at the whole context.",
    "dry_breakers": request_fields.OTHER_DRY,
    "xtc_probability": "Some backends let it remove a line break too.",
}
_OTHERS_OFF: dict[str, float] = {"do_sample": True}
_OTHERS_OFF |= dict.fromkeys(("tfs", "rep_pen_slope", "encoder_rep_pen", "num_beams", "smoothing_curve"), 1)
_OTHERS_OFF |= dict.fromkeys(("top_a", "epsilon_cutoff", "eta_cutoff", "mirostat_mode", "skew", "min_length"), 0)
_OTHERS_OFF |= dict.fromkeys(("no_repeat_ngram_size", "penalty_alpha", "rep_pen_decay"), 0)
_MAX_BANS = 768  # in KoboldCpp
_STRONGEST = -100.0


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
    return builder.finish("SillyTavern preset")


def read_master(data: dict[str, Any]) -> Imported:
    """The preset and the system prompt of a master export. Its templates are left out."""
    builder = PresetBuilder(data)
    system = builder.take("sysprompt", lambda prompt: values.text(values.mapping(prompt).get("content") or ""))
    if system:
        builder.put("system", system, "sysprompt")
        builder.put("prompt_format", "chat")
    for key in _TEMPLATES:
        if builder.unread.pop(key, None):
            builder.left_out(f"{key}: SillyTavern's templates are not used. A chat takes the model's own template.")
    nested = builder.take("preset", values.mapping)
    builder.unread |= nested or {}
    _read_settings(builder)
    return builder.finish("SillyTavern master export")


def read_chat_biases(rows: list[Any]) -> Imported:
    """`{text, value}` rows, whose text is taken exactly as it is written."""
    builder = PresetBuilder()
    _read_biases(builder, "row", rows, verbatim=True)
    builder.ids_note = "The token ids are those of a chat API's tokenizer. On a local model they mean other words."
    return builder.finish("SillyTavern chat-completion biases")


def read_quoted_or_id_ban(builder: PresetBuilder, line: str) -> bool:
    """Reads a trimmed line that is `"a phrase"` or `[ids]`, and tells whether it was one."""
    if values.is_id_list(line):
        builder.ban_ids(values.token_ids(line))
    elif len(line) > 1 and line[0] == line[-1] == '"':
        builder.ban(line[1:-1], match="substring")
    else:
        return False
    return True


def _read_settings(builder: PresetBuilder) -> None:
    for_kobold = "temperature_last" not in builder.unread and "sampler_order" in builder.unread
    builder.put("name", builder.take("name", values.text))
    settings.read_sampling(builder)
    _read_order(builder, for_kobold=for_kobold)
    settings.read_length(builder, "genamt")
    builder.drop("max_length")  # the context size
    settings.read_seed(builder)
    settings.read_ignore_eos(builder, "ban_eos_token", "ignore_eos_token", "use_default_badwordsids")
    settings.read_guidance(builder)
    builder.put("json_schema", builder.take("json_schema", values.mapping) or None)
    for key in ("grammar_string", "grammar"):
        builder.put("grammar", builder.take(key, values.text), key)
    _read_biases(builder, "logit_bias row", builder.take("logit_bias", values.items) or [], verbatim=False)
    lines = "\n".join(builder.take("banned_tokens", values.texts) or []).split("\n")
    builder.each("banned_tokens line", map(str.strip, lines), lambda line: _read_ban(builder, line))
    _report_macros(builder)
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


def _read_ban(builder: PresetBuilder, line: str) -> None:
    if line and not read_quoted_or_id_ban(builder, line):
        builder.ban(line)
        builder.changed("banned_tokens: a line without quotes bans each of its tokens there, and the whole word here.")


def _read_biases(builder: PresetBuilder, place: str, rows: list[Any], *, verbatim: bool) -> None:
    latest: dict[str | tuple[int, ...], float] = {}  # there the last row for a token wins, and here rules add

    def read(row: object) -> None:
        fields = values.mapping(row)
        written = values.text("" if fields.get("text") is None else fields["text"])
        target = _target(written if verbatim else written.strip(), verbatim)
        if target:
            bias = values.number(fields.get("value"))
            latest.pop(target, None)
            latest[target] = bias

    builder.each(place, rows, read)
    for target, bias in latest.items():
        with builder.attempt(place):
            if bias and isinstance(target, str):
                builder.token_bias(target, bias)
            elif bias:
                builder.bias(ids=list(target), bias=bias)


def _target(written: str, verbatim: bool) -> str | tuple[int, ...]:
    if values.is_id_list(written.strip()):
        return tuple(values.token_ids(written))
    if verbatim or not written:
        return written
    if written[0] + written[-1] == "[]":
        raise values.Unreadable("its brackets hold no token ids")
    return written[1:-1] if written[0] + written[-1] == "{}" else f" {written}"


def _report_macros(builder: PresetBuilder) -> None:
    for key in ("system", "negative_prompts", "bans"):
        found = builder.keys.get(key, [])
        texts = [found] if isinstance(found, str) else [rule.text or "" for rule in found]
        if any("}}" in text.partition("{{")[2] for text in texts):
            builder.changed(f"{key}: {{{{macros}}}} are not filled in here, and stay as plain text.")


def write(report: ExportReport) -> str:
    """A text-completion preset. The format has no place for the prompt or the stop strings."""
    preset = report.preset
    data = report.sampling(_SAMPLER_NAMES, _DIFFERENCES)
    data["dry_sequence_breakers"] = json.dumps(preset.sampling.dry_breakers, ensure_ascii=False)
    data |= dict.fromkeys(("rep_pen_range", "dry_penalty_last_n"), request_fields.window(report)) | _OTHERS_OFF
    report.usage = "In SillyTavern, import this as a Text Completion preset."
    report.left_out("system", "SillyTavern keeps the system prompt apart from presets, under Advanced Formatting.")
    for key in ("history", "prompt", "prefill"):
        report.left_out(key, "A SillyTavern preset holds no text. Paste it into a chat there.")
    data |= _write_dynamic_ends(preset.sampling) | _write_orders(report)
    report.exact("max_tokens")
    report.exact("ignore_eos")
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    report.left_out("stop", "SillyTavern keeps stop strings apart from presets, under Advanced Formatting.")
    seed = report.seed()
    rows, lines = _write_biases(report)
    # Every key is written, even when it is off: loading a preset leaves the missing ones as they were.
    data |= {
        "genamt": preset.max_tokens,
        "seed": -1 if seed is None else seed,
        "ban_eos_token": preset.ignore_eos,
        "ignore_eos_token": preset.ignore_eos,  # for vLLM and Aphrodite
        "grammar_string": request_fields.gbnf(report) or "",
        "json_schema": preset.json_schema or {},
        "negative_prompt": "",
        "guidance_scale": 1,
        **request_fields.guidance_keys(report),
        "banned_tokens": "\n".join([*_write_bans(report), *lines]),
        "logit_bias": [
            {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, text)), "text": text, "value": value}
            for text, value in rows.items()
        ],
    }
    return json_text(data, keep_empty=True)


def _write_dynamic_ends(sampling: Sampling) -> dict[str, Any]:
    middle, spread = sampling.temperature, sampling.dynamic_temperature
    ends = {"min_temp": round(max(0, middle - spread), 6), "max_temp": round(middle + spread, 6)}
    return {"dynatemp": bool(middle and spread), **ends}


def _write_orders(report: ExportReport) -> dict[str, Any]:
    sampling, kobold = report.preset.sampling, koboldcpp.write_order(report)
    report.approximate("sampling.order", "It is written for llama.cpp, text-generation-webui and KoboldCpp only.")
    return {
        "sampler_order": kobold,
        "samplers": ["penalties", "dry", *sampler_order.as_names(sampling, sampler_order.LLAMA_CPP), "adaptive_p"],
        "sampler_priority": [*PENALTIES, "dry", *sampler_order.as_names(sampling, sampler_order.WEBUI), "adaptive_p"],
    }


def _write_biases(report: ExportReport) -> tuple[dict[str, float], list[str]]:
    """The rows of logit_bias, summed because there the last row for a token wins, and lines of banned_tokens."""
    rows: dict[str, float] = defaultdict(float)

    def as_text(text: str, bias: float) -> None:
        rows[f"{{{text}}}"] += _STRONGEST if bias == -math.inf else bias

    groups: dict[float, list[int]] = defaultdict(list)
    for (token,), amount in token_biases.biased_sequences(report, phrases=False, as_text=as_text).items():
        groups[amount].append(token)
    banned = groups.pop(-math.inf, None)
    return rows | {str(ids): amount for amount, ids in groups.items()}, [str(banned)] if banned else []


def _write_bans(report: ExportReport) -> list[str]:
    lines: list[str] = []
    for name, rule, text in token_biases.hard_phrases(report):
        note = "Only some backends, such as KoboldCpp, ban text."
        report.approximate(name, note + (" They match it inside longer words too." if rule.match == "word" else ""))
        if len(lines) >= _MAX_BANS:
            report.qualify(name, f"KoboldCpp reads only the first {_MAX_BANS}, and so not this one.")
        lines.append('"' + text.replace("\r", " ").replace("\n", " ") + '"')
    return lines
