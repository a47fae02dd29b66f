"""Ollama: reads Modelfiles and the requests of its own API."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from playground.errors import PresetError
from playground.formats import llama_cpp, openai
from playground.formats.phrase_lines import Lines
from playground.formats.reading import settings, values
from playground.formats.reading.builder import PresetBuilder
from playground.preset.imported import Imported
from playground.preset.limits import check_rule_count
from playground.preset.schema import Message

_INSTRUCTIONS = {"FROM", "PARAMETER", "TEMPLATE", "SYSTEM", "ADAPTER", "LICENSE", "MESSAGE", "REQUIRES"}
_INSTRUCTIONS |= {"RENDERER", "PARSER", "DRAFT"}
# A list of phrases may have lines that begin with "from" or "system", but none like these.
_TELLTALE = re.compile(
    r"(?im)^[ \t\xa0]*+(?:parameter[ \t\xa0]++(?:[a-z]*+_\w*+|temperature|stop|seed|mirostat)[ \t\xa0]++\S"
    r'|(?:system|template)[ \t\xa0]++"|(?-i:MESSAGE)[ \t\xa0]++(?:system|user|assistant)[ \t\xa0])'
)
_HEAD = re.compile(r"(?:\s++|#.*+)*+(?:(?i:(parameter|message))[ \t\xa0]++(\w++)|(\S++))[ \t\xa0]*+")
_VALUE = re.compile(r'"""((?s:.*?))"""[ \t\xa0]*+$|"(?!"")((?s:.*?))"[ \t\xa0]*+$|(?!")(.*+)', re.MULTILINE)
_DEFAULTS = {"temperature": 0.8, "top_k": 40, "top_p": 0.9}
_USUAL_WINDOW = 64
_LOADING = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap", "num_keep", "draft_num_predict")
_UNUSED = {
    "FROM": "an import loads no model. Choose the model yourself; one that Ollama has is called ollama:NAME here.",
    "TEMPLATE": "a chat here takes the model's own template.",
    "ADAPTER": "a preset cannot load a LoRA adapter.",
}


def is_modelfile(text: str, lines: Lines, name: str) -> bool:
    """Whether it begins with an instruction, and has one that neither a Dockerfile nor a list of phrases would."""
    first = lines[0][1]
    if first.split()[0].upper() not in _INSTRUCTIONS:
        return False
    only_instructions = all(line.split()[0] in _INSTRUCTIONS for _, line in lines)
    names_model = re.fullmatch(r"FROM \S*[a-z]\S*", first) and (only_instructions or "\nSYSTEM " in text)
    return bool(names_model or "modelfile" in name.lower() or _TELLTALE.search(text))


def read_modelfile(text: str) -> Imported:
    """The parameters, the system message and the earlier turns. Raises for a line that Ollama would refuse."""
    builder = PresetBuilder()
    stops, turns, system = [], [], ""
    for count, (number, instruction, name, value) in enumerate(_instructions(text), 1):
        check_rule_count(count)
        if instruction == "PARAMETER" and name == "stop":
            stops.append(value)
        elif instruction == "PARAMETER":
            builder.unread[name] = value
        elif instruction == "MESSAGE":
            with builder.attempt(f"line {number}"):
                turns.append(Message.model_validate({"role": name, "content": value}))
        elif instruction == "SYSTEM":
            system = value.strip()
        elif instruction in _UNUSED:
            builder.left_out(f"{instruction}: {_UNUSED[instruction]}")
    if not (builder.unread or stops or turns or system):
        raise PresetError(
            "", "This is an Ollama Modelfile with no PARAMETER, SYSTEM or MESSAGE, so it has no settings."
        )
    builder.put_system(system, "SYSTEM")
    if turns:
        builder.put("history", turns, "MESSAGE")
        builder.put("prompt_format", "chat")
    builder.put("stop", values.texts(stops) or None)
    _read_options(builder)
    settings.report_unsupported(builder)
    return builder.finish("Ollama Modelfile")


def is_request(data: dict[str, Any]) -> bool:
    return isinstance(data.get("options"), dict) and bool(data.keys() & {"model", "prompt", "messages"})


def read_request(builder: PresetBuilder) -> None:
    """A request to /api/generate, which is a chat unless it is `raw`, or to /api/chat."""
    builder.unread |= builder.take("options", values.mapping) or {}
    if not builder.take("raw", values.switch):
        builder.put("prompt_format", "chat")
        builder.put_system(builder.take("system", values.text), "system")
    if builder.unread.get("think") in ("low", "medium", "high", "max"):
        builder.put("template_variables", {"reasoning_effort": builder.unread["think"]}, "think")
        builder.unread["think"] = True
    settings.read_switches(builder, "thinking", "think")
    schema = builder.take("format", lambda form: {"type": "object"} if form == "json" else values.mapping(form))
    builder.put("json_schema", schema, "format")
    builder.drop("keep_alive")
    _read_options(builder)
    openai.read_shared(builder)
    settings.report_unsupported(builder)


def _read_options(builder: PresetBuilder) -> None:
    settings.note_unsent(builder, "Ollama, or the base model,", _DEFAULTS)
    builder.unread.setdefault("repeat_last_n", _USUAL_WINDOW)
    llama_cpp.read_sampling(builder)
    settings.read_length(builder, "num_predict")
    settings.read_seed(builder)
    if loading := [key for key in _LOADING if builder.unread.pop(key, None) is not None]:
        builder.left_out(f"{', '.join(loading)}: how a model is loaded is not part of a preset.")


def _instructions(text: str) -> Iterator[tuple[int, str, str, str]]:
    """(line, instruction, parameter's name or message's role, value). Quotes may span lines, and have no escapes."""
    at, number = 0, 1
    while head := _HEAD.match(text, at):
        instruction = (head[1] or head[3]).upper()
        number += text.count("\n", at, head.end())
        if instruction not in _INSTRUCTIONS or (head[3] and instruction in ("PARAMETER", "MESSAGE")):
            raise PresetError(
                f"line {number}",
                'this is not an instruction of an Ollama Modelfile. Put """ around a text that has several lines.',
            )
        if not (value := _VALUE.match(text, head.end())):
            raise PresetError(
                f"line {number}", "a quote in this Ollama Modelfile is never closed at the end of a line."
            )
        yield number, instruction, (head[2] or "").lower(), value[1] or value[2] or (value[3] or "").strip()
        at, number = value.end(), number + value[0].count("\n")
