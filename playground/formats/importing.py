"""Reads a preset from text in any known format, recognised by its content."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Set
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from playground.errors import PresetError
from playground.formats import (
    antislop,
    bias_csv,
    grammar_files,
    koboldcpp,
    koboldcpp_launch,
    llama_cpp,
    lm_studio,
    ollama,
    openai,
    phrase_list,
    recognition,
    refusals,
    server_requests,
    transformers,
)
from playground.formats.phrase_lines import Lines
from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.sillytavern import chat_completion, novelai, text_completion
from playground.preset.encoding import Decoded
from playground.preset.imported import OWN_FORMAT, Imported, Note, Split
from playground.preset.limits import MAX_RULES, check_characters, check_rule_count, check_size
from playground.preset.links import from_link, is_link
from playground.preset.patterns import one_preset
from playground.preset.schema import Preset
from playground.preset.syntax import parse

# A list of phrases may begin with `[laughs]`, `[1, 2]` or `{name}`, which YAML would take for its own brackets.
_BRACKETED_PHRASE = re.compile(r"""\[(?!\s*+["'\]])[^\[\]{}"]*+\].{0,80}|\{++[^{}:"]++\}.{0,80}""")


class _ToolFile(NamedTuple):
    """A kind of file that is a mapping of another tool's keys. `telltale` is a test, or keys of which one will do."""

    title: str
    telltale: Set[str] | Callable[[dict[str, Any]], bool]
    read_keys: Callable[[PresetBuilder], None]

    def recognises(self, data: dict[str, Any]) -> bool:
        return self.telltale(data) if callable(self.telltale) else not self.telltale.isdisjoint(data)

    def read(self, data: dict[str, Any]) -> Imported:
        builder = PresetBuilder(data)
        self.read_keys(builder)
        return builder.finish(self.title)


# JSON files that have a `name`, a `version` or a `description`, and so would pass for one of ours with a typo.
_LOOKALIKES = [
    _ToolFile(
        "SillyTavern chat-completion preset",
        {"chat_completion_source", "openai_max_tokens", "openai_max_context", "prompt_order"},
        chat_completion.read_preset,
    ),
    _ToolFile("SillyTavern NovelAI preset", novelai.KEYS, novelai.read_preset),
    _ToolFile(
        "SillyTavern instruct template",
        lambda data: {"input_sequence", "output_sequence"} <= data.keys(),
        text_completion.read_instruct,
    ),
    _ToolFile(
        "SillyTavern system prompt",
        lambda data: {"name", "content"} <= data.keys() <= {"name", "content", "post_history", "extensions"},
        text_completion.read_system_prompt,
    ),
    _ToolFile("KoboldCpp launch file", koboldcpp_launch.KEYS, koboldcpp_launch.read_launch_file),
    _ToolFile("LM Studio preset", lm_studio.is_preset, lm_studio.read_preset),
    _ToolFile("Ollama request", ollama.is_request, ollama.read_request),
]
_OPENAI = _ToolFile("OpenAI request", openai.KEYS, server_requests.OPENAI.read)
_WEBUI = _ToolFile("text-generation-webui settings", server_requests.WEBUI_KEYS, server_requests.WEBUI.read)
# In the order in which they are tried: a file may have the telltale keys of a later tool too.
_TOOLS = [
    _ToolFile("SillyTavern KoboldAI preset", text_completion.is_kobold_preset, text_completion.read_preset),
    _ToolFile("SillyTavern preset", text_completion.is_preset, text_completion.read_preset),
    _ToolFile("SillyTavern master export", text_completion.is_master, text_completion.read_master),
    _ToolFile("KoboldAI Lite save", koboldcpp.SAVE_KEYS, koboldcpp.read_save),
    _ToolFile("KoboldCpp request", koboldcpp.is_request, server_requests.KOBOLDCPP.read),
    _ToolFile("llama.cpp server request", llama_cpp.is_request, server_requests.LLAMA_CPP.read),
    _OPENAI,
    _ToolFile("transformers generation_config.json", transformers.KEYS, transformers.read_config),
    _WEBUI,
]


def read_file(file: Decoded, name: str = "", split: Split = None) -> Imported:
    """As `read_preset`. If the file's encoding was guessed, the first note says so."""
    imported = read_preset(file.text, name, split)
    if not file.note:
        return imported
    return replace(imported, notes=[Note("changed", file.note), *imported.notes])


@one_preset()
def read_preset(text: str, name: str = "", split: Split = None) -> Imported:
    """Read a preset, a share link or another tool's file. Raises `PlaygroundError` if it is none of those.

    `name` is the file's, if there is one. It only stops a broken file from passing as a list of phrases.
    `split` answers the questions of such a list. Without it, a note tells of each guess.
    """
    check_size(len(text))
    check_characters(text)
    text = _unwrap(text)
    if is_link(text):
        return Imported(from_link(text), "share link", [])
    numbered = ((number, line.strip()) for number, line in enumerate(io.StringIO(text), 1))
    lines = list(islice((each for each in numbered if each[1] and not each[1].startswith("#")), MAX_RULES + 3))
    if not lines:
        raise PresetError("", "This is empty. Give a preset, a share link, or another tool's settings.")
    if ollama.is_modelfile(text, lines, name):
        return ollama.read_modelfile(text)
    if grammar_files.is_grammar(text, lines, name):
        return grammar_files.read_grammar(text)
    first = lines[0][1]
    is_data_file = name.lower().endswith((".yaml", ".yml", ".json"))
    if not is_data_file and not recognition.has_known_keys(lines[:1]):
        refusals.check_not_a_template(lines)
    bracketed = first[0] in "{[" and not _BRACKETED_PHRASE.fullmatch(first)
    if phrase_list.is_regex_list(lines) and not (bracketed and values.embedded_json(text)):
        check_rule_count(len(lines))
        return phrase_list.read_regexes(lines)
    layout = None if bracketed else bias_csv.headed_layout(text)
    if layout and not recognition.has_known_keys([each for each in lines[:50] if each[0] <= layout.header_line]):
        return bias_csv.read_table(text, layout)
    if bracketed or first == "---" or recognition.has_keys(lines) or is_data_file:
        return _read_data(text, as_json=first[0] in "{[")
    return _read_lines(text, lines, name, split)


def _unwrap(text: str) -> str:
    """Without a BOM, Windows line ends, a Markdown fence or JSON's // comment lines. Lines keep their numbers."""
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    head, _, rest = text.strip().partition("\n")
    if head.startswith("```") and rest.endswith("```"):
        text = "\n" + rest.removesuffix("```")
    uncommented = re.sub(r"(?m)^[ \t]*+//.*", "", text)
    return uncommented if re.match(r'\s*+(?:\{\s*+"|\[\s*+["\[{])', uncommented) else text


def _read_data(text: str, *, as_json: bool) -> Imported:
    data = parse(text)
    if isinstance(data, list):
        return _read_rows(data)
    if not isinstance(data, dict) or not data:
        return _read_own(data)
    run = data.get("guided", data)
    if isinstance(run, dict) and isinstance(run.get("preset"), dict) and {"seed", "finish_reason"} <= run.keys():
        preset = Preset.from_dict(run["preset"] | {"seed": run["seed"]})
        return Imported(preset, "saved run", [Note("carried", "the run's preset and seed")])
    if as_json and not recognition.has_only_our_key(data):
        refusals.check_holds_settings(data)
        if lookalike := next((each for each in _LOOKALIKES if each.recognises(data)), None):
            return lookalike.read(parse(text, typed=True))
        if grammar_files.is_schema(data):
            return grammar_files.read_schema(parse(text, typed=True))
    if recognition.is_bias_map(data, as_json=as_json):
        builder = PresetBuilder(ids_note=openai.IDS_NOTE)
        openai.read_biases(builder, "entry", data)
        return builder.finish("OpenAI logit_bias map")
    if recognition.is_own(data, as_json=as_json):
        return _read_own(data)
    tool = next((each for each in _TOOLS if each.recognises(data)), None)
    if tool is None and not recognition.is_mistyped(data):
        if data.keys() & recognition.SAMPLER_KEYS:
            tool = _OPENAI if "prompt" in data else _WEBUI
        elif {"model", "prompt"} <= data.keys():
            tool = _OPENAI
    if tool is None and recognition.is_strange(data):
        raise PresetError(
            "",
            f"This is in no known format: neither a preset nor another tool has the key {next(iter(data))[:40]!r}. "
            "If it is a list of phrases, put quotes around each line that contains a colon.",
        )
    return tool.read(parse(text, typed=True)) if tool else _read_own(data)


def _read_own(data: object) -> Imported:
    return Imported(Preset.from_dict(data), OWN_FORMAT, [])


def _read_rows(rows: list[Any]) -> Imported:
    """By the shape of most of them."""
    check_rule_count(len(rows))
    pairs = [(row[0], row[1]) for row in rows if isinstance(row, list) and len(row) == 2]
    if 2 * len(pairs) >= len(rows) > 0 and any(values.is_number(value) or value is False for _, value in pairs):
        if llama_cpp.is_bias_list(pairs):
            builder = PresetBuilder()
            builder.each("row", rows, lambda row: llama_cpp.read_bias(builder, row))
            return builder.finish("llama.cpp logit_bias list")
        return antislop.read_counts(rows) if antislop.is_count_list(pairs) else antislop.read_multipliers(rows)
    if 2 * sum(isinstance(row, dict) and {"text", "value"} <= row.keys() for row in rows) >= len(rows) > 0:
        return chat_completion.read_biases(rows)
    if 2 * sum(isinstance(row, dict) and "role" in row for row in rows) >= len(rows) > 0:
        return _OPENAI.read({"messages": rows})
    if rows and all(type(row) is int for row in rows):
        return phrase_list.read_lines([(1, str(rows))])
    if rows and not any(isinstance(row, list | dict) for row in rows):
        return phrase_list.read_strings(rows)
    raise PresetError("", "This list is in no known format. If it holds rules, put it under `biases:` or `bans:`.")


def _read_lines(text: str, lines: Lines, name: str, split: Split) -> Imported:
    refusals.check_not_a_document(text, lines)
    if layout := bias_csv.guessed_layout(text):
        return bias_csv.read_table(text, layout)
    check_rule_count(len(lines))
    if name.lower().endswith((".csv", ".tsv")):
        if (cells := bias_csv.single_column(text)) is None:
            raise PresetError("", "This sheet has no column of biases. Give it the header text,bias, or one column.")
        return phrase_list.read_strings(cells)
    return phrase_list.read_lines(lines, split)
