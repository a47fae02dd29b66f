"""Writes a SillyTavern text-completion preset."""

from __future__ import annotations

import json
import math
import uuid
from collections import defaultdict
from typing import Any

from playground.formats import koboldcpp, samplers
from playground.formats.samplers import PENALTIES
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text
from playground.preset.sampling import Sampling

_DIFFERENCES = dict.fromkeys(("frequency_penalty", "presence_penalty"), "Some backends count the prompt's tokens too.")
_DIFFERENCES |= {
    "penalty_window": "Some backends, such as vLLM, have no window and look at the whole context.",
    "dry_breakers": request_fields.OTHER_DRY,
    "xtc_probability": "Some backends let it remove a line break too.",
}
_OTHERS_OFF = dict.fromkeys(("tfs", "rep_pen_slope", "encoder_rep_pen", "num_beams", "smoothing_curve"), 1)
_OTHERS_OFF |= dict.fromkeys(("top_a", "epsilon_cutoff", "eta_cutoff", "mirostat_mode", "skew", "min_length"), 0)
_OTHERS_OFF |= dict.fromkeys(("no_repeat_ngram_size", "penalty_alpha", "rep_pen_decay"), 0)
_MAX_BANS = 768  # in KoboldCpp
_STRONGEST = -100.0


def write(report: ExportReport) -> str:
    """A text-completion preset. The format has no place for the prompt or the stop strings."""
    preset = report.preset
    data = report.sampling(samplers.SILLYTAVERN_NAMES, _DIFFERENCES)
    data["dry_sequence_breakers"] = json.dumps(preset.sampling.dry_breakers, ensure_ascii=False)
    data |= request_fields.windows(report, "rep_pen_range") | _OTHERS_OFF
    report.usage = "In SillyTavern, import this as a Text Completion preset."
    report.left_out("system", "SillyTavern keeps the system prompt apart from presets, under Advanced Formatting.")
    for key in ("prompt_format", "history", "prompt", "prefill"):
        report.left_out(key, "A SillyTavern preset holds no text. Paste it into a chat there.")
    data |= _write_dynamic_ends(preset.sampling) | _write_orders(report)
    request_fields.no_prompt(report)
    report.exact("ignore_eos", "sampling.dynamic_temperature")
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    report.left_out("stop", "SillyTavern keeps stop strings apart from presets, under Advanced Formatting.")
    seed = report.seed()
    rows, lines = _write_biases(report)
    # Every key is written, even when it is off: loading a preset leaves the missing ones as they were.
    data |= {
        "genamt": request_fields.max_tokens(report),
        "do_sample": not report.greedy,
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
        "samplers": ["penalties", "dry", *samplers.as_names(sampling, samplers.LLAMA_CPP), "adaptive_p"],
        "sampler_priority": [*PENALTIES, "dry", *samplers.as_names(sampling, samplers.WEBUI), "adaptive_p"],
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
