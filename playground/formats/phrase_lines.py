"""Lines as people type or paste them: with numbers, bullets and quotes, and sometimes with several phrases on one."""

from __future__ import annotations

import re
import zlib
from typing import NamedTuple

from playground.formats.reading import values
from playground.preset.imported import Split
from playground.preset.limits import MAX_RULES, check_rule_count

Lines = list[tuple[int, str]]  # each with its number, trimmed, and neither blank nor a comment

_MARKER = re.compile(r"(?:[-*+–—]\s+|[•·▪◦‣]\s*|\(?\d{1,5}[.)](?:\s+|(?=[^\W\d]{2})))(?:\[[ xX]\]\s+)?(?=\S)")
_DOUBLE_QUOTES = ("“”", "„“", "„”", "””", "«»", "「」", '"”', '“"')
_WRAPPED = re.compile(r"\*\*([^*]++)\*\*|`([^`]++)`|'(.+)'|‘(.+)’")
_SEPARATOR = re.compile(r"[;\t，、；]|(?<!<)\|(?!>)|(?<!\d),|,(?!\d{3}\b)")  # not in <|end|> or 10,000
_QUOTED_ITEM = re.compile(r"""\s*+(?:"([^"]++)"|“([^”]++)”|'([^']++)'|‘([^’]++)’)\s*+(?:[,;]|$)""")
_MOST_WORDS = 5  # of each phrase, in a line that is guessed to be several
_MOST_PARTS = 8  # a line with more is not asked about


class PhraseLine(NamedTuple):
    """A line less its list's punctuation. `parts` are its phrases if it is several, and are empty if it cannot be."""

    number: int
    text: str
    parts: list[str]
    split: bool = False
    in_doubt: bool = False

    @property
    def key(self) -> str:
        """Names the line by its text, so that an answer outlives edits to other lines."""
        return f"{zlib.crc32(self.text.encode()):08x}"

    @property
    def phrases(self) -> list[str]:
        """What the line bans."""
        return self.parts if self.split else [self.text]


def read_phrase_lines(lines: Lines, split: Split = None) -> list[PhraseLine]:
    """The phrases of each line. A line with separators is guessed to be several if it, or most lines, list things."""
    answers = {"*": split} if isinstance(split, bool) else split or {}
    ended = 2 * sum(text.endswith((",", ";")) for _, text in lines) >= len(lines)
    if len(lines) > 1 and all(re.match(r"-\w{4}", text) for _, text in lines):  # bullets, and not suffixes as in -ing
        lines = [(number, text[1:]) for number, text in lines]
    found, count = [], 0
    for number, text in lines:
        found.append(_read_line(number, text, ended))
        count += len(found[-1].phrases)
        check_rule_count(count)
    listing = 2 * sum(map(_lists_things, found)) > len(found)

    def decide(line: PhraseLine) -> PhraseLine:
        if not line.in_doubt:
            return line
        words = _lists_things(line) and not any(" " in part for part in line.parts)
        return line._replace(split=answers.get(line.key, answers.get("*", line.split or listing or words)))

    return list(map(decide, found))


def has_marker(line: str) -> bool:
    """Whether it begins with a bullet or an item's number."""
    return bool(_MARKER.match(line))


def _read_line(number: int, text: str, ended: bool) -> PhraseLine:
    if marker := _MARKER.match(text):
        text = text[marker.end() :]
    if ended:
        text = text.rstrip(",; ") or text
    if values.is_id_list(text):
        return PhraseLine(number, text, [])
    if len(quoted := _quoted_items(text)) > 1:
        return PhraseLine(number, text, quoted, split=True)
    text = _unwrapped(text)
    if text[0] == text[-1] == '"':
        return PhraseLine(number, text, [])
    bracketed = bool(re.fullmatch(r"\[[^\[\]]*+\]", text))
    pieces = _SEPARATOR.split(text[1:-1] if bracketed else text, maxsplit=2 * MAX_RULES)
    parts = [_unwrapped(part.strip()) for part in pieces if part.strip()]
    is_sentence = text[0].isupper() and text.endswith((".", "!", "?")) and not _mostly_short(parts)
    if len(parts) < 2 or is_sentence:
        return PhraseLine(number, text, [])
    if len(parts) > 2:
        parts[-1] = re.sub(r"^(?:and|or) (?=\S)|(?<=\w)\.$", "", parts[-1])
    line = PhraseLine(number, text, parts, split=bracketed, in_doubt=True)
    return line._replace(split=True, in_doubt=False) if len(parts) > _MOST_PARTS and _mostly_short(parts) else line


def _quoted_items(text: str) -> list[str]:
    """The items of a line such as `"a", "b"`. Nothing for any other line."""
    items: list[str] = []
    at = 0
    while item := _QUOTED_ITEM.match(text, at):
        check_rule_count(len(items))
        items.append("".join(item.groups("")).strip())
        at = item.end()
    return list(filter(None, items)) if at == len(text) else []


def _unwrapped(text: str) -> str:
    """Without Markdown's emphasis or single quotes. Double quotes of any shape become straight ones."""
    if wrapped := _WRAPPED.fullmatch(text):
        text = "".join(wrapped.groups("")).strip() or text
    if len(text) > 2 and text[0] + text[-1] in _DOUBLE_QUOTES:
        return f'"{text[1:-1].strip() if text[0] == "«" else text[1:-1]}"'
    return text


def _lists_things(line: PhraseLine) -> bool:
    distinct = {part.lower() for part in line.parts}
    return len(distinct) > 2 and all(len(part.split()) <= _MOST_WORDS and part.count('"') != 1 for part in distinct)


def _mostly_short(parts: list[str]) -> bool:
    return 10 * sum(len(part.split()) > _MOST_WORDS for part in parts) < len(parts)
