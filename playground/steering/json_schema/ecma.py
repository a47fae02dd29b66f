r"""Reads an ECMA-262 regular expression, as `RegExp(pattern, "u")` does, into a tree.

Two things that this flag refuses are read too, since schemas have them and their meaning is plain: a sign that is
escaped without need, or not escaped where it can only be itself (`\-`, `]`), and pydantic's leading `(?i)`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

import regex

from playground.steering.characters import Ranges, complement, matched_by, merged

UNBOUNDED = 10**9  # a higher count than this is no limit, as no text is that long
MAX_GROUP_DEPTH = 50
MAX_RANGES = 20_000  # in the classes that are looked up in Unicode's tables; \p{L} has about 700
_LOOKUP = 100  # what looking one up costs, in ranges

_COUNT = re.compile(r"[*+?]|\{([0-9]+)(,([0-9]*))?\}")
_OPENING = re.compile(r"\((?:\?(?:(:)|(<?[=!])|P?<((?:[^\W\d]|\$)[\w$]*)>))?")
_REFERENCE = re.compile(r"\\(?:([1-9][0-9]{0,8})|k<([\w$]+)>)")
_PROPERTY = re.compile(r"\\[pP]\{[A-Za-z_]+(?:=\w+)?\}")
_PAIR = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_HEX = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]+)\})")
_CONTROL = re.compile(r"\\(?:c([A-Za-z])|0(?![0-9]))")
_LETTERS = {"f": 12, "n": 10, "r": 13, "t": 9, "v": 11, "b": 8}
_LINE_ENDS = ((10, 10), (13, 13), (0x2028, 0x2029))
_SPACES = ((9, 13), (0x2000, 0x200A), *((ord(each),) * 2 for each in " \xa0\u1680\u202f\u205f\u3000\ufeff"))
_CLASSES = {"d": ((48, 57),), "w": ((48, 57), (65, 90), (95, 95), (97, 122)), "s": merged(_SPACES + _LINE_ENDS)}


@dataclass(frozen=True)
class Characters:
    """Any one of a set."""

    ranges: Ranges
    source: str  # for the `regex` package


@dataclass(frozen=True)
class Group:
    """Alternatives, each a sequence."""

    choices: tuple[tuple[Node, ...], ...]
    number: int = 0  # if it captures
    look: str = ""  # =, !, <= or <! for a look-around


@dataclass(frozen=True)
class Repeat:
    """A quantifier, with what it repeats."""

    node: Node
    fewest: int
    most: int | None
    lazy: bool


@dataclass(frozen=True)
class Anchor:
    r"""`^`, `$`, `\b` or `\B`."""

    sign: str


@dataclass(frozen=True)
class Reference:
    """A back-reference."""

    group: str  # its number or its name


Node: TypeAlias = Characters | Group | Repeat | Anchor | Reference


class Pattern:
    """Raises ValueError, with the cause and the place."""

    def __init__(self, text: str) -> None:
        self.ignores_case = text.startswith("(?i)")
        self.groups: dict[str, Group] = {}  # by number, and by name
        self.references: list[str] = []
        self.looked_up: dict[str, int] = {}  # the cost of each such class
        self._text, self._at, self._captures = text, 4 * self.ignores_case, 0
        self.root = Group(self._choices(0))
        if self._at < len(text):
            self._refuse("this ) closes nothing")
        for name in self.references:
            if name not in self.groups:
                raise ValueError(f"it refers to a group {name}, and has none")

    def _choices(self, depth: int) -> tuple[tuple[Node, ...], ...]:
        if depth > MAX_GROUP_DEPTH:
            self._refuse(f"its groups are nested over the limit of {MAX_GROUP_DEPTH} levels")
        choices: list[list[Node]] = [[]]
        while self._at < len(self._text) and not self._sees(")"):
            if self._skips("|"):
                choices.append([])
            else:
                choices[-1].append(self._repeated(self._atom(depth)))
        return tuple(map(tuple, choices))

    def _repeated(self, node: Node) -> Node:
        if is_assertion(node) or not (count := self._take(_COUNT)):
            return node
        fewest, most = int(count[0] == "+"), 1 if count[0] == "?" else None
        if count[1]:
            fewest, most = int(count[1]), None if count[3] == "" else int(count[3] or count[1])
        if most is not None and most < fewest:
            self._refuse(f"the numbers in {count[0]} are out of order")
        return Repeat(node, fewest, None if most and most > UNBOUNDED else most, self._skips("?"))

    def _atom(self, depth: int) -> Node:
        if _COUNT.match(self._text, self._at):
            self._refuse("there is nothing to repeat")
        if re.match(r"\{,[0-9]+\}", self._text[self._at : self._at + 20]):
            self._refuse("a count needs its first number, as in {0,3}")
        for sign in ("^", "$", r"\b", r"\B"):
            if self._skips(sign):
                return Anchor(sign)
        if opening := self._take(_OPENING):
            return self._group(opening, depth)
        if reference := self._take(_REFERENCE):
            self.references.append(reference[1] or reference[2])
            return Reference(self.references[-1])
        if self._skips("."):
            return self._characters([_LINE_ENDS], negated=True)
        return self._class() if self._skips("[") else self._characters([self._member()])

    def _group(self, opening: re.Match[str], depth: int) -> Group:
        if opening[0] == "(" and self._sees("?"):
            self._refuse("JavaScript has no such kind of group, and no flags inside a pattern")
        number = 0
        if not (opening[1] or opening[2]):
            number = self._captures = self._captures + 1
        group = Group(self._choices(depth + 1), number, opening[2] or "")
        if not self._skips(")"):
            self._refuse("a group is not closed")
        if opening[3] in self.groups:
            self._refuse(f"two groups are named {opening[3]}")
        self.groups |= {str(name): group for name in (number, opening[3]) if name}
        return group

    def _class(self) -> Characters:
        negated, members = self._skips("^"), list[int | Ranges | str]()
        while not self._skips("]"):
            if re.match(r"\[:[a-z]+:\]", self._text[self._at : self._at + 12]):
                self._refuse("JavaScript has no classes such as [:alpha:]")
            first = self._member()
            if self._sees("-]") or not self._skips("-"):
                members.append(first)
            elif not isinstance(last := self._member(), int) or not isinstance(first, int):
                members += [first, ord("-"), last]
            elif first <= last:
                members.append(((first, last),))
            else:
                self._refuse("a range is out of order")
        return self._characters(members, negated=negated)

    def _member(self) -> int | Ranges | str:
        """One character, a class such as `\\d`, or the text of a property."""
        if self._text[self._at : self._at + 2] in ("", "\\"):
            self._refuse("it ends inside a class or an escape")
        if found := self._take(_PROPERTY):
            return found[0]
        if found := self._take(_PAIR):
            return 0x10000 + (int(found[1], 16) - 0xD800) * 0x400 + int(found[2], 16) - 0xDC00
        if found := self._take(_HEX):
            if (code := int(found[1] or found[2] or found[3], 16)) > 0x10FFFF:
                self._refuse(f"{found[0]} is no character")
            return code
        if found := self._take(_CONTROL):
            return ord(found[1] or "\0") % 32
        escaped, letter = self._skips("\\"), self._text[self._at]
        self._at += 1
        if not (escaped and letter.isascii() and letter.isalnum()):
            return ord(letter)
        if ranges := _CLASSES.get(letter.lower()):
            return ranges if letter.islower() else complement(ranges)
        if letter not in _LETTERS:
            self._refuse(f"JavaScript has no such escape as \\{letter}")
        return _LETTERS[letter]

    def _characters(self, members: list[int | Ranges | str], *, negated: bool = False) -> Characters:
        properties = "".join(each for each in members if isinstance(each, str))
        listed = (((each, each),) if isinstance(each, int) else each for each in members if not isinstance(each, str))
        ranges = merged(pair for each in listed for pair in each)
        inside = "".join(rf"\U{low:08x}" + rf"-\U{high:08x}" * (high > low) for low, high in ranges) + properties
        source = f"[{'^' * negated}{inside}]" if inside else "(?s:.)" if negated else "(?!)"
        if not (properties or self.ignores_case):
            return Characters(complement(ranges) if negated else ranges, source)
        try:
            ranges = matched_by("(?i)" * self.ignores_case + source)
        except regex.error:
            self._refuse(f"{properties} names no Unicode property")
        self.looked_up[source] = _LOOKUP + len(ranges)
        if sum(self.looked_up.values()) > MAX_RANGES:
            self._refuse(f"its classes have over the limit of {MAX_RANGES:,} ranges of characters")
        return Characters(ranges, source)

    def _sees(self, text: str) -> bool:
        return self._text.startswith(text, self._at)

    def _skips(self, text: str) -> bool:
        seen = self._sees(text)
        self._at += len(text) * seen
        return seen

    def _take(self, piece: re.Pattern[str]) -> re.Match[str] | None:
        found = piece.match(self._text, self._at)
        self._at = found.end() if found else self._at
        return found

    def _refuse(self, cause: str) -> NoReturn:
        raise ValueError(f"{cause} (near character {max(1, self._at)})")


def is_assertion(node: Node) -> bool:
    """An anchor or a look-around."""
    return isinstance(node, Anchor) or (isinstance(node, Group) and bool(node.look))


def within(node: Node) -> list[Node]:
    """The node, and all that it holds."""
    inner = [each for choice in node.choices for each in choice] if isinstance(node, Group) else []
    return [node, *(each for child in ([node.node] if isinstance(node, Repeat) else inner) for each in within(child))]
