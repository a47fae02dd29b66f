"""The distribution that is conditioned, a token at a time, and what the rules refuse of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.engine.weighing import Weighing

CHECKED = 16  # of a step's likeliest tokens, which are tried against the bans before one is drawn

Weights = NDArray[np.float64]


@dataclass(frozen=True)
class Odds:
    """Of the next token at one position."""

    # A token's probability without bans and constraint, or 0 if it is known to break one. So they sum to at most 1.
    weights: Weights
    waiting: list[int]  # checked tokens after which a banned word lacks only a word boundary
    blame: str  # the rule that refused the most here


class Target:
    """`caught` counts the places at which each ban has refused a likely or a drawn token."""

    def __init__(self, drawer: Drawer) -> None:
        self.caught = Counter[str]()
        self._drawer = drawer

    def odds(self, positions: Sequence[Position]) -> Work[list[Odds]]:
        """From one batch. No two of the positions may have the same tokens."""
        return list(map(self._odds, positions, (yield from self._drawer.weigh(positions))))

    def after(self, position: Position, token: int) -> tuple[Position, str | None]:
        """The position after a token, and the ban that it breaks, if any."""
        following, rule = self._try(position, token)
        self.caught.update([rule] if rule else [])
        return following, rule

    def _try(self, position: Position, token: int) -> tuple[Position, str | None]:
        following = self._drawer.advance(position, token)
        match = self._drawer.hard_match(following)
        return following, self._drawer.bans.names[match.rule] if match else None

    def _odds(self, position: Position, weighing: Weighing) -> Odds:
        layers, constraint = weighing.layers.layers, self._drawer.segment.constraint
        free = layers[-2 if layers[-1].kind == "constraint" else -1].distribution
        if weighing.layers.current.empty:
            return Odds(np.zeros(free.size), [], constraint or layers[-1].name)
        logits = free.logits.astype(np.float64)
        weights = np.exp((logits - logits.max()) / self._drawer.settings.sampling.temperature)
        weights /= weights.sum()
        weights[weighing.layers.current.logits == -np.inf] = 0
        refused, waiting = {constraint: 1 - weights.sum()} if constraint else {}, []
        for token in weighing.layers.current.top(CHECKED).tolist() if self._drawer.bans.names else ():
            following, rule = self._try(position, token)
            if rule:
                refused[rule], weights[token] = refused.get(rule, 0) + weights[token], 0
            elif self._drawer.hard_matches(following, at_end=True):
                waiting.append(token)
        self.caught.update(refused.keys() - {constraint})
        return Odds(weights, waiting, max(refused, key=refused.__getitem__, default=""))


def draw(weights: Weights, uniform: float) -> int:
    """An index, in proportion to its weight. One of them must be above 0."""
    totals = np.cumsum(weights)
    return min(int(np.searchsorted(totals, uniform * totals[-1], side="right")), int(np.flatnonzero(weights)[-1]))
