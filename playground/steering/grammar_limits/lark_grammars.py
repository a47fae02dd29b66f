"""How deep a Lark grammar goes, and how long its terminals are."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from playground.errors import PresetError
from playground.preset.limits import MAX_GRAMMAR
from playground.steering.grammar_limits.graphs import components, heaviest_path
from playground.steering.grammar_limits.refusals import check_depth, check_optional_parts
from playground.steering.grammar_limits.schemas import check_schema

_Name = tuple[int, str]  # each `%lark { }` has names of its own

# As llguidance cuts Lark. A closing sign is optional, so that an unclosed literal is read only once.
_TOKEN = re.compile(
    r"""(?:\#|//)[^\n]* | [0-9]+(?:[xX][0-9a-fA-F]+|(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?) | <[^<>\s]+> | @[\w-]+ | ::
    | (?P<literal> "(?:\\.|[^"\\\n])*+(?:"i?)? | /(?:\\.|[^/\\])*+(?:/[imslux]*)? )
    | (?P<json> %(?:json|regex|llguidance)\s* )
    | (?P<nested> %lark\s*\{ )
    | %(?:ignore|import|declare|override|if)
    | !?\??(?P<name> _?[a-z][_a-z0-9-]* | _?[A-Z][_A-Z0-9-]* )
    | (?P<sign> [][(){}:|?*] )""",
    re.VERBOSE,
)


@lru_cache(maxsize=8)  # a run asks several times
def check_lark(place: str, text: str) -> None:
    """Raises, naming `place`, for a grammar that is past a limit."""
    check_depth(place, _Lark(place, text).depth())


@dataclass
class _Definition:
    """A rule or terminal."""

    parts: list[_Name | str | int] = field(default_factory=list)  # a reference, a sign, or the length of a literal
    levels: int = 1
    optional_parts: int = 0
    brackets: int = 0  # open, while it is being read
    last_name: int = 0  # the place in `parts` of the latest name outside any bracket


class _Lark:
    """Reads only as much as measuring needs. Bad syntax is llguidance's to report."""

    def __init__(self, place: str, text: str) -> None:
        self._place = place
        self._definitions: dict[_Name, _Definition] = {}
        self._scope, self._current = 0, _Definition()
        self._outer: list[tuple[int, _Definition]] = []
        self._read(text)

    def depth(self) -> int:
        """Raises for a terminal that is too long once it is written out."""
        lengths: dict[_Name, int] = {}
        for names in components(self._definitions, self._references):
            for name in names:
                if name[1].isupper():
                    lengths[name] = self._check_length(_longest_choice(self._definitions[name].parts, lengths))
        return heaviest_path(self._definitions, self._references, lambda name: self._definitions[name].levels)

    def _references(self, name: _Name) -> Iterator[_Name]:
        return (part for part in self._definitions[name].parts if isinstance(part, tuple) and part in self._definitions)

    def _check_length(self, length: int) -> int:
        if length > MAX_GRAMMAR:
            raise PresetError(
                self._place,
                f"with its terminals written out, it is over the limit of {MAX_GRAMMAR:,} characters. Shorten it.",
            )
        return length

    def _read(self, text: str) -> None:
        at = 0
        while token := _TOKEN.search(text, at):
            at, current = token.end(), self._current
            if token["name"]:
                current.last_name = current.last_name if current.brackets else len(current.parts)
                current.parts.append((self._scope, token["name"]))
            elif literal := token["literal"]:
                current.parts.append(len(literal))
                current.optional_parts += literal.count("?") + literal.count("*") if literal[0] == "/" else 0
            elif token["json"]:
                at = self._read_json(text, at)
            elif token["nested"]:
                current.parts.append((at, "start"))
                self._outer.append((self._scope, current))
                self._scope, self._current = at, _Definition()
            elif token["sign"]:
                self._read_sign(token["sign"])
            check_optional_parts(self._place, current.optional_parts)
            check_depth(self._place, current.levels + len(self._outer))

    def _read_json(self, text: str, at: int) -> int:
        try:
            data, end = json.JSONDecoder().raw_decode(text, at)
            levels = check_schema(self._place, data)
        except (ValueError, RecursionError) as error:
            line, cause = text.count("\n", 0, at) + 1, getattr(error, "msg", "It is too large")
            raise PresetError(self._place, f"the JSON that begins on line {line} is not valid. {cause}.") from None
        self._current.levels = max(self._current.levels, 1 + self._current.brackets + levels)
        return end

    def _read_sign(self, sign: str) -> None:
        current = self._current
        if sign == ":" and not current.brackets:  # so the name before it was no reference, but a definition's own
            head = current.parts[current.last_name :]
            del current.parts[current.last_name :]
            if head and isinstance(head[0], tuple):
                self._current = self._definitions.setdefault(head[0], _Definition())
        elif sign == "}" and not current.brackets and self._outer:
            self._scope, self._current = self._outer.pop()
        elif sign in "?*":
            current.optional_parts += 1
        elif sign in "([{":
            current.parts.append("(")
            current.brackets += 1
            current.levels = max(current.levels, 1 + current.brackets)
        elif sign in ")]}" and current.brackets:
            current.parts.append(")")
            current.brackets -= 1
        elif sign == "|":
            current.parts.append(sign)


def _longest_choice(parts: list[_Name | str | int], lengths: Mapping[_Name, int]) -> int:
    groups = [[0]]  # for each open bracket, the length of each choice so far
    for part in parts:
        if part == "(":
            groups.append([0])
        elif part == "|":
            groups[-1].append(0)
        elif isinstance(part, str):
            longest = max(groups.pop()) if len(groups) > 1 else 0
            groups[-1][-1] += longest
        else:
            groups[-1][-1] += part if isinstance(part, int) else lengths.get(part, 1)
    return max(groups[0])
