"""What reading the start of a text has given, so that a longer text need only be read from there."""

import threading
from typing import Generic, NamedTuple, TypeVar

from backends import Tokens

_T = TypeVar("_T")
_MOST, _MOST_TOKENS = 64, 500_000  # bookmarks, and the tokens before them together


class _Bookmark(NamedTuple, Generic[_T]):
    reading: object
    tokens: Tokens
    state: _T
    size: int  # in tokens


class Bookmarks(Generic[_T]):
    """A `reading` holds all that a state depends on beside the tokens. Those that were used last are kept."""

    def __init__(self) -> None:
        self._kept: list[_Bookmark[_T]] = []
        self._lock = threading.Lock()

    def latest(self, reading: object, tokens: Tokens, first: _T) -> tuple[int, _T]:
        """The furthest in these tokens, as the number before it and its state. Failing that, 0 and `first`."""
        with self._lock:
            kept = sorted(self._kept, key=lambda each: -len(each.tokens))
        for each in kept:
            count = len(each.tokens)
            if count <= len(tokens) and each.reading == reading and each.tokens == tokens[:count]:
                return count, each.state
        return 0, first

    def add(self, reading: object, tokens: Tokens, state: _T, given: int = 0) -> None:
        """The state must never change. `given` counts the tokens that the reading holds, such as a prompt's."""
        with self._lock:
            kept = [each for each in self._kept if (len(each.tokens), *each[:2]) != (len(tokens), reading, tokens)]
            kept.append(_Bookmark(reading, tokens, state, given + len(tokens)))
            while len(kept) > _MOST or sum(each.size for each in kept) > _MOST_TOKENS:
                del kept[0]
            self._kept = kept
