"""Sorts a run's final text into thought, content and tool calls, and keeps the steps that wrote the content.

A whole reply is the sum of the same deltas that a stream would send, so the two cannot differ.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from playground.engine.compiling.program import Program
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.engine.trace import Step
from playground.steering.tools.reader import read_reply


@dataclass
class Delta:
    """A stretch of the reply: its thought, its content, and the steps that wrote the content."""

    thought: str = ""
    content: str = ""
    steps: list[tuple[int, Step]] = field(default_factory=list)  # each with where it begins in the content


class OutputParser:
    """Reads one side's events in order. `whole` is the sum of the deltas that `read` has returned."""

    def __init__(self, program: Program, *, chat: bool) -> None:
        self.whole = Delta()
        self._tools, self._syntax = program.segments[-1].tools, program.segments[-1].syntax
        self._splitter = program.shape.splitter if chat else None
        self._prompt = program.start.text
        self._text = ""
        self._steps: list[tuple[int, Step]] = []  # each with where it begins in the text
        self._given = 0  # steps that have been passed on, or passed over

    def read(self, event: Event) -> Delta | None:
        """What has become final with this event, or None if nothing has."""
        if isinstance(event, StepEvent):
            start = self._steps[-1][0] + len(self._steps[-1][1].text) if self._steps else 0
            self._steps.append((start, event.step))
        elif isinstance(event, RewindEvent):
            del self._steps[event.position :]
        elif isinstance(event, TextEvent):
            self._text += event.text
            return self._advance(done=False, cut_short=True)
        elif isinstance(event, DoneEvent):
            return self._advance(done=True, cut_short=event.result.finish_reason not in ("eos", "complete"))
        return None

    def _advance(self, *, done: bool, cut_short: bool) -> Delta | None:
        thought, start, content = "", 0, self._text
        if self._splitter:
            whole, given = self._prompt + self._text, len(self._prompt)
            split = self._splitter.split(whole)
            thought, content = self._splitter.parts(whole, given, whole=done)
            start = max(0, split.answer_start - given)
            if content and self._tools:
                start, content = self._prose(max(0, split.closed_at - given), start, cut_short=cut_short)
        steps = self._settled(start, len(content), done=done)
        delta = Delta(thought[len(self.whole.thought) :], content[len(self.whole.content) :], steps)
        self.whole.thought, self.whole.content = thought, content
        self.whole.steps += steps
        return delta if delta != Delta() else None

    def _prose(self, reply: int, answer: int, *, cut_short: bool) -> tuple[int, str]:
        """Where the words begin, and the words. What may be the start of a call is held back.

        `reply` is where the grammar begins, and `answer` where the text after a thought's markers does.
        """
        assert self._tools and self._syntax
        if self._tools.choice != "auto":
            return 0, ""
        opened = bool(self._syntax.opening) and self._prompt.endswith(self._syntax.opening)
        reading = read_reply(self._text[reply:], self._syntax, self._tools.definitions, opened=opened)
        start = max(answer, reply + reading.prose.start)
        return start, self._text[start : reply + (reading.settled if cut_short else reading.prose.stop)]

    def _settled(self, start: int, length: int, *, done: bool) -> list[tuple[int, Step]]:
        """The new steps within the content. One that ends in half a character waits, as a rewind may yet take it."""
        end, count = start + length, self._given
        for index in range(self._given, len(self._steps) if length else 0):
            at, step = self._steps[index]
            if at >= end:
                break
            if done or (step.text and at + len(step.text) <= end):
                count = index + 1
        new, self._given = self._steps[self._given : count], count
        return [(max(0, at - start), step) for at, step in new if at >= start or at + len(step.text) > start]
