"""The steps that a resumed run keeps.

A resumed run goes through its segments from the start, as any run does. Each decoder takes its steps from here for as
long as there are any, and asks the model for nothing. That leaves it in the state that it had in the earlier run.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

from backends import Tokens
from backends.protocol import shared_length
from playground.engine.compiling.constraint import Constraint
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.leap import leap, may_leap
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.engine.trace.transcript import Transcript
from playground.errors import PresetError
from playground.preset.rules import Ban
from playground.runs.record import Ending, Stretch
from playground.runs.step import Rewind, Search, Selection, Source, Step
from playground.steering.context import Context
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
        coming = self.steps[self._taken : self.at]
        others = (count for count, step in enumerate(coming) if step.entry != entry or step.source not in sources)
        steps = coming[: next(others, None)]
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


def catch_up(drawer: Drawer, steps: Sequence[Step], replay: Replay, transcript: Transcript) -> Work[Position | None]:
    """Follows the kept steps. The matches in their text stand, unless an unchanged ban was still waiting on one.

    Returns the position at the replay's `search_start`, if they pass it.
    """
    if not steps:
        return None
    search_start, first, has_leapt = None, transcript.head.depth, replay.search_start is not None
    while (done := transcript.head.depth - first) < len(steps):
        if done and not has_leapt and (has_leapt := may_leap(drawer, transcript.head)):
            if landed := leap(drawer, transcript.head, steps[done:-1]):
                transcript.leap(landed, steps[done : landed.depth - first])
            continue
        search_start = transcript.head if transcript.head.depth == replay.search_start else search_start
        step, last = steps[done], done == len(steps) - 1
        follow = partial(drawer.follow, transcript.head, step, may_end=last, may_stop=last and replay.stopped)
        head = follow()
        if last and head.constraint and (moved := _moved_constraint(drawer, head, steps, replay, transcript.warnings)):
            transcript.head.constraint = moved
            head = follow()
        drawer.excused.update(head.scan.matches(at_end=False))
        yield from transcript.extend(head)
        yield from transcript.finalise(drawer.floor(head))
    waiting = transcript.head.scan.matches(at_end=True)
    drawer.excused.update(match for match in waiting if drawer.bans.rules[match.rule] not in replay.bans)
    return search_start


def check_cut(program: Program, replay: Replay) -> None:
    """Refuses to begin a new script after a banned word that the earlier run had made into a longer one."""
    kept = replay.steps[: replay.at]
    if not kept or replay.script_start < replay.at or kept[-1].source == "fed":
        return
    if kept[-1].thought and program.preset.answer_only:
        return
    if rule := _unfinished_ban(program, program.segments[0], program.start, kept, replay):
        raise ResumeError(
            rule, f"the text up to step {replay.at} ends in a word that it bans. Resume before that word, or after it."
        )


def clean_beginning(
    program: Program, segment: Segment, start: Context, kept: Sequence[Step], replay: Replay
) -> Sequence[Step]:
    """The kept steps of an option that was not finished, less any banned word that they end in."""
    while kept and _unfinished_ban(program, segment, start, kept, replay):
        kept = kept[:-1]
    return kept


def _unfinished_ban(
    program: Program, segment: Segment, start: Context, steps: Sequence[Step], replay: Replay
) -> str | None:
    """The name of an unchanged hard ban that would match if the text ended after these steps."""
    bans, tokens = segment.bans, [step.token.id for step in steps]
    text = start.extend(tokens, program.vocabulary.decode(tokens)).text
    scan = program.scan(segment, start).advance(text)
    waiting = sorted({*scan.matches(at_end=True)} - {*scan.matches(at_end=False)})
    hard = (match.rule for match in waiting if bans.penalties[match.rule] is None)
    return next((bans.names[rule] for rule in hard if bans.rules[rule] in replay.bans), None)


def branch(drawer: Drawer, transcript: Transcript, tokens: Tokens) -> Work[None]:
    """Writes tokens that the user has chosen, as far as the run's limit. Biases and samplers cannot refuse them."""
    tip = transcript.head
    for count, token in enumerate(tokens, 1):
        tip = yield from _choose(drawer, tip, token, is_last=count == len(tokens))
        if tip.finish:
            break
    yield from transcript.extend(tip)


def _choose(drawer: Drawer, head: Position, token: int, *, is_last: bool) -> Work[Position]:
    vocabulary, context, constraint = drawer.program.vocabulary, head.context, head.constraint
    shown = repr(vocabulary.label(token))
    if constraint and token not in constraint.allowed(context.tokens):
        raise ResumeError(constraint.field, f"it does not allow {shown} here. Choose another token.")
    if context.healed and not constraint and token not in vocabulary.starting_with(context.healed):
        healed = context.healed.decode(errors="backslashreplace")
        raise ResumeError(
            "token_healing", f"this step must write {healed!r} again, and {shown} does not. Choose another token."
        )
    (weighing,) = yield from drawer.weigh([head], required=(token,))
    if weighing.layers.model.logprob(token) == float("-inf") or weighing.layers.current.empty:
        raise ResumeError("token", f"{shown} cannot be written here. Choose another token, or an earlier step.")
    if is_last and (yield from drawer.spellings.pushes(head, weighing.state, token)):
        raise ResumeError(
            drawer.segment.constraint,
            f"it allows {shown} here only with an exponent, which the model would not write. Give the whole number.",
        )
    tip = drawer.pick(head, weighing, token)
    for match in drawer.hard_matches(tip, at_end=is_last or bool(tip.finish)):
        banned = tip.context.text[match.start : match.end]
        raise ResumeError(
            drawer.bans.names[match.rule], f"{shown} would complete {banned!r}, which is banned. Choose another token."
        )
    assert tip.step is not None
    tip.step, tip.kept = replace(tip.step, chosen=True), True
    return tip


def _moved_constraint(
    drawer: Drawer, head: Position, steps: Sequence[Step], replay: Replay, warnings: list[str]
) -> Constraint | None:
    """A constraint that came in on resuming may not fit the text before it. It then begins where it came in."""
    vocabulary, start, constraint = drawer.program.vocabulary, drawer.start, head.constraint
    written = tuple(step.token.id for step in steps if step.token.id not in vocabulary.end_ids)
    first = max(0, constraint.first_token - len(start.context.tokens)) if constraint else 0
    counts = (each.until - start.depth for each in replay.earlier if first < each.until - start.depth < len(written))
    count = 0
    while constraint and count < len(written) and not constraint.accepts(start.context.tokens + written):
        count, context = next(counts, len(written)), start.context
        for token in written[:count]:
            context = context.append(token, vocabulary.pieces[token])
        constraint = drawer.constraint_from(context)
    if count:
        field, step = drawer.segment.constraint, start.depth + count
        warnings.append(f"{field}: the text before step {step} does not fit it, so it starts there.")
    return constraint if count else None
