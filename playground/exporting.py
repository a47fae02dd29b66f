"""Writes a preset in another tool's format, and says how faithfully each rule and setting carries over."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from backends import Vocabulary
from playground.errors import PlaygroundError
from playground.formats import koboldcpp, llama_cpp, openai_requests, python, transformers
from playground.formats.sillytavern import writing as sillytavern
from playground.formats.writing.report import Exported, ExportReport
from playground.preset.run_limits import check_phrases
from playground.preset.schema import Preset
from playground.steering.bias.spelling import check_ids


class _Format(NamedTuple):
    title: str
    write: Callable[[ExportReport], str]
    filename: str  # {} is the preset's name


_FORMATS = {
    "sillytavern": _Format("SillyTavern text-completion preset", sillytavern.write, "{}.json"),
    "koboldcpp": _Format("KoboldCpp request", koboldcpp.write, "{}-koboldcpp.json"),
    "llama-server": _Format("llama-server request", llama_cpp.write, "{}-llama-server.json"),
    "vllm": _Format("vLLM request", openai_requests.write_vllm, "{}-vllm.json"),
    "openai": _Format("OpenAI request", openai_requests.write_openai, "{}-openai.json"),
    "transformers": _Format("transformers generation_config.json", transformers.write, "generation_config.json"),
    "transformers-program": _Format("transformers program", python.write_transformers, "run_{}.py"),
    "python": _Format("Python program", python.write, "run_{}.py"),
}
PROGRAMS = ("transformers-program", "python")  # they hold the whole preset, and run on whichever model they name
_SERVERS = {"llama-server": "http://127.0.0.1:8080", "vllm": "http://127.0.0.1:8000"}  # that a preset can run on
FORMATS = {key: form.title for key, form in _FORMATS.items()}


def export(
    preset: Preset,
    key: str,
    vocabulary: Vocabulary | None = None,
    *,
    model: str = "",
    load_options: Mapping[str, Any] | None = None,
) -> Exported:
    """The preset in the format `key` of `FORMATS`, with a mark for each rule and each key that is set.

    Without a vocabulary, rules that need token ids are left out. `model` and `load_options` are the arguments of
    `load_model` for the model in use, which the export then names in place of the preset's own hint.
    """
    if key not in _FORMATS:
        raise PlaygroundError(f"format: {key!r} is not a known format. Choose one of {', '.join(_FORMATS)}.")
    if key in PROGRAMS:
        vocabulary = None
    if vocabulary is not None:
        check_phrases(preset)
        for name, rule in preset.named("biases"):
            check_ids(name, rule.ids or rule.sequence or [], vocabulary)
    report = ExportReport(preset, vocabulary, model, load_options)
    text = _FORMATS[key].write(report)
    name = ("_" if key in PROGRAMS else "-").join(re.findall(r"\w+", preset.name.lower()))[:50] or "preset"
    filename = _FORMATS[key].filename.format(name)
    advice = _how_to_keep_all(preset, key) if report.loses_rules() else ""
    return Exported(text, filename, report.marks(), report.groups(), report.usage, report.route, advice)


def _how_to_keep_all(preset: Preset, key: str) -> str:
    if key == "transformers":
        return "To keep everything, export it as transformers-program, which runs the same model under all its rules."
    needs_logits = preset.sampling.repetition_penalty != 1 or preset.conditioning != "local"  # which no server gives
    start = "start `logit-playground --model MODEL` with the model's file or name"
    if key in _SERVERS and not needs_logits:
        start = f"put `logit-playground --model {_SERVERS[key]}` in front of that server"
    if preset.named("script"):  # a preset that serves as a model leaves its script out
        return f"To keep everything, {start}, and POST this preset to its /api/v1/generate."
    return (
        f"To keep everything, run this preset as a model on our API: {start}, save the preset under My presets, "
        "and give its name as the model in requests to its /v1 routes."
    )
