"""Lists of phrases or of regexes, as lines of text or as a JSON list of strings."""

from __future__ import annotations

import re
from typing import Any

from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.reading.result import Imported
from playground.formats.sillytavern import read_quoted_or_id_ban

Lines = list[tuple[int, str]]  # each with its number, trimmed, and neither blank nor a comment

# What a phrase is unlikely to hold. A lone ?, * or bracket is not enough.
_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bBdDsSwW]|[\w\]).]\{\d+,\d*\}|\.[*+]\??[\w (]|\[\^|\][*+]|\([^()|]*+\|[^()]*+\)"
)
_QUOTED = re.compile(r'"(.*)"\s*(,?)')
_BULLET = re.compile(r"[-*•]\s+(?=\S)")
_ROW = re.compile(r"[^\d\s]\s?[,;|\t]\s?[-−+]?(?:inf|\d+(?:[.,]\d+)?)$")


def is_regex_list(lines: Lines) -> bool:
    """A quoted pattern a line. Backslashes are raw, so this is not JSON, though it may have JSON's brackets."""
    found = [_QUOTED.fullmatch(line) for _, line in lines if line not in ("[", "]")]
    return all(found) and any(_REGEX_SYNTAX.search(match[1]) for match in found if match)


def read_regexes(lines: Lines) -> Imported:
    """A hard regex ban for each quoted line. Case counts."""
    builder = PresetBuilder()
    for number, line in lines:
        if found := _QUOTED.fullmatch(line):
            with builder.attempt(f"line {number}"):
                builder.ban_pattern(found[1])
    return builder.finish("regex list")


def read_strings(rows: list[Any]) -> Imported:
    """A hard ban for each item. If any item looks like a regex, all are read as regexes that ignore case."""
    builder = PresetBuilder()
    # A \b that was typed into JSON with one backslash has become a backspace.
    rows = [row.replace("\b", r"\b") if isinstance(row, str) else row for row in rows]
    if not any(isinstance(row, str) and _REGEX_SYNTAX.search(row) for row in rows):
        builder.each("item", rows, lambda row: _read_phrase(builder, values.text(row).strip()))
        return builder.finish("phrase list")

    def read(row: object) -> None:
        pattern = values.text(row)
        builder.ban_pattern(pattern if pattern.startswith("(?i)") else f"(?i){pattern}")

    builder.each("item", rows, read)
    return builder.finish("regex list")


def read_lines(lines: Lines) -> Imported:
    """A hard ban for each line, less any bullet. A line that looks like a regex or a row of biases is left out."""
    builder = PresetBuilder()
    quoted = [_QUOTED.fullmatch(line) for _, line in lines]
    from_json = len(lines) > 1 and all(quoted) and all(match[2] for match in quoted[:-1] if match)
    bulleted = 2 * sum(bool(_BULLET.match(line)) for _, line in lines) > len(lines)
    for (number, line), match in zip(lines, quoted, strict=True):
        with builder.attempt(f"line {number}"):
            if from_json and match:  # the inside of a JSON list
                _read_phrase(builder, values.text(values.embedded_json(f'"{match[1]}"') or match[1]).strip())
            elif _REGEX_SYNTAX.search(line):
                raise values.Unreadable("it looks like a regex. Keep regexes in a list of their own, each in quotes")
            elif _ROW.search(line):
                raise values.Unreadable("it looks like a row of biases, and most lines do not. Put a phrase in quotes")
            else:
                _read_phrase(builder, _BULLET.sub("", line, count=1) if bulleted and _BULLET.match(line) else line)
    return builder.finish("phrase list")


def _read_phrase(builder: PresetBuilder, phrase: str) -> None:
    if phrase and not phrase.startswith("#") and not read_quoted_or_id_ban(builder, phrase):
        builder.ban(phrase)
