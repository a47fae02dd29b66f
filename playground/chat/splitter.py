"""Tells a reply's thought from its answer, at any point while it is written. Only the text decides."""

import re
from typing import Literal, NamedTuple

from playground.chat.framing import Framing, Thought
from playground.chat.markers import MARKER, overlap

_SPACE = re.compile(r"\s*")


class Split(NamedTuple):
    """Offsets are into the whole text, prompt included."""

    # unknown: a thought may still open. closed: it has ended, and the answer has not begun.
    phase: Literal["unknown", "thinking", "closed", "answering"]
    thought: Thought | None = None  # the markers, if there is one
    thought_start: int = 0
    thought_end: int = 0
    closed_at: int = 0  # after the closing; without a thought, where the reply begins
    answer_start: int = 0

    @property
    def before_answer(self) -> bool:
        """Whether the text ends in a thought, or between one and the answer."""
        return self.phase in ("thinking", "closed")


class Splitter:
    """For the reply that begins at `start`. `opened` is the thought that the prompt has opened."""

    def __init__(self, framing: Framing, start: int, opened: Thought | None = None) -> None:
        self.framing, self.start, self.opened = framing, start, opened
        self._markers = [(each, each.opening.strip(), each.closing.strip()) for each in framing.thoughts]
        self._lead = framing.lead.lstrip()
        self._expected = [self._lead, *(marker for _, *pair in self._markers for marker in pair)]
        self._initials = {"", *(marker[:1] for marker in self._expected)}
        self._plain = Split("answering", closed_at=start, answer_start=start)
        self._tail = marker[0] if (marker := MARKER.search(framing.tail)) else ""

    def split(self, text: str) -> Split:
        """Where the parts of the text so far lie."""
        if self.opened:
            return self._after_opening(text, self.opened, self.start)
        first = _after_space(text, self.start)
        if text[first : first + 1] not in self._initials:  # most replies, at every step
            return self._plain
        for thought, opening, closing in self._markers:
            if text.startswith(opening, first):
                return self._after_opening(text, thought, first + len(opening))
            if thought is self.framing.own and text.startswith(closing, first):  # how some models skip the thought
                return self._after_opening(text, thought, first)
        if self._lead and text.startswith(self._lead, first):
            return Split("answering", closed_at=self.start, answer_start=first + len(self._lead))
        unknown = any(_may_become(text, first, marker) for marker in self._expected)
        return self._plain._replace(phase="unknown") if unknown else self._plain

    def parts(self, text: str, since: int, *, whole: bool) -> tuple[str, str]:
        """The thought and the answer in the text from `since` on, without their markers.

        Unless the text is `whole`, what may be the start of a marker is held back, so that each part only grows.
        """
        split = self.split(text)
        end = split.thought_end
        if split.thought and split.phase == "thinking" and not whole:
            end -= overlap(text, split.thought.closing.lstrip())
        thought = text[max(since, split.thought_start) : end]
        if split.before_answer or (split.phase == "unknown" and not whole):
            return thought.strip(), ""
        return thought.strip(), text[max(since, split.answer_start) : self._answer_end(text, whole=whole)]

    def _answer_end(self, text: str, *, whole: bool) -> int:
        """Before the markers with which the model ends an answer, or has begun to."""
        tail = self.framing.tail.lstrip()
        begun = len(tail) if text.endswith(tail) else overlap(text, tail)
        return len(text) - begun if begun >= len(self._tail) or not whole else len(text)

    def _after_opening(self, text: str, thought: Thought, start: int) -> Split:
        closing = thought.closing.lstrip()
        end = text.find(closing, start)
        if end < 0:
            return Split("thinking", thought, start, len(text))
        closed_at = end + len(closing)
        first = _after_space(text, closed_at)
        if first == len(text) or _may_become(text, first, self._lead):
            return Split("closed", thought, start, end, closed_at, len(text))
        lead = len(self._lead) if text.startswith(self._lead, first) else 0
        return Split("answering", thought, start, end, closed_at, first + lead)


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _may_become(text: str, start: int, marker: str) -> bool:
    return len(text) - start < len(marker) and marker.startswith(text[start:])
