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
    "python": _Format("Python snippet", python.write, "run-{}.py"),
}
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
    if key == "python":  # it runs on whichever model it names
        vocabulary = None
    if vocabulary is not None:
        check_phrases(preset)
        for name, rule in preset.named("biases"):
            check_ids(name, rule.ids or rule.sequence or [], vocabulary)
    report = ExportReport(preset, vocabulary, model, load_options)
    text = _FORMATS[key].write(report)
    name = "-".join(re.findall(r"\w+", preset.name.lower()))[:50] or "preset"
    filename = _FORMATS[key].filename.format(name)
    return Exported(text, filename, report.marks(), report.groups(), report.usage, report.route)
