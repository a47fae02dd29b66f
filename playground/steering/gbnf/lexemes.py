"""Finds the quoted strings of a recursive grammar that can be one lexeme without changing what it allows.

Inside a free string nearly every token is allowed, and parsing each of them letter by letter is slow. A string is safe
to join if it ends at its first closing sign, and nothing else in the grammar can begin with its opening one.
"""

from functools import cache, partial
from itertools import pairwise

from playground.steering.characters import Ranges
from playground.steering.gbnf.parser import Atom, CharacterSet, GbnfRule, Item
from playground.steering.graphs import components

_KINDS = 4  # of strings
_DEEPEST = 4  # rules within a string's body


def join_quoted(rules: list[GbnfRule], used: list[int]) -> set[int]:
    """Moves each safe string into a new rule. Returns the new rules, which make up those lexemes."""
    joined, copies = [GbnfRule(rule.name, [list(items) for items in rule.choices]) for rule in rules], dict[int, int]()
    strings: dict[tuple[Item, ...], int] = {}
    is_string = cache(partial(_is_string, rules))
    for index in used:
        for items in joined[index].choices:
            for at in reversed(range(len(items) - 2)):
                parts = tuple(items[at : at + 3])
                if parts not in strings and is_string(parts):
                    joined.append(GbnfRule(rules[index].name, [[]]))
                    strings[parts] = place = len(joined) - 1
                    joined[place].choices = [[_copied(joined, rules, item, copies) for item in parts]]
                if parts in strings:
                    items[at : at + 3] = [Item(strings[parts])]
    openings = [str(parts[0].atom) for parts in strings]
    if len(openings) > min(len(set(openings)), _KINDS):
        return set()
    ordinary = components([0], lambda index: (each for each in joined[index].references() if each < len(rules)))
    atoms = {atom for indexes in ordinary for index in indexes for atom in joined[index].atoms()}
    if any(_can_match(atom, sign) for atom in atoms for sign in openings):
        return set()
    added = set(range(len(rules), len(joined)))
    rules[:] = joined
    return added


def _is_string(rules: list[GbnfRule], parts: tuple[Item, ...]) -> bool:
    """A sign, a repeated body and a sign. No piece of the body begins with the closing, or with another piece."""
    if len(parts) < 3 or not all(isinstance(end.atom, str) and end[1:] == (1, 1) for end in parts[::2]):
        return False
    opening, body, closing = str(parts[0].atom), parts[1], str(parts[2].atom)
    firsts = _firsts(rules, Item(body.atom), _DEEPEST) if len(opening) == len(closing) == 1 and body.most != 1 else None
    return firsts is not None and _are_apart([*firsts, (ord(closing), ord(closing))])


def _firsts(rules: list[GbnfRule], item: Item, depth: int) -> Ranges | None:
    """Its first characters, if it is never empty, and none of its texts is the beginning of another."""
    atom = item.atom
    if item.fewest != item.most or not item.fewest or not depth:
        return None
    if isinstance(atom, CharacterSet):
        return atom.ranges
    if isinstance(atom, str):
        return ((ord(atom[0]), ord(atom[0])),) if atom else None
    if not isinstance(atom, int) or sum(map(len, rules[atom].choices)) > 12:
        return None
    firsts: list[tuple[int, int]] = []
    for items in rules[atom].choices:
        starts = []
        for each in items or [Item("")]:
            if (start := _firsts(rules, each, depth - 1)) is None:
                return None
            starts.append(start)
        firsts += starts[0]
    return tuple(firsts) if _are_apart(firsts) else None


def _are_apart(ranges: list[tuple[int, int]]) -> bool:
    ordered = sorted(ranges)
    return all(one[1] < other[0] for one, other in pairwise(ordered))


def _copied(joined: list[GbnfRule], rules: list[GbnfRule], item: Item, copies: dict[int, int]) -> Item:
    """A rule that is part of a lexeme cannot also be an ordinary one."""
    if not isinstance(index := item.atom, int):
        return item
    if index not in copies:
        choices = [[_copied(joined, rules, each, copies) for each in items] for items in rules[index].choices]
        joined.append(GbnfRule(rules[index].name, choices))
        copies[index] = len(joined) - 1
    return item._replace(atom=copies[index])


def _can_match(atom: Atom, sign: str) -> bool:
    if isinstance(atom, CharacterSet):
        return any(low <= ord(sign) <= high for low, high in atom.ranges)
    return isinstance(atom, str) and sign in atom
