"""The steps that a resumed run keeps.

A resumed run goes through its segments from the start, as any run does. Each decoder takes its steps from here for as
long as there are any, and asks the model for nothing. That leaves it in the state that it had in the earlier run.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from backends.protocol import Tokens, shared_length
from playground.errors import PresetError
from playground.preset.rules import Ban
from playground.runs.record import Ending, Stretch
from playground.runs.searches import Search
from playground.runs.step import Rewind, Selection, Source, Step
from playground.steering.tools.reader import ToolCall


class ResumeError(PresetError):
    """A run cannot go on as asked. Nothing new has been written."""


@dataclass
class Replay:
    """With the defaults, there is nothing to replay."""

    steps: Sequence[Step] = ()  # the earlier run's: all of them if the script is the same, else the kept ones
    at: int = 0  # how many of them are kept
    tokens: Tokens = ()  # take the place of step `at` and those after it
    script_start: int = 0  # the steps before this followed another script, and now count only as text
    option_done: bool = False  # if the kept steps end in an option, it is all there
    stopped: bool = False  # the kept steps end in a stop string
    bans: Collection[Ban] = ()  # those that the last kept step was written under
    free_rewinds: int = 0  # kept ones that do not count towards `max_rewinds`
    search_start: int | None = None  # the step at which the search began that wrote on past the kept steps
    limits: Mapping[int | None, int] | None = None  # by entry, for an unguided side that goes on alone
    # What the new result takes over:
    earlier: Sequence[Stretch] = ()
    rewinds: Sequence[Rewind] = ()
    selections: Sequence[Selection] = ()
    searches: Sequence[Search] = ()
    captures: dict[str, str] = field(default_factory=dict)
    tool_calls: Sequence[ToolCall] = ()
    endings: Sequence[Ending] = ()
    warnings: Sequence[str] = ()
    _taken: int = field(default=0, init=False)

    def before_script(self) -> Sequence[Step]:
        """Takes the steps before `script_start`."""
        self._taken = self.script_start
        return self.steps[: self.script_start]

    def fed_next(self, tokens: Sequence[int]) -> int:
        """How many of these tokens, from the first on, are the next kept steps and were fed."""
        steps = self.steps[self._taken : min(self.at, self._taken + len(tokens))]
        return shared_length([(step.source, step.token.id) for step in steps], [("fed", token) for token in tokens])

    def take_fed(self, tokens: Sequence[int]) -> Sequence[Step]:
        """The kept steps for the first of some tokens that are about to be fed."""
        steps = self.steps[self._taken : min(self.at, self._taken + len(tokens))]
        branches = self.tokens and len(steps) < len(tokens)
        if branches or self.fed_next(tokens) < len(steps):
            raise self._misfit()
        self._taken += len(steps)
        if len(steps) < len(tokens):
            self._diverge()
        return steps

    def generates(self, entry: int | None) -> bool:
        """Whether a step that is still to come, and is not fed, belongs to this entry."""
        if self.tokens and len(self.steps) == self.at == self._taken:
            return True
        coming = self.steps[self._taken : self.at + bool(self.tokens)]
        return any(step.entry == entry and step.source != "fed" for step in coming)

    def take(self, entry: int | None, *sources: Source) -> tuple[Sequence[Step], bool]:
        """A segment's kept steps, and whether it was over after them."""

        def is_own(step: Step) -> bool:
            return step.entry == entry and step.source in sources

        steps = list(takewhile(is_own, self.steps[self._taken : self.at]))
        self._taken += len(steps)
        if self.has_more:
            return steps, True
        over = any(step.source == "fed" or step.entry != entry for step in self.steps[self.at : self.at + 1])
        if not over:
            self._diverge()
        return steps, over

    def take_tokens(self) -> Tokens:
        """The tokens to branch to, once."""
        tokens, self.tokens = self.tokens, ()
        return tokens

    def ending(self, entry: int, healed: bytes) -> Ending:
        """Of an entry that was over. A run saved without `endings` shows it by the text that it fed again."""
        for ending in self.endings:
            if ending.entry == entry:
                return ending
        fed = takewhile(lambda step: (step.source, step.entry) == ("fed", entry), self.steps[self._taken :])
        return Ending(entry, 0, "".join(step.text for step in fed)[len(healed.decode(errors="ignore")) :])

    @property
    def has_more(self) -> bool:
        """Whether kept steps are still to come."""
        return self._taken < self.at

    def check_done(self) -> None:
        """Raises if the run has ended without using all that it was to keep."""
        if self.has_more or self.tokens:
            raise self._misfit()

    def _diverge(self) -> None:
        """From here on the run goes its own way, whatever the earlier one did next."""
        self.steps = self.steps[: self.at]

    def _misfit(self) -> ResumeError:
        return ResumeError(
            "preset",
            f"its script or healing cannot have written step {self._taken} of this run. "
            "Keep the run's own, or resume from an earlier step.",
        )
