"""Finds many phrases at once, a character at a time.

The state is the set of partial matches, each a node of one trie, so a character costs the same however many phrases
there are. The Aho-Corasick libraries have neither wildcards nor a state that can be kept and gone back to.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, permutations, product
from typing import Any, NamedTuple, TypeAlias

import regex

from playground.preset.patterns import within_step_timeout
from playground.preset.rules import Ban, split_at_gaps
from playground.preset.run_limits import BAN_TEXT
from playground.steering.ban.match import Given, Match
from playground.steering.markup import may_hide
from playground.steering.words import DOT, MARKS, MAX_PREFIXES, Char, ban_form, classify, is_word_edge, prefix_letters

# A node maps a folded character to the next node. These keys are not characters:
Node: TypeAlias = dict[Any, Any]
ENDS = 0  # [(rule, whether a word must end here)]
STAR = 1  # a node that is reached without a character: after a wildcard, or after any prefixes
LOOP = 2  # present in a node that stays put on any character of a word
GAP = 3  # the node at which the phrase goes on after a gap
USED = 4  # in a node within a gap: (half words that it has passed, whether the last word could still go on)
WITHIN = 5  # in the node after a gap: the nodes within that gap, by `USED`. They are made as a text reaches them
_GAP_WORDS = 8
_MARKUP = MARKS + "\\"
_TOKEN = 64  # characters, in all but a few tokens
_SLACK = 1000  # characters of prompt read beyond the longest phrase, for wildcards and runs of white space


# By (case counts, a word must begin here, its prefix letters, the list that the phrases came from).
Roots: TypeAlias = dict[tuple[bool, bool, str, int], Node]


class Partial(NamedTuple):
    """A phrase that has begun at `start`, and has come as far as `node`."""

    start: int
    node: Node
    cased: bool


class Markup(NamedTuple):
    """The run of Markdown's marks, or the backslash, that a text ends in."""

    before: Char
    marks: str
    passed: tuple[Partial, ...]  # those that go on after it, if it turns out to be hidden


class Phrases:
    """The tries of some text bans."""

    def __init__(self, rules: Iterable[tuple[int, Ban]], base: Phrases | None = None, field: str = "bans") -> None:
        """The tries of `base` are shared, and stay as they are. An error names `field`."""
        self._field = field
        self.roots: Roots = dict(base.roots if base else {})
        self.longest: int = base.longest if base else 0
        self._list = len(self.roots)
        self._room: int = base._room if base else BAN_TEXT.most
        for index, rule in rules:
            phrase = ban_form(rule.text or "", cased=rule.case_sensitive)
            whole = rule.match == "word"
            for spelling in _accent_orders(phrase.strip(" ") if whole else phrase):
                if spelling:
                    self._add(index, rule, [spelling], whole)  # so a gap also matches the dots themselves
                if rule.gaps:
                    self._add(index, rule, split_at_gaps(spelling), whole)

    def matcher(self, given: Given) -> PhraseMatcher:
        """It begins near the end of the given text."""
        return PhraseMatcher(self.roots, max(0, len(given.text) - self.longest - _SLACK))

    def _add(self, index: int, rule: Ban, parts: list[str], whole: bool) -> None:
        """There is a gap between each two of the `parts`."""
        phrase = "".join(parts)
        self._room -= len(phrase)
        if self._room < 0:  # folding can make a text 18 times as long, and accents can be written in many orders
            raise BAN_TEXT.error(self._field)
        typed = (rule.text or "").strip() or phrase
        begins, ends = (whole and (is_word_edge(typed, at) or (rule.wildcards and typed[at] == "*")) for at in (0, -1))
        node = self._root(rule.case_sensitive, begins, prefix_letters(typed[0]) if begins else "")
        for place, part in enumerate(parts):
            node = node.setdefault(GAP, {WITHIN: {}}) if place else node
            for char in part:
                if char != "*" or not rule.wildcards:
                    node = node.setdefault(char, {})
                elif LOOP not in node:
                    node = node.setdefault(STAR, {LOOP: True})
        node.setdefault(ENDS, []).append((index, ends))
        self.longest = max(self.longest, len(phrase))
        if begins and phrase.startswith("ال"):  # after the preposition ل, the Arabic article loses its first letter
            self._add(index, rule, ["ل" + parts[0][1:], *parts[1:]], whole)

    def _root(self, cased: bool, begins_word: bool, prefixes: str) -> Node:
        """Where the phrases of one kind begin. Up to a few prefix letters lead there too."""
        kind = cased, begins_word, prefixes, self._list
        if not prefixes:
            return self.roots.setdefault(kind, {})
        if kind not in self.roots:
            node: Node = {STAR: {}}
            for _ in range(MAX_PREFIXES):
                node = {STAR: node[STAR], **dict.fromkeys(prefixes, node)}
            self.roots[kind] = node
        phrases: Node = self.roots[kind][STAR]
        return phrases


@dataclass(frozen=True, slots=True)
class PhraseMatcher:
    """The `Matcher` for all text bans together."""

    roots: Roots
    length: int = 0
    partials: tuple[Partial, ...] = ()  # earliest first
    matches: tuple[Match, ...] = ()
    waiting: tuple[Match, ...] = ()  # whole-word matches that the next character will confirm or undo
    previous: Char = classify("\0")  # noqa: RUF009
    markup: Markup | None = None

    @classmethod
    def only_at(cls, roots: Roots, offset: int) -> PhraseMatcher:
        """Finds the whole-word phrases that begin at `offset`, whatever comes before it."""
        begun = [Partial(offset, root, cased) for (cased, begins_word, _, _), root in roots.items() if begins_word]
        begun += [partial._replace(node=partial.node[STAR]) for partial in begun if STAR in partial.node]
        return cls({}, offset, tuple(begun))

    @property
    def is_open(self) -> bool:
        """Whether any match has begun."""
        return bool(self.partials or self.waiting or (self.markup and self.markup.passed))

    @property
    def reach(self) -> int:
        begun = self.partials, self.waiting, self.markup.passed if self.markup else ()
        return min((item.start for items in begun for item in items), default=self.length)

    def advance(self, text: str) -> PhraseMatcher:
        return self.feed(text[self.length :])

    def feed(self, chars: str) -> PhraseMatcher:
        partials, previous, markup = self.partials, self.previous, self.markup
        waiting: list[Match] = list(self.waiting)
        substrings: list[Match] = []  # certain, unless an accent follows in the same piece of text
        matches: list[Match] = []
        timed = within_step_timeout("bans", chars) if len(chars) > _TOKEN else chars  # the end of a prompt
        for offset, written in enumerate(timed, self.length):
            char = classify(written)
            unmoved: tuple[Partial, ...] = ()
            if markup or written in _MARKUP:
                partials, unmoved, markup = _past_markup(partials, markup, previous, written)
            if written == DOT and previous.caseless == "i":
                unmoved += tuple(partial for partial in partials if not partial.cased)
            else:
                if not char.joins_previous:
                    matches += substrings if char.in_word and not char.particle else substrings + waiting
                waiting, substrings = [], []
            if not char.cased:
                unmoved += partials
            if char.cased == " " == previous.cased:  # a run is one space, but an unusual one is also itself
                unmoved += partials
                readings = char.readings[True][1:]
                char = char._replace(readings=(readings, readings))
            if any(char.readings):
                begun = [
                    Partial(offset, node, cased)
                    for (cased, begins_word, _, _), root in self.roots.items()
                    if not (begins_word and previous.in_word)
                    for node in ((root, root[STAR]) if STAR in root else (root,))
                ]
                if gaps := [partial for partial in partials if GAP in partial.node]:
                    leaving, staying = _through_gaps(gaps, previous, char)
                    partials, unmoved = _merged(partials, leaving), unmoved + staying
                partials = _step((*partials, *begun), char)
                for start, node, _ in partials:
                    for rule, ends_word in node.get(ENDS, ()):
                        if char.in_word or not ends_word:
                            (waiting if ends_word else substrings).append(Match(start, offset + 1, rule))
                partials = tuple(partial for partial in partials if len(partial.node) > (ENDS in partial.node))
            if unmoved:
                partials = _merged(partials, unmoved)
            if char.ends_sentence:
                partials = tuple(partial for partial in partials if USED not in partial.node)
            if char.cased or previous.cased != " ":  # an invisible character does not split a run of white space
                previous = char
        found = (*matches, *substrings)
        return PhraseMatcher(self.roots, self.length + len(chars), partials, found, tuple(waiting), previous, markup)


def _past_markup(
    partials: tuple[Partial, ...], markup: Markup | None, previous: Char, written: str
) -> tuple[tuple[Partial, ...], tuple[Partial, ...], Markup | None]:
    """Before a character: the partial matches that must read it, those that need not, and the markup after it.

    A mark may be part of a phrase or be hidden, so a partial match goes both ways.
    """
    if markup is None:
        return partials, (), Markup(previous, written, partials)
    before, marks, passed = markup
    if marks != "\\" and written in MARKS:
        partials = _merged(partials, passed)
        return partials, (), Markup(before, marks + written, partials)
    unmoved: tuple[Partial, ...] = ()
    if may_hide(before, marks, written):
        if before.cased == " " and written.isspace():  # it splits a run of white space
            unmoved = passed
        else:
            partials = _merged(partials, passed)
    return partials, unmoved, Markup(previous, written, partials) if written == "\\" != marks else None


def _through_gaps(gaps: list[Partial], previous: Char, char: Char) -> tuple[tuple[Partial, ...], tuple[Partial, ...]]:
    """Those that may leave their gap to read a character, and those that are in it afterwards.

    A gap neither begins nor ends inside a word. Its words are what white space parts, so `well-known` is one. In a
    script without spaces, two characters count as one.
    """
    at_edge = char.particle or not (previous.in_word and char.in_word)
    leaving: list[Partial] = []
    staying: list[Partial] = []
    for start, node, cased in gaps:
        after = node[GAP]
        if at_edge:
            leaving += (Partial(start, each, cased) for each in (after, after.get(STAR)) if each)
        if at_edge or USED in node:
            halves, in_word = node.get(USED, (0, False))
            halves += 1 if char.unspaced else 2 * (char.in_word and not in_word)
            used = halves, char.in_word or (in_word and char.cased != " " and not char.unspaced)
            if halves <= 2 * _GAP_WORDS:
                staying.append(Partial(start, after[WITHIN].setdefault(used, {GAP: after, USED: used}), cased))
    return tuple(leaving), tuple(staying)


def _merged(one: tuple[Partial, ...], other: tuple[Partial, ...]) -> tuple[Partial, ...]:
    earliest: dict[int, Partial] = {}
    for partial in sorted(one + other, key=lambda partial: partial.start):
        earliest.setdefault(id(partial.node), partial)
    return tuple(earliest.values())


def _step(partials: tuple[Partial, ...], char: Char) -> tuple[Partial, ...]:
    moved: dict[int, Partial] = {}  # of two that meet in a node, the earlier stays
    for start, node, cased in partials:
        for reading in char.readings[cased]:
            nodes = [node]
            for letter in reading:
                ahead = [each[letter] for each in nodes if letter in each]
                ahead += [each for each in nodes if LOOP in each and char.in_word]
                nodes = ahead + [each[STAR] for each in ahead if STAR in each]
            for each in nodes:
                moved.setdefault(id(each), Partial(start, each, cased))
    return tuple(moved.values())


def _accent_orders(phrase: str) -> list[str]:
    """Two accents on one letter can come in either order (ệ), and text is folded before the second is known."""
    if phrase.isascii():
        return [phrase]
    parts = regex.split(r"(\P{ccc=0}{2,4})", phrase)
    choices = [
        {order for order in map("".join, permutations(part)) if _same(order, part)} if place % 2 else {part}
        for place, part in enumerate(parts)
    ]
    return list(dict.fromkeys([phrase, *islice(map("".join, product(*map(sorted, choices))), 256)]))


def _same(one: str, other: str) -> bool:
    return unicodedata.normalize("NFD", one) == unicodedata.normalize("NFD", other)
