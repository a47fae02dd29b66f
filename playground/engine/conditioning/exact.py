"""Rejection sampling that remembers what was refused (constrained adaptive rejection sampling).

An attempt draws from the unconditioned distribution, less the beginnings that are known to fail. None of those could
have been accepted, so an attempt that is accepted is an exact sample. What an attempt learns counts only from the next
one on.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from playground.engine.conditioning.target import Odds, Target, draw
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.runs.step import Attempt

_KEPT_BYTES = 128 << 20  # of odds that later attempts need not ask the model for again


@dataclass(eq=False)
class _Prefix:
    """A beginning that some attempt has reached."""

    left: float = 1.0  # the share of its continuations' probability that is not known to fail
    is_known: bool = False  # `left` takes account of what the rules refuse right here
    children: dict[int, _Prefix] = field(default_factory=dict)
    odds: Odds | None = None


class ExactSampler:
    """`attempts` are those that were refused, and at last the one that was not."""

    def __init__(self, target: Target, start: Position) -> None:
        self.attempts: list[Attempt] = []
        self._target, self._start = target, start
        self._root = _Prefix(is_known=True)  # what is refused there is refused to every text alike
        self._kept = 0

    @property
    def is_impossible(self) -> bool:
        """Whether every text is known to fail."""
        return not self._root.left

    def sample(self, budget: int) -> Work[Position | None]:
        """The end of a text, or None if no attempt was accepted."""
        while len(self.attempts) < budget and not self.is_impossible:
            tip, refusal = yield from self._attempt()
            self.attempts.append(Attempt(tip.context.text[self._start.characters :], refusal))
            if refusal is None:
                return tip
        return None

    def _attempt(self) -> Work[tuple[Position, str | None]]:
        node, position, dice = self._root, self._start, self._start.dice.of(len(self.attempts))
        path: list[tuple[_Prefix, float, float, _Prefix]] = []  # with the other tokens' weight, and the taken one's
        refusal: tuple[Position, str] | None = None
        while not position.finish:
            odds = yield from self._odds(node, position)
            weights = odds.weights.copy()
            for token, child in node.children.items():
                weights[token] *= child.left
            node.left, dice = float(weights.sum()), dice.of(0)
            # At a new place the draw is among all tokens. It hits a refused one as often as this coin does.
            if not node.left or (not node.is_known and dice.of(1).coin >= node.left):
                refusal = refusal or (position, odds.blame)
            node.is_known = True
            if not node.left or (
                refusal and np.count_nonzero(weights) > 1
            ):  # forced text is followed, to learn its odds
                break
            token = draw(weights, dice.coin)
            weights[token] = 0
            child = node.children.setdefault(token, _Prefix())
            path.append((node, float(weights.sum()), float(odds.weights[token]), child))
            node, (position, rule) = child, self._target.after(position, token)
            if rule:
                node.left, refusal = 0.0, refusal or (position, rule)
                break
        for parent, others, weight, child in reversed(path):
            parent.left = others + weight * child.left
        return refusal or (position, None)

    def _odds(self, node: _Prefix, position: Position) -> Work[Odds]:
        if node.odds:
            return node.odds
        (odds,) = yield from self._target.odds([position])
        if self._kept + odds.weights.nbytes <= _KEPT_BYTES:
            node.odds, self._kept = odds, self._kept + odds.weights.nbytes
        return odds
