"""Sequential Monte Carlo: several texts grow in one batch, each weighted by the probability that the rules left it."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from playground.engine.conditioning.target import Odds, Target, Weights, draw
from playground.engine.decoders.dice import Dice
from playground.engine.decoders.position import Position
from playground.engine.events import Work
from playground.runs.step import Particle

_SETBACKS = 12  # in a row, with no particle getting further than before


@dataclass(frozen=True)
class _Growing:
    position: Position
    log_weight: float = 0.0
    owed: float = 0.0  # to the log-weight, for having been wary of the last token


class _Proposal(NamedTuple):
    weights: Weights  # to draw a token by
    log_total: float
    owed: dict[int, float]


class ParticleSampler:
    """After `sample`, `particles` are the distinct texts, the heaviest first."""

    def __init__(self, target: Target, start: Position) -> None:
        self.particles: list[Particle] = []
        self._target, self._start = target, start

    def sample(self, count: int) -> Work[Position | None]:
        """The end of one text, drawn by weight. None if the particles keep breaking a rule at the same place.

        When all have, they go back and try again with new dice, twice as far each time that they get no further.
        """
        swarms, dice = [[_Growing(self._start)] * count], self._start.dice  # one swarm for each step so far
        furthest = setbacks = 0
        while any(map(_is_growing, swarms[-1])):
            dice = dice.of(count)
            swarm = yield from self._grown(swarms[-1], dice)
            if _shares(swarm).any():
                swarms.append(swarm)
                furthest, setbacks = (len(swarms), 0) if len(swarms) > furthest else (furthest, setbacks)
            elif setbacks == _SETBACKS:
                return None
            else:
                del swarms[max(1, len(swarms) - 2**setbacks) :]
                setbacks += 1
        shares = _shares(swarms[-1])
        chosen = swarms[-1][draw(shares, dice.of(count).coin)].position
        self.particles = self._distinct(swarms[-1], shares, chosen)
        return chosen

    def _grown(self, before: list[_Growing], dice: Dice) -> Work[list[_Growing]]:
        """The swarm one token later."""
        swarm, growing = list(before), {each.position.dice: each.position for each in before if _is_growing(each)}
        odds = yield from self._target.odds(list(growing.values()))
        proposals = dict(zip(growing, map(_proposal, odds), strict=True))
        for slot, each in enumerate(swarm):
            if _is_growing(each):
                kept = proposals[each.position.dice].log_total
                swarm[slot] = _Growing(each.position, each.log_weight + each.owed + kept)
        swarm = _resampled(swarm, dice.coin)
        after = cache(self._target.after)
        for slot, each in enumerate(swarm):
            if _is_growing(each):
                own = proposals[each.position.dice]
                token = draw(own.weights, dice.of(slot).coin)
                position, rule = after(each.position, token)
                swarm[slot] = _Growing(position, -math.inf if rule else each.log_weight, own.owed.get(token, 0.0))
        return swarm

    def _distinct(self, swarm: list[_Growing], shares: Weights, chosen: Position) -> list[Particle]:
        found: dict[str, Particle] = {}
        for each, share in zip(swarm, shares.tolist(), strict=True):
            if share:
                text = each.position.context.text[self._start.characters :]
                old = found.get(text) or Particle(text, 0.0, 0, each.position.context.text == chosen.context.text)
                found[text] = replace(old, weight=old.weight + share, copies=old.copies + 1)
        return sorted(found.values(), key=lambda particle: -particle.weight)


def _is_growing(particle: _Growing) -> bool:
    return particle.log_weight > -math.inf and not particle.position.finish


def _proposal(odds: Odds) -> _Proposal:
    """A banned word is certain only at the token after it, which is too late if every particle has written it.

    So the tokens that may end one get at most half of the draw. The next step's weight undoes that.
    """
    weights = odds.weights.copy()
    weights[odds.waiting] = 0
    wary, rest = float(odds.weights[odds.waiting].sum()), float(weights.sum())
    factor = rest / wary if wary > rest > 0 else 1.0
    weights[odds.waiting] = odds.weights[odds.waiting] * factor
    owed = dict.fromkeys(odds.waiting, -math.log(factor))
    total = rest + wary * factor
    return _Proposal(weights, math.log(total) if total else -math.inf, owed)


def _shares(swarm: list[_Growing]) -> Weights:
    logs = np.array([each.log_weight for each in swarm])
    weights: Weights = np.exp(logs - logs.max()) if logs.max() > -np.inf else np.zeros(len(swarm))
    return weights / (weights.sum() or 1.0)


def _resampled(swarm: list[_Growing], uniform: float) -> list[_Growing]:
    """Heavy particles take light ones' places, once one is dead or they count for only half their number."""
    shares, count = _shares(swarm), len(swarm)
    if not shares.any() or (shares.all() and (shares**2).sum() * count <= 2):
        return swarm
    return [_Growing(swarm[draw(shares, (slot + uniform) / count)].position) for slot in range(count)]
