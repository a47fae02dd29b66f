"""Compares texts that a template wrote, without cutting through a marker such as `<|end|>` or `[THINK]`."""

import re

from backends import Vocabulary
from backends.protocol import shared_length
from backends.vocabulary import per_vocabulary

MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_UNIT = re.compile(rf"{MARKER.pattern}|\w+|.", re.DOTALL)


def units(text: str) -> list[str]:
    """Its markers, its words and each other character."""
    return _UNIT.findall(text)


def shared_start(one: str, *others: str) -> str:
    """The units that all the texts begin with."""
    first = units(one)
    return "".join(first[: min(shared_length(first, units(other)) for other in others)])


def shared_end(one: str, other: str) -> str:
    """The units that both texts end with."""
    first = units(one)
    return "".join(first[len(first) - shared_length(first[::-1], units(other)[::-1]) :])


def leading_space(text: str) -> str:
    """The white space that it begins with."""
    return text[: len(text) - len(text.lstrip())]


def space_after(text: str, wanted: str) -> str:
    """What must be added to `text` so that it ends in the white space `wanted`."""
    written = text[len(text.rstrip()) :]
    return wanted[len(written) :] if wanted.startswith(written) else ""


def overlap(text: str, marker: str) -> int:
    """The length of the longest beginning of `marker`, short of all of it, that `text` ends with."""
    return next((size for size in range(len(marker) - 1, 0, -1) if text.endswith(marker[:size])), 0)


def before_end_token(text: str, vocabulary: Vocabulary) -> str:
    """A run ends at an end token, which is no part of its text."""
    for token in vocabulary.end_ids:
        text = text.partition(vocabulary.label(token) or "\0")[0]
    return text


def cut_at_specials(text: str, vocabulary: Vocabulary) -> list[str | int]:
    """Its stretches of plain text, and the ids of the special tokens between them."""
    ids, pattern = _specials(vocabulary)
    return [ids[part] if place % 2 else part for place, part in enumerate(pattern.split(text)) if part]


@per_vocabulary
def _specials(vocabulary: Vocabulary) -> tuple[dict[str, int], re.Pattern[str]]:
    ids = {vocabulary.label(token): token for token in sorted(vocabulary.special_ids, reverse=True)}
    texts = sorted((text for text in ids if text.strip()), key=len, reverse=True)
    return ids, re.compile(f"({'|'.join(map(re.escape, texts)) or '(?!)'})")
