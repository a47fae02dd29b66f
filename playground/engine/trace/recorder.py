"""Turns a step's full-vocabulary layers into the few numbers that the trace keeps."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise, repeat
from typing import NamedTuple

import numpy as np

from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.partial_rows import in_sight, reported, seen
from playground.engine.weighing import Weighing
from playground.runs.step import Numbers, OtherModel, Stage, Step, Token
from playground.steering.distribution import Distribution
from playground.steering.layers import Layer, Layers, StageKind
from playground.steering.logits import as_float32
from playground.steering.moves import RuleMoves

_MOVED = 8  # tokens shown because a rule moved them, for each kind of rule
_RULES = 64  # rules of one kind that get a stage each in one step
_REFUSED = 10  # of the best tokens, among which the one that a grammar refused is looked for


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

    def __init__(self, program: Program, segment: Segment, *, traced: bool) -> None:
        vocabulary = program.vocabulary
        self.token = cache(lambda token: Token(token, vocabulary.label(token)))  # steps share their candidates
        self._program, self._segment, self._traced, self._top_k = program, segment, traced, program.preset.trace_top_k

    def bare(self, weighing: Weighing, token: int, label: str | None = None) -> Step:
        """The step without its numbers, which the next step does not need."""
        dropped = self._program.dropped(weighing.state.context.tokens)
        return Step(self.token(token), weighing.source, self._segment.entry, label, 0.0, 0.0, 0.0, dropped=dropped)

    def with_numbers(
        self, step: Step, weighing: Weighing, sampled: Sequence[Layer] = (), *, by_dice: bool = False
    ) -> Step:
        """Completes a `bare` step. If it was picked `by_dice`, that also names the stage that turned the pick."""
        layers, model = weighing.layers, weighing.layers.model
        step = replace(
            step,
            logprob=model.logprob(step.token.id),
            kl=layers.current.divergence_from(model),
            entropy=model.entropy,
            seen=seen(layers),
            refused=layers.refused(),
        )
        if self._segment.schema_place or self._segment.tools:
            step = self._with_pressure(step, layers)
        if self._traced and weighing.source != "fed":
            step = self._with_stages(step, weighing, list(sampled), by_dice=by_dice)
        if self._program.other and weighing.other:
            step = self._beside(step, model, weighing.other, self._program.other.name)
        return step

    def _with_pressure(self, step: Step, layers: Layers) -> Step:
        for (_, before), (name, after) in pairwise((layer.name, layer.distribution) for layer in layers.layers):
            if name == self._segment.constraint:
                best = reported(layers, list(before.leaders(_REFUSED).ids[:_REFUSED]))
                refused = (token for token, logit in zip(best, after.listed(best), strict=True) if logit == -math.inf)
                wanted = next(map(self.token, refused), None)
                return replace(step, pressure=max(0.0, before.normaliser - after.normaliser), wanted=wanted)
        return step

    def _with_stages(self, step: Step, weighing: Weighing, sampling: list[Layer], *, by_dice: bool) -> Step:
        """The best of another model are candidates too. A token that a server has not reported is not."""
        pick, top_k, rules, other = step.token.id, self._top_k, weighing.layers.layers, weighing.other
        draw = partial(_redraw, weighing)
        given = [layer for layer in sampling if layer.name in weighing.pipeline.given_samplers]
        plain = draw(rules[0].distribution) if by_dice and (len(rules) > 1 or given) else pick
        best = [token for layer in rules + sampling for token in layer.distribution.leaders(top_k).ids[:top_k]]
        shown = dict.fromkeys(
            [*best, pick, plain, *self._program.watched, *(other.leaders(top_k).ids[:top_k] if other else ())]
        )
        for before, layer in pairwise(rules):
            shown.update(dict.fromkeys(_notable(before.distribution, layer)))
        ids: list[int] = []
        while len(ids) < len(shown):  # a rule's own stage can bring up a token that another rule moved
            ids = list(shown)
            parts = _tell_apart(rules, ids)
            shown.update(dict.fromkeys(self._best_of_rules(parts)))

        ids = reported(weighing.layers, ids)
        if plain != pick:
            step = replace(step, changed_by=_turned_by(weighing, parts, given, pick), instead_of=self.token(plain))
        parts += [_whole(layer, layer.distribution.count if layer.removes_only else None) for layer in sampling]
        return replace(step, candidates=tuple(map(self.token, ids)), stages=tuple(_stages(parts, ids)))

    def _beside(self, step: Step, model: Distribution, other: Distribution, name: str) -> Step:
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


def _redraw(weighing: Weighing, earlier: Distribution) -> int:
    """What the same dice would pick from an earlier stage."""
    assert weighing.noise is not None
    earlier = in_sight(weighing, earlier)
    if weighing.source == "drawn" and not weighing.pipeline.given_samplers:
        return weighing.draw(earlier)
    return weighing.noise.draw(weighing.pipeline.sample_as_unguided(earlier, weighing.state).current)


def _turned_by(weighing: Weighing, rules: list[_Part], given_samplers: list[Layer], pick: int) -> str:
    """The stage from which on the same dice give `pick`."""
    assert weighing.noise is not None
    if given_samplers and _redraw(weighing, rules[-1].distribution) != pick:
        turning = (layer for layer in given_samplers if weighing.noise.draw(layer.distribution) == pick)
        return next(turning, given_samplers[-1]).name
    at = bisect_left(rules, True, 1, len(rules) - 1, key=lambda part: _redraw(weighing, part.distribution) == pick)
    return rules[at].name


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


def _whole(layer: Layer, survivors: int | None = None) -> _Part:
    return _Part(layer.name, layer.kind, layer.distribution, layer.removes_only, layer.negative, survivors=survivors)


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
