"""transformers' generation_config.json."""

from __future__ import annotations

import math
from typing import Any

from playground.errors import PresetError
from playground.preset.importers import settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported

_SAMPLERS = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_USUAL_TOP_K = 50


def is_config(data: dict[str, Any]) -> bool:
    lists = {"sequence_bias", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens"}
    return bool(data.keys() & {"transformers_version", "eos_token_id", *lists})


def read_config(data: dict[str, Any]) -> Imported:
    if "architectures" in data:
        raise PresetError("", "This is a model's config.json, with no settings. Import its generation_config.json.")
    draft = Draft(data)
    if not draft.take("do_sample", values.switch):
        if idle := [key for key in _SAMPLERS if draft.unread.pop(key, None) is not None]:
            draft.left_out(f"{', '.join(idle)}: without do_sample, transformers takes the best token.")
        draft.put("temperature", 0, "do_sample")
    elif "top_k" not in data:
        draft.put("top_k", _USUAL_TOP_K)
        draft.changed(f"top_k: the file leaves it out, which means {_USUAL_TOP_K} to transformers.")
    settings.read_sampling(draft)
    settings.read_length(draft, "max_new_tokens")
    if draft.unread.pop("max_length", None):
        draft.left_out("max_length: it counts the prompt too. Set max_tokens for the output alone.")
    draft.put("stop", draft.take("stop_strings", values.texts), "stop_strings")
    draft.put("token_healing", draft.take("token_healing", values.switch) or None)
    settings.read_guidance(draft)
    _read_sequences(draft)
    draft.ban_ids(draft.take("suppress_tokens", values.token_ids))
    if draft.unread.pop("begin_suppress_tokens", None):
        draft.left_out("begin_suppress_tokens: it acts on the first step only. A script's first entry can do that.")
    report_leftovers(draft)
    return draft.finish("transformers generation_config.json")


def _read_sequences(draft: Draft) -> None:
    ends = [[token] for token in draft.take("eos_token_id", values.token_ids) or []]
    latest: dict[tuple[int, ...], float] = {}  # transformers keeps the last bias of a sequence

    def read_bias(row: object) -> None:
        ids, bias = values.pair(row)
        latest[tuple(values.token_ids(ids))] = values.number(bias)

    def read_bad_word(ids: object) -> None:
        if values.token_ids(ids) not in ends:
            draft.bias(sequence=values.token_ids(ids), bias=-math.inf, shape="last")

    rows = draft.take(
        "sequence_bias", lambda rows: list(rows.items()) if isinstance(rows, dict) else values.items(rows)
    )
    draft.each("sequence_bias entry", rows, read_bias)
    for ids, bias in latest.items():
        with draft.attempt("sequence_bias"):
            draft.bias(sequence=list(ids), bias=bias, shape="last")
    draft.each("bad_words_ids entry", draft.take("bad_words_ids", values.items), read_bad_word)
