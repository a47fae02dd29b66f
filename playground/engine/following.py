"""Steers a text that another library's loop writes. The steps are the engine's own, less the rewinds."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from backends import Logits, Query, Tokens
from playground.engine.compiling.program import Program
from playground.engine.decoders.dice import Dice, Noise
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.decoders.rewind import Rewinder
from playground.engine.decoders.select import Selector
from playground.engine.step import Stepper
from playground.errors import PresetError
from playground.steering.context import Context
from playground.steering.layers import Layers
from playground.steering.select import Option

Peek = Callable[[Tokens, list[Query]], list[Logits]]  # after these tokens, the logits for some others near them

_T = TypeVar("_T")
_ENDLESS = 1 << 40  # tokens; the host counts them
# The search for dead ends: its first tokens, its reach in characters, its widest fork, and the texts that it tries.
_LIKELIEST, _FORESEEN, _NARROW, _TRIED = 4, 48, 64, 256


class DeadEndError(PresetError):
    """No token is left that every rule allows. The engine would go back."""


@dataclass(eq=False)
class HostText:
    """A text after some tokens. Steering it fills in the last three fields."""

    follower: Follower
    position: Position
    closed: bool = False  # by an end token, or by one that was ruled out, as a dead beam or a refused draft has
    rows: Mapping[Tokens, Logits] = field(default_factory=dict)  # so far, which a select needs
    allowed: bytes = b""  # a bit for each token
    picked: dict[int, Position] = field(default_factory=dict)  # by each token that was drawn here

    def after(self, token: int) -> HostText:
        """The place after the token that the host took."""
        byte, bit = divmod(token, 8)
        is_allowed = token in self.picked or (0 <= byte < len(self.allowed) and self.allowed[byte] & (128 >> bit))
        if self.closed or not is_allowed or token in self.follower.program.vocabulary.end_ids:
            return HostText(self.follower, self.position, closed=True)
        position = self.picked.get(token) or self.follower.advance(self.position, token)
        return HostText(self.follower, position, rows=self.rows)


class Follower:
    """For the texts after one prompt."""

    def __init__(self, program: Program, start: Context, options: list[Option], warnings: list[str]) -> None:
        """`options` are those of a select."""
        self.program, self._options = program, options
        self._stepper = Stepper(program, program.segments[-1], traced=False)
        seed = program.preset.seed
        dice = reduce(Dice.after, start.reply, Dice.seeded(secrets.randbits(64) if seed is None else seed))
        self.start = Position(start, dice, 0)
        if not options:
            self._drawer = Drawer(self._stepper, self.start, _ENDLESS, warnings)
            self.start = self._drawer.start

    def advance(self, position: Position, token: int) -> Position:
        """The position after a token that the rules allow there."""
        if not self._options:
            return self._drawer.advance(position, token)
        context = position.context.append(token, self.program.vocabulary.pieces[token])
        return Position(context, position.dice, position.depth + 1)

    def steer(self, place: HostText, row: Logits, peek: Peek, *, sample: bool) -> Logits:
        """The logits after the rules, or with `sample` only the token that the engine would draw.

        Where the text is over they allow only its end. Raises `DeadEndError` if it can neither go on nor end.
        """
        logits = None
        if not place.closed:
            logits = self._select(place, row, peek) if self._options else self._draw(place, row, peek, sample)
        if logits is None:
            logits = self.only(self.program.vocabulary.end_ids[0])
        place.allowed = np.packbits(logits > -np.inf).tobytes()
        return logits

    def only(self, token: int) -> Logits:
        """Logits that leave no other choice, and cost a beam nothing."""
        logits = np.full(len(self.program.vocabulary), -np.inf, dtype=np.float32)
        logits[token] = 0
        return logits

    def _draw(self, place: HostText, row: Logits, peek: Peek, sample: bool) -> Logits | None:
        drawer, position, tokens = self._drawer, place.position, place.position.context.tokens
        if match := drawer.hard_match(position):
            raise self._dead_end([drawer.bans.names[match.rule]])
        if position.finish:
            return None

        def answer(queries: list[Query]) -> list[Logits]:
            return peek(tokens, queries) if any(query.tokens != tokens for query in queries) else [row] * len(queries)

        # Told of one coming token, it asks for no rows beyond this one, though a grammar may force several.
        (weighing,) = _finish(drawer.weigh([position], coming=(0,)), answer)
        layers, scan = weighing.layers, drawer.scan_before(position, weighing)
        # These two would be taken back a step later.
        if unspaced := drawer.bans.unspaced_endings(scan):
            layers.remove("bans", np.array(unspaced))
        if waiting := drawer.hard_matches(position, at_end=True):
            layers.remove(drawer.bans.names[waiting[0].rule], np.array(self.program.vocabulary.end_ids))
        if position.constraint and drawer.bans.names:
            self._spare_dead_ends(position, layers)
        if layers.current.empty:
            if position.constraint and position.constraint.satisfied(tokens) and not waiting:
                return None
            (rewinder := Rewinder(drawer)).blame(layers)
            raise self._dead_end(list(rewinder.conflicts))
        if not sample:
            place.position = replace(position, scan=scan)
            return layers.current.logits
        if self.program.preset.seed is None:  # equal rows of a batch are to differ
            weighing = replace(weighing, noise=Noise(Dice.seeded(secrets.randbits(64))))
        picked = drawer.pick(position, weighing, later=True)
        picked.numbers = None  # they are never recorded, and hold each layer's logits
        place.picked[token := picked.context.tokens[-1]] = picked
        return self.only(token)

    def _spare_dead_ends(self, position: Position, layers: Layers) -> None:
        """Rules out the likely tokens after which the constraint can only go on into a ban, as to a banned option."""
        verdicts: dict[str, str | None] = {}  # by text, which many paths of tokens spell
        pieces, horizon = self.program.vocabulary.pieces, position.characters + _FORESEEN

        def ban_ahead(before: Position, token: int) -> str | None:
            at = self._drawer.advance(before, token)
            if match := self._drawer.hard_match(at):
                return self._drawer.bans.names[match.rule]
            if at.finish or not at.constraint or at.context.undecoded or at.context.healed or at.characters > horizon:
                return None
            if (text := at.context.text[position.characters :]) not in verdicts:
                allowed, verdicts[text] = at.constraint.allowed(at.context.tokens).tolist(), None
                for each in sorted(allowed, key=lambda each: -len(pieces[each])) if len(allowed) <= _NARROW else ():
                    verdicts[text] = ban_ahead(at, each) if len(verdicts) < _TRIED else None
                    if verdicts[text] is None:
                        break
            return verdicts[text]

        clear: set[int] = set()
        while untried := [token for token in layers.current.top(_LIKELIEST).tolist() if token not in clear]:
            if rule := ban_ahead(position, untried[0]):
                layers.remove(rule, np.array(untried[:1]))
            else:
                clear.add(untried[0])

    def _select(self, place: HostText, row: Logits, peek: Peek) -> Logits | None:
        """A greedy select is run on the rows so far. What it asks for next shows which token it has taken."""
        tokens, select = place.position.context.tokens, self._stepper.segment.select
        assert select is not None
        place.rows = rows = {**place.rows, tokens: row}

        def answer(queries: list[Query]) -> list[Logits]:
            if queries[0].aside:
                return peek(tokens, queries)
            if queries[0].tokens not in rows:
                raise _TakenError(queries[0].tokens[len(tokens)])
            return [rows[queries[0].tokens]]

        selector = Selector(self._stepper, select, self.start, self._options)
        try:
            selection, steps = _finish(selector.run(every_method=False, warnings=[]), answer)
        except _TakenError as taken:
            return self.only(*taken.args)
        if not steps:
            raise self._dead_end([option.rule or "biases" for option in selection.options])
        return next((self.only(step.token.id) for step in steps[place.position.depth :]), None)

    def _dead_end(self, rules: list[str]) -> DeadEndError:
        names = ", ".join(list(dict.fromkeys(filter(None, [*rules, self._stepper.segment.constraint])))[:8])
        return DeadEndError(
            names,
            "no token is left that every rule allows, and this loop cannot go back. "
            "Loosen a rule, or use playground.generate on the loaded model.",
        )


class _TakenError(Exception):
    """Leaves a select that has taken this token, and would need the logits after it."""


def _finish(work: Generator[Any, Any, _T], answer: Callable[[list[Query]], list[Logits]]) -> _T:
    try:
        queries = next(work)
        while True:
            queries = work.send([[row] for row in answer(queries)] if queries else [])
    except StopIteration as done:
        outcome: _T = done.value
        return outcome
