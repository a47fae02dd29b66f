"""Terminals for strings: fixed ones, and those with patterns and limits of length."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import lru_cache

from playground.steering.characters import JSON, SCALARS, Ranges, Spelling, set_of, spelt
from playground.steering.grammar import has_text
from playground.steering.json_schema.ecma import (
    UNBOUNDED,
    Anchor,
    Characters,
    Group,
    Node,
    Pattern,
    Reference,
    Repeat,
    is_assertion,
    within,
)
from playground.steering.json_schema.patterns import is_found, parsed
from playground.steering.lark import EMPTY, Lark, repeated

Terminal = str | None  # None matches nothing
NOTHING = r"/[^\s\S]/"  # for a string that the allowed escapes cannot spell
Rest = tuple[Terminal, Terminal]  # all that is left of a string: from its very start, and from any later place


@dataclass(frozen=True)
class Text:
    """A set of strings."""

    patterns: tuple[str, ...] = ()
    shortest: int = 0
    longest: int | None = None
    unlike: tuple[str, ...] = ()  # patterns that must not be found
    other_than: tuple[str, ...] = ()
    looks_ahead: bool = True  # off where llguidance cannot work out what a pattern's look-aheads allow

    def holds(self, text: str) -> bool:
        """Raises TimeoutError."""
        return (
            self.shortest <= len(text) <= (len(text) if self.longest is None else self.longest)
            and text not in self.other_than
            and all(is_found(each, text) for each in self.patterns)
            and not any(is_found(each, text) for each in self.unlike)
        )


class Strings:
    """Adds terminals to a grammar. They leave out the quotes, and allow too much for a pattern that is not exact."""

    def __init__(self, lark: Lark, spelling: Spelling = JSON, *, every_way: bool = False) -> None:
        self.lark, self._spelling, self._every_way = lark, spelling, every_way
        self.character = lark.terminal(f"/{spelt(SCALARS, spelling)}/")
        self.anything = lark.terminal(f"{self.character}*")
        self._known: dict[Text, Terminal] = {}

    def fixed(self, text: str, quote: str = "") -> Terminal:
        """One string, between quotes if any are given."""
        parts, plain = [], quote
        for each in text:
            ways = spelt(set_of(each), self._spelling, every_way=self._every_way)
            if not ways:
                return None
            if "|" in ways or not ways.startswith("[") or not each.isascii():
                parts += [json.dumps(plain)] * bool(plain) + [self.lark.terminal(f"/{ways}/")]
                plain = ""
            else:
                plain += each
        return " ".join(parts + [json.dumps(plain + quote)] * bool(plain + quote)) or EMPTY

    def any_of(self, text: Text) -> Terminal:
        """One name for the whole set."""
        if text not in self._known:
            self._known[text] = self._any_of(text)
        return self._known[text]

    def one_of(self, ranges: Ranges) -> Terminal:
        """One character."""
        ways = spelt(ranges, self._spelling, every_way=self._every_way)
        return self.lark.terminal(f"/{ways}/") if ways else None

    def in_every_way(self) -> Strings:
        """For what is ruled out, which must be so in any spelling."""
        return Strings(self.lark, self._spelling, every_way=True)

    def _any_of(self, text: Text) -> Terminal:
        parts = [_Search(self, parsed(each), looks_ahead=text.looks_ahead).terminal() for each in text.patterns]
        if None in parts or text.shortest > (UNBOUNDED if text.longest is None else text.longest):
            return None
        if text.shortest or text.longest is not None or not parts:
            parts.append(self.lark.terminal(repeated(self.character, text.shortest, text.longest)))
        every = self.in_every_way()
        others = [_Search(every, parsed(each)).terminal() for each in text.unlike if is_exact(each)]
        if ruled_out := [each for each in (*others, *map(every.fixed, text.other_than)) if each]:
            parts.append(f"~{self.lark.terminal(*ruled_out)}")
        return self.lark.terminal(" & ".join(filter(None, parts)))


@lru_cache(maxsize=1024)
def is_exact(pattern: str) -> bool:
    """Whether its terminal allows just the strings that it is found in."""
    search = _Search(Strings(Lark()), parsed(pattern))
    search.terminal()
    return search.is_exact


@lru_cache(maxsize=1024)
def is_empty(text: Text) -> bool | None:
    """None if that is more than llguidance can work out."""
    if not (text.patterns or text.unlike or (text.other_than and text.longest is not None)):
        return text.longest is not None and text.shortest > text.longest
    lark = Lark()
    if (terminal := Strings(lark).any_of(text)) is None:
        return True
    lark.rule(lark.terminal(f'"<" {terminal} "\\""'), name="start")
    found = has_text(str(lark))
    return None if found is None else not found


def simplified(text: Text) -> Text:
    """The set, or the next larger one that llguidance can enforce."""
    for each in (text, replace(text, looks_ahead=False)):
        if is_empty(each) is not None:
            return each
    return replace(text, patterns=(), unlike=())


class _Search:
    """The strings that a pattern is found in.

    It works from the pattern's end to its start. An assertion is then a condition on the terminal for all that follows.
    """

    def __init__(self, strings: Strings, pattern: Pattern, *, looks_ahead: bool = True) -> None:
        self.is_exact = True
        self._strings, self._lark, self._pattern, self._looks_ahead = strings, strings.lark, pattern, looks_ahead
        self._anything = strings.anything

    def terminal(self) -> Terminal:
        at_start, later = self._before(self._pattern.root, (self._anything, self._anything))
        if at_start == later:
            return self._joined(self._anything, later)
        return self._either(at_start, self._joined(self._strings.character, self._anything, later))

    def _before(self, node: Node, rest: Rest) -> Rest:
        if not any(map(is_assertion, within(node))):
            return self._text_before(node, rest)
        match node:
            case Anchor("^"):
                return rest[0], None
            case Anchor("$"):
                return self._both(rest[0], EMPTY), self._both(rest[1], EMPTY)
            case Group(look=""):
                return self._choices_before(node, rest)
            case Group(look="=" | "!") if self._looks_ahead:
                return self._look_ahead(node, rest)
            case Repeat(most=1):
                once = self._before(node.node, rest)
                return once if node.fewest else (self._either(once[0], rest[0]), self._either(once[1], rest[1]))
        return self._text_before(node, rest)

    def _choices_before(self, group: Group, rest: Rest) -> Rest:
        found = []
        for choice in group.choices:
            after, plain = rest, list[Node]()
            for node in reversed(choice):
                if any(map(is_assertion, within(node))):
                    after, plain = self._before(node, self._text_before(Group((tuple(plain),)), after)), []
                else:
                    plain.insert(0, node)
            found.append(self._text_before(Group((tuple(plain),)), after))
        return self._either(*(each[0] for each in found)), self._either(*(each[1] for each in found))

    def _text_before(self, node: Node, rest: Rest) -> Rest:
        text = self._text(node)
        later = self._joined(text, rest[1])
        if rest[0] == rest[1] or not _may_be_empty(node):
            return later, later
        some = self._both(text, self._joined(self._strings.character, self._anything)) if text != EMPTY else None
        return self._either(rest[0], self._joined(some, rest[1])), later

    def _look_ahead(self, group: Group, rest: Rest) -> Rest:
        inner = _Search(self._strings.in_every_way(), self._pattern)
        ahead = inner._choices_before(group, (self._anything, self._anything))
        self.is_exact &= inner.is_exact
        if group.look == "=":
            return self._both(rest[0], ahead[0]), self._both(rest[1], ahead[1])
        at_start, later = (
            self._both(each, f"~{found}") if found and inner.is_exact else each
            for each, found in zip(rest, ahead, strict=True)
        )
        return at_start, later

    def _text(self, node: Node, *, is_copy: bool = False) -> Terminal:
        """What the node matches, less its assertions. A back-reference is any text that its group could match."""
        if isinstance(node, Characters):
            return self._strings.one_of(node.ranges)
        if isinstance(node, Repeat):
            if (once := self._text(node.node, is_copy=is_copy)) in (None, EMPTY):
                return once if node.fewest else EMPTY
            return self._lark.terminal(repeated(str(once), node.fewest, node.most))
        if isinstance(node, Group) and not node.look:
            choices = (self._joined(*(self._text(each, is_copy=is_copy) for each in row)) for row in node.choices)
            return self._either(*choices)
        self.is_exact = False
        if not isinstance(node, Reference):
            return EMPTY
        if is_copy:
            return self._anything
        return self._either(EMPTY, self._text(self._pattern.groups[node.group], is_copy=True))

    def _joined(self, *parts: Terminal) -> Terminal:
        kept = [each for each in parts if each and each != EMPTY]
        return None if None in parts else self._lark.terminal(" ".join(kept)) if kept else EMPTY

    def _either(self, *choices: Terminal) -> Terminal:
        kept = list(dict.fromkeys(filter(None, choices)))
        return self._lark.terminal(*kept) if len(kept) > 1 else kept[0] if kept else None

    def _both(self, one: Terminal, other: Terminal) -> Terminal:
        if one is None or other is None:
            return None
        return other if one == self._anything and other[0] != "~" else self._lark.terminal(f"{one} & {other}")


def _may_be_empty(node: Node) -> bool:
    if isinstance(node, Group) and not node.look:
        return any(all(map(_may_be_empty, choice)) for choice in node.choices)
    if isinstance(node, Repeat):
        return not node.fewest or _may_be_empty(node.node)
    return not isinstance(node, Characters)
