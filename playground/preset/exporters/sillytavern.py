"""A SillyTavern text-completion preset. It holds no prompt."""

from __future__ import annotations

import json
import math
import uuid
from collections import defaultdict

from playground.preset.exporters import requests, tokens
from playground.preset.exporters.sheet import DRY, XTC, Sheet, json_text, same_names

_NAMES = (
    {"temperature": "temp", "top_n_sigma": "nsigma", "repetition_penalty": "rep_pen", "penalty_window": "rep_pen_range"}
    | {"frequency_penalty": "freq_pen", "presence_penalty": "presence_pen"}
    | same_names("top_k", "top_p", "min_p", "typical_p", "temperature_last", *DRY, *XTC)
    | {"dry_breakers": "dry_sequence_breakers"}
)
_DIFFERENCES = dict.fromkeys(("frequency_penalty", "presence_penalty"), "Some backends count the prompt's tokens too.")
_DIFFERENCES |= {"dry_breakers": requests.OTHER_DRY, "xtc_probability": "Some backends let it remove a line break too."}
_STRONGEST = -100.0


def write(sheet: Sheet) -> str:
    preset = sheet.preset
    data = sheet.sampling(_NAMES, _DIFFERENCES)
    data["dry_sequence_breakers"] = json.dumps(preset.sampling.dry_breakers, ensure_ascii=False)
    data["dry_penalty_last_n"] = preset.sampling.penalty_window
    sheet.exact("max_tokens")
    sheet.exact("ignore_eos")
    sheet.approximate("json_schema", requests.OTHER_COMPILER)
    sheet.left_out("stop", "SillyTavern keeps stop strings apart from presets, under Advanced Formatting.")
    seed = sheet.seed()
    rows, lines = _biases(sheet)
    # Every key is written, even when it is off: loading a preset leaves the missing ones as they were.
    data |= {
        "genamt": preset.max_tokens,
        "seed": -1 if seed is None else seed,
        "ban_eos_token": preset.ignore_eos,
        "grammar_string": requests.gbnf(sheet) or "",
        "json_schema": preset.json_schema or {},
        "negative_prompt": "",
        "guidance_scale": 1,
        **requests.guidance_keys(sheet),
        "banned_tokens": "\n".join([*_bans(sheet), *lines]),
        "logit_bias": [
            {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, text)), "text": text, "value": value}
            for text, value in rows.items()
        ],
    }
    return json_text(data, keep_empty=True)


def _biases(sheet: Sheet) -> tuple[dict[str, float], list[str]]:
    """The rows of logit_bias, summed because there the last row for a token wins, and lines of banned_tokens."""
    rows: dict[str, float] = defaultdict(float)

    def as_text(text: str, bias: float) -> None:
        rows[f"{{{text}}}"] += _STRONGEST if bias == -math.inf else bias

    groups: dict[float, list[int]] = defaultdict(list)
    for (token,), amount in tokens.biased_sequences(sheet, phrases=False, as_text=as_text).items():
        groups[amount].append(token)
    banned = groups.pop(-math.inf, None)
    return rows | {str(ids): amount for amount, ids in groups.items()}, [str(banned)] if banned else []


def _bans(sheet: Sheet) -> list[str]:
    lines = []
    for name, rule, text in tokens.hard_phrases(sheet):
        note = "Only some backends, such as KoboldCpp, ban text."
        sheet.approximate(name, note + (" They match it inside longer words too." if rule.match == "word" else ""))
        lines.append('"' + text.replace("\r", " ").replace("\n", " ") + '"')
    return lines
