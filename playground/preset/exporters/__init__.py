"""Writes a preset for other tools. `playground.exporting.export` is the way in: it knows how rules are spelt."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from playground.errors import PlaygroundError
from playground.preset.exporters import koboldcpp, llama_server, openai, python, sillytavern, transformers
from playground.preset.exporters.marks import Exported, Mark
from playground.preset.exporters.sheet import Separator, Sheet, Speller
from playground.preset.schema import Preset

__all__ = ["FORMATS", "Exported", "Mark", "Speller", "write_export"]


class _Format(NamedTuple):
    title: str
    write: Callable[[Sheet], str]
    filename: str  # {} is the preset's name


_FORMATS = {
    "sillytavern": _Format("SillyTavern text-completion preset", sillytavern.write, "{}.json"),
    "koboldcpp": _Format("KoboldCpp request", koboldcpp.write, "{}-koboldcpp.json"),
    "llama-server": _Format("llama-server request", llama_server.write, "{}-llama-server.json"),
    "vllm": _Format("vLLM request", openai.write_vllm, "{}-vllm.json"),
    "openai": _Format("OpenAI request", openai.write_openai, "{}-openai.json"),
    "transformers": _Format("transformers generation_config.json", transformers.write, "generation_config.json"),
    "python": _Format("Python snippet", python.write, "run-{}.py"),
}
FORMATS = {key: form.title for key, form in _FORMATS.items()}


def write_export(preset: Preset, key: str, speller: Speller | None, separator: Separator) -> Exported:
    if key not in _FORMATS:
        raise PlaygroundError(f"format: there is none called {key!r}. Choose one of {', '.join(_FORMATS)}.")
    sheet = Sheet(preset, speller, separator)
    text = _FORMATS[key].write(sheet)
    name = "-".join(re.findall(r"\w+", preset.name.lower()))[:50] or "preset"
    return Exported(text, _FORMATS[key].filename.format(name), sheet.marks())
