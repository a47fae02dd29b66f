"""Changes the YAML that a user typed so that it says another preset, and leaves the rest of it as it was typed."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import yaml

from playground.errors import PresetError
from playground.preset.syntax import parse, to_yaml

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LINE = re.compile(r"[^\n\x85\u2028\u2029]*[\n\x85\u2028\u2029]")  # as YAML counts them
_COMMENT = re.compile(r"(?<!\S)#.*")


def edited_yaml(typed: str, data: dict[str, Any]) -> str:
    """`typed` with only the entries that differ from `data` written anew. No comment is dropped."""
    fresh = to_yaml(data)
    if "#" not in typed:
        return fresh
    typed = re.sub(r"\r\n?", "\n", typed.removeprefix("\ufeff")).removesuffix("\n") + "\n"
    old, new = parse(typed), parse(fresh)
    document = _Document(typed)
    root, end = yaml.compose(typed, _Loader), len(document.lines)
    try:
        if (edited := document.edited(root, 0, end, old, new, data)) and parse(edited) == new:
            return edited
    except PresetError:
        pass  # an alias has lost its anchor
    return document.comments_in(0, end, "") + fresh


class _Document:
    """`old` and `new` are values as `parse` reads them, which can be compared. `data` is `new` with its types."""

    def __init__(self, text: str) -> None:
        self.lines: list[str] = _LINE.findall(text)
        bare = [list(line) for line in self.lines]
        for token in yaml.scan(text, _Loader):
            if isinstance(token, yaml.ScalarToken):  # a # in it is text
                first, last = token.start_mark, token.end_mark
                for line in range(first.line + (token.style in ("|", ">")), min(last.line + 1, len(bare))):
                    start = first.column if line == first.line else 0
                    stop = last.column if line == last.line else len(bare[line])
                    bare[line][start:stop] = "x" * (stop - start)
        self._bare = list(map("".join, bare))
        self._comments = [found[0] if (found := _COMMENT.search(line)) else "" for line in self._bare]

    def comments_in(self, start: int, end: int, indent: str) -> str:
        """Each on a line of its own, with the blank lines between them."""
        lines = zip(self._comments[start:end], self._bare[start:end], strict=True)
        return "".join(f"{indent}{comment}\n" if comment else "\n" * line.isspace() for comment, line in lines)

    def edited(self, node: Any, start: int, end: int, old: Any, new: Any, data: Any) -> str | None:
        """The lines from `start` to `end`, which hold `node`. None unless each of its entries begins a line."""
        if not isinstance(node, yaml.CollectionNode) or node.flow_style or type(old) is not type(new) or not new:
            return None
        is_mapping = isinstance(node, yaml.MappingNode)
        heads, values = zip(*node.value, strict=True) if is_mapping else (node.value, node.value)
        firsts = [head.start_mark.line for head in heads]
        indent = " " * node.start_mark.column
        if len(firsts) != len(old) or firsts != sorted(set(firsts)) or not self.lines[firsts[0]].startswith(indent):
            return None
        spans = list(pairwise([*firsts, end]))
        old_keys = list(old) if is_mapping else range(len(old))
        written = self.lines[start : firsts[0]]
        for at, key in _mapping_pairs(old, new) if is_mapping else _list_pairs(old, new):
            if at is None:
                written.append(_entry(key, data, indent))
            elif key is None:
                written.append(self.comments_in(*spans[at], indent))
            elif (before := old[old_keys[at]]) == new[key]:
                written += self.lines[slice(*spans[at])]
            else:
                inner = self.edited(values[at], *spans[at], before, new[key], data[key])
                written.append(inner or self._replaced(*spans[at], _entry(key, data, indent), indent))
        return "".join(written)

    def _replaced(self, start: int, end: int, entry: str, indent: str) -> str:
        if own := self._comments[start]:
            entry = f"{entry[:-1]}  {own}\n" if entry.count("\n") == 1 else f"{indent}{own}\n{entry}"
        return entry + self.comments_in(start + 1, end, indent)


def _entry(key: Any, data: Any, indent: str) -> str:
    # The list in a list keeps the item on a line of its own.
    text = to_yaml({key: data[key]}) if isinstance(data, dict) else to_yaml([data[key], []]).removesuffix("- []\n")
    return textwrap.indent(text, indent, lambda line: line != "\n")


def _mapping_pairs(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[int | None, Any]]:
    """Each entry's place in `old` and its key in `new`, with None where it has none."""
    yield from ((at, key if key in new else None) for at, key in enumerate(old))
    yield from ((None, key) for key in new if key not in old)


def _list_pairs(old: list[Any], new: list[Any]) -> Iterator[tuple[int | None, Any]]:
    """As `_mapping_pairs`, in one pass: difflib can take minutes over 100,000 rules."""
    before, after = list(map(repr, old)), list(map(repr, new))
    known, wanted = set(before), set(after)
    at = key = 0
    while at < len(old) or key < len(new):
        stays, is_known = at < len(old) and before[at] in wanted, key < len(new) and after[key] in known
        if key == len(new) or (at < len(old) and is_known and not stays):
            yield at, None
            at += 1
        elif at == len(old) or (stays and not is_known):
            yield None, key
            key += 1
        else:
            yield at, key
            at, key = at + 1, key + 1
