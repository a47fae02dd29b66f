"""Writes GBNF's rules in llguidance's Lark.

llama.cpp matches one character at a time, and llguidance matches greedy lexemes that never give a character back. The
two agree in these cases, so each grammar is written as one of them:

- A grammar without recursion is a single lexeme, which is fast.
- In any other, each character is a lexeme, apart from the quoted strings that `lexemes.py` finds safe.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from backends import Vocabulary
from playground.preset.limits import MAX_GRAMMAR, MAX_GRAMMAR_DEPTH
from playground.steering.gbnf.lexemes import character_ranges, join_quoted
from playground.steering.gbnf.parser import CharacterSet, GbnfError, GbnfRule, Item, Parser, TokenSet
from playground.steering.lark import Lark


def gbnf_to_lark(text: str, vocabulary: Vocabulary) -> tuple[str, list[str]]:
    """The grammar and its warnings. Raises `GbnfError`."""
    if len(text) > MAX_GRAMMAR:
        raise GbnfError(f"it is over the limit of {MAX_GRAMMAR:,} characters. Shorten it.")
    parser = Parser(text)
    rules, lark = parser.rules, Lark(vocabulary)
    used, recursive = _inner_first(rules)
    _check_size(rules, used)
    atoms = [item.atom for index in used for items in rules[index].choices for item in items]
    has_tokens = any(
        isinstance(atom, TokenSet) or (isinstance(atom, str) and not lark.is_plain(atom)) for atom in atoms
    )
    lexemes = set(used)
    if recursive or has_tokens:
        lexemes = set() if has_tokens else join_quoted(rules, used)
        used = _inner_first(rules)[0]
    writer = _Writer(lark, vocabulary, lexemes)
    for index in used:
        writer.write(index, rules[index])
    lark.rule(writer.name(0), name="start")
    return str(lark), parser.warnings


def _references(rule: GbnfRule) -> Iterator[int]:
    return (item.atom for items in rule.choices for item in items if isinstance(item.atom, int))


def _inner_first(rules: list[GbnfRule]) -> tuple[list[int], bool]:
    """The rules that the root leads to, and whether one of them leads back to itself."""
    path = {0: _references(rules[0])}
    heights: dict[int, int] = {}
    recursive = False
    while path:
        index = next(reversed(path))
        inner = next(path[index], None)
        if inner is None:
            del path[index]
            heights[index] = 1 + max((heights.get(each, 0) for each in _references(rules[index])), default=0)
            if heights[index] > MAX_GRAMMAR_DEPTH:
                raise GbnfError(f"its rules are nested over the limit of {MAX_GRAMMAR_DEPTH} levels. Flatten them.")
        elif inner in path:
            recursive = True
        elif inner not in heights:
            path[inner] = _references(rules[inner])
    return list(heights), recursive


def _check_size(rules: list[GbnfRule], used: list[int]) -> None:
    """Counts inside counts multiply."""
    shortest: dict[int, int] = {}

    def length(item: Item) -> int:
        atom = item.atom
        return item.fewest * (
            shortest.get(atom, 0) if isinstance(atom, int) else len(atom) if isinstance(atom, str) else 1
        )

    for index in used:
        shortest[index] = min(sum(map(length, items)) for items in rules[index].choices)
        if shortest[index] > MAX_GRAMMAR:
            name = rules[index].name[:60]
            raise GbnfError(f"the rule {name} demands more than the limit of {MAX_GRAMMAR:,} characters. Repeat less.")


class _Writer:
    """`lexemes` are the rules that become part of a lexeme."""

    def __init__(self, lark: Lark, vocabulary: Vocabulary, lexemes: set[int]) -> None:
        self._lark, self._vocabulary, self._lexemes = lark, vocabulary, lexemes

    def name(self, index: int) -> str:
        return f"G{index}" if index in self._lexemes else f"g{index}"

    def write(self, index: int, rule: GbnfRule) -> None:
        whole = index in self._lexemes
        choices = (" ".join(filter(None, (self._item(item, whole) for item in items))) for items in rule.choices)
        self._lark.rule(*choices, name=self.name(index))

    def _item(self, item: Item, whole: bool) -> str:
        atom = item.atom
        if atom == "" or item.most == 0:
            return ""
        if isinstance(atom, str):
            text = json.dumps(atom, ensure_ascii=False).replace("\x7f", r"\u007f") if whole else self._letters(atom)
        elif isinstance(atom, int):
            text = self.name(atom)
        else:
            text = _character(atom) if isinstance(atom, CharacterSet) else self._token(atom)
        return text if item[1:] == (1, 1) else f"({text}){{{item.fewest},{item.most or ''}}}"

    def _letters(self, text: str) -> str:
        """llama.cpp lets a special token stand for its own text."""
        parts = []
        for part in self._lark.cut(text):
            letters = part if isinstance(part, str) else self._vocabulary.label(part)
            spelled = " ".join(_character(CharacterSet(((code, code),), negated=False)) for code in map(ord, letters))
            is_text = isinstance(part, str) or part in self._vocabulary.end_ids
            parts.append(spelled if is_text else f"(<[{part}]> | {spelled})")
        return " ".join(parts)

    def _token(self, tokens: TokenSet) -> str:
        ranges = tokens.ranges
        if tokens.text:
            ids = self._vocabulary.encode(tokens.text, special=True)
            if len(ids) != 1:
                raise GbnfError(f"{tokens.text[:60]} is not one token of this model. Put it in double quotes.")
            ranges = ((ids[0], ids[0]),)
        for low, high in ranges:
            if not low <= high < len(self._vocabulary):
                raise GbnfError(f"{low}-{high} is not a range of this model's {len(self._vocabulary):,} token ids.")
        if tokens.negated:  # an end token is allowed only where the grammar is satisfied
            ranges += tuple((token, token) for token in self._vocabulary.end_ids)
        return f"<[{'^' * tokens.negated}{','.join(f'{low}-{high}' for low, high in ranges)}]>"


def _character(characters: CharacterSet) -> str:
    ranges = character_ranges(characters)
    if not ranges:
        raise GbnfError("a character class in [ ] matches nothing. Write each range from low to high, as in [a-z].")
    return "/[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in ranges) + "]/"
