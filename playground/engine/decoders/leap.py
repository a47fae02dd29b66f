"""Takes most of a resumed run's kept steps in one go, and arrives where following them one by one would.

It lands where no ban, stop string or character is open. Nothing can go back past such a place, so the positions before
it are not needed. Only the bans and the dice have to read every token, and they go on from a bookmark.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from backends import Vocabulary
from backends.private import PrivateModel
from backends.vocabulary import per_vocabulary
from playground.engine.decoders.dice import Dice
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.runs.step import Step
from playground.steering.ban import Scan
from playground.steering.bookmarks import Bookmarks
from playground.steering.samplers import moved_mean

_NEAR = 32  # steps from the end, among which a landing is looked for at each
_STRIDE = 12  # steps that the bans read at once before those


class _Landing(NamedTuple):
    steps: int
    scan: Scan


def may_leap(drawer: Drawer, head: Position) -> bool:
    """Whether the answer has begun, after which each step is read in the same way."""
    context = head.context
    if drawer.segment.constraint or context.healed or context.undecoded:
        return False
    split = drawer.program.shape.splitter.split(context.text)
    return split.phase == "answering" and split.answer_start < len(context.text)


def leap(drawer: Drawer, head: Position, steps: Sequence[Step]) -> Position | None:
    """The position after as many of the steps as can be taken at once, which has no parent."""
    stretch = _Stretch(drawer, head, steps)
    if not stretch.is_as_recorded:
        return None
    landing = stretch.landing(len(steps))
    if drawer.strategy == "lookahead":  # it may go back further
        landing = stretch.landing(max(0, landing.steps - drawer.settings.lookahead.tokens))
    if not landing.steps:
        return None
    drawer.excused.update(landing.scan.matches(at_end=False))  # no earlier match can be found again
    return stretch.position(landing)


class _Stretch:
    def __init__(self, drawer: Drawer, head: Position, steps: Sequence[Step]) -> None:
        self._drawer, self._head, self._steps = drawer, head, steps
        program = drawer.program
        self._vocabulary, splitter = program.vocabulary, program.shape.splitter
        self._tokens, self._texts = tuple([step.token.id for step in steps]), [step.text for step in steps]
        self._text = head.context.extend((), self._vocabulary.decode(self._tokens)).text
        # A visitor's bookmarks are their own, or the time taken would tell what another has written.
        self._owner = program.model.owner if isinstance(program.model, PrivateModel) else ""
        shape = splitter.start, splitter.framing, splitter.opened, program.shape.may_think, program.preset.answer_only
        self._reading = self._owner, drawer.start.context, head.context, drawer.segment.entry, shape

    @property
    def is_as_recorded(self) -> bool:
        """Whether the steps need no change to their text, or to their marks of a thought."""
        spelled = self._head.context.text + "".join(self._texts)
        return spelled == self._text and not any(map(attrgetter("thought"), self._steps))

    def landing(self, most: int) -> _Landing:
        """A late place at which nothing is open, after at most so many steps."""
        scan, bookmarks = self._head.scan, self._drawer.bans.bookmarks
        near, found = max(0, most - _NEAR), _Landing(0, scan)
        start, scan = bookmarks.latest(self._reading, self._tokens[:most], scan) if scan.matchers else (near, scan)
        end = len(self._head.context.text) + sum(map(len, self._texts[:start]))
        counts = [*range(start, near, _STRIDE), *range(max(start, near), most + 1)]
        for before, count in pairwise([start, *counts]):
            end += sum(map(len, self._texts[before:count]))
            text = self._text[:end]
            scan = scan.advance(text) if count > before else scan
            if count and self._drawer.reach(scan, text) >= end and self._ends_a_character(count - 1):
                found = _Landing(count, scan)
        if found.steps and scan.matchers:
            bookmarks.add(self._reading, self._tokens[: found.steps], found.scan, len(self._head.context.tokens))
        return found

    def position(self, landing: _Landing) -> Position:
        head, tokens, steps = self._head, self._tokens[: landing.steps], self._steps[: landing.steps]
        context = head.context.extend(tokens, self._vocabulary.decode(tokens))
        bookmarks, reading = _rolled(self._vocabulary), (self._owner, head.dice)
        start, dice = bookmarks.latest(reading, tokens, head.dice)
        bookmarks.add(reading, tokens, dice := reduce(Dice.after, tokens[start:], dice))
        position = Position(context, dice, head.depth + len(steps), landing.scan, step=steps[-1], kept=True)
        adapted = [step.adaptive for step in steps if step.adaptive is not None]
        moved = partial(moved_mean, self._drawer.settings.sampling)
        position.mean_probability, position.reach = reduce(moved, adapted, head.mean_probability), len(context.text)
        return position

    def _ends_a_character(self, index: int) -> bool:
        last = self._texts[index][-1:]
        return bool(last) and self._vocabulary.pieces[self._tokens[index]].endswith(last.encode())


@per_vocabulary
def _rolled(vocabulary: Vocabulary) -> Bookmarks[Dice]:
    return Bookmarks()
