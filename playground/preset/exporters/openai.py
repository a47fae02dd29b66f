"""Requests to OpenAI's API and to vLLM, which adds keys to it: /v1/completions, or /v1/chat/completions for a chat."""

from __future__ import annotations

import math
from typing import Any

from playground.preset.exporters import requests, tokens
from playground.preset.exporters.sheet import Sheet, json_text, same_names

_MAX_BIAS, _MAX_SETTING, _MAX_STOPS = 100.0, 2.0, 4
_SHARED = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_UNNAMED = "MODEL"


def write_openai(sheet: Sheet) -> str:
    preset = sheet.preset
    chat = preset.prompt_format == "chat"
    data = {"model": preset.model or _UNNAMED} | requests.prompt_keys(sheet, prefills=False)
    data |= requests.limits(sheet, "max_completion_tokens" if chat else "max_tokens", "stop")
    data |= _settings(sheet, _SHARED) | {"logit_bias": _logit_bias(sheet, bans=True)}
    if len(preset.stop) > _MAX_STOPS:
        sheet.approximate("stop", f"OpenAI takes only the first {_MAX_STOPS}.")
        data["stop"] = preset.stop[:_MAX_STOPS]
    if chat and preset.json_schema is not None:
        sheet.approximate("json_schema", requests.OTHER_COMPILER)
        data["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "output", "schema": preset.json_schema},
        }
    else:
        sheet.left_out("json_schema", "OpenAI takes a schema only with a chat. Set prompt_format to chat.")
    return json_text(data | requests.tool_keys(sheet))


def write_vllm(sheet: Sheet) -> str:
    preset, sampling = sheet.preset, sheet.preset.sampling
    data = {"model": preset.model or None} | requests.prompt_keys(sheet) | requests.limits(sheet, "max_tokens", "stop")
    data |= _settings(sheet, (*_SHARED, "top_k", "min_p", "repetition_penalty"))
    if sampling.top_p < 1:
        sheet.approximate("sampling.min_p", "vLLM applies it before top_p.")
    if preset.prompt_format == "chat" and preset.prefill:
        data |= {"continue_final_message": True, "add_generation_prompt": False}
    if preset.ignore_eos:
        sheet.approximate("ignore_eos", "vLLM may write the end token and go on, where here it is forbidden.")
        data["ignore_eos"] = True
    words: list[str] = []
    for name, rule, text in tokens.hard_phrases(sheet):
        sheet.approximate(name, "vLLM forbids the last of its usual tokens, so half words and other spellings remain.")
        word = text.strip()
        words += [word] if rule.case_sensitive else dict.fromkeys([word, word.lower(), word.capitalize()])
    data |= {"logit_bias": _logit_bias(sheet, bans=False), "bad_words": words, "structured_outputs": _structure(sheet)}
    return json_text(data | requests.tool_keys(sheet))


def _settings(sheet: Sheet, keys: tuple[str, ...]) -> dict[str, Any]:
    data = sheet.sampling(same_names(*keys))
    for key in ("temperature", "frequency_penalty", "presence_penalty"):
        if abs(data[key]) > _MAX_SETTING:
            sheet.approximate(f"sampling.{key}", f"This format clamps it to ±{_MAX_SETTING:g}.")
            data[key] = math.copysign(_MAX_SETTING, data[key])
    seed = sheet.seed()
    return data | {"top_p": data["top_p"] or 1e-9, "seed": None if seed is None else seed % 2**63}  # top_p 0 is refused


def _logit_bias(sheet: Sheet, *, bans: bool) -> dict[str, float] | None:
    amounts = tokens.biased_sequences(sheet, phrases=False, limit=_MAX_BIAS)
    if bans:
        amounts |= dict.fromkeys(tokens.banned_sequences(sheet, phrases=False), -math.inf)
    for name, rule in sheet.preset.named("biases"):
        if rule.bias == -math.inf:
            sheet.qualify(name, f"-inf is written as -{_MAX_BIAS:g}, the lowest that this format takes.")
        if bans:
            sheet.qualify(name, "The ids fit a server that runs this model, and mean other words to OpenAI's own.")
    return {str(token): max(amount, -_MAX_BIAS) for (token,), amount in amounts.items()} or None


def _structure(sheet: Sheet) -> dict[str, Any] | None:
    preset = sheet.preset
    sheet.exact("regex")
    sheet.approximate("select", requests.GREEDY_CHOICE)
    sheet.approximate("json_schema", requests.OTHER_COMPILER)
    sheet.approximate("grammar", "The grammar engine that vLLM is set to use decides which syntax it takes.")
    choice = requests.options(sheet) if sheet.acts("select") else None
    structures = {"choice": choice, "regex": preset.regex, "json": preset.json_schema, "grammar": preset.grammar}
    return {key: value for key, value in structures.items() if value is not None} or None
