"""Sorts a run's final text into thought, content and tool calls, and keeps the steps that wrote the content.

A whole reply is the sum of the same deltas that a stream would send, so the two cannot differ.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from playground.engine.compiling.program import Program
from playground.engine.compiling.prompt import THOUGHT_END
from playground.engine.decoders.stops import Stops
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.engine.trace import Step
from playground.steering.tools.formats import FORMATS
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
        self._tools = program.segments[-1].tools
        self._thinks = chat and program.start.text.rstrip().endswith("<think>")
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
        thought, reply = "", self._text
        if self._thinks:
            thought, closed, reply = self._text.partition(THOUGHT_END)
            thought = thought if closed or done else _before_any(thought, THOUGHT_END)
            reply = reply.lstrip("\n")
        lead, content = self._prose(reply, cut_short=cut_short)
        steps = self._settled(len(self._text) - len(reply) + lead, len(content), done=done)
        delta = Delta(thought[len(self.whole.thought) :], content[len(self.whole.content) :], steps)
        self.whole.thought, self.whole.content = thought, content
        self.whole.steps += steps
        return delta if delta != Delta() else None

    def _prose(self, reply: str, *, cut_short: bool) -> tuple[int, str]:
        """Where the words begin, and the words. What may be the start of a call is held back."""
        if not self._tools:
            return 0, reply
        form = FORMATS[self._tools.format]
        opened = self._prompt.endswith(form.opening)
        prose = read_reply(reply, form, self._tools.definitions, opened=opened).prose
        if self._tools.choice != "auto":
            return 0, ""
        if not form.trigger:  # the grammar lets no prose begin as a call does
            return 0, "" if prose.startswith(form.opening[0]) else prose
        prose = prose.partition(form.trigger)[0]
        lead = reply.find(form.prose) + len(form.prose) if prose else 0
        return lead, _before_any(prose, form.trigger, form.ending) if cut_short else prose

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


def _before_any(text: str, *markers: str) -> str:
    return text[: Stops([marker for marker in markers if marker], 0).reach(text)]
