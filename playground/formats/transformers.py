"""transformers: reads and writes generation_config.json."""

from __future__ import annotations

import math
from typing import Any

from playground.errors import PresetError
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.writing import request_fields, token_biases
from playground.formats.writing.report import ExportReport, json_text

# Only transformers writes these. A model's config.json has some of them too.
KEYS = {"transformers_version", "eos_token_id", "sequence_bias", "bad_words_ids"}
KEYS |= {"suppress_tokens", "begin_suppress_tokens"}
_SAMPLERS = ("temperature", "top_k", "top_p", "min_p", "typical_p")
_USUAL_TOP_K = 50


def read_config(builder: PresetBuilder) -> None:
    """The settings, with transformers' defaults where they differ from ours. Raises for a model's config.json."""
    if "architectures" in builder.source:
        raise PresetError("", "This is a model's config.json, with no settings. Import its generation_config.json.")
    if not builder.take("do_sample", values.switch):
        if idle := [key for key in _SAMPLERS if builder.unread.pop(key, None) is not None]:
            builder.left_out(f"{', '.join(idle)}: without do_sample, transformers takes the best token.")
        builder.put("temperature", 0, "do_sample")
    elif "top_k" not in builder.source:
        builder.put("top_k", _USUAL_TOP_K)
        builder.changed(f"top_k: the file leaves it out, which means {_USUAL_TOP_K} to transformers.")
    settings.read_sampling(builder)
    settings.read_length(builder, "max_new_tokens")
    if builder.unread.pop("max_length", None):
        builder.left_out("max_length: it counts the prompt too. Set max_tokens for the output alone.")
    builder.put("stop", builder.take("stop_strings", values.texts), "stop_strings")
    builder.put("token_healing", builder.take("token_healing", values.switch))
    settings.read_guidance(builder)
    _read_sequences(builder)
    builder.ban_ids(builder.take("suppress_tokens", values.token_ids))
    if builder.unread.pop("begin_suppress_tokens", None):
        builder.left_out("begin_suppress_tokens: it acts on the first step only. A script's first entry can do that.")
    settings.report_unsupported(builder)


def _read_sequences(builder: PresetBuilder) -> None:
    ends = [[token] for token in builder.take("eos_token_id", values.token_ids) or []]

    def read_bias(row: object) -> tuple[float, tuple[int, ...]]:
        ids, bias = values.pair(row)
        return values.number(bias), tuple(values.token_ids(ids))

    def read_bad_word(ids: object) -> None:
        if values.token_ids(ids) not in ends:
            builder.bias(sequence=values.token_ids(ids), bias=-math.inf, shape="last")

    rows = builder.take(
        "sequence_bias", lambda rows: list(rows.items()) if isinstance(rows, dict) else values.items(rows)
    )
    latest = {ids: bias for bias, ids in builder.each("sequence_bias entry", rows, read_bias)}  # the last one wins
    for ids, bias in latest.items():
        with builder.attempt("sequence_bias"):
            builder.bias(sequence=list(ids), bias=bias, shape="last")
    builder.each("bad_words_ids entry", builder.take("bad_words_ids", values.items), read_bad_word)


def write(report: ExportReport) -> str:
    """A generation_config.json. It holds no prompt: the caller passes that, with any prefill, to `generate`."""
    preset = report.preset
    ends = list(report.vocabulary.end_ids) if report.vocabulary is not None else []
    drawing = () if report.greedy else _SAMPLERS
    data: dict[str, Any] = {"do_sample": not report.greedy}
    data |= report.sampling({key: key for key in (*drawing, "repetition_penalty")})
    report.exact("sampling.temperature", "ignore_eos")
    if preset.max_tokens:  # transformers refuses 0
        data["max_new_tokens"] = request_fields.max_tokens(report)
    report.approximate("stop", "transformers keeps the stop string in the text, and needs tokenizer= to find it.")
    report.left_out("seed", "The file holds no seed. Call transformers.set_seed.")
    report.usage = "Load this with GenerationConfig.from_pretrained. It holds no prompt: pass that to generate."
    if preset.prompt_format == "chat":
        report.usage += " Put it through the tokenizer's apply_chat_template first."
    report.leave_to_caller("prompt")
    report.leave_to_caller("prompt_format")
    request_fields.no_prompt(report)
    report.left_out("prefill", "The file holds no prompt. Add the prefill to the text that you pass.")
    for key in ("system", "history", "thinking", "template_variables"):
        report.left_out(key, "The file holds no chat. Pass this to the tokenizer's apply_chat_template.")

    amounts = token_biases.biased_sequences(report, phrases=True)
    token_biases.add_bans(report, amounts, phrases=True)
    if preset.ignore_eos:
        amounts |= {(token,): -math.inf for token in ends}
    forbidden = [sequence for sequence, amount in amounts.items() if amount == -math.inf]
    data |= {
        "eos_token_id": ends,
        "min_new_tokens": preset.max_tokens if preset.ignore_eos and not ends else None,
        "stop_strings": preset.stop,
        "guidance_scale": _write_guidance(report),
        "sequence_bias": [[sequence, amount] for sequence, amount in amounts.items() if amount != -math.inf],
        # bad_words_ids would skip a lone end token.
        "suppress_tokens": [sequence[0] for sequence in forbidden if len(sequence) == 1],
        "bad_words_ids": [sequence for sequence in forbidden if len(sequence) > 1],
    }
    return json_text(data)


def _write_guidance(report: ExportReport) -> float | None:
    scale = None
    for name, rule in report.preset.named("negative_prompts"):
        if rule.model:
            report.left_out(name, "This format cannot run a second model.")
        elif rule.mode != "last_token":
            report.left_out(name, "The file holds no text. Pass negative_prompt_ids and guidance_scale to generate.")
        elif scale is not None:
            report.left_out(name, "transformers takes one negative prompt.")
        elif rule.scale != 1:
            scale = rule.scale
            report.exact(name)
            report.qualify(
                "sampling.repetition_penalty", "After guidance, transformers applies it to log-probabilities."
            )
    return scale
