"""KoboldCpp: requests, and the saves of its page, Lite."""

from __future__ import annotations

from typing import Any

from playground.preset.importers import openai, settings, values
from playground.preset.importers.draft import Draft
from playground.preset.importers.leftovers import report_leftovers
from playground.preset.importers.notes import Imported

_USUAL_ORDER = [6, 0, 1, 3, 4, 2, 5]
_TEMPERATURE, _CUTS = 5, {0, 2, 4}
_MAX_BIAS = 100.0
_SERVER_DEFAULTS = {"top_k": 100, "top_p": 0.92}


def is_request(data: dict[str, Any]) -> bool:
    marks = {"rep_pen", "max_context_length", "stop_sequence", "banned_tokens", "banned_strings"}
    return "temp" not in data and bool(data.keys() & marks)


def is_save(data: dict[str, Any]) -> bool:
    return bool(data.keys() & {"savedsettings", "logitbiasdict", "tokenbans", "extrastopseq"})


def read_request(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    if unsent := [f"{key} {value}" for key, value in _SERVER_DEFAULTS.items() if key not in data]:
        draft.changed(f"The request leaves out keys that KoboldCpp then sets ({', '.join(unsent)}). Here they are off.")
    prompt = [draft.take(key, values.text) or "" for key in ("memory", "prompt")]
    draft.put("prompt", "".join(prompt) or None, "memory and prompt" if prompt[0] else "prompt")
    openai.read_messages(draft)
    _read_settings(draft)
    for key in ("stop", "stop_sequence"):
        draft.put("stop", draft.take(key, values.texts), key)
    key = "banned_tokens" if "banned_tokens" in data else "banned_strings"
    _read_bans(draft, key, draft.take(key, values.texts))
    if draft.take("banned_strings", values.texts):
        draft.left_out("banned_strings: KoboldCpp ignores it when banned_tokens is there.")
    draft.ban_ids(draft.take("custom_token_bans", values.token_ids))
    _read_biases(draft, "logit_bias")
    report_leftovers(draft)
    return draft.finish("KoboldCpp request")


def read_save(data: dict[str, Any]) -> Imported:
    draft = Draft(data)
    if any(data.get(key) for key in ("prompt", "memory", "actions")):
        draft.left_out("prompt, memory, actions: the story is not a setting, and was not copied.")
    if saved := draft.take("savedsettings", values.mapping):
        draft.unread |= saved
        _read_settings(draft, negative_prompt="guidance_prompt")
    if draft.take("eos_ban_mode", values.whole) == 2:
        draft.put("ignore_eos", True, "eos_ban_mode")
    draft.put("stop", draft.take("extrastopseq", _split), "extrastopseq")
    _read_bans(draft, "tokenbans", draft.take("tokenbans", _split))
    _read_biases(draft, "logitbiasdict")
    report_leftovers(draft, name_others=False)
    return draft.finish("KoboldAI Lite save")


def read_order(draft: Draft, *, places_temperature: bool) -> None:
    order = draft.take("sampler_order", values.token_ids) or _USUAL_ORDER
    if places_temperature and _TEMPERATURE in order and _CUTS.isdisjoint(order[order.index(_TEMPERATURE) :]):
        draft.put("temperature_last", True, "sampler_order")
    if [step for step in order if step != _TEMPERATURE] != _USUAL_ORDER[:-1]:
        draft.left_out("sampler_order: the order of the samplers is fixed here, but for the place of temperature.")


def _read_settings(draft: Draft, negative_prompt: str = "negative_prompt") -> None:
    window = draft.unread.get("rep_pen_range")
    settings.read_sampling(draft)
    if values.is_number(window) and values.number(window) < 1 and draft.turn_off(*settings.PENALTIES):
        draft.left_out("rep_pen, presence_penalty: with a rep_pen_range under 1, KoboldCpp looks at one token only.")
    read_order(draft, places_temperature=True)
    settings.read_length(draft, "max_length", "max_tokens")
    settings.read_seed(draft, "sampler_seed", lowest=1)
    settings.read_ignore_eos(draft, "ban_eos_token", "use_default_badwordsids")
    settings.read_guidance(draft, negative_prompt)
    grammar = draft.take("grammar", lambda value: value if isinstance(value, dict) else values.text(value))
    schema = values.embedded_json(grammar) if isinstance(grammar, str) else grammar
    if isinstance(schema, dict):
        draft.put("json_schema", schema or None, "grammar")
    else:
        draft.put("grammar", grammar)


def _read_bans(draft: Draft, key: str, phrases: list[str] | None) -> None:
    draft.each(f"{key} item", phrases, lambda phrase: draft.ban(phrase, match="substring"))


def _read_biases(draft: Draft, key: str) -> None:
    def read(entry: tuple[str, object]) -> None:
        bias = values.number(entry[1])
        if abs(bias) > _MAX_BIAS:
            draft.changed(f"{key}: biases were clamped to ±{_MAX_BIAS:g}, as KoboldCpp does.")
        if bias:
            draft.bias(ids=values.token_ids(entry[0]), bias=max(-_MAX_BIAS, min(_MAX_BIAS, bias)))

    draft.each(f"{key} entry", (draft.take(key, values.mapping) or {}).items(), read)


def _split(value: object) -> list[str]:
    return values.texts(values.text(value).replace("\\n", "\n").split("||$||"))
