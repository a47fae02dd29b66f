"""One step's way from the model's logits to the draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Logits
from playground.steering.distribution import FEW, Distribution, Ids
from playground.steering.estimate import Estimate


@dataclass(frozen=True)
class Evidence:
    """What a conditional bias found among the model's best tokens."""

    strength: float
    found: tuple[str, ...]
    against: tuple[str, ...]


class RuleMoves(NamedTuple):
    """What one rule adds to logits."""

    place: int  # in its kind's `names`
    ids: list[int]
    amounts: list[float]
    weights: dict[int, float]  # by token; a bias's only
    evidence: Evidence | None


@dataclass(frozen=True)
class Moves:
    """What many rules of one kind add to logits. The arrays align, with one item for each rule and token."""

    names: Sequence[str]
    rules: Ids  # indexes into `names`
    ids: Ids
    amounts: Logits
    weights: NDArray[np.float64] | None = None
    evidence: Mapping[int, Evidence] = field(default_factory=dict)

    def where(self, chosen: NDArray[np.bool_]) -> Moves:
        if chosen.all():
            return self
        weights = None if self.weights is None else self.weights[chosen]
        return Moves(self.names, self.rules[chosen], self.ids[chosen], self.amounts[chosen], weights, self.evidence)

    def applied_to(self, before: Distribution) -> Distribution:
        ids, places = self._distinct
        values = before.at(ids)
        np.add.at(values, places, self.amounts)
        return before.changed(ids, values)

    def of_rules_moving(self, tokens: list[int], limit: int) -> list[RuleMoves]:
        """The first rules that move any of the tokens."""
        moves = self
        if len(self.ids) > FEW:
            rules = np.unique(self.rules[np.isin(self.ids, tokens, kind="sort")])[:limit]
            moves = self.where(np.isin(self.rules, rules))
        wanted = set(tokens)
        return [rule for rule in moves._by_rule if not wanted.isdisjoint(rule.ids)][:limit]

    @cached_property
    def rule_set(self) -> set[int]:
        return set(self.rules.tolist())

    @cached_property
    def finite_rules(self) -> set[int]:
        """Those that do more than rule tokens out."""
        return set(self.rules[self.amounts > -np.inf].tolist())

    @cached_property
    def _by_rule(self) -> list[RuleMoves]:
        rules = {rule: RuleMoves(rule, [], [], {}, self.evidence.get(rule)) for rule in sorted(self.rule_set)}
        weights = [] if self.weights is None else self.weights.tolist()
        columns = zip_longest(self.rules.tolist(), self.ids.tolist(), self.amounts.tolist(), weights)
        for rule, token, amount, weight in columns:
            rules[rule].ids.append(token)
            rules[rule].amounts.append(amount)
            if weight is not None:
                rules[rule].weights[token] = weight
        return list(rules.values())

    @cached_property
    def _distinct(self) -> tuple[Ids, Ids]:
        return np.unique(self.ids, return_inverse=True)


@dataclass(frozen=True)
class Layer:
    """The distribution after a stage. One with `moves` stands for many rules, which the trace tells apart."""

    name: str
    distribution: Distribution
    moves: Moves | None = None
    negative: Distribution | None = None
    removes_only: bool = False


class Stages:
    """The layers so far. A stage that changes nothing adds none."""

    def __init__(self, *layers: Layer) -> None:
        self.layers = list(layers)

    @property
    def model(self) -> Distribution:
        return self.layers[0].distribution

    @property
    def current(self) -> Distribution:
        return self.layers[-1].distribution

    @property
    def estimates(self) -> list[Estimate]:
        """The rows behind these stages that a server has reported only in part."""
        rows = (self.model, *(layer.negative for layer in self.layers))
        return [row for row in rows if isinstance(row, Estimate)]

    @property
    def unknown(self) -> NDArray[np.bool_]:
        """[vocabulary]: the tokens whose logits rest on an estimate."""
        unknown = np.zeros(self.model.size, dtype=bool)
        for estimate in self.estimates:
            unknown |= estimate.unknown
        return unknown

    @property
    def slack(self) -> float:
        """How much higher the logit of such a token could be, guidance aside."""
        return max((estimate.slack for estimate in self.estimates), default=0.0)

    def set(self, name: str, ids: Ids, values: Logits | float) -> None:
        if (self.current.at(ids) != values).any():
            self.layers.append(Layer(name, self.current.changed(ids, values)))

    def remove(self, name: str, ids: Ids) -> None:
        if (self.current.at(ids) > -np.inf).any():
            self.layers.append(Layer(name, self.current.changed(ids, -np.inf), removes_only=True))

    def keep(self, name: str, kept: Ids | int) -> None:
        """Rules out all but some tokens, or all but a number of the best."""
        current = self.current
        if current.allows_more_than(kept if isinstance(kept, int) else int((current.at(kept) > -np.inf).sum())):
            after = current.keeping_best(kept) if isinstance(kept, int) else current.keeping(kept)
            self.layers.append(Layer(name, after, removes_only=True))

    def move(self, name: str, moves: Moves) -> None:
        moves = moves.where((self.current.at(moves.ids) > -np.inf) & (moves.amounts != 0))
        if len(moves.ids):
            self.layers.append(Layer(name, moves.applied_to(self.current), moves))
