"""Requests to llama.cpp's server."""

from __future__ import annotations

import math
from typing import Any

from playground.preset.importers import openai, settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported

_SERVER_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_last_n": 64}
_CUTS = ("top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability")
_LETTERS = {"e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "y": "typ_p", "p": "top_p", "m": "min_p"}
_LETTERS |= {"x": "xtc", "t": "temperature"}
_RANDOM_SEED = 2**32 - 1


def is_request(data: dict[str, Any]) -> bool:
    marks = {"n_predict", "repeat_penalty", "repeat_last_n", "samplers", "cache_prompt"}
    return bool(data.keys() & marks) or isinstance(data.get("logit_bias"), list)


def is_bias_list(pairs: list[tuple[Any, Any]]) -> bool:
    """As against an antislop list, which has only text and numbers from 0 up."""
    return any(
        type(key) is int or bias is False or (values.is_number(bias) and values.number(bias) < 0) for key, bias in pairs
    )


def read_request(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    if unsent := [f"{key} {value}" for key, value in _SERVER_DEFAULTS.items() if key not in data]:
        draft.changed(
            f"The request leaves out keys that the server then sets ({', '.join(unsent)}). Here they are off."
        )
    settings.read_sampling(draft)
    for window, keys in (("repeat_last_n", settings.PENALTIES), ("dry_penalty_last_n", settings.DRY)):
        if values.is_number(data.get(window)) and values.number(data[window]) == 0 and draft.turn_off(*keys):
            what = "the penalties" if keys is settings.PENALTIES else "DRY"
            draft.left_out(f"{window}: 0 turns {what} off in llama.cpp, so the same was done here.")
    _read_samplers(draft)
    settings.drop_idle_window(draft)
    settings.read_length(draft, "n_predict")
    if values.is_number(data.get("seed")) and values.number(data["seed"]) == _RANDOM_SEED:
        draft.drop("seed")
    draft.put("grammar", draft.take("grammar", values.text))
    draft.put("json_schema", draft.take("json_schema", values.mapping) or None)
    _read_biases(draft, "logit_bias entry", draft.take("logit_bias", _entries) or [])
    openai.read_shared(draft)
    report_leftovers(draft)
    return draft.finish("llama.cpp server request")


def read_bias_list(rows: list[Any]) -> Imported:
    draft = Draft()
    _read_biases(draft, "row", rows)
    return draft.finish("llama.cpp logit_bias list")


def _read_samplers(draft: Draft) -> None:
    names = draft.take("samplers", _sampler_names)
    if names is None:
        draft.put("temperature_last", True)
        return
    stages = settings.stage_names(names)
    for keys in (*([key] for key in (*_CUTS[:-1], *settings.PENALTIES, "temperature")), settings.DRY, settings.XTC):
        if keys[0] not in stages and draft.turn_off(*keys):
            draft.left_out(f"{keys[0]}: samplers does not list it, so llama.cpp does not apply it.")
    if "temperature" in stages:
        cuts = [place < stages.index("temperature") for place, stage in enumerate(stages) if stage in _CUTS]
        draft.put("temperature_last", all(cuts) or None, "samplers")
        if any(cuts) and not all(cuts):
            draft.changed("samplers: temperature comes between the cuts there, and before all of them here.")
    settings.report_order(draft, "samplers", stages)


def _sampler_names(value: object) -> list[str]:
    if isinstance(value, str):
        return [_LETTERS[letter] for letter in value] if set(value) <= _LETTERS.keys() else value.split(";")
    return [name.replace("-", "_") for name in values.texts(value)]


def _entries(value: object) -> list[Any]:
    if isinstance(value, dict):
        return [[values.whole(key) if values.is_id(key) else key, bias] for key, bias in value.items()]
    return values.items(value)


def _read_biases(draft: Draft, place: str, rows: list[Any]) -> None:
    def read(row: object) -> None:
        target, written = values.pair(row)
        bias = -math.inf if written in ("false", "False") or written is False else values.number(written)
        if bias and isinstance(target, str):
            draft.token_bias(target, bias)
            if values.is_id(target):
                draft.changed("A number in quotes is text to llama.cpp, and here too. Without them it is a token id.")
        elif bias:
            draft.bias(ids=values.token_ids(target), bias=bias)

    draft.each(place, rows, read)
