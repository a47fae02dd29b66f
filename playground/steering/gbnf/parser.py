"""Reads GBNF into flat rules. It takes all that llama.cpp takes, and also names with `_` or any letter."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from playground.errors import PlaygroundError
from playground.steering.characters import SCALARS, Ranges, merged, without

MAX_REPEAT = 2000  # llama.cpp refuses a higher minimum, and takes a higher maximum as none
_UNWRITABLE = ((0, 0), (0xD800, 0xDFFF), (0x110000, 0xFFFFFFFF))  # llama.cpp never lets NUL through

_BLANKS = re.compile(r"(?:[ \t]|#[^\r\n]*)*+")
_SPACE = re.compile(r"(?:[ \t\r\n]|#[^\r\n]*)*+")
_NAME = re.compile(r"[\w-]+")
_PLAIN = re.compile(r'[^"\\]+')
_ESCAPE = re.compile(r'\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|([trn\\"\[\]-]))')
_COUNTS = re.compile(r"\{\s*([0-9]{1,18})\s*(?:(,)\s*([0-9]{1,18})?\s*)?\}")
_TOKEN = re.compile(r"(!?)(?:<\[([0-9]{1,9}(?:-[0-9]{1,9})?(?:,[0-9]{1,9}(?:-[0-9]{1,9})?)*)\]>|(<[^\[>][^>]*>))")
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


class GbnfError(PlaygroundError):
    """The text is not a grammar that can be used."""


@dataclass(frozen=True)
class CharacterSet:
    """One character."""

    ranges: Ranges

    @classmethod
    def among(cls, listed: Iterable[tuple[int, int]], *, negated: bool = False) -> CharacterSet:
        """Of the ranges as they are written in [ ]."""
        ranges = merged((low, high) for low, high in listed if low <= high)
        return cls(without(SCALARS, ranges + _UNWRITABLE) if negated else without(ranges, _UNWRITABLE))


@dataclass(frozen=True)
class TokenSet:
    """One token, given by its ids or by its `text`."""

    ranges: tuple[tuple[int, int], ...]
    negated: bool
    text: str = ""


Atom = str | CharacterSet | TokenSet | int  # a literal, a set or a rule's index


class Item(NamedTuple):
    """An atom, and how often it comes."""

    atom: Atom
    fewest: int = 1
    most: int | None = 1


@dataclass
class GbnfRule:
    """A group in brackets is a rule too, and has the name of the one that it is in."""

    name: str
    choices: list[list[Item]] = field(default_factory=list)  # empty until it is defined

    def atoms(self) -> Iterator[Atom]:
        return (item.atom for items in self.choices for item in items)

    def references(self) -> Iterator[int]:
        return (atom for atom in self.atoms() if isinstance(atom, int))


class Parser:
    """`rules[0]` is the root."""

    def __init__(self, text: str) -> None:
        self.rules: list[GbnfRule] = []
        self.warnings: list[str] = []
        self._text, self._at = text, 0
        self._indexes: dict[str, int] = {}
        self._index("root")
        self._read(_SPACE)
        while self._at < len(text):
            self._rule()
            self._read(_SPACE)
        if not self.rules[0].choices:
            raise GbnfError("it has no first rule. GBNF needs a rule `root ::=`, and Lark a rule `start:`.")
        for rule in self.rules:
            if not rule.choices:
                raise GbnfError(f"the rule {rule.name[:60]} is used but not defined. Add `{rule.name[:60]} ::= …`.")

    def _rule(self) -> None:
        name = self._read(_NAME)
        self._read(_BLANKS)
        if not (name and self._take("::=")):
            continues = self._text.startswith(("|", '"', "[", "("), self._at)
            self._fail(
                "a rule ends with its line. To go on, end the line before with |, or put the whole rule in ( )."
                if continues and not name and self.rules[0].choices
                else "expected `name ::=`. GBNF needs a rule `root ::=`, and Lark a rule `start:`."
            )
        index = self._index(name[0])
        if self.rules[index].choices:
            self.warnings.append(f"the rule {name[0]} is defined twice. As in llama.cpp, the last one counts.")
        self.rules[index].choices = [[]]
        self._read(_SPACE)
        self._body([index])

    def _body(self, open_rules: list[int]) -> None:
        while True:
            rule, nested = self.rules[open_rules[-1]], len(open_rules) > 1
            items = rule.choices[-1]
            self._read(_SPACE if nested else _BLANKS)
            if self._take("|"):
                rule.choices.append([])
                self._read(_SPACE)
            elif self._take("("):
                open_rules.append(self._group(rule.name, []))
                items.append(Item(open_rules[-1]))
            elif nested and self._take(")"):
                open_rules.pop()
            elif counts := self._counts(rule.name):
                if not items:
                    self._fail("there is nothing here to repeat. Put a literal or a rule before the sign.")
                last = items.pop()
                items.append(Item(last.atom if last[1:] == (1, 1) else self._group(rule.name, [last]), *counts))
            elif (atom := self._atom()) is not None:
                items.append(Item(atom))
            elif not nested and self._text[self._at : self._at + 1] in "\r\n":
                return
            elif self._at == len(self._text) or self._text.startswith("::=", self._at):
                self._fail(f"{rule.name} needs a `)`." if nested else "each rule needs a line of its own.")
            else:
                self._fail(f"{self._text[self._at]!r} has no meaning here. Put literal text in double quotes.")

    def _counts(self, name: str) -> tuple[int, int | None] | None:
        sign = self._text[self._at : self._at + 1]
        if sign in _SIGNS:
            self._at += 1
            return _SIGNS[sign]
        if sign != "{":
            return None
        found = self._read(_COUNTS) or self._fail("write a count as {3}, {3,} or {3,5}.")
        fewest = int(found[1])
        most = int(found[3]) if found[3] else None if found[2] else fewest
        if fewest > MAX_REPEAT:
            self._fail(f"{fewest:,} repetitions are over the limit of {MAX_REPEAT:,}. Ask for fewer.")
        if most is not None and most < fewest:
            self._fail("this count's minimum is above its maximum. Swap them.")
        if most is not None and most > MAX_REPEAT:
            self.warnings.append(f"in the rule {name}, a maximum over {MAX_REPEAT:,} means none, as in llama.cpp.")
            return fewest, None
        return fewest, most

    def _atom(self) -> Atom | None:
        if self._take('"'):
            parts = []
            while not self._take('"'):
                parts.append(plain[0] if (plain := self._read(_PLAIN)) else chr(self._character('"')))
            return "".join(parts)
        if self._take("["):
            negated, ranges = self._take("^"), []
            while not self._take("]"):
                low = self._character("]")
                is_range = not self._text.startswith("-]", self._at) and self._take("-")
                ranges.append((low, self._character("]") if is_range else low))
            return CharacterSet.among(ranges, negated=negated) if ranges else ""
        if self._take("."):
            return CharacterSet.among((), negated=True)
        if token := self._read(_TOKEN):
            spans = (span.split("-") for span in token[2].split(",")) if token[2] else ()
            return TokenSet(tuple((int(span[0]), int(span[-1])) for span in spans), bool(token[1]), token[3] or "")
        return self._index(name[0]) if (name := self._read(_NAME)) else None

    def _character(self, closing: str) -> int:
        if self._at == len(self._text):
            self._fail(f"it ends before a closing {closing}. Add one.")
        if self._text[self._at] != "\\":
            self._at += 1
            return ord(self._text[self._at - 1])
        found = self._read(_ESCAPE) or self._fail(
            rf"{self._text[self._at : self._at + 2]} is not an escape. "
            r"GBNF has \n, \r, \t, \\, \", \[, \], \-, \x41, \u0041 and \U00000041."
        )
        if found[4]:
            return ord({"t": "\t", "r": "\r", "n": "\n"}.get(found[4], found[4]))
        code = int(found[1] or found[2] or found[3], 16)
        if closing == '"' and (code > sys.maxunicode or 0xD800 <= code <= 0xDFFF):
            self._fail(rf"{found[0]} is not a character. Write an emoji as itself, or as \U0001F600.")
        return code

    def _index(self, name: str) -> int:
        if name not in self._indexes:
            self._indexes[name] = len(self.rules)
            self.rules.append(GbnfRule(name))
        return self._indexes[name]

    def _group(self, name: str, items: list[Item]) -> int:
        self.rules.append(GbnfRule(name, [items]))
        return len(self.rules) - 1

    def _take(self, text: str) -> bool:
        found = self._text.startswith(text, self._at)
        self._at += len(text) * found
        return found

    def _read(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _fail(self, message: str) -> NoReturn:
        line, column = self._text.count("\n", 0, self._at) + 1, self._at - self._text.rfind("\n", 0, self._at)
        raise GbnfError(f"line {line}, column {column}: {message}")
