"""Searches with a schema's `pattern` as JavaScript would."""

from functools import lru_cache

import regex

from playground.preset.patterns import MAX_PATTERN, TIMEOUT, compile_pattern
from playground.steering.json_schema.ecma import Anchor, Characters, Group, Node, Pattern, Reference, Repeat, within

_ANCHORS = {"^": r"\A", "$": r"\Z", r"\b": r"(?a:\b)", r"\B": r"(?!(?a:\b))"}


@lru_cache(maxsize=256)
def parsed(source: str) -> Pattern:
    """Raises ValueError for a pattern that cannot be used."""
    if len(source) > MAX_PATTERN:
        raise ValueError(f"it is over the limit of {MAX_PATTERN:,} characters")
    pattern = Pattern(source)
    if _size(pattern.root) > MAX_PATTERN:
        raise ValueError(f"its counted repeats multiply to over the limit of {MAX_PATTERN:,}")
    return pattern


def is_found(source: str, text: str) -> bool:
    """Raises TimeoutError."""
    return _compiled(source).search(text, timeout=TIMEOUT) is not None


def _size(node: Node) -> int:
    """The `regex` package writes out the repeats that are not optional."""
    if isinstance(node, Group):
        return 1 + sum(_size(each) for choice in node.choices for each in choice)
    return _size(node.node) * max(1, node.fewest) if isinstance(node, Repeat) else 1


@lru_cache(maxsize=16)  # each can be large
def _compiled(source: str) -> regex.Pattern[str]:
    pattern = parsed(source)
    referred = {pattern.groups[name].number for name in pattern.references}

    def emptied(node: Node) -> str:
        """In JavaScript, a group that has not matched, or not in this round of a repeat, stands for no text."""
        numbers = {each.number for each in within(node) if isinstance(each, Group)} if referred else set()
        return "".join(f"(?P<g{number}>)" for number in sorted(numbers & referred))

    def written(node: Node, backwards: bool) -> str:
        match node:
            case Characters():
                return node.source
            case Anchor():
                return _ANCHORS[node.sign]
            case Reference():
                group = pattern.groups[node.group]
                return "" if any(each is node for each in within(group)) else rf"\g<g{group.number}>"
            case Repeat():
                parts = [emptied(node.node), written(node.node, backwards)]
                most = "" if node.most is None else node.most
                return f"(?:{''.join(parts[::-1] if backwards else parts)}){{{node.fewest},{most}}}{'?' * node.lazy}"
            case Group():
                backwards = node.look.startswith("<") if node.look else backwards
                inner = "|".join("".join(written(each, backwards) for each in choice) for choice in node.choices)
                return f"(?{f'P<g{node.number}>' if node.number in referred else node.look or ':'}{inner})"

    return compile_pattern("(?i)" * pattern.ignores_case + emptied(pattern.root) + written(pattern.root, False))
