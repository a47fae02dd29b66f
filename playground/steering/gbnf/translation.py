"""Writes GBNF's rules in llguidance's Lark.

llama.cpp matches one character at a time, and llguidance matches greedy lexemes that never give a character back. The
two agree in these cases, so each grammar is written as one of them:

- A grammar without recursion is a single lexeme, which is fast.
- In any other, each character is a lexeme, apart from the quoted strings that `lexemes.py` finds safe.

llguidance's own converter reads each named rule as one lexeme, and so refuses texts that llama.cpp takes. Ours makes a
recursive grammar's mask up to three times slower than that; `benchmarks.gbnf` times both.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from backends import Vocabulary
from playground.preset.limits import MAX_GRAMMAR, MAX_GRAMMAR_DEPTH
from playground.steering.characters import set_of
from playground.steering.gbnf.lexemes import join_quoted
from playground.steering.gbnf.parser import CharacterSet, GbnfError, GbnfRule, Item, Parser, TokenSet
from playground.steering.graphs import components, heaviest_path
from playground.steering.lark import Lark


def gbnf_to_lark(text: str, vocabulary: Vocabulary) -> tuple[str, list[str]]:
    """The grammar and its warnings. Raises `GbnfError`."""
    if len(text) > MAX_GRAMMAR:
        raise GbnfError(f"it is over the limit of {MAX_GRAMMAR:,} characters. Shorten it.")
    parser = Parser(text)
    rules, lark = parser.rules, Lark(vocabulary)

    def references(index: int) -> Iterator[int]:
        return rules[index].references()

    if heaviest_path([0], references, lambda index: 1) > MAX_GRAMMAR_DEPTH:
        raise GbnfError(f"its rules are nested over the limit of {MAX_GRAMMAR_DEPTH} levels. Flatten them.")
    cycles = list(components([0], references))
    used = [index for cycle in cycles for index in reversed(cycle)]  # inner ones first
    _check_size(rules, used)
    atoms = (atom for index in used for atom in rules[index].atoms())
    lexemes = set(used)
    if any(isinstance(atom, TokenSet) or (isinstance(atom, str) and not lark.is_plain(atom)) for atom in atoms):
        lexemes = set()
    elif any(cycle[0] in references(index) for cycle in cycles for index in cycle):
        lexemes = join_quoted(rules, used)
    writer = _Writer(lark, vocabulary, lexemes)
    for index in chain.from_iterable(components([0], references)):
        writer.write(index, rules[index])
    lark.rule(writer.name(0), name="start")
    return str(lark), parser.warnings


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
            spelled = " ".join(map(_letter, letters))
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


@lru_cache(maxsize=1024)
def _letter(letter: str) -> str:
    return _character(CharacterSet.among(set_of(letter)))


def _character(characters: CharacterSet) -> str:
    if not characters.ranges:
        raise GbnfError("a character class in [ ] matches nothing. Write each range from low to high, as in [a-z].")
    return "/[" + "".join(rf"\x{{{low:x}}}-\x{{{high:x}}}" for low, high in characters.ranges) + "]/"
