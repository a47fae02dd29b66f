"""One token's work in a segment that draws: weigh the candidates, pick one, and see what the new text means."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from backends import Row, Tokens
from playground.engine.compiling.constraint import Constraint
from playground.engine.decoders.dice import Dice, Noise
from playground.engine.decoders.position import Position
from playground.engine.decoders.stops import Stops
from playground.engine.events import Work
from playground.engine.partial_rows import requests as doubts
from playground.engine.partial_rows.draw import PartialDraw
from playground.engine.result import FinishReason
from playground.engine.step import Rules
from playground.preset.sampling import Sampling
from playground.steering.ban.exclusions import Marks
from playground.steering.distribution import Distribution, Ids
from playground.steering.guidance import drop_promoted_junk
from playground.steering.layers import Layer, Stages
from playground.steering.penalties import penalise
from playground.steering.samplers import GREEDY, truncate

_FORCED_AT_ONCE = 48  # bounds the rows of logits held


@dataclass(frozen=True)
class Choice:
    """The stages at a position, up to the masks."""

    position: Position
    stages: Stages
    forced: bool
    noise: Noise


class Stepper:
    def __init__(self, rules: Rules, start: Position, limit: int, constraint: Constraint | None) -> None:
        self.rules = rules
        self.settings = rules.segment.settings
        self.bans = rules.segment.bans
        self.constraint = constraint
        self.marks: dict[Dice, Marks] = defaultdict(Marks)  # the dice stand for the prefix
        self._vocabulary = rules.program.vocabulary
        self._last_depth = start.depth + limit
        self._ahead: dict[Tokens, Sequence[Row]] = {}  # for forced tokens, which are evaluated together
        context = start.context
        continues = rules.program.start is context and rules.segment.entry is None
        self._stops = Stops(self.settings.stop, len(rules.program.given.text) if continues else len(context.text))
        self._first_char = len(context.text)
        self.start = Position(context, start.dice, start.depth, self.bans.start(context))
        self.start.finish = self._limit_reached(self.start)

    def weigh(self, positions: Sequence[Position], picks: int = 1) -> Work[list[Choice]]:
        """`picks` is how many tokens will be taken from each choice."""
        forced = [self.constraint.forced(at.context.tokens) if self.constraint else () for at in positions]
        wanted = []
        for position, coming in zip(positions, forced, strict=True):
            tokens = position.context.tokens
            if tokens not in self._ahead:
                room = min(self._last_depth - position.depth, self.rules.program.room(self.rules.segment, tokens))
                coming = coming[: min(room - 1, _FORCED_AT_ONCE)]
                wanted.append((tokens + coming, len(coming) + 1))
        replies = yield from self.rules.logits(wanted)
        for (tokens, count), rows in zip(wanted, replies, strict=True):
            self._ahead.update((tokens[:end], row) for end, row in enumerate(rows, len(tokens) - count + 1))
        choices = []
        for at, coming in zip(positions, forced, strict=True):
            row = self._ahead.pop(at.context.tokens)
            choice = Choice(at, self._apply(at, row), bool(coming), Noise(at.dice))
            choices.append((yield from self._settled(choice, row, picks)) if doubts.is_partial(row) else choice)
        if not any(forced):
            self._ahead.clear()  # what a rewind left behind
        return choices

    def ranked(self, choice: Choice, count: int) -> list[int]:
        """The best noisy tokens: what would be drawn first, second, and so on."""
        steered = choice.stages.current
        if self.settings.sampling.temperature < GREEDY:
            return list(steered.top(count).tolist())
        return choice.noise.ranked(self._sampled(choice, steered)[1], count)

    def pick(self, choice: Choice, token: int | None = None) -> Position:
        """The position after a draw, or after `token` in place of one."""
        stages, position = choice.stages, choice.position
        sampling, final = ([], stages.current) if choice.forced else self._sampled(choice, stages.current)
        drawn = token is None
        token = choice.noise.draw(final) if token is None else token
        ends = token in self._vocabulary.end_ids
        context = position.context.append(token, b"" if ends else self._vocabulary.pieces[token])
        label = self.constraint.label(position.context, context) if self.constraint else None
        step = self.rules.step(stages, token, "forced" if choice.forced else "drawn", label)
        if self.rules.traced:
            redraw = partial(self._redraw, choice) if drawn else None
            step = self.rules.recorder.detail(step, stages.layers, sampling, redraw)
        score = stages.current.logprob(token)
        following = Position(
            context, position.dice.after(token), position.depth + 1, parent=position, step=step, score=score
        )
        self._read_text(following, position, ends)
        return following

    def _redraw(self, choice: Choice, other: Distribution) -> int:
        """What the same dice would pick from an earlier stage."""
        if choice.stages.estimates and (ids := self._partial_draw(choice, 1).in_sight(other)) is not None and len(ids):
            other = other.keeping(ids)
        return choice.noise.draw(self._sampled(choice, other)[1])

    def _sampled(self, choice: Choice, steered: Distribution) -> tuple[list[Layer], Distribution]:
        layers = truncate(steered, self.settings.sampling, choice.position.dice.coin, self._vocabulary)
        return layers, layers[-1].distribution if layers else steered

    def _settled(self, choice: Choice, rows: Sequence[Row], picks: int) -> Work[Choice]:
        """The choice again, once a server has reported the tokens that could change it."""
        position, program = choice.position, self.rules.program

        def open_questions(rows: Sequence[Row]) -> Iterator[Ids]:
            stages = self._apply(position, rows)
            draw = self._partial_draw(replace(choice, stages=stages), picks)
            yield from self.rules.doubts(stages)
            for steered in dict.fromkeys([stages.current, stages.model]):  # the trace also names the unsteered pick
                if not steered.empty:
                    yield from draw.doubts(steered)

        sequences = program.sequences(self.rules.segment, position.context.tokens)
        stages = self._apply(position, (yield from doubts.settle(program.model, sequences, rows, open_questions)))
        choice = replace(choice, stages=stages)
        if not stages.current.empty and (ids := self._partial_draw(choice, picks).in_sight(stages.current)) is not None:
            stages.keep(doubts.UNSEEN, ids)
        return choice

    def _partial_draw(self, choice: Choice, picks: int) -> PartialDraw:
        if choice.forced:
            return PartialDraw(choice.stages, choice.noise, Sampling(), lambda steered: ([], steered), picks)
        return PartialDraw(choice.stages, choice.noise, self.settings.sampling, partial(self._sampled, choice), picks)

    def _apply(self, position: Position, rows: Sequence[Row]) -> Stages:
        context, settings, vocabulary = position.context, self.settings, self._vocabulary
        stages = self.rules.steer(context, rows)
        penalise(stages, context, settings.sampling, vocabulary)
        if context.healed and not self.constraint:  # a grammar begins with the healed text
            stages.keep("token_healing", np.array(vocabulary.starting_with(context.healed), dtype=np.int64))
        if settings.ignore_eos:
            stages.remove("ignore_eos", np.array(vocabulary.end_ids, dtype=np.int64))
        if settings.ban_strategy == "mask":
            self.bans.mask(stages, context, position.scan)
        if self.constraint:
            stages.keep(self.rules.segment.constraint, self.constraint.allowed(context.tokens))
        if position.dice in self.marks:
            self.marks[position.dice].apply(stages)
        drop_promoted_junk(stages, "guidance_min_p", settings.guidance_min_p)
        return stages

    def _read_text(self, position: Position, parent: Position, ends: bool) -> None:
        """Sets the new position's finish, scan and anchor."""
        text = position.context.text
        cut = self._stops.find(text, len(parent.context.text))
        if cut is not None:
            text = text[: max(cut, self._first_char)]
            position.context = replace(position.context, text=text, undecoded=b"")
            position.finish, position.scan = "stop", parent.before(len(text)).scan.advance(text)
            return
        position.scan = parent.scan.advance(text)
        until = self.rules.segment.until
        if ends:
            position.finish = "complete" if self.constraint and self.constraint.completed_by_end(text) else "eos"
        elif until and until in text[max(self._first_char, len(parent.context.text) - len(until)) :]:
            position.finish = "complete"
        else:
            position.finish = self._limit_reached(position)
        earliest = position.before(min(position.scan.reach(len(text)), self._stops.reach(text)))
        position.held_from = None if earliest is position else earliest.anchor

    def _limit_reached(self, position: Position) -> FinishReason | None:
        if self.constraint and self.constraint.finished(position.context.tokens):
            return "complete"
        if position.depth >= self._last_depth:
            return "length"
        return "context" if self.rules.program.room(self.rules.segment, position.context.tokens) <= 0 else None
