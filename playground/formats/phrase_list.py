"""Lists of phrases or of regexes, as lines of text or as a JSON list of strings."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from playground.errors import PresetError
from playground.formats.phrase_lines import Lines, PhraseLine, has_marker, read_phrase_lines
from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.formats.refusals import check_looks_like_phrases, is_unlike_a_phrase
from playground.formats.sillytavern.rules import read_quoted_or_id_ban
from playground.preset.imported import AmbiguousLine, Imported, Split

# What a phrase is unlikely to hold. A lone ?, * or bracket is not enough.
_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bBdDsSwW]|[\w\]).]\{\d+,\d*\}|\.[*+]\??[\w (]|\[\^|\][*+]|\([^()|]*+\|[^()]*+\)"
)
_QUOTED = re.compile(r'"(.*)"\s*(,?)')
_GUESSES_NOTED = 5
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
        rows = ["" if str(row).lstrip().startswith("#") else row for row in rows]
        builder.each("item", rows, lambda row: _read_phrase(builder, values.text(row).strip()))
        return builder.finish("phrase list")

    def read(row: object) -> None:
        pattern = values.text(row)
        builder.ban_pattern(pattern if pattern.startswith("(?i)") else f"(?i){pattern}")

    builder.each("item", rows, read)
    return builder.finish("regex list")


def read_lines(lines: Lines, split: Split = None) -> Imported:
    """A hard ban for each phrase. Raises for text that does not look like a list of phrases.

    A line that looks like a regex or a row of biases is left out. One that could be several phrases is asked about.
    """
    quoted = [_QUOTED.fullmatch(line) for _, line in lines]
    from_json = len(lines) > 1 and all(quoted) and all(match[2] for match in quoted[:-1] if match)
    if from_json and (inside := values.embedded_json("[" + "".join(line for _, line in lines).removesuffix(",") + "]")):
        return read_strings(inside)
    found, headings = read_phrase_lines(lines, split), _headings(lines)
    check_looks_like_phrases(found)
    builder, used = PresetBuilder(), []
    for line in found:
        with builder.attempt(f"line {line.number}"):
            _check_kind(line, headings)
            for phrase in line.phrases:
                _read_phrase(builder, phrase)
            used.append(line)
    if not builder.keys:
        raise PresetError(
            "", " ".join(["This has no phrase to ban.", *(note.text for note in builder.finish("").notes[:1])])
        )
    if any(has_marker(line) for _, line in lines):
        builder.changed("The bullets or numbers that begin lines are not part of the phrases.")
    if odd := [str(line.number) for line in used if is_unlike_a_phrase(line)]:
        builder.changed(f"line {', '.join(odd)}: this is unlike the other phrases, and bans only that whole text.")
    if any(line.split and not line.in_doubt for line in used):
        builder.changed("A line that lists phrases between commas or other separators became a ban for each.")
    questions = [
        AmbiguousLine(line.key, line.number, line.text, line.parts, line.split) for line in used if line.in_doubt
    ]
    if split is None:
        _note_guesses(builder, questions)
    return replace(builder.finish("phrase list"), questions=questions)


def _headings(lines: Lines) -> set[int]:
    """The numbers of the lines that end in a colon and stand above a bullet or an item's number."""
    return {
        number
        for (number, line), (_, after) in pairwise(lines)
        if line.endswith(":") and not has_marker(line) and has_marker(after)
    }


def _note_guesses(builder: PresetBuilder, questions: list[AmbiguousLine]) -> None:
    for question in sorted(questions, key=lambda question: not question.split)[:_GUESSES_NOTED]:
        reading = f"{len(question.parts)} phrases" if question.split else "one"
        builder.changed(
            f"line {question.line}: {question.text[:80]!r} could be one phrase or several, and was read as {reading}."
        )
    if len(questions) > _GUESSES_NOTED:
        builder.changed(f"{len(questions) - _GUESSES_NOTED:,} more lines could be one phrase or several.")


def _check_kind(line: PhraseLine, headings: set[int]) -> None:
    if line.number in headings:
        raise values.Unreadable("it looks like a heading. Put a phrase in quotes")
    if _REGEX_SYNTAX.search(line.text):
        raise values.Unreadable("it looks like a regex. Keep regexes in a list of their own, each in quotes")
    if _ROW.search(line.text) and not line.split:
        raise values.Unreadable("it looks like a row of biases, and most lines do not. Put a phrase in quotes")


def _read_phrase(builder: PresetBuilder, phrase: str) -> None:
    if phrase and not read_quoted_or_id_ban(builder, phrase):
        builder.ban(phrase)
