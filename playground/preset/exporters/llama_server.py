"""A request to llama.cpp's server: /completion, or /v1/chat/completions for a chat."""

from __future__ import annotations

import math

from playground.preset.exporters import requests, tokens
from playground.preset.exporters.sheet import CUTS, DRY, XTC, Sheet, json_text, same_names

_NAMES = (
    same_names("temperature", *CUTS, "frequency_penalty", "presence_penalty", *DRY, *XTC)
    | {"repetition_penalty": "repeat_penalty", "penalty_window": "repeat_last_n"}
    | {"dry_breakers": "dry_sequence_breakers"}
)
_DIFFERENCES = dict.fromkeys(("frequency_penalty", "presence_penalty"), requests.COUNTS_PROMPT)
_DIFFERENCES |= {"dry_breakers": requests.OTHER_DRY, "xtc_probability": requests.OTHER_XTC}
_CUT_NAMES = ["top_n_sigma", "top_k", "top_p", "min_p", "typ_p", "xtc"]
_WHOLE_CONTEXT = -1


def write(sheet: Sheet) -> str:
    preset, sampling = sheet.preset, sheet.preset.sampling
    data = (
        requests.prompt_keys(sheet) | requests.limits(sheet, "n_predict", "stop") | sheet.sampling(_NAMES, _DIFFERENCES)
    )
    window = sampling.penalty_window or _WHOLE_CONTEXT
    order = [*_CUT_NAMES, "temperature"] if sampling.temperature_last else ["temperature", *_CUT_NAMES]
    sheet.exact("sampling.temperature_last")
    sheet.exact("ignore_eos")
    sheet.approximate("json_schema", requests.OTHER_COMPILER)
    seed = sheet.seed()
    biases: list[tuple[int | str, float]] = []
    amounts = tokens.biased_sequences(sheet, phrases=False, as_text=lambda text, bias: biases.append((text, bias)))
    amounts |= dict.fromkeys(tokens.banned_sequences(sheet, phrases=False), -math.inf)
    biases += [(token, amount) for (token,), amount in amounts.items()]
    data |= {
        "top_n_sigma": sampling.top_n_sigma or -1,
        "repeat_last_n": window,
        "dry_penalty_last_n": window,
        "samplers": ["penalties", "dry", *order],
        "seed": None if seed is None else seed % (2**32 - 1),  # the highest 32-bit seed means a random one
        "ignore_eos": preset.ignore_eos,
        "logit_bias": [[target, False if amount == -math.inf else amount] for target, amount in biases],
        "grammar": requests.gbnf(sheet),
        "json_schema": preset.json_schema,
    }
    return json_text(data | requests.tool_keys(sheet))
