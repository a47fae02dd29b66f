"""Draws a segment's tokens one at a time, and sees what each new piece of text means."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from backends import Row, Tokens
from playground.engine.compiling.constraint import Constraint, begun_at
from playground.engine.compiling.thought import Thinking
from playground.engine.decoders.dice import Dice, Noise
from playground.engine.decoders.position import Position
from playground.engine.decoders.spellings import Spellings
from playground.engine.decoders.stops import Stops
from playground.engine.events import Work
from playground.engine.step import Stepper
from playground.engine.weighing import Weighing
from playground.runs.record import FinishReason
from playground.runs.step import SetAside, Source, Step
from playground.steering.ban import NO_SCAN, BanState, Exclusions, Scan
from playground.steering.ban.match import Match
from playground.steering.bias import BiasState
from playground.steering.context import Context
from playground.steering.masks import BudgetState
from playground.steering.samplers import ADAPTIVE, AdaptiveState, moved_mean
from playground.steering.stage import StepState
from playground.steering.tools.syntax import Json
from playground.steering.words import classify

_FORCED_AT_ONCE = 48  # bounds the rows of logits held


class Drawer:
    """It keeps no current position: any position that it has made can be weighed, which is all that a rewind needs."""

    def __init__(self, stepper: Stepper, start: Position, limit: int, warnings: list[str]) -> None:
        self.stepper, self.program, self.segment = stepper, stepper.program, stepper.segment
        self.settings, self.bans = self.segment.settings, self.segment.bans
        self.strategy = self.settings.ban_strategy if self.bans.names else None
        self.exclusions: dict[Dice, Exclusions] = defaultdict(Exclusions)  # the dice stand for the prefix
        self.excused: set[Match] = set()  # in the text that a resumed run keeps
        self._vocabulary = self.program.vocabulary
        self._last_depth = start.depth + limit
        self._ahead: dict[Tokens, Sequence[Row]] = {}  # for forced tokens, which are evaluated together
        self._rolled: dict[Dice, Noise] = {}
        self.spellings = Spellings(stepper)
        context = start.context
        after_prefill = self.program.start is context and self.segment.entry is None
        self._shape = self.program.shape
        self._thinking = Thinking(self._shape, self.program.preset, self._vocabulary)
        self._stops = Stops(self.settings.stop, len((self.program.prompt.given if after_prefill else context).text))
        self._first_char = len(context.text)
        self.start = Position(context, start.dice, start.depth, self._first_scan(context, len(context.text)))
        if self.segment.constraint and self._shape.split(context.text).phase != "thinking":
            self.start.constraint = self._begin_constraint(context, after_prefill, warnings)
        self.start.finish = self._limit_reached(self.start)

    def weigh(
        self, positions: Sequence[Position], picks: int = 1, required: Tokens = (), coming: Tokens = ()
    ) -> Work[list[Weighing]]:
        """The candidates at each position, from one batch. `picks` is how many tokens will be taken from each.

        `coming` are the tokens that a lone position will go on with, if they are known. They are evaluated together.
        """
        forced = list(map(self.forced, positions))
        wanted = []
        for position, known in zip(positions, [coming[:-1]] if coming else forced, strict=True):
            tokens = position.context.tokens
            if tokens not in self._ahead:
                room = min(self._last_depth - position.depth, self.program.room(self.segment, tokens))
                ahead = known[: max(0, min(room - 1, _FORCED_AT_ONCE))]
                wanted.append((tokens + ahead, len(ahead) + 1))
        replies = yield from self.stepper.logits(wanted)
        for (tokens, count), rows in zip(wanted, replies, strict=True):
            self._ahead.update((tokens[:end], row) for end, row in enumerate(rows, len(tokens) - count + 1))
        weighings = []
        for at, own in zip(positions, forced, strict=True):
            weighings.append((yield from self._weigh(at, own, picks, required)))
        if not any(forced) and not coming:
            self._ahead.clear()  # what a rewind left behind
        return weighings

    def forced(self, position: Position) -> Tokens:
        """The tokens that have to come next."""
        context, constraint = position.context, position.constraint
        return constraint.forced(context.tokens) if constraint else self._thinking.closing(context)

    def state(self, position: Position, forced: Tokens) -> StepState:
        """What the stages know there."""
        context, dice, constraint = position.context, position.dice, position.constraint
        state = StepState(context, dice.coin, constraint.allowed(context.tokens) if constraint else None)
        bans, answer = BanState(position.scan, self.exclusions.get(dice)), self._thinking.steered(context)
        state.add(bans, BiasState(answer is None, answer), AdaptiveState(position.mean_probability))
        state.add(BudgetState(() if constraint else forced))
        return state

    def noise(self, position: Position) -> Noise:
        return self._rolled.get(position.dice) or Noise(position.dice)

    def is_last_step(self, position: Position) -> bool:
        """Whether the length or the context ends the segment after one more token."""
        return min(self._last_depth - position.depth, self.program.room(self.segment, position.context.tokens)) <= 1

    def pick(
        self, position: Position, weighing: Weighing, token: int | None = None, *, later: bool = False
    ) -> Position:
        """The position after a draw, or after `token` in place of one. With `later`, its step is still bare."""
        assert weighing.noise is not None
        sampled, by_dice, recorder = weighing.sample(weighing.layers.current), token is None, self.stepper.recorder
        token = weighing.noise.draw(sampled.current) if token is None else token
        ends = token in self._vocabulary.end_ids
        context = position.context.append(token, b"" if ends else self._vocabulary.pieces[token])
        label = position.constraint.label(position.context, context) if position.constraint else None
        step = recorder.bare(weighing, token, label)
        numbers = partial(recorder.with_numbers, weighing=weighing, sampled=sampled.layers[1:], by_dice=by_dice)
        for before, layer in pairwise(sampled.layers):
            if layer.name == ADAPTIVE:
                step = replace(step, adaptive=math.exp(before.distribution.logprob(token)))
        if exclusions := weighing.state.of(BanState).exclusions:
            step = replace(step, set_aside=tuple(SetAside(*each) for each in exclusions.listed()))
        following = Position(context, position.dice.after(token), position.depth + 1, parent=position)
        if later:
            following.step, following.numbers = step, partial(self._while_waiting, numbers, following.dice)
        else:
            following.step, following.score = numbers(step), weighing.layers.current.logprob(token)
        following.mean_probability = moved_mean(self.settings.sampling, position.mean_probability, step.adaptive)
        self._read_text(following, position, ends, self.scan_before(position, weighing))
        return following

    def advance(self, position: Position, token: int) -> Position:
        """The position after a token that is only tried, and so has no step."""
        ends = token in self._vocabulary.end_ids
        context = position.context.append(token, b"" if ends else self._vocabulary.pieces[token])
        following = Position(context, position.dice.after(token), position.depth + 1, parent=position)
        self._read_text(following, position, ends, position.scan)
        return following

    def floor(self, head: Position) -> Position:
        """The latest position that nothing could need to go back past."""
        if self.strategy and head.constraint:  # a grammar can lead into a match from anywhere that it has a say
            if (free := head.constraint.free_until(head.context)) is None:
                return self.start
            head = head.before(free)
        if self.strategy == "lookahead":
            return head.anchor.at_depth(head.anchor.depth - self.settings.lookahead.tokens).anchor
        return head.anchor

    def reach(self, scan: Scan, text: str) -> int:
        """The earliest character at which a match or a stop string may have begun."""
        return min(scan.reach(len(text)), self._stops.reach(text))

    def hard_matches(self, position: Position, *, at_end: bool) -> list[Match]:
        """Those that the position's token made certain, or with `at_end` would if the text ended there."""
        matches = position.scan.matches(at_end=at_end)
        return [match for match in matches if self.bans.penalties[match.rule] is None and match not in self.excused]

    def hard_match(self, position: Position) -> Match | None:
        """The first that stands at the position, where the text may have ended."""
        return next(iter(self.hard_matches(position, at_end=position.finish is not None)), None)

    def follow(self, position: Position, step: Step, *, may_end: bool, may_stop: bool) -> Position:
        """The position after a step of an earlier run, which went on unless this was its last step."""
        ends = may_end and step.token.id in self._vocabulary.end_ids
        following = position.then(step, b"" if ends else self._vocabulary.pieces[step.token.id])
        following.kept = True
        following.mean_probability = moved_mean(self.settings.sampling, position.mean_probability, step.adaptive)
        self._read_text(following, position, ends, position.scan, may_stop=may_stop, may_end=may_end)
        return following

    def _while_waiting(self, numbers: Callable[[Step], Step], coming: Dice, step: Step) -> Step:
        """The next step's dice do not depend on the model, so they are rolled now too."""
        self._rolled = {coming: Noise(coming, len(self._vocabulary))} if self.settings.sampling.temperature else {}
        return numbers(step)

    def _weigh(self, position: Position, forced: Tokens, picks: int, required: Tokens) -> Work[Weighing]:
        context, constraint, state = position.context, position.constraint, self.state(position, forced)
        source: Source = "forced" if forced else "drawn"
        rows = self._ahead.pop(context.tokens)
        if constraint and not forced:
            state.allowed = yield from self.spellings.allowed(position, state, rows, required)
        allowed = constraint.allowed if constraint else None
        weigh = partial(self.stepper.weigh, source, state, rows, self.noise(position), allowed=allowed)
        weighing = yield from weigh(picks=picks, required=required)
        if self.strategy == "mask" and weighing.layers.current.empty:  # the way on may be through a longer word
            state.of(BanState).last_resort = True
            spared = yield from weigh(picks=picks, required=required)
            tokens = spared.layers.current.allowed().tolist()
            if any(self._word_can_grow(constraint, (*context.tokens, token)) for token in tokens):
                return spared
        return weighing

    def _word_can_grow(self, constraint: Constraint | None, tokens: Tokens) -> bool:
        if constraint is None:
            return True
        pieces = (self._vocabulary.pieces[token] for token in constraint.allowed(tokens).tolist())
        return any(piece[:1].isalnum() or not piece[:1].isascii() for piece in pieces)

    def scan_before(self, position: Position, weighing: Weighing) -> Scan:
        """Where a ban has just refused a word, it also looks for that word without its space."""
        exclusions = weighing.state.of(BanState).exclusions
        rules = set(exclusions.taken_back if exclusions else ())
        if self.strategy == "mask":
            rules |= self.bans.masked_favourite(weighing.layers)
        text = position.context.text
        if not rules or position.context.healed or not (text and classify(text[-1]).in_word):
            return position.scan
        return self.bans.without_space(position.scan, sorted(rules), len(text))

    def constraint_from(self, context: Context) -> Constraint:
        """The segment's grammar, beginning there."""
        return Constraint(self.segment, context, self._vocabulary, self._shape)

    def _begin_constraint(self, context: Context, after_prefill: bool, warnings: list[str]) -> Constraint:
        """Any `prefill_ids`, less a thought, are taken as the first part of what the grammar describes."""
        if after_prefill and (given := self.program.preset.prefill_ids):
            begun, closed_at = self.program.prompt.given, self._shape.split(context.text).closed_at
            for token in given:
                begun = begun.append(token, self._vocabulary.pieces[token]) if len(begun.text) < closed_at else begun
            for constraint in map(self.constraint_from, [begun, *self._after_space(begun, context)]):
                if constraint.accepts(context.tokens):
                    return constraint
            warnings.append(
                f"prefill_ids: they are no beginning that {self.segment.constraint} allows, so it starts after them."
            )
        constraint = self.constraint_from(context)
        given_json = [at for at in begun_at(self.segment, context, self._shape) if at >= self._shape.splitter.start]
        if given_json and (constraint.json_start(context.tokens) or 0) >= len(context.text):
            warnings.append(
                f"prefill: it is no beginning that {self.segment.constraint} allows, so a new value starts after it. "
                "Give its required keys in the schema's order."
            )
        return constraint

    def _after_space(self, begun: Context, whole: Context) -> Iterator[Context]:
        """The white space that was fed after a thought can be more than its template has."""
        for token in whole.tokens[len(begun.tokens) :] if self._shape.split(begun.text).thought else ():
            if not self._vocabulary.pieces[token].isspace():
                break
            yield (begun := begun.append(token, self._vocabulary.pieces[token]))

    def _first_scan(self, context: Context, given: int) -> Scan:
        """Of the text that bans apply to, of which the first `given` characters were not generated."""
        steered = self._thinking.steered(context)
        if steered is None:
            return NO_SCAN
        return self.program.scan(self.segment, replace(steered, text=context.text[: max(given, steered.reply_char)]))

    def _read_text(
        self,
        position: Position,
        parent: Position,
        ends: bool,
        scan: Scan,
        *,
        may_stop: bool = True,
        may_end: bool = True,
    ) -> None:
        """Sets the new position's constraint, finish, scan and anchor. `scan` is that of the text before its token."""
        text, old_length = position.context.text, len(parent.context.text)
        split = self._shape.split(text)
        if self.segment.constraint and split.phase != "thinking":
            closed_now = split.thought and old_length < split.closed_at
            position.constraint = self.constraint_from(position.context) if closed_now else parent.constraint
        constraint = position.constraint
        if self._thinking.spares(split):
            scan = NO_SCAN
        elif scan is NO_SCAN:
            scan = self._first_scan(position.context, old_length)
        if scan.matchers and self.segment.constraint:
            # The token that closes a thought also ends the thought's last word.
            certain = self._decodes(constraint, position.context) and self._decodes(parent.constraint, parent.context)
            scan = self.bans.decoding(scan, certain=certain)
        cut = self._stops.find(text, old_length, split) if may_stop else None
        if cut is not None and not (constraint and cut >= split.closed_at and constraint.is_in_call(text, cut)):
            text = text[: max(cut, self._first_char)]
            position.context = replace(position.context, text=text, undecoded=b"")
            earlier = parent.before(len(text))
            position.finish, position.scan = "stop", (scan if earlier is parent else earlier.scan).advance(text)
            return
        position.scan = scan.advance(text)
        until = self.segment.until
        if ends:
            position.finish = "complete" if constraint and constraint.completed_by_end(text) else "eos"
        elif may_end and until and until in text[max(0, old_length - len(until) + 1) :]:
            position.finish = "complete"
        elif may_end:
            position.finish = self._limit_reached(position)
        position.hold_from(self.reach(position.scan, text))
        position.compact()

    def _decodes(self, constraint: Constraint | None, context: Context) -> bool:
        """Whether the text ends in a value whose escapes will be decoded."""
        if constraint is None:  # a thought
            return False
        if (syntax := self.segment.syntax) and constraint.is_in_call(context.text, len(context.text) - 1):
            return isinstance(syntax.arguments, Json) or syntax.arguments.escapes
        return bool(self.segment.schema_place)

    def _limit_reached(self, position: Position) -> FinishReason | None:
        if position.constraint and position.constraint.finished(position.context.tokens):
            return "complete"
        if position.depth >= self._last_depth:
            return "length"
        return "context" if self.program.room(self.segment, position.context.tokens) <= 0 else None
