"""A point in a run. Positions link to their parents, so a rewind or a branch just goes back to an earlier one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, takewhile

from playground.engine.compiling.constraint import Constraint
from playground.engine.decoders.dice import Dice
from playground.runs.record import FinishReason
from playground.runs.step import Step
from playground.steering.ban import NO_SCAN, Scan
from playground.steering.ban.match import Match
from playground.steering.context import Context

_RECENT = 32  # positions before the head, which keep a context of their own


@dataclass(slots=True)
class _Longest:
    """Its context only ever gives way to one that goes on from it."""

    context: Context


@dataclass(frozen=True, slots=True)
class _SharedContext:
    """A context, kept as the beginning of a later one, so that older positions share one copy of the text."""

    longest: _Longest
    tokens: int
    characters: int
    undecoded: bytes
    healed: bytes

    @classmethod
    def of(cls, context: Context, before: _SharedContext | None) -> _SharedContext:
        """`before` is the context of the position before. It is shared, unless another branch has gone on from it."""
        if before and before.tokens == len(before.longest.context.tokens):
            longest = before.longest
            longest.context = context
        else:
            longest = _Longest(context)
        return cls(longest, len(context.tokens), len(context.text), context.undecoded, context.healed)

    def copy(self) -> Context:
        """The context that it was made from."""
        whole = self.longest.context
        tokens, text = whole.tokens[: self.tokens], whole.text[: self.characters]
        return replace(whole, tokens=tokens, text=text, undecoded=self.undecoded, healed=self.healed)


@dataclass(eq=False, slots=True)
class Position:
    """The run's state after some tokens."""

    _context: Context | _SharedContext
    dice: Dice
    depth: int  # steps so far
    scan: Scan = NO_SCAN
    parent: Position | None = None  # None at the floor: what lies before it is final
    step: Step | None = None  # the one that led here
    score: float = 0.0  # that step's log-probability after the rules
    finish: FinishReason | None = None
    held_from: Position | None = None  # the anchor, if that is an earlier position
    reach: int = -1  # the earliest character at which a partial match or stop string begins
    kept: bool = False  # by a resumed run, so only a ban that the run would end on takes its step back
    mean_probability: float | None = None  # of the picks so far, as adaptive-p averages them
    constraint: Constraint | None = None  # the grammar that the next token must follow; a thought has none
    numbers: Callable[[Step], Step] | None = None  # completes a step that has been picked and not yet recorded

    @property
    def context(self) -> Context:
        """The tokens and the text up to here."""
        return self._context if isinstance(self._context, Context) else self._context.copy()

    @context.setter
    def context(self, context: Context) -> None:
        self._context = context

    @property
    def characters(self) -> int:
        """The length of the text."""
        return len(self._context.text) if isinstance(self._context, Context) else self._context.characters

    @property
    def is_fixed(self) -> bool:
        """Whether the step that led here has to stay."""
        return self.kept or self.parent is None

    @property
    def matches(self) -> list[Match]:
        return self.scan.matches(at_end=self.finish is not None)

    @property
    def anchor(self) -> Position:
        """The latest position that no partial match or stop string reaches back past, even through other ones."""
        return self.held_from or self

    def then(self, step: Step, piece: bytes) -> Position:
        """The position after a step whose token writes `piece`."""
        token = step.token.id
        return Position(
            self.context.append(token, piece), self.dice.after(token), self.depth + 1, parent=self, step=step
        )

    def hold_from(self, reach: int) -> None:
        """Sets the anchor. A partial match can last for the whole run, and is then not followed back at each step."""
        self.reach, parent = reach, self.parent
        if parent and parent.held_from and parent.reach == reach:
            self.held_from = parent.held_from
        elif (earliest := self.before(reach)) is not self:
            self.held_from = earliest.anchor

    def compact(self) -> None:
        """Where a rewind may go far back, a context for each position would take memory by the square of the length."""
        if self.depth % _RECENT:
            return
        earlier = islice(self.lineage(), _RECENT, None)
        for position in reversed(list(takewhile(lambda each: isinstance(each._context, Context), earlier))):
            if position.parent:
                before = position.parent._context
                position._context = _SharedContext.of(position.context, None if isinstance(before, Context) else before)

    def lineage(self) -> Iterator[Position]:
        """This position, then each one before it, down to the floor."""
        position: Position | None = self
        while position is not None:
            yield position
            position = position.parent

    def at_depth(self, depth: int) -> Position:
        """Or the floor, if that is later."""
        return next(position for position in self.lineage() if position.depth <= depth or position.parent is None)

    def before(self, offset: int) -> Position:
        """The latest position that holds no byte of the character at `offset`; or the floor, if that is later."""
        return next(
            position
            for position in self.lineage()
            if position.characters + bool(position._context.undecoded) <= offset or position.parent is None
        )

    def since(self, ancestor: Position) -> list[Position]:
        """The positions after `ancestor`, up to this one."""
        path = []
        for position in self.lineage():
            if position is ancestor:
                break
            path.append(position)
        return path[::-1]
