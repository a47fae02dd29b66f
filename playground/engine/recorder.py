"""Turns a step's full-vocabulary layers into the few numbers that the trace keeps."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from backends import Vocabulary
from playground.engine.rule_stages import RuleStages, as_numbers, share_removed
from playground.engine.trace import Stage, Step, Token
from playground.steering.distribution import Distribution, Ids
from playground.steering.stages import Layer, Stages

_MOVED = 8  # tokens shown because a rule moved them, for each kind of rule

Draw = Callable[[Distribution], int]


class Recorder:
    def __init__(self, vocabulary: Vocabulary, top_k: int, watched: Sequence[int]) -> None:
        self.token = cache(lambda token: Token(token, vocabulary.label(token)))  # steps share their candidates
        self._top_k = top_k
        self._watched = watched

    def detail(self, step: Step, rules: list[Layer], sampling: list[Layer], draw: Draw | None) -> Step:
        """The step with its candidates and stages. `draw` tells what the step's dice would pick from a distribution."""
        pick, layers = step.token.id, [*rules, *sampling]
        plain = draw(rules[0].distribution) if draw and len(rules) > 1 else pick
        best = [token for layer in layers for token in layer.distribution.top(self._top_k).tolist()]
        shown = dict.fromkeys([*best, pick, plain, *self._watched])
        joint = {at: before.distribution for at, (before, layer) in enumerate(pairwise(rules), 1) if layer.moves}
        for at, before in joint.items():
            shown.update(dict.fromkeys(_notable(before, rules[at])))
        while True:  # a rule's own stage can bring up a token that another rule moved
            ids = np.array(list(shown))
            apart = {at: RuleStages(before, rules[at], ids) for at, before in joint.items()}
            for stages in apart.values():
                shown.update(dict.fromkeys(stages.best(self._top_k)))
            if len(shown) == len(ids):
                break

        if step.seen is not None:  # show no number that the server has not reported
            ids = ids[~Stages(*rules).unknown[ids]]
        if draw and plain != pick:
            step = replace(step, changed_by=_turned(rules, apart, draw, pick), instead_of=self.token(plain))
        return replace(step, candidates=tuple(map(self.token, ids.tolist())), stages=tuple(_stages(layers, apart, ids)))


def _notable(before: Distribution, layer: Layer) -> list[int]:
    """Of the tokens that a kind of rule moved, each rule's likeliest, and then the likeliest of the rest."""
    assert layer.moves is not None
    ids = layer.moves.ids
    order = (-np.maximum(before.at(ids), layer.distribution.at(ids))).argsort(kind="stable")
    firsts: dict[int, int] = {}
    for rule, token in zip(layer.moves.rules[order].tolist(), ids[order].tolist(), strict=True):
        firsts.setdefault(rule, token)
        if len(firsts) == _MOVED:
            break
    return list(dict.fromkeys([*firsts.values(), *ids[order[:_MOVED]].tolist()]))[:_MOVED]


def _turned(rules: list[Layer], apart: dict[int, RuleStages], draw: Draw, pick: int) -> str:
    """The name of a stage after which the dice give `pick`, and before which they do not."""
    stages = [stage for at, layer in enumerate(rules) for stage in (apart[at].layers() if at in apart else [layer])]
    return stages[
        bisect_left(stages, True, 1, len(stages) - 1, key=lambda stage: draw(stage.distribution) == pick)
    ].name


def _stages(layers: list[Layer], apart: dict[int, RuleStages], ids: Ids) -> Iterator[Stage]:
    logits = np.array([layer.distribution.at(ids) for layer in layers])
    normalisers = [layer.distribution.normaliser for layer in layers]
    logprobs = logits - np.array([each if each > -np.inf else 0 for each in normalisers])[:, None]
    for at, (layer, *numbers) in enumerate(zip(layers, as_numbers(logits), as_numbers(logprobs), strict=True)):
        if at in apart:
            yield from apart[at].stages(ids)
            continue
        negative = as_numbers(layer.negative.logprobs(ids)[None])[0] if layer.negative else None
        removed = share_removed(normalisers[at - 1], normalisers[at]) if layer.removes_only else None
        yield Stage(layer.name, numbers[0], numbers[1], negative, removed=removed)
