"""Reads the presets that SillyTavern keeps for NovelAI's models."""

from __future__ import annotations

from playground.formats import samplers
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.sillytavern import rules

# A number in `order`, and the key of the sampler that it turns on. One that is not listed is off, whatever its value.
_SAMPLERS = {0: "temperature", 1: "top_k", 2: "top_p", 3: "tail_free_sampling", 4: "top_a", 5: "typical_p", 10: "min_p"}
_OFF = {"temperature": 1, "top_p": 1, "typical_p": 1}
_ONLY_THERE = {8: "mirostat", 9: "unified sampling (math1)"}
_USUAL_ORDER = [1, 5, 0, 2, 3, 4]
_NAMES = {"repetition_penalty_frequency": "frequency_penalty", "repetition_penalty_presence": "presence_penalty"}
_STRONG_PENALTY = 1.3
KEYS = {"phrase_rep_pen", "tail_free_sampling", "math1_temp", *_NAMES}  # only its API takes these


def read_preset(builder: PresetBuilder) -> None:
    """The samplers that `order` lists, in that order, with the penalties, biases and bans."""
    builder.unread = {_NAMES.get(key, key): value for key, value in builder.source.items()}
    order = builder.take("order", values.token_ids) or _USUAL_ORDER
    builder.unread |= {key: _OFF.get(key, 0) for number, key in _SAMPLERS.items() if number not in order}
    settings.read_sampling(builder)
    samplers.read_order(builder, "order", [_SAMPLERS[number] for number in order if number in _SAMPLERS])
    settings.read_length(builder, *(["genamt"] if "genamt" in builder.source else ["max_length"]))
    if (penalty := builder.sampling.get("repetition_penalty", 1)) > _STRONG_PENALTY:
        builder.changed(
            f"repetition_penalty: {penalty:g} was tuned for NovelAI's models, and is very strong here. "
            "Lower it to about 1.1 if the text falls apart."
        )
    if builder.unread.get("min_length") == 1:  # the least that NovelAI takes
        builder.drop("min_length")
    for name in (name for number, name in _ONLY_THERE.items() if number in order):
        builder.left_out(f"{name}: it is on, and has no counterpart here.")
    rules.read_rules(builder)
    if builder.source.get("preamble") or builder.source.get("prefix") not in (None, "", "vanilla"):
        builder.left_out("preamble, prefix: these prompts and modules belong to NovelAI's models.")
    settings.report_unsupported(builder, name_others=False)
