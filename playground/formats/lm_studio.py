"""LM Studio: reads its presets, in today's form and in that of versions before 0.3."""

from __future__ import annotations

from typing import Any

from playground.errors import PresetError
from playground.formats import llama_cpp
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder

_PREFIX = "llm.prediction."
# A field's key, less the prefix, and the name under which the shared readers know it. Other keys keep theirs.
_NAMES = {
    "topKSampling": "top_k",
    "topPSampling": "top_p",
    "minPSampling": "min_p",
    "repeatPenalty": "repeat_penalty",
    "llama.locallyTypicalSampling": "typical_p",
    "llama.frequencyPenalty": "frequency_penalty",
    "llama.presencePenalty": "presence_penalty",
    "llama.xtcProbability": "xtc_probability",
    "llama.xtcThreshold": "xtc_threshold",
    "llama.tailFreeSampling": "tfs_z",
    "llama.logitBias": "logit_bias",
}
_UNCHECKED = {"top_p": 1, "typical_p": 1, "repeat_penalty": 1, "seed": -1, "maxPredictedTokens": -1}
_UNCHECKED |= dict.fromkeys(("top_k", "min_p", "frequency_penalty", "presence_penalty", "xtc_probability"), 0)
_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "repeat_penalty": 1.1}
_NO_BEARING = ("llama.cpuThreads", "logProbs", "contextOverflowPolicy", "reasoning.parsing")
_NO_BEARING_BEFORE = ("n_threads", "n_keep", "memory_f16", "multiline_input")
_TURN_MARKERS = ("input_prefix", "input_suffix", "pre_prompt_prefix", "pre_prompt_suffix")
_OWN_TEMPLATE = "a chat here takes the model's own template."
_LOADING = "how a model is loaded is not part of a preset."


def is_preset(data: dict[str, Any]) -> bool:
    """Whether it has lists of fields under `operation` or `load`, or the older form's sections."""
    sections = [data.get(key) for key in ("operation", "load")]
    return any(isinstance(section, dict) and "fields" in section for section in sections) or any(
        isinstance(data.get(key), dict) for key in ("inference_params", "load_params")
    )


def read_preset(builder: PresetBuilder) -> None:
    """The samplers, system prompt, stop strings and structured output. A setting whose box is not checked is off."""
    builder.put("name", builder.take("name", values.text))
    load, load_before = (builder.take(key, values.mapping) or {} for key in ("load", "load_params"))
    if load.get("fields") or load_before:
        builder.left_out(f"{'load_params' if load_before else 'load'}: {_LOADING}")
    fields = builder.take("operation", lambda section: values.items(values.mapping(section).get("fields") or []))
    builder.unread = dict(builder.take("inference_params", values.mapping) or {})
    builder.each("field", fields, lambda field: _read_field(builder, values.mapping(field)))
    if not builder.unread:
        raise PresetError("", "This is an LM Studio preset with no generation settings in it.")
    settings.note_unsent(builder, "LM Studio", _DEFAULTS)
    llama_cpp.read_sampling(builder)
    settings.read_length(builder, "maxPredictedTokens", "n_predict")
    settings.read_seed(builder)
    for key in ("systemPrompt", "pre_prompt"):
        builder.put_system(builder.take(key, values.text), key)
    for key in ("stopStrings", "antiprompt"):
        settings.read_stop(builder, key)
    settings.read_switches(builder, "thinking", "enableThinking")
    builder.put("max_thinking_tokens", builder.take("reasoning.budgetTokens", values.whole), "reasoning.budgetTokens")
    _read_constraint(builder)
    llama_cpp.read_biases(builder)
    if templates := [key for key in ("promptTemplate", *_TURN_MARKERS) if builder.unread.pop(key, None)]:
        builder.left_out(f"{', '.join(templates)}: {_OWN_TEMPLATE}")
    builder.drop(*_NO_BEARING, *_NO_BEARING_BEFORE)
    settings.report_unsupported(builder)


def _read_field(builder: PresetBuilder, field: dict[str, Any]) -> None:
    key, value = values.text(field.get("key")).removeprefix(_PREFIX), field.get("value")
    key = "enableThinking" if key.endswith(".enableThinking") else _NAMES.get(key, key)  # a model may have its own
    if isinstance(value, dict) and "checked" in value:
        value = value.get("value") if values.switch(value["checked"]) else _UNCHECKED.get(key)
    elif isinstance(value, dict) and key == "llama.mirostatSampling":
        key, value = "mirostat", value.get("version")
    elif isinstance(value, dict) and value.get("type") == "none":
        value = None
    builder.unread[key] = value


def _read_constraint(builder: PresetBuilder) -> None:
    structured = builder.take("structured", values.mapping) or {}
    if structured.get("type") == "gbnf":
        builder.put("grammar", structured.get("gbnfGrammar") or None, "structured")
    elif structured:
        with builder.attempt("structured"):
            builder.put("json_schema", values.mapping(structured.get("jsonSchema") or {"type": "object"}), "structured")
    builder.put("grammar", builder.take("grammar", values.text))
