"""A real run on a probe's kept logits, which goes only as far as is needed to know one of its steps for good."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from backends import Query, Row, Tokens
from backends.protocol import shared_length
from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent, TextEvent
from playground.engine.generation import Generation
from playground.runs.record import FinishReason
from playground.runs.step import Step

_ENDINGS = ("eos", "stop", "length", "context", "complete")  # a rewind with one of these for its rule tidies an entry


class Rerun:
    """While it writes the `expected` tokens, `answer` is also told those to come, to evaluate them in one pass."""

    def __init__(
        self, generation: Generation, answer: Callable[[list[Query], Tokens], list[Sequence[Row]]], expected: Tokens
    ) -> None:
        self.finish: FinishReason | None = None
        self._generation, self._answer, self._expected = generation, answer, expected
        self._steps: list[Step] = []
        self._ends = [0]  # characters of text before each step, and after the last
        self._final = 0  # characters
        self._agreed = 0  # steps, from the first on, that have the expected token
        self._endings: dict[tuple[int, int | None], Step] = {}  # by index and entry
        self._events = self._run()

    def step(self, index: int) -> Step | None:
        """The step that the finished run would have there. None if it ends sooner."""
        while not self.finish and not self._is_final(index):
            self._note(next(self._events))
        return self._steps[index] if index < len(self._steps) else None

    def pick(self, index: int, entry: int | None) -> Step | None:
        """What one entry of a script picks there, even an end token or a stop string, which the run leaves out."""
        step = self.step(index)
        step = self._endings.get((index, entry), step)
        return step if step and step.entry == entry and step.source != "fed" else None

    def first_change(self, until: int) -> int | None:
        """The first index before `until` at which it does not write the expected token."""
        index = 0
        while index < until:
            if not self.step(index) or self._agreed <= index:
                return index
            index = max(index + 1, min(self._agreed, bisect_left(self._ends, self._final) - 1))  # those are final
        return None

    def _is_final(self, index: int) -> bool:
        """A step with no text of its own is final once some text after it is."""
        return index < len(self._steps) and self._ends[index] < self._final >= self._ends[index + 1]

    def _note(self, event: Event) -> None:
        if isinstance(event, StepEvent):
            count = len(self._steps)
            added = [*self._generation.transcript.steps[count : event.position], event.step]  # after a leap
            self._steps += added
            self._ends += accumulate([len(step.text) for step in added], initial=self._ends.pop())
            if self._agreed == count:
                self._agreed += shared_length(self._expected[count:], tuple([step.token.id for step in added]))
        elif isinstance(event, RewindEvent):
            if event.rule in _ENDINGS:
                dropped = enumerate(self._steps[event.position :], event.position)
                self._endings.update({(index, step.entry): step for index, step in dropped})
            del self._steps[event.position :], self._ends[event.position + 1 :]
            self._agreed = min(self._agreed, event.position)
        elif isinstance(event, TextEvent):
            self._final += len(event.text)
        elif isinstance(event, DoneEvent):
            if self._generation.failure:
                raise self._generation.failure
            self.finish = event.result.finish_reason

    def _run(self) -> Iterator[Event]:
        work = self._generation.run()
        item = next(work)
        while True:
            if not isinstance(item, list):
                yield item
                item = next(work)
                continue
            yield from self._generation.flush()
            count = len(self._steps)
            is_on_path = self._agreed == count and not any(query.aside for query in item)
            item = work.send(self._answer(item, self._expected[count:] if is_on_path else ()))
