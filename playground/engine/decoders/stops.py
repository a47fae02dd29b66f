"""Stop strings, found in text that grows."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from playground.chat.splitter import Split


class Stops:
    """Offsets are into the whole text, prompt included."""

    def __init__(self, texts: Sequence[str], start: int) -> None:
        self._texts = sorted(set(texts))
        self._longest = max(map(len, texts), default=0)
        self._start = start  # a stop string begins here or later

    def find(self, text: str, old_length: int, split: Split) -> int | None:
        """Where the earliest stop string begins, of those that the text's first `old_length` characters lack.

        They are for the answer, except one that holds the thought's closing, which is meant to end the run there.
        """
        closing = split.thought.closing.strip() if split.thought else None
        answer = len(text) if split.before_answer else split.answer_start
        places = (
            text.find(stop, max(self._start, old_length - len(stop) + 1, 0 if closing and closing in stop else answer))
            for stop in self._texts
        )
        return min((place for place in places if place >= 0), default=None)

    def reach(self, text: str) -> int:
        """The earliest place where an unfinished stop string could begin."""
        for place in range(max(self._start, len(text) - self._longest + 1), len(text)):
            following = bisect_right(self._texts, ending := text[place:])
            if following < len(self._texts) and self._texts[following].startswith(ending):
                return place
        return len(text)
