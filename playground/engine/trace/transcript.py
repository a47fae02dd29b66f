"""One side's output so far, and the events that tell a reader of each change to it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from backends import Vocabulary
from playground.chat.splitter import Splitter
from playground.engine.decoders.position import Position
from playground.engine.events import Event, RewindEvent, StepEvent, TextEvent, Work
from playground.runs.record import SideName
from playground.runs.step import Rewind, Search, Step
from playground.steering.context import decode


class Transcript:
    """`head` is the latest position, and `steps` are those that lead to it.

    A step whose numbers are still to come waits in a backlog, with the events after it, until `flush`.
    """

    def __init__(self, side: SideName, start: Position, vocabulary: Vocabulary, splitter: Splitter) -> None:
        self.side = side
        self.head = start
        self.steps: list[Step] = []
        self.rewinds: list[Rewind] = []
        self.searches: list[Search] = []
        self.warnings: list[str] = []
        self.reasoning = self.answer = ""  # as far as they are final
        self._vocabulary, self._splitter = vocabulary, splitter
        self._start = self._final = len(start.context.text)
        # Before each step: the unfinished character, and how many bytes only write the healed prompt again.
        self._carried = [(start.context.undecoded, len(start.context.healed))]
        self._backlog: deque[tuple[int, Callable[[Step], Step]] | Event] = deque()

    @property
    def text(self) -> str:
        return self.head.context.text[self._start :]

    def extend(self, head: Position) -> Work[None]:
        """Moves on to a descendant of the head."""
        for position in head.since(self.head):
            assert position.step is not None
            undecoded, healed = self._carried[-1]
            token = position.step.token.id
            ends = position.finish and token in self._vocabulary.end_ids  # a fed end token is text
            piece = b"" if ends else self._vocabulary.pieces[token]
            text, undecoded = decode(undecoded + piece[healed:])
            self._carried.append((undecoded, max(0, healed - len(piece))))
            split = self._splitter.split(position.context.text)
            thought = bool(split.thought) and (split.before_answer or split.answer_start == len(position.context.text))
            self.steps.append(replace(position.step, text=text, thought=thought and bool(piece)))
            self.head = position
            if position.numbers:
                self._backlog.append((len(self.steps) - 1, position.numbers))
                position.numbers = None  # it holds rows of logits
            else:
                yield from self.flush()
                yield StepEvent(self.side, len(self.steps) - 1, self.steps[-1])

    def leap(self, head: Position, steps: Sequence[Step]) -> None:
        """Moves on by steps of an earlier run that end in a whole character and are final. They get no events."""
        self.head = head
        self.steps += steps
        self._carried += [(b"", 0)] * len(steps)

    def flush(self) -> Iterator[Event]:
        """Completes the steps in the backlog, and gives its events."""
        while self._backlog:
            if isinstance(item := self._backlog.popleft(), tuple):
                index, numbers = item
                self.steps[index] = numbers(self.steps[index])
                item = StepEvent(self.side, index, self.steps[index])
            yield item

    def rewind(self, ancestor: Position, rule: str, *, recorded: bool = True) -> Work[None]:
        yield from self.flush()
        text = "".join(step.text for step in self.steps[ancestor.depth :])
        self.head = ancestor
        if ancestor.depth < len(self.steps):
            del self.steps[ancestor.depth :], self._carried[ancestor.depth + 1 :]
            if recorded:
                self.rewinds.append(Rewind(ancestor.depth, rule, text))
            yield RewindEvent(self.side, ancestor.depth, rule, text)

    def finalise(self, floor: Position, *, whole: bool = False) -> Work[None]:
        """Makes the text up to `floor` final. Nothing can go back past it any more. `whole` says that it ends there."""
        floor.parent = None
        if len(floor.context.text) > self._final or whole:
            text, self._final = floor.context.text[self._final :], max(self._final, len(floor.context.text))
            reasoning, answer = self._splitter.parts(floor.context.text, self._start, whole=whole)
            added = reasoning[len(self.reasoning) :], answer[len(self.answer) :]
            self.reasoning, self.answer = reasoning, answer
            if (text or any(added)) and self._backlog:
                self._backlog.append(TextEvent(self.side, text, *added))
            elif text or any(added):
                yield TextEvent(self.side, text, *added)
