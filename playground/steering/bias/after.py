"""Tells whether a regex matches a growing text, without searching all of it at every step."""

from __future__ import annotations

import time
from functools import cached_property

import regex

from backends.protocol import shared_length
from playground.errors import PresetError
from playground.preset.patterns import STEP_TIMEOUT, blamed_on, compile_pattern, ending_pattern, timeout_of

AVERAGE_TIMEOUT = 0.01  # seconds for a search, over a run, once `STEP_TIMEOUT` has been used up
_FAR = 200  # new characters, past which looking back from each of them could be slower than one search


class GrowingSearch:
    """Answers for any text. It is a cache of the latest one, and looks for matches that end in what has changed."""

    def __init__(self, field: str, source: str) -> None:
        self._field, self._source, self._timeout = field, source, timeout_of(source)
        self._text = ""
        self._clean = 0  # no match ends before this offset
        self._end: int | None = None  # of some match
        self._seconds_left = STEP_TIMEOUT

    def finds(self, text: str) -> bool:
        """Raises, naming the rule, if the searches take too long."""
        settled = max(0, shared_length(self._text, text) - 1)  # `$` looks two characters ahead: a last line break
        self._text, self._clean = text, min(self._clean, settled)
        began = time.thread_time()
        with blamed_on(self._field, self._timeout):
            if self._end is None or self._end >= settled or self._ending is None:
                self._search(text)
        self._seconds_left += AVERAGE_TIMEOUT - (time.thread_time() - began)
        if self._seconds_left < 0:
            raise PresetError(
                self._field,
                f"the regex ran past the time limit of {AVERAGE_TIMEOUT * 1000:g} ms a token on average. "
                "Bound its repeats, as in .{0,200}",
            )
        return self._end is not None

    def _search(self, text: str) -> None:
        is_near = len(text) - self._clean <= _FAR or self._source.endswith(("$", r"\Z"))
        if is_near and self._ending:
            found = self._ending.search(text, self._clean, timeout=self._timeout)
            self._clean = found.end() if found else len(text)
        else:
            found = self._whole.search(text, timeout=self._timeout)
            self._clean = self._clean if found else len(text)
        self._end = found.end() if found else None

    @cached_property
    def _whole(self) -> regex.Pattern[str]:
        return compile_pattern(self._source)

    @cached_property
    def _ending(self) -> regex.Pattern[str] | None:
        return ending_pattern(self._source)
