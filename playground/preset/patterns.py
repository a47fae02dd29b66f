"""Users' regular expressions: checked when the preset is read, and run under a time-out.

Their size is measured first. `regex` writes repeats out in full, so (a{1000}){1000} would take gigabytes.
"""

import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from re import _parser  # type: ignore[attr-defined]  # no public call gives a pattern's width
from typing import TypeVar

import regex

from playground.errors import PresetError

_T = TypeVar("_T")

TIMEOUT = 1.0  # seconds for one search
RECURSIVE_TIMEOUT = 0.2  # a regex that calls itself without end takes 600 MB a second
STEP_TIMEOUT = 5.0  # for all the searches after one token
MAX_PATTERN = 100_000  # characters, with counted repeats written out
CHECKED_ON_OPENING = 100_000  # characters of all a preset's regexes; any after those are checked when it is run

_CALL = re.compile(r"\(\?(?:R|[-+]?\d|&|P[>&])")
# With none of these, a regex matches the same texts read backwards, and looks no further past its match than `$` does.
_ONLY_FORWARDS = re.compile(r"\(\?(?![imsu]*[:)])|\(\*|\\[\dgGKXRL]|[+*?}]\+|(?<!\\[pPN])\{(?![\d,]*\})")
_unchecked = ContextVar[float | None]("unchecked", default=None)  # what is left of `CHECKED_ON_OPENING`
_HUGE = 1e18
_PART = re.compile(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{\s*+(\d++)[\d,\s]*+\}|.")
# Comments, the verbose flag and sets inside sets all hide which brackets pair up.
_HIDES_BRACKETS = re.compile(r"\(\?#|\(\?[a-zA-Z0-9]{0,20}(?:x|V1)|\[:")
_REPEAT = re.compile(r"\+|\{((?:[\d\s]|#.*+)*+)")


@contextmanager
def one_preset() -> Iterator[None]:
    """Within it, the checks of all regexes together take a second or two. It may be nested."""
    if _unchecked.get() is not None:
        yield
        return
    token = _unchecked.set(CHECKED_ON_OPENING)
    try:
        yield
    finally:
        _unchecked.reset(token)


def check_pattern(source: str) -> str:
    """Raises ValueError, with the cause and the place. It keeps nothing."""
    if len(source) > MAX_PATTERN:
        raise ValueError(f"the regex is over the limit of {MAX_PATTERN:,} characters. Split it into several rules.")
    left = _unchecked.get()
    if left is not None and left < 0:
        return source
    if _written_out_size(source) > MAX_PATTERN:
        raise ValueError(f"its counted repeats multiply to over the limit of {MAX_PATTERN:,}. Use + or *.")
    size = compiled_size(source)
    if left is not None:
        _unchecked.set(left - max(len(source), size / 3))
    if size <= 3 * MAX_PATTERN:
        compile_pattern(source)
    return source


def compile_pattern(source: str) -> regex.Pattern[str]:
    """Raises ValueError. Check `compiled_size` first, and keep the result: no cache does, as it can be large."""
    try:
        pattern = regex.compile(source, cache_pattern=False)
    except (regex.error, RecursionError, OverflowError, KeyError, ValueError) as error:
        raise ValueError(
            f"not a valid regex: {error}. To match a symbol such as ( or * literally, put a backslash before it."
        ) from error
    finally:
        regex.purge()  # even so it has noted the source, for ever
    if pattern.flags & regex.REVERSE:
        raise ValueError("a regex cannot search backwards here. Remove the (?r) flag.")
    return pattern


def ending_pattern(source: str) -> regex.Pattern[str] | None:
    """Matches wherever a match of the regex ends. None if that cannot be told by reading backwards."""
    return None if _ONLY_FORWARDS.search(source) else compile_pattern(f"(?<={source})")


def matches_only_empty(source: str) -> bool:
    """Whether the regex is known to match no character at all, as with `^$`."""
    if (_unchecked.get() or 0) < 0:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(_parser.parse(source).getwidth()[1] == 0)
    except (re.error, OverflowError, RecursionError, ValueError):
        return False  # syntax that only `regex` has, such as \p{L}


def timeout_of(source: str) -> float:
    """Seconds for one search."""
    return RECURSIVE_TIMEOUT if _CALL.search(source) else TIMEOUT


@contextmanager
def blamed_on(field: str, timeout: float) -> Iterator[None]:
    """Turns a failure to compile a regex, or to search with it, into an error that names its rule."""
    try:
        yield
    except ValueError as error:
        raise PresetError(field, str(error)) from error
    except (TimeoutError, MemoryError) as error:
        remedy = "Remove nested repeats such as (a+)+."
        if timeout == RECURSIVE_TIMEOUT:
            remedy = "Make it match a character before it calls itself."
        raise PresetError(field, f"the regex ran past the time limit of {timeout:g} s. {remedy}") from error


def within_step_timeout(field: str, items: Iterable[_T]) -> Iterator[_T]:
    """The items, one at a time. Raises once the work that is done for them has taken too long."""
    began = time.thread_time()
    for item in items:
        check_step_time(field, time.thread_time() - began)
        yield item


def check_step_time(field: str, seconds: float) -> None:
    """Raises if one kind of rule has taken too long over a token."""
    if seconds > STEP_TIMEOUT:
        raise PresetError(field, f"together they ran past the time limit of {STEP_TIMEOUT:g} s a token. Simplify them.")


def _written_out_size(source: str) -> float:
    """Its length with each `{n}` written out."""
    return _size(source, 0, lambda part: max(1.0, float(part[1])) if part[1] else 1 if part[0].isspace() else None)


def compiled_size(source: str) -> float:
    """An upper estimate of its parts, of up to 300 bytes each. A repeat adds a copy, so each nested `+` doubles it."""
    if not _HIDES_BRACKETS.search(source):
        return _size(source, 1, lambda part: float(part[1]) + 1 if part[1] else 2 if part[0] == "+" else None)
    size, done = 0.0, 0
    for repeat in _REPEAT.finditer(source):
        size, done = size + repeat.end() - done, repeat.end()
        count = 1 if repeat[0] == "+" else float(re.sub(r"\D", "", repeat[1]) or 0)
        before = source[repeat.start() - 1]
        size = min(_HUGE, size * (count + 1) if before == ")" or before.isspace() else size + count)
    return size + len(source) - done


def _size(source: str, brackets: float, copies: Callable[[re.Match[str]], float | None]) -> float:
    """`brackets` is an empty group's size. `copies` gives a repeat's copies of the item before it, or else None."""
    groups = [[0.0]]  # for each open one, the sizes of its items
    for part in _PART.finditer(source):
        if (count := copies(part)) is not None:
            groups[-1][-1] = min(_HUGE, groups[-1][-1] * min(_HUGE, count))
        elif part[0] == "(":
            groups.append([brackets])
        elif part[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        else:
            groups[-1].append(1.0)
    return sum(map(sum, groups))
