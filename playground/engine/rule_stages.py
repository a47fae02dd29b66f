"""Tells apart the many rules that one layer stands for."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from playground.engine.trace import Numbers, Stage
from playground.steering.distribution import Distribution, Ids, find
from playground.steering.stages import Layer

_RULES = 64  # rules of one kind that get a stage each in one step


class RuleStages:
    """A stage for each rule that moved a shown token, then one into which the other rules are folded.

    They are rows of one table over the tokens that those rules moved, as a distribution each would cost far more.
    """

    def __init__(self, before: Distribution, layer: Layer, shown: Ids) -> None:
        assert layer.moves is not None
        self._before, self._layer, self._moves = before, layer, layer.moves
        moves = layer.moves
        self._rules = sorted(set(moves.rules[find(moves.ids, np.sort(shown))[1]].tolist()))[:_RULES]
        rows, self._own = find(moves.rules, np.array(self._rules or [-1]))
        self._folds = not self._own.all()
        self._moved = np.array(sorted(set(moves.ids[self._own].tolist())) or moves.ids[:1])
        self._cells = rows[self._own], self._moved.searchsorted(moves.ids[self._own])
        self._amounts = np.zeros((len(self._rules), len(self._moved)), dtype=np.float32)
        self._amounts[self._cells] = moves.amounts[self._own]
        totals = np.concatenate([before.at(self._moved)[None], self._amounts]).cumsum(axis=0)
        self._table = totals[1 : len(self._rules) + self._folds]  # [every stage but the last, moved]
        self._names = [moves.names[rule] for rule in self._rules] + [layer.name] * self._folds

    def best(self, top_k: int) -> list[int]:
        """The best tokens of every stage but the last."""
        if not len(self._table) or not top_k:
            return []
        others = self._before.top(top_k)
        while (moved := find(others, self._moved)[1]).sum() > len(others) - top_k:
            more = self._before.top(top_k + int(moved.sum()))
            if len(more) == len(others):
                break
            others = more
        ids = np.concatenate([self._moved, others[~moved]])
        ids.sort()
        logits = self._logits(ids)
        order = (-logits).argsort(axis=1, kind="stable")[:, :top_k]
        best: list[int] = ids[order][np.take_along_axis(logits, order, axis=1) > -np.inf].tolist()
        return best

    def layers(self) -> list[Layer]:
        distributions = [*(self._before.changed(self._moved, row) for row in self._table), self._layer.distribution]
        return list(map(Layer, self._names, distributions))

    def stages(self, ids: Ids) -> Iterator[Stage]:
        after, moves = self._layer.distribution, self._moves
        logits = np.concatenate([self._logits(ids), after.at(ids)[None]])
        normalisers = [self._before.normaliser, *self._normalisers(), after.normaliser]
        logprobs = logits - np.array([each if each > -math.inf else 0 for each in normalisers[1:]])[:, None]
        only_removes = ((self._amounts == 0) | (self._amounts == -np.inf)).all(axis=1).tolist()
        weights: list[Numbers | None] = [*self._weights(ids), None]
        folded = None
        if self._folds:
            only_removes.append(moves.amounts[~self._own].max() == -np.inf)
            rules = np.bincount(moves.rules[~self._own]).nonzero()[0]
            folded = tuple([moves.names[rule] for rule in rules.tolist()]) if len(rules) <= _RULES else ()
        for row, (name, *numbers) in enumerate(zip(self._names, as_numbers(logits), as_numbers(logprobs), strict=True)):
            removed = share_removed(normalisers[row], normalisers[row + 1]) if only_removes[row] else None
            if row < len(self._rules):
                yield Stage(
                    name, numbers[0], numbers[1], None, weights[row], moves.evidence.get(self._rules[row]), removed
                )
            else:
                yield Stage(name, numbers[0], numbers[1], removed=removed, rules=folded)

    def _logits(self, ids: Ids) -> NDArray[np.float32]:
        places, moved = find(ids, self._moved)
        return np.where(moved, self._table[:, places], self._before.at(ids))

    def _normalisers(self) -> list[float]:
        if not len(self._table):
            return []
        rest = self._before.normaliser_without(self._moved)
        normalisers: list[float] = np.logaddexp.reduce(self._table, axis=1, dtype=np.float64, initial=rest).tolist()
        return normalisers

    def _weights(self, ids: Ids) -> list[Numbers] | list[None]:
        if self._moves.weights is None:
            return [None] * len(self._rules)
        table = np.zeros(self._amounts.shape)
        table[self._cells] = self._moves.weights[self._own]
        places, moved = find(ids, self._moved)
        return list(map(tuple, (table[:, places] * moved).tolist()))


def share_removed(before: float, after: float) -> float:
    """The probability that a mask took away, from the normalisers around it."""
    return max(0.0, -math.expm1(after - before))


def as_numbers(rows: NDArray[np.floating]) -> list[Numbers]:
    """[stages, candidates] as the trace keeps them."""
    ruled_out = rows == -np.inf
    if ruled_out.any():
        rows = rows.astype(object)
        rows[ruled_out] = None
    return list(map(tuple, rows.tolist()))
