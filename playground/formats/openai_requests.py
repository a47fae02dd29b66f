"""Writes requests for OpenAI's API and for vLLM, within the limits past which each refuses one."""

from __future__ import annotations

import math
import re
from typing import Any

from backends import Vocabulary
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text

_MAX_BIAS, _MAX_SETTING, _MAX_STOPS, _MAX_BIASED_TOKENS = 100.0, 2.0, 4, 1024
_MAX_BAD_WORDS, _MAX_BAD_TOKENS = 128, 1024  # vLLM's defaults, which count a word with and without a space before it
_SHARED = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_UNNAMED = "MODEL"


def write_openai(report: ExportReport) -> str:
    """The body of a request to /v1/completions, or to /v1/chat/completions for a chat, within OpenAI's limits."""
    preset = report.preset
    chat = preset.prompt_format == "chat"
    data = {"model": preset.model or _UNNAMED} | request_fields.prompt_keys(report, prefills=False)
    data |= request_fields.limits(report, "max_completion_tokens" if chat else "max_tokens", "stop", _MAX_STOPS)
    data |= _write_settings(report, _SHARED) | {"logit_bias": _write_logit_bias(report, bans=True)}
    request_fields.route(report, "/v1/completions")
    report.usage += " Set its model to one that the server has."
    if chat and preset.json_schema is not None:
        report.approximate("json_schema", request_fields.OTHER_COMPILER)
        data["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "output", "schema": preset.json_schema},
        }
    else:
        report.left_out("json_schema", "OpenAI takes a schema only with a chat. Set prompt_format to chat.")
    return json_text(data | request_fields.tool_keys(report))


def write_vllm(report: ExportReport) -> str:
    """As `write_openai`, with vLLM's own keys for samplers, banned words and structured output."""
    preset, sampling = report.preset, report.preset.sampling
    data = (
        {"model": report.model if re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.gguf)", report.model) else None}
        | request_fields.prompt_keys(report, thought="reasoning")
        | request_fields.limits(report, "max_tokens", "stop", _MAX_STOPS)
        | request_fields.thinking_keys(report, "thinking_token_budget")
    )
    request_fields.route(report, "/v1/completions")
    if not preset.max_tokens:
        report.approximate("max_tokens", "vLLM writes at least one token.")
        data["max_tokens"] = 1
    data |= _write_settings(report, (*_SHARED, "top_k", "min_p", "repetition_penalty"))
    if 0 < sampling.temperature < 0.01:
        report.approximate("sampling.temperature", "vLLM raises it to 0.01.")
    if sampling.top_p < 1:
        report.approximate("sampling.min_p", "vLLM applies it before top_p.")
    if preset.ignore_eos:
        report.approximate("ignore_eos", "vLLM may write the end token and go on, where here it is forbidden.")
        data["ignore_eos"] = True
    data |= {
        "logit_bias": _write_logit_bias(report, bans=False),
        "bad_words": _write_bad_words(report),
        "structured_outputs": _write_structure(report),
    }
    return json_text(data | request_fields.tool_keys(report))


def _write_bad_words(report: ExportReport) -> list[str]:
    words: dict[str, list[int]] = {}  # the lengths of the token sequences that vLLM makes of each
    count = total = 0
    for name, rule, text in token_biases.hard_phrases(report):
        if not (word := text.strip()):
            report.left_out(name, "vLLM strips white space from a bad word, and nothing would be left.")
            continue
        forms = [word] if rule.case_sensitive else [word, word.lower(), word.capitalize()]
        new = {form: _sequence_lengths(form, report.vocabulary) for form in forms if form not in words}
        lengths = [length for each in new.values() for length in each]
        if count + len(lengths) > _MAX_BAD_WORDS or total + sum(lengths) > _MAX_BAD_TOKENS:
            report.left_out(
                name, f"vLLM takes {_MAX_BAD_WORDS} spellings of bad words, with {_MAX_BAD_TOKENS:,} tokens in all."
            )
            continue
        words |= new
        count, total = count + len(lengths), total + sum(lengths)
        report.approximate(name, "vLLM forbids the last of its usual tokens, so half words and other spellings remain.")
        if len(words[word]) == 1:
            report.qualify(name, "It also gets through after a space, where it has another number of tokens.")
    return list(words)


def _sequence_lengths(word: str, vocabulary: Vocabulary | None) -> list[int]:
    """vLLM adds the spelling after a space only if it takes as many tokens. Without a model, this is the worst case."""
    if vocabulary is None:
        return [len(word.encode()) + 1] * 2
    bare, spaced = (vocabulary.tokenize(text, False) for text in (word, f" {word}"))
    return [len(bare)] * (2 if len(bare) == len(spaced) and bare[:1] != spaced[:1] else 1)


def _write_settings(report: ExportReport, keys: tuple[str, ...]) -> dict[str, Any]:
    data = report.sampling({key: key for key in keys})
    for key in ("temperature", "frequency_penalty", "presence_penalty"):
        if abs(data[key]) > _MAX_SETTING:
            report.approximate(f"sampling.{key}", f"This format clamps it to ±{_MAX_SETTING:g}.")
            data[key] = math.copysign(_MAX_SETTING, data[key])
    seed = report.seed()
    return data | {"top_p": data["top_p"] or 1e-9, "seed": None if seed is None else seed % 2**63}  # top_p 0 is refused


def _write_logit_bias(report: ExportReport, *, bans: bool) -> dict[str, float] | None:
    amounts = token_biases.biased_sequences(report, phrases=False, limit=_MAX_BIAS, room=_MAX_BIASED_TOKENS)
    if bans:
        token_biases.add_bans(report, amounts, phrases=False, room=_MAX_BIASED_TOKENS)
    for name, rule in report.preset.named("biases"):
        if rule.bias == -math.inf:
            report.qualify(name, f"-inf is written as -{_MAX_BIAS:g}, the lowest that this format takes.")
        if bans:
            report.qualify(name, "The ids fit a server that runs this model, and mean other words to OpenAI's own.")
    return {str(token): max(amount, -_MAX_BIAS) for (token,), amount in amounts.items()} or None


def _write_structure(report: ExportReport) -> dict[str, Any] | None:
    preset = report.preset
    report.exact("regex")
    report.approximate("select", request_fields.GREEDY_CHOICE)
    report.approximate("json_schema", request_fields.OTHER_COMPILER)
    report.approximate("grammar", "The grammar engine that vLLM is set to use decides which syntax it takes.")
    choice = request_fields.options(report) if report.acts("select") else None
    structures = {"choice": choice, "regex": preset.regex, "json": preset.json_schema, "grammar": preset.grammar}
    return {key: value for key, value in structures.items() if value is not None} or None
