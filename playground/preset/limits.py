"""How large a preset may be. Past a limit the answer is a quick refusal that names it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from playground.errors import PresetError

MAX_BYTES = 8 * 1024 * 1024
MAX_LINK = 100_000  # characters; one argument of a Linux command holds 131,072
MAX_DEPTH = 64
MAX_RULES = 100_000
MAX_PYTHON_RULES = 100  # in `rules` and in `plugins`; each passes over the whole vocabulary at every step
MAX_OPTIONS = 10_000
MAX_PLAIN_TEXTS = 1_000
MAX_GROUP = 100  # characters in the name of a group of bans
MAX_ROLE = 40  # the same for a second model's role
MAX_ORDER = 32  # samplers
MAX_TRACE_TOP_K = 100
MAX_PARTICLES = 256  # each holds a row of logits at every step
MAX_ATTEMPTS = 10_000
MAX_GRAMMAR = 1_000_000  # characters of a regex, a grammar or a JSON Schema
MAX_GRAMMAR_DEPTH = 500  # with references followed; llguidance then needs up to 2 MB of stack
MAX_OPTIONAL_PARTS = 10_000  # in one regex or rule of a grammar
MAX_PROPERTIES = 2_000  # of one object in a JSON Schema; llguidance's work grows with their square
MAX_MAGNITUDE = 1e6  # of a bias, a penalty or a scale; keeps every sum of them finite in float32
_COLLECTIONS = (list, tuple, dict)


def check_size(size: int) -> None:
    """Raises for more than `MAX_BYTES`."""
    if size > MAX_BYTES:
        raise PresetError("", f"This is over the limit of {MAX_BYTES >> 20} MB. Split it, or leave some rules out.")


def check_rule_count(count: int) -> None:
    """Raises for more than `MAX_RULES`."""
    if count > MAX_RULES:
        raise PresetError("", f"This has more rules than the limit of {MAX_RULES:,}. Leave some out.")


def check_characters(text: str) -> None:
    """Raises for a lone surrogate, which cannot be written as UTF-8."""
    if not text.isascii() and (half := re.search("[\ud800-\udfff]", text)):
        raise PresetError(
            "", f"{half[0]!a} is half of a character (a lone surrogate). Retype the character, or remove it."
        )


class TooDeepError(PresetError):
    """The data is nested past `MAX_DEPTH`."""


def too_deep() -> PresetError:
    """The error for data that is nested past `MAX_DEPTH`."""
    return TooDeepError("", f"This is nested over the limit of {MAX_DEPTH} levels. Flatten it.")


def check_data(data: object) -> None:
    """Refuse data that is too deep or too large once shared parts (YAML aliases) are written out, or is not text."""
    measured: dict[int, tuple[int, int]] = {}

    def measure(items: Iterable[object], room: int) -> tuple[int, int]:  # (size, depth)
        size = depth = 0
        for item in items:
            if isinstance(item, str):
                size += len(item) + 1
                if not item.isascii():
                    check_characters(item)
            elif not isinstance(item, _COLLECTIONS):
                size += 2
            elif not room:
                raise too_deep()
            else:
                if id(item) not in measured:
                    measured[id(item)] = measure([*item, *item.values()] if isinstance(item, dict) else item, room - 1)
                inner_size, inner_depth = measured[id(item)]
                size, depth = size + inner_size + 2, max(depth, inner_depth + 1)
            if size > MAX_BYTES:
                check_size(size)
        if depth > room:
            raise too_deep()
        return size, depth

    measure([data], MAX_DEPTH)
