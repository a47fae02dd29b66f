"""Lists of phrases or of regexes, as lines of text or as a JSON list of strings."""

from __future__ import annotations

import re
from typing import Any

from playground.preset.importers import values
from playground.preset.importers.draft import Draft
from playground.preset.importers.notes import Imported
from playground.preset.importers.sillytavern import read_marked_ban

Lines = list[tuple[int, str]]  # each with its number, trimmed, and neither blank nor a comment

# What a phrase is unlikely to hold. A lone ?, * or bracket is not enough.
_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bBdDsSwW]|[\w\]).]\{\d+,\d*\}|\.[*+]\??[\w (]|\[\^|\][*+]|\([^()|]*+\|[^()]*+\)"
)
_QUOTED = re.compile(r'"(.*)"\s*(,?)')
_BULLET = re.compile(r"[-*•]\s+(?=\S)")
_ROW = re.compile(r"[^\d\s]\s?[,;\t]\s?[-−+]?(?:inf|\d+(?:[.,]\d+)?)$")


def is_regex_list(lines: Lines) -> bool:
    """A quoted pattern a line. Backslashes are raw, so this is not JSON, though it may have JSON's brackets."""
    found = [_QUOTED.fullmatch(line) for _, line in lines if line not in ("[", "]")]
    return all(found) and any(_REGEX_SYNTAX.search(match[1]) for match in found if match)


def read_regexes(lines: Lines) -> Imported:
    draft = Draft()
    for number, line in lines:
        if found := _QUOTED.fullmatch(line):
            with draft.attempt(f"line {number}"):
                draft.ban_pattern(found[1])
    return draft.finish("regex list")


def read_strings(rows: list[Any]) -> Imported:
    draft = Draft()
    # A \b that was typed into JSON with one backslash has become a backspace.
    rows = [row.replace("\b", r"\b") if isinstance(row, str) else row for row in rows]
    if not any(isinstance(row, str) and _REGEX_SYNTAX.search(row) for row in rows):
        draft.each("item", rows, lambda row: _read_phrase(draft, values.text(row).strip()))
        return draft.finish("phrase list")

    def read(row: object) -> None:
        pattern = values.text(row)
        draft.ban_pattern(pattern if pattern.startswith("(?i)") else f"(?i){pattern}")

    draft.each("item", rows, read)
    return draft.finish("regex list")


def read_lines(lines: Lines) -> Imported:
    draft = Draft()
    quoted = [_QUOTED.fullmatch(line) for _, line in lines]
    from_json = len(lines) > 1 and all(quoted) and all(match[2] for match in quoted[:-1] if match)
    bulleted = 2 * sum(bool(_BULLET.match(line)) for _, line in lines) > len(lines)
    for (number, line), match in zip(lines, quoted, strict=True):
        with draft.attempt(f"line {number}"):
            if from_json and match:  # the inside of a JSON list
                _read_phrase(draft, values.text(values.embedded_json(f'"{match[1]}"') or match[1]).strip())
            elif _REGEX_SYNTAX.search(line):
                raise values.Unreadable("it looks like a regex. Keep regexes in a list of their own, each in quotes")
            elif _ROW.search(line):
                raise values.Unreadable("it looks like a row of biases, and most lines do not. Put a phrase in quotes")
            else:
                _read_phrase(draft, _BULLET.sub("", line, count=1) if bulleted and _BULLET.match(line) else line)
    return draft.finish("phrase list")


def _read_phrase(draft: Draft, phrase: str) -> None:
    if phrase and not phrase.startswith("#") and not read_marked_ban(draft, phrase):
        draft.ban(phrase)
