"""Peeks at the model's odds further on, as far as the biases on words of several tokens need at one step."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from backends import Tokens
from playground.engine import partial_rows
from playground.engine.compiling.program import Program
from playground.engine.events import Work, ask
from playground.engine.weighing import Weighing
from playground.steering.bias.outlook import Doubt, Outlook
from playground.steering.distribution import Ids

PER_STEP = 64  # peeks
_PER_NAMED = 8  # more, for each named token
_AT_ONCE = 4  # in one pass of the model
_LIKELY = math.log(0.02)  # of a step's probability: where so much could change, it is peeked at
_LIKELY_WITHOUT_DICE = math.log(0.001)
_PRECISION = math.log(0.01)  # of the odds of a token that is drawn or named


@dataclass
class Peeker:
    """Settles the odds of the likely tokens, of the `named` ones, and of any that the dice could draw."""

    program: Program
    tokens: Tokens
    outlook: Outlook
    named: Tokens
    by_dice: bool
    allowed: Callable[[Tokens], Ids] | None  # by the constraint, after any tokens
    _peeks: int = 0

    def peek(self, weighing: Weighing) -> Work[bool]:
        """Takes one pass of the model, or none. Tells whether the outlook has changed, and with it the step's odds."""
        program, model = self.program, self.program.model
        if backs := self.outlook.missing_evidence:
            replies = yield from ask([program.query(self.tokens[:-back], aside=True) for back in backs])
            for back, (row,) in zip(backs, replies, strict=True):
                self.outlook.learn_evidence(back, partial_rows.read_row(row, model.vocabulary))
            return True
        doubts = self._doubts(weighing) if self._peeks < PER_STEP + _PER_NAMED * len(self.named) else []
        queries = [program.query(self.tokens + doubt.path, aside=True) for doubt in doubts]
        replies = (yield from ask(queries)) if queries else []
        for doubt, query, rows in zip(doubts, queries, replies, strict=True):
            (row,) = yield from partial_rows.settle(model, [query], rows, doubt.promoted[:PER_STEP])
            logits = partial_rows.read_row(row, model.vocabulary).logits
            self.outlook.learn(doubt.path, logits, self.allowed(self.tokens + doubt.path) if self.allowed else None)
        self._peeks += len(doubts)
        return bool(doubts)

    def _doubts(self, weighing: Weighing) -> list[Doubt]:
        steered, (ids, rises) = weighing.layers.current, self.outlook.rises()
        if not len(ids) or not steered.allows_more_than(0 if self.named else 1):
            return []
        logprobs, bar = steered.logprobs(ids), _LIKELY if self.by_dice else _LIKELY_WITHOUT_DICE
        chosen = logprobs + rises >= bar
        if self.named:
            chosen |= np.isin(ids, self.named) & (logprobs > -np.inf)
        found = [
            (logprob + doubt.stake, doubt)
            for token, logprob in zip(ids[chosen].tolist(), logprobs[chosen].tolist(), strict=True)
            for doubt in self._about(token)
            if logprob + doubt.stake >= bar or (doubt.stake >= _PRECISION and token in self.named)
        ]
        if not found and self.by_dice and (steered.at(ids) + rises).max() >= weighing.bar():
            found = [(doubt.stake, doubt) for doubt in self._about_the_draw(weighing)]
        return [doubt for _, doubt in sorted(found, reverse=True)[:_AT_ONCE]]

    def _about_the_draw(self, weighing: Weighing) -> list[Doubt]:
        """A token that loses even with all that it could gain needs no peek."""
        steered, seen = weighing.layers.current, set[int]()
        while True:
            ids, rises = self.outlook.rises()
            rising = ids[rises > 0]
            hoped = steered.at(rising) + rises[rises > 0].astype(np.float32)
            token = weighing.draw(steered.changed(rising, hoped) if len(rising) else steered)
            if token in seen or token not in ids:
                return []
            seen.add(token)  # its rule's conditions may not hold, and then it can gain less than was thought
            if doubts := [doubt for doubt in self._about(token) if doubt.stake >= _PRECISION]:
                return doubts

    def _about(self, token: int) -> list[Doubt]:
        room = self.program.longest - len(self.tokens)
        return [doubt for doubt in self.outlook.doubts(token) if len(doubt.path) <= room]
