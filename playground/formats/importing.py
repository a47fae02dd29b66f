"""Reads a preset from text in any known format, recognised by its content."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any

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

_Readers = list[tuple[Callable[[dict[str, Any]], bool], Callable[[dict[str, Any]], Imported]]]
# JSON files that have a `name`, a `version` or a `description`, and so would pass for one of ours with a typo.
_LOOKALIKES: _Readers = [
    (chat_completion.is_preset, chat_completion.read_preset),
    (novelai.is_preset, novelai.read_preset),
    (text_completion.is_instruct, text_completion.read_instruct),
    (text_completion.is_system_prompt, text_completion.read_system_prompt),
    (koboldcpp_launch.is_launch_file, koboldcpp_launch.read_launch_file),
    (lm_studio.is_preset, lm_studio.read_preset),
    (ollama.is_request, ollama.read_request),
    (grammar_files.is_schema, grammar_files.read_schema),
]  # In the order in which they are tried: a file may have the telltale keys of a later tool too.
_TOOLS: _Readers = [
    (text_completion.is_preset, text_completion.read_preset),
    (text_completion.is_master, text_completion.read_master),
    (koboldcpp.is_save, koboldcpp.read_save),
    (koboldcpp.is_request, server_requests.KOBOLDCPP.read),
    (llama_cpp.is_request, server_requests.LLAMA_CPP.read),
    (openai.is_request, server_requests.OPENAI.read),
    (transformers.is_config, transformers.read_config),
    (server_requests.is_webui_settings, server_requests.WEBUI.read),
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
        if lookalike := next((read for recognises, read in _LOOKALIKES if recognises(data)), None):
            return lookalike(parse(text, typed=True))
    if recognition.is_bias_map(data, as_json=as_json):
        return openai.read_bias_map(data)
    if recognition.is_own(data, as_json=as_json):
        return _read_own(data)
    read = next((read for recognises, read in _TOOLS if recognises(data)), None)
    if read is None and not recognition.is_mistyped(data):
        if data.keys() & recognition.SAMPLER_KEYS:
            read = server_requests.OPENAI.read if "prompt" in data else server_requests.WEBUI.read
        elif {"model", "prompt"} <= data.keys():
            read = server_requests.OPENAI.read
    if read is None and recognition.is_strange(data):
        raise PresetError(
            "",
            f"This is in no known format: neither a preset nor another tool has the key {next(iter(data))[:40]!r}. "
            "If it is a list of phrases, put quotes around each line that contains a colon.",
        )
    return read(parse(text, typed=True)) if read else _read_own(data)


def _read_own(data: object) -> Imported:
    return Imported(Preset.from_dict(data), OWN_FORMAT, [])


def _read_rows(rows: list[Any]) -> Imported:
    """By the shape of most of them."""
    check_rule_count(len(rows))
    pairs = [(row[0], row[1]) for row in rows if isinstance(row, list) and len(row) == 2]
    if 2 * len(pairs) >= len(rows) > 0 and any(values.is_number(value) or value is False for _, value in pairs):
        if llama_cpp.is_bias_list(pairs):
            return llama_cpp.read_bias_list(rows)
        return antislop.read_counts(rows) if antislop.is_count_list(pairs) else antislop.read_multipliers(rows)
    if 2 * sum(isinstance(row, dict) and {"text", "value"} <= row.keys() for row in rows) >= len(rows) > 0:
        return chat_completion.read_biases(rows)
    if 2 * sum(isinstance(row, dict) and "role" in row for row in rows) >= len(rows) > 0:
        return server_requests.OPENAI.read({"messages": rows})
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
