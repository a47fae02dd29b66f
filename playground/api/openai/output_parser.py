"""Sorts a run's final text into thought, content and tool calls, and says which steps wrote the content.

A whole reply is the sum of the same deltas that a stream would send, so the two cannot differ.
"""

from dataclasses import dataclass, field, replace

from playground.engine.compiling.program import Program
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.runs.step import Step
from playground.steering.json_schema.validation import InvalidValueError, validated
from playground.steering.tools.cursor import Bookmarks
from playground.steering.tools.reader import CallText, Reading, read_reply
from playground.steering.tools.schemas import arguments_schema

_WHOLE = ("eos", "complete", "invalid", "stop")


@dataclass(frozen=True)
class CallDelta:
    """More of one call's arguments. Only the call's first delta has its `name`."""

    index: int
    name: str | None
    arguments: str


@dataclass
class Delta:
    """A stretch of the reply: its thought, its content, the steps that wrote the content, and its calls."""

    thought: str = ""
    content: str = ""
    steps: list[tuple[int, Step]] = field(default_factory=list)  # each with where it begins in the content
    calls: list[CallDelta] = field(default_factory=list)
    before: list[Step] = field(default_factory=list)  # the steps of a thought and its markers
    after: list[Step] = field(default_factory=list)  # those of the calls, a stop string and the end token


class OutputParser:
    """Reads one side's events in order. `whole` is the sum of the deltas that `read` has returned."""

    def __init__(self, program: Program, *, chat: bool) -> None:
        self.whole = Delta()
        self._tools, self._syntax = program.segments[-1].tools, program.segments[-1].syntax
        self._splitter = program.shape.splitter if chat else None
        self._end_ids = program.vocabulary.end_ids
        self._prompt = program.start.text
        self._text = ""
        self._bookmarks: Bookmarks = {}
        self._steps: list[tuple[int, Step]] = []  # each with where it begins in the text
        self._given = 0  # steps that have been passed on
        self._valid = 0  # calls that have been checked

    def read(self, event: Event) -> Delta | None:
        """What has become final with this event, or None if nothing has."""
        if isinstance(event, StepEvent):
            self._steps.append((self._written, event.step))
        elif isinstance(event, RewindEvent):
            del self._steps[event.position :]
        elif isinstance(event, TextEvent):
            self._text += event.text
            return self._advance(done=False, cut_short=True)
        elif isinstance(event, DoneEvent):
            return self._advance(done=True, cut_short=event.result.finish_reason not in _WHOLE)
        return None

    def _advance(self, *, done: bool, cut_short: bool) -> Delta | None:
        thought, start, content, calls = "", 0, self._text, list[CallText]()
        thinking = False
        if self._splitter:
            whole, given = self._prompt + self._text, len(self._prompt)
            split = self._splitter.split(whole)
            thought, content = self._splitter.parts(whole, given, whole=done)
            start, thinking = max(0, split.answer_start - given), split.before_answer
            if self._tools and split.phase != "thinking":
                reply = max(0, split.closed_at - given)  # where the grammar begins
                reading, answer_end = self._read_calls(reply), start + len(content)
                start, calls = max(start, reply + reading.prose.start), self._up_to_invalid(reading)
                end = reply + (reading.settled if cut_short else reading.prose.stop)
                content = self._text[start : min(end, answer_end)] if self._tools.choice == "auto" else ""
        delta = Delta(thought[len(self.whole.thought) :], content[len(self.whole.content) :], calls=self._grow(calls))
        settled = self._settled(start, len(content), done=done)
        if thinking:
            delta.before = [step for _, step in settled]
        else:
            self._sort(settled, delta, start, start + len(content))
        self.whole.thought, self.whole.content = thought, content
        self.whole.before += delta.before
        self.whole.steps += delta.steps
        self.whole.after += delta.after
        return delta if delta != Delta() else None

    def _read_calls(self, start: int) -> Reading:
        assert self._tools and self._syntax
        opened = bool(self._syntax.opening) and self._prompt.endswith(self._syntax.opening)
        return read_reply(
            self._text[start:], self._syntax, self._tools.definitions, opened=opened, bookmarks=self._bookmarks
        )

    def _up_to_invalid(self, reading: Reading) -> list[CallText]:
        """A call that breaks its schema never gets its closing brace, so that no client can take it for a valid one."""
        assert self._tools
        for index, call in enumerate(reading.calls[self._valid :], self._valid):
            try:
                validated(arguments_schema(self._tools.definitions[call.name]), call.arguments)
            except InvalidValueError:
                text = reading.written[index]
                return [*reading.written[:index], replace(text, arguments=text.arguments[:-1])]
            self._valid = index + 1
        return reading.written

    def _grow(self, calls: list[CallText]) -> list[CallDelta]:
        """What is new in the calls, which then are those of `whole`."""
        old, deltas = self.whole.calls, []
        self.whole.calls = [CallDelta(index, call.name, call.arguments) for index, call in enumerate(calls)]
        for before, now in zip(old, self.whole.calls, strict=False):
            if added := now.arguments[len(before.arguments) :]:
                deltas.append(CallDelta(now.index, None, added))
        return deltas + self.whole.calls[len(old) :]

    def _settled(self, start: int, length: int, *, done: bool) -> list[tuple[int, Step]]:
        """The new steps up to the content's end, and at last all. Half a character waits, as a rewind may take it."""
        end, count = start + length, len(self._steps) if done else self._given
        for index in range(count, len(self._steps) if length else 0):
            at, step = self._steps[index]
            if at + len(step.text) > end:
                break
            if step.text:
                count = index + 1
        new, self._given = self._steps[self._given : count], count
        return new

    def _sort(self, steps: list[tuple[int, Step]], delta: Delta, start: int, end: int) -> None:
        for at, step in steps:
            # The run ended inside this token's character, which the text therefore lacks.
            cut_off = at == end == self._written and step.token.id not in self._end_ids
            if at < start and at + len(step.text) <= start:
                delta.before.append(step)
            elif at < end or cut_off:
                delta.steps.append((max(0, at - start), step))
            else:
                delta.after.append(step)

    @property
    def _written(self) -> int:
        """The length of all the steps' text, a stop string included."""
        return self._steps[-1][0] + len(self._steps[-1][1].text) if self._steps else 0
