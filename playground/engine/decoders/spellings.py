r"""Allows an exponent, or a needless escape, only where the model would write it by itself.

Under a maximum of 1, a grammar must allow 9 for the sake of 9e-1. A model that wanted 95 would then be pushed on to
95e-5. Likewise a backslash that is allowed for the sake of \u00e9 would turn a forbidden \n into é. So such a token
is ruled out, unless a peek shows the model going on from it to the end of a valid number or escape.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backends import Row, Tokens
from playground.engine.decoders.dice import Dice, Noise
from playground.engine.decoders.position import Position
from playground.engine.events import Work, ask
from playground.engine.step import Stepper
from playground.engine.weighing import Weighing
from playground.steering.bias import BiasState
from playground.steering.distribution import Ids
from playground.steering.json_schema.spellings import LONGEST, ends_in_escape, needless_escapes
from playground.steering.samplers import AdaptiveState
from playground.steering.stage import StepState

# Beside the pick, a few likely tokens are peeked at, so that the trace does not count valid numbers as refused.
_RIVALS = 4
_LIKELY = math.log(0.02)


class Spellings:
    """A peek rolls the dice that the run will roll, so sampling writes an exponent as often as the model would."""

    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._program, self._segment = stepper, stepper.program, stepper.segment
        self._peeked: dict[Dice, int | None] = {}  # the model's own pick
        # Exact conditioning weighs whole texts, so it pushes the model into none.
        is_exact = self._segment.settings.conditioning == "exact"
        self._acts = bool(self._segment.schema_place or self._segment.tools) and not is_exact

    def allowed(self, position: Position, state: StepState, rows: Sequence[Row], required: Tokens) -> Work[Ids]:
        """The constraint's tokens, less those that would push the model into a spelling."""
        constraint, allowed, tokens = position.constraint, state.allowed, state.context.tokens
        assert constraint and allowed is not None
        if not self._acts:
            return allowed
        numbers = constraint.plain_numbers.needing_exponent(tokens, allowed)
        doubted = np.union1d(numbers, needless_escapes(self._program.vocabulary, constraint.accepts, tokens, allowed))
        if not len(doubted):
            return allowed
        # That a number begins here may be the grammar's doing. How it goes on has to be the model's.
        is_free = (not len(numbers) or constraint.plain_numbers.is_in_number(tokens)) and not state.context.healed
        own, weighing = yield from self._pick(state.allowing(None if is_free else allowed), position.dice, rows)
        refused = set(doubted.tolist())
        is_allowed = own is not None and own in allowed
        if is_allowed and (own not in refused or (yield from self._stands(position, state, own))):
            odds = weighing.layers.current
            likely = [token for token in odds.top(_RIVALS).tolist() if odds.logprob(token) >= _LIKELY]
            for token in sorted(refused.intersection([own, *likely, *required])):
                if (yield from self._stands(position, state, token)):
                    refused.remove(token)
        if len(refused) == len(allowed):  # a ban, or a near tie, has turned the pick since the peek
            refused.discard(self._peeked.get(position.dice))
        return allowed[~np.isin(allowed, list(refused))] if len(refused) < len(allowed) else allowed

    def pushes(self, position: Position, state: StepState, token: int) -> Work[bool]:
        """Whether a token that the user has chosen leaves the model to finish an exponent that it does not want."""
        if not (self._acts and (constraint := position.constraint)) or token in self._program.vocabulary.end_ids:
            return False
        tokens = (*state.context.tokens, token)
        allowed = constraint.allowed(tokens)
        is_open = len(constraint.plain_numbers.needing_exponent(tokens, allowed)) == len(allowed)
        return is_open and not (yield from self._stands(position, state, token))

    def _stands(self, position: Position, state: StepState, token: int | None) -> Work[bool]:
        """Whether the model goes on from a token to the end of a valid number or escape."""
        constraint, vocabulary = position.constraint, self._program.vocabulary
        assert constraint
        context, answer, dice = state.context, state.of(BiasState).answer, position.dice
        for _ in range(LONGEST):
            if token is None:
                break
            if token not in constraint.allowed(context.tokens):
                return constraint.plain_numbers.ends_validly(context.tokens, token)
            piece = vocabulary.pieces[token]
            context, answer, dice = (
                context.append(token, piece),
                answer and answer.append(token, piece),
                dice.after(token),
            )
            if token in vocabulary.end_ids:
                return True
            if not (ends_in_escape(context.text) or constraint.plain_numbers.is_committed(context.tokens)):
                return True
            if dice not in self._peeked:
                if self._program.room(self._segment, context.tokens) <= 0:
                    break
                queries = self._program.queries(self._segment, context.tokens)
                replies = yield from ask([replace(query, aside=True) for query in queries])
                ahead = StepState(context, dice.coin)
                ahead.add(BiasState(answer=answer), state.of(AdaptiveState))
                self._peeked[dice], _ = yield from self._pick(ahead, dice, [row for (row,) in replies])
            token = self._peeked[dice]
        return False

    def _pick(self, state: StepState, dice: Dice, rows: Sequence[Row]) -> Work[tuple[int | None, Weighing]]:
        """Particles roll dice of their own, so for them it is the likeliest token."""
        weighing = yield from self._stepper.weigh("drawn", state, rows, Noise(dice))
        if (steered := weighing.layers.current).empty:
            return None, weighing
        return int(steered.top(1)[0]) if self._segment.searches else weighing.draw(steered), weighing
