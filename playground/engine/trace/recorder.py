"""Turns a step's full-vocabulary layers into the few numbers that the trace keeps."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from backends import Vocabulary
from playground.runs.step import Numbers, OtherModel, Stage, Step, Token
from playground.steering.distribution import Distribution
from playground.steering.layers import Layer, StageKind
from playground.steering.logits import as_float32
from playground.steering.moves import RuleMoves

_MOVED = 8  # tokens shown because a rule moved them, for each kind of rule
_RULES = 64  # rules of one kind that get a stage each in one step

Draw = Callable[[Distribution], int]


class _Part(NamedTuple):
    """What becomes one stage of the trace: a layer, one of its rules, or the rest of them."""

    name: str
    kind: StageKind
    distribution: Distribution
    removes_only: bool
    negative: Distribution | None = None
    rule: RuleMoves | None = None
    moved: dict[int, float] | None = None  # that rule's tokens, with their new logits
    peak: float = math.inf  # the highest logit that one of them has, before or after
    folded: tuple[str, ...] | None = None
    survivors: int | None = None


class Recorder:
    """Chooses the candidates of each step, and gives their numbers after every stage."""

    def __init__(self, vocabulary: Vocabulary, top_k: int, watched: Sequence[int]) -> None:
        self.token = cache(lambda token: Token(token, vocabulary.label(token)))  # steps share their candidates
        self._top_k = top_k
        self._watched = watched

    def detail(
        self,
        step: Step,
        rules: list[Layer],
        sampling: list[Layer],
        draw: Draw | None,
        known: Callable[[list[int]], list[int]],
        other: Distribution | None = None,
    ) -> Step:
        """The step with its candidates and stages.

        `draw` tells what the step's dice would pick from a distribution, and `known` which tokens may be shown.
        The best of an `other` model are candidates too.
        """
        pick, top_k = step.token.id, self._top_k
        plain = draw(rules[0].distribution) if draw and len(rules) > 1 else pick
        best = [token for layer in rules + sampling for token in layer.distribution.leaders(top_k).ids[:top_k]]
        shown = dict.fromkeys(
            [*best, pick, plain, *self._watched, *(other.leaders(top_k).ids[:top_k] if other else ())]
        )
        for before, layer in pairwise(rules):
            shown.update(dict.fromkeys(_notable(before.distribution, layer)))
        ids: list[int] = []
        while len(ids) < len(shown):  # a rule's own stage can bring up a token that another rule moved
            ids = list(shown)
            parts = _tell_apart(rules, ids)
            shown.update(dict.fromkeys(self._best_of_rules(parts)))

        ids = known(ids)
        if draw and plain != pick:
            turned = bisect_left(parts, True, 1, len(parts) - 1, key=lambda part: draw(part.distribution) == pick)
            step = replace(step, changed_by=parts[turned].name, instead_of=self.token(plain))
        stages = _stages([*parts, *map(_sampled, sampling)], ids)
        return replace(step, candidates=tuple(map(self.token, ids)), stages=tuple(stages))

    def beside(self, step: Step, model: Distribution, other: Distribution, name: str) -> Step:
        """The step with another model's odds at the same place."""
        ids, top = [step.token.id, *(token.id for token in step.candidates)], other.leaders().ids[0]
        logprobs, same = _numbers(other.listed(ids), other.normaliser), top == model.leaders().ids[0]
        odds = OtherModel(name, logprobs[0], logprobs[1:], model.divergence_from(other), self.token(top), same)
        return replace(step, other_model=odds)

    def _best_of_rules(self, parts: list[_Part]) -> Iterator[int]:
        """Most rules move no token into or out of the best, and need no new ranking."""
        bar = -math.inf
        for part in parts if self._top_k else ():
            if part.peak >= bar:
                ids, logits, _ = part.distribution.leaders(self._top_k)
                bar = logits[self._top_k - 1] if len(ids) >= self._top_k else -math.inf
                yield from ids[: self._top_k]


def _notable(before: Distribution, layer: Layer) -> list[int]:
    """Of the tokens that a kind of rule moved, each rule's likeliest, and then the likeliest of the rest."""
    if layer.moves is None:
        return []
    ids = layer.moves.ids
    order = (-np.maximum(before.at(ids), layer.distribution.at(ids))).argsort(kind="stable")
    tokens, firsts = ids[order].tolist(), dict[int, int]()
    for rule, token in zip(layer.moves.rules[order].tolist(), tokens, strict=True):
        firsts.setdefault(rule, token)
        if len(firsts) == _MOVED:
            break
    return list(dict.fromkeys([*firsts.values(), *tokens[:_MOVED]]))[:_MOVED]


def _whole(layer: Layer) -> _Part:
    return _Part(layer.name, layer.kind, layer.distribution, layer.removes_only, layer.negative)


def _sampled(layer: Layer) -> _Part:
    survivors = layer.distribution.count if layer.removes_only else None
    return _Part(layer.name, layer.kind, layer.distribution, layer.removes_only, survivors=survivors)


def _tell_apart(layers: list[Layer], shown: list[int]) -> list[_Part]:
    """A part for each rule that moved a shown token. The other rules of its kind stay folded into one."""
    parts: list[_Part] = []
    for layer in layers:
        if (moves := layer.moves) is None:
            parts.append(_whole(layer))
            continue
        own = moves.of_rules_moving(shown, _RULES)
        for rule in own:
            before = parts[-1].distribution
            old = before.listed(rule.ids)
            new = as_float32(map(float.__add__, old, rule.amounts))
            moved, removes = dict(zip(rule.ids, new, strict=True)), max(rule.amounts) == -math.inf
            name, after = moves.names[rule.place], before.patched(moved)
            parts.append(_Part(name, layer.kind, after, removes, rule=rule, moved=moved, peak=max(old + new)))
        if others := moves.rule_set - {rule.place for rule in own}:
            folded = tuple([moves.names[index] for index in sorted(others)]) if len(others) <= _RULES else ()
            parts.append(_whole(layer)._replace(removes_only=others.isdisjoint(moves.finite_rules), folded=folded))
        else:
            parts[-1] = parts[-1]._replace(distribution=layer.distribution)
    return parts


def _stages(parts: list[_Part], ids: list[int]) -> Iterator[Stage]:
    before, logits = math.nan, list[float]()
    for name, kind, distribution, removes_only, negative, rule, moved, _, folded, survivors in parts:
        logits = list(map(moved.get, ids, logits)) if moved else distribution.listed(ids)
        normaliser = distribution.normaliser
        yield Stage(
            name,
            kind,
            _numbers(logits, 0.0) if -math.inf in logits else tuple(logits),
            _numbers(logits, normaliser),
            _numbers(negative.listed(ids), negative.normaliser) if negative else None,
            tuple(map(rule.weights.get, ids, repeat(0.0))) if rule and rule.weights else None,
            rule.evidence if rule else None,
            max(0.0, -math.expm1(normaliser - before)) if removes_only else None,
            folded,
            survivors,
        )
        before = normaliser


def _numbers(logits: list[float], less: float) -> Numbers:
    ruled_out = -math.inf
    return tuple([logit - less if logit > ruled_out else None for logit in logits])
