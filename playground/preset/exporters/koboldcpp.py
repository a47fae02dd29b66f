"""A request to KoboldCpp: /api/v1/generate, or /v1/chat/completions for a chat."""

from __future__ import annotations

import json
import math
import re

from playground.preset.exporters import requests, tokens
from playground.preset.exporters.sheet import DRY, XTC, Sheet, json_text, same_names

_NAMES = (
    {
        "typical_p": "typical",
        "top_n_sigma": "nsigma",
        "repetition_penalty": "rep_pen",
        "penalty_window": "rep_pen_range",
    }
    | same_names("temperature", "top_k", "top_p", "min_p", "presence_penalty", *DRY, *XTC)
    | {"dry_breakers": "dry_sequence_breakers"}
)
_DIFFERENCES = {
    "presence_penalty": requests.COUNTS_PROMPT,
    "top_n_sigma": "KoboldCpp skips most other cuts while it is on.",
    "dry_breakers": requests.OTHER_DRY,
    "xtc_probability": requests.OTHER_XTC,
}
_WHOLE_CONTEXT = 131_072  # there a window of 0 is one token
_MAX_BIAS = 100
_MAX_BANS, _MAX_BIASED_TOKENS, _MAX_STOPS = 768, 512, 256  # KoboldCpp drops the rest in silence


def write(sheet: Sheet) -> str:
    preset, sampling = sheet.preset, sheet.preset.sampling
    data = requests.prompt_keys(sheet) | requests.limits(sheet, "max_length", "stop_sequence")
    data |= sheet.sampling(_NAMES, _DIFFERENCES) | {"rep_pen_range": sampling.penalty_window or _WHOLE_CONTEXT}
    data["dry_penalty_last_n"] = sampling.penalty_window
    # 6 is the penalty, 0 top_k, 2 top_p with min_p, 4 typical_p and 5 temperature. 1 and 3 are off.
    cuts = [0, 1, 3, 2, 4] if sheet.acts("sampling.typical_p") else [0, 1, 3, 4, 2]
    data["sampler_order"] = [6, *cuts, 5] if sampling.temperature_last else [6, 5, *cuts]
    sheet.exact("sampling.temperature_last")
    sheet.exact("ignore_eos")
    sheet.approximate("json_schema", requests.OTHER_COMPILER)
    data |= {"sampler_seed": sheet.seed(), "ban_eos_token": preset.ignore_eos}
    if preset.seed == 0:
        sheet.left_out("seed", "KoboldCpp takes seed 0 as a random one.")
    amounts = {
        token: amount for (token,), amount in tokens.biased_sequences(sheet, phrases=False, limit=_MAX_BIAS).items()
    }
    if len(amounts) > _MAX_BIASED_TOKENS:
        for name, _ in preset.named("biases"):
            sheet.qualify(name, f"KoboldCpp reads the biases of only {_MAX_BIASED_TOKENS} tokens, and there are more.")
    if len(preset.stop) > _MAX_STOPS:
        sheet.qualify("stop", f"KoboldCpp reads only the first {_MAX_STOPS}.")
    data |= {
        "grammar": requests.gbnf(sheet) if preset.json_schema is None else json.dumps(preset.json_schema),
        "logit_bias": {str(token): amount for token, amount in amounts.items() if amount != -math.inf} or None,
        "custom_token_bans": ",".join(str(token) for token, amount in amounts.items() if amount == -math.inf) or None,
        "banned_tokens": _bans(sheet),
    }
    return json_text(data | requests.guidance_keys(sheet) | requests.tool_keys(sheet))


def _bans(sheet: Sheet) -> list[str]:
    phrases: list[str] = []
    for name, rule, text in tokens.hard_phrases(sheet):
        if len(phrases) == _MAX_BANS:
            sheet.left_out(name, f"KoboldCpp reads only the first {_MAX_BANS} bans.")
            continue
        phrases.append(text)
        if rule.match == "word" or rule.case_sensitive:
            sheet.approximate(name, "KoboldCpp matches it in any case, and inside longer words too.")
        elif not re.fullmatch(r"[A-Za-z0-9]+", text):
            sheet.approximate(name, "KoboldCpp lets it through with other quotes, accents or white space.")
        elif sheet.preset.ban_strategy != "rewind":
            sheet.approximate(name, "KoboldCpp always rewinds.")
        else:
            sheet.exact(name)
    return phrases
