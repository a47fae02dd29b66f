"""Sets of characters, and the regex for the ways in which a string can spell one of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import regex

Ranges = tuple[tuple[int, int], ...]  # of code points: inclusive, in order and apart

_END = 0x110000
SCALARS: Ranges = ((0, 0xD7FF), (0xE000, _END - 1))


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The union."""
    found: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1] + 1:
            found[-1] = found[-1][0], max(high, found[-1][1])
        else:
            found.append((low, high))
    return tuple(found)


def complement(ranges: Ranges) -> Ranges:
    """All other code points."""
    lows, highs = (0, *(high + 1 for _, high in ranges)), (*(low - 1 for low, _ in ranges), _END - 1)
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


def without(ranges: Ranges, others: Ranges) -> Ranges:
    """The difference."""
    return complement(merged(complement(ranges) + others))


def set_of(text: str) -> Ranges:
    """Its characters."""
    return merged((ord(each), ord(each)) for each in text)


@lru_cache(maxsize=256)
def matched_by(source: str) -> Ranges:
    """The characters that a class of the `regex` package matches."""
    every = np.arange(_END, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return tuple((found.start(), found.end() - 1) for found in regex.finditer(source + "+", every))


# Writers of JSON escape these signs, and no other printable ASCII.
_NEVER_ESCAPED = without(((0x20, 0x7E),), set_of("\"\\/<>&'"))


@dataclass(frozen=True)
class Spelling:
    """How characters are written inside a string. By default each is only itself."""

    reserved: Ranges = ()  # these cannot stand for themselves
    escapes: tuple[tuple[str, str], ...] = ()  # a character, and what follows the backslash
    hexadecimal: bool = False  # \uXXXX


_JSON_ESCAPES = tuple(zip('"\\/\b\f\n\r\t', '"\\/bfnrt', strict=True))
JSON = Spelling(merged(((0, 0x1F), *set_of('"\\'))), _JSON_ESCAPES, hexadecimal=True)


@lru_cache(maxsize=1024)
def spelt(ranges: Ranges, spelling: Spelling, *, every_way: bool = False) -> str:
    r"""A regex for one of the characters, or nothing if none can be written.

    Unless `every_way` is set, a set that no writer would escape has no \uXXXX. So fixed text needs no draw.
    """
    ranges = without(ranges, complement(SCALARS))
    plain = "".join(_sign(low) + f"-{_sign(high)}" * (high > low) for low, high in without(ranges, spelling.reserved))
    letters = "".join(_sign(ord(letter)) for each, letter in spelling.escapes if not without(set_of(each), ranges))
    ways = [f"[{plain}]"] * bool(plain) + [rf"\\[{letters}]"] * bool(letters)
    if spelling.hexadecimal and (every_way or without(ranges, _NEVER_ESCAPED)):
        ways += [rf"\\u{each}" for each in _code_units(ranges)]
    return "|".join(ways)


def _sign(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else rf"\x{{{code:x}}}"


def _code_units(ranges: Ranges) -> Iterator[str]:
    if basic := without(ranges, ((0x10000, _END - 1),)):
        yield _hexadecimal(basic, 4)
    seconds = defaultdict[tuple[int, int], list[tuple[int, int]]](list)  # of surrogate pairs, by their firsts
    for low, high in without(ranges, ((0, 0xFFFF),)):
        while low <= high:
            first, second = divmod(low - 0x10000, 0x400)
            blocks = 0 if second else (high + 1 - low) // 0x400
            size = 0x400 * blocks or min(0x400 - second, high + 1 - low)
            firsts = 0xD800 + first, 0xD800 + first + max(0, blocks - 1)
            seconds[firsts].append((0xDC00 + second, 0xDC00 + second + min(size, 0x400) - 1))
            low += size
    for firsts, rest in seconds.items():
        yield rf"{_hexadecimal((firsts,), 4)}\\u{_hexadecimal(tuple(rest), 4)}"


def _hexadecimal(ranges: Ranges, digits: int) -> str:
    if ranges == ((0, 16**digits - 1),):
        return f"[0-9a-fA-F]{{{digits}}}" if digits else ""
    size, firsts = 16 ** (digits - 1), defaultdict[Ranges, str](str)  # first digits, by what may follow them
    for digit in range(16):
        shifted = ((low - digit * size, high - digit * size) for low, high in ranges)
        if rest := tuple((max(low, 0), min(high, size - 1)) for low, high in shifted if low < size and high >= 0):
            firsts[rest] += f"{digit:x}" + f"{digit:X}" * (digit > 9)
    return "(?:" + "|".join(f"[{first}]{_hexadecimal(rest, digits - 1)}" for rest, first in firsts.items()) + ")"
