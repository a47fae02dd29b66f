"""Turns a step's full-vocabulary layers into the few numbers that the trace keeps."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from backends import Logits, Vocabulary
from playground.engine.trace import Numbers, Stage, Step, Token
from playground.steering.distribution import Distribution, Ids
from playground.steering.stages import Layer, Stages

_MOVED = 8  # tokens shown because a rule moved them, for each kind of rule
_RULES = 64  # rules of one kind that get a stage each in one step


class Recorder:
    def __init__(self, vocabulary: Vocabulary, top_k: int, watched: Sequence[int]) -> None:
        self._vocabulary = vocabulary
        self._top_k = top_k
        self._watched = watched

    def token(self, token: int) -> Token:
        return Token(token, self._vocabulary.label(token))

    def detail(
        self, step: Step, rules: list[Layer], sampling: list[Layer], draw: Callable[[Distribution], int] | None
    ) -> Step:
        """The step with its candidates and stages. `draw` tells what the step's dice would pick from a distribution."""
        pick = step.token.id
        plain = draw(rules[0].distribution) if draw and len(rules) > 1 else pick
        shown = dict.fromkeys([*self._best([*rules, *sampling]), pick, plain, *self._watched])
        for before, layer in pairwise(rules):
            shown.update(dict.fromkeys(_notable(before.distribution, layer)))
        while True:  # a rule's own stage can bring up a token that another rule moved
            ids = np.fromiter(shown, dtype=np.int64)
            layers = _tell_apart(rules, ids)
            shown.update(dict.fromkeys(self._best(layers)))
            if len(shown) == len(ids):
                break

        if step.seen is not None:  # show no number that the server has not reported
            ids = ids[~Stages(*rules).unknown[ids]]
        if draw and plain != pick:
            turned = bisect_left(layers, True, 1, len(layers) - 1, key=lambda layer: draw(layer.distribution) == pick)
            step = replace(step, changed_by=layers[turned].name, instead_of=self.token(plain))
        layers += sampling
        stages = (_stage(layer, before, ids) for before, layer in zip([layers[0], *layers], layers, strict=False))
        return replace(step, candidates=tuple(map(self.token, ids.tolist())), stages=tuple(stages))

    def _best(self, layers: Iterable[Layer]) -> list[int]:
        return [token for layer in layers for token in layer.distribution.top(self._top_k).tolist()]


def _notable(before: Distribution, layer: Layer) -> list[int]:
    """Of the tokens that a kind of rule moved, each rule's likeliest, and then the likeliest of the rest."""
    if layer.moves is None:
        return []
    ids = layer.moves.ids
    order = np.argsort(-np.maximum(before.logits[ids], layer.distribution.logits[ids]), kind="stable")
    firsts = np.sort(np.unique(layer.moves.rules[order], return_index=True)[1])
    return list(dict.fromkeys(ids[order[firsts[:_MOVED]]].tolist() + ids[order[:_MOVED]].tolist()))[:_MOVED]


def _tell_apart(layers: list[Layer], shown: Ids) -> list[Layer]:
    """A layer for each rule that moved a shown token. The other rules of its kind stay folded into one."""
    apart: list[Layer] = []
    for layer in layers:
        moves = layer.moves
        if moves is None:
            apart.append(layer)
            continue
        rules = np.unique(moves.rules[np.isin(moves.ids, shown, kind="sort")])[:_RULES]
        parts = [(moves.names[rule], moves.where(moves.rules == rule)) for rule in rules.tolist()]
        if sum(len(part.ids) for _, part in parts) < len(moves.ids):
            parts.append((layer.name, moves.where(~np.isin(moves.rules, rules))))
        for name, part in parts[:-1]:
            apart.append(Layer(name, part.applied_to(apart[-1].distribution), part))
        apart.append(Layer(parts[-1][0], layer.distribution, parts[-1][1]))
    return apart


def _stage(layer: Layer, before: Layer, ids: Ids) -> Stage:
    after, moves = layer.distribution, layer.moves
    weights = evidence = removed = folded = None
    if moves is not None and layer.name != moves.names[moves.rules[0]]:
        rules = np.unique(moves.rules)
        folded = tuple(moves.names[rule] for rule in rules.tolist()) if len(rules) <= _RULES else ()
    elif moves is not None and moves.weights is not None:
        applied = dict(zip(moves.ids.tolist(), moves.weights.tolist(), strict=True))
        weights = tuple(applied.get(token, 0.0) for token in ids.tolist())
        evidence = moves.evidence.get(int(moves.rules[0]))
    if layer.removes_only or (moves is not None and moves.amounts.max() == -np.inf):
        removed = max(0.0, -math.expm1(after.normaliser - before.distribution.normaliser))
    negative = None if layer.negative is None else _numbers(layer.negative.logprobs(ids))
    logits, logprobs = _numbers(after.logits[ids]), _numbers(after.logprobs(ids))
    return Stage(layer.name, logits, logprobs, negative, weights, evidence, removed, folded)


def _numbers(values: Logits | NDArray[np.float64]) -> Numbers:
    return tuple([value if value > -math.inf else None for value in values.tolist()])
