"""What a list of rules adds to the logits at one step, kept apart by rule so that the trace can name each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Logits
from playground.steering.distribution import Distribution, Ids
from playground.steering.logits import FEW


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
