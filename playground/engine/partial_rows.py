"""Inference servers report only their likeliest tokens. This estimates the others, and asks for those that matter.

The rest of the engine sees ordinary distributions. On a whole row, these functions change nothing.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import neg
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backends import Backend, Capabilities, PartialRow, Query, Row, Tokens, Vocabulary, checked
from playground.engine.events import Work, ask
from playground.engine.weighing import Weighing
from playground.errors import PlaygroundError, PresetError
from playground.preset.sampling import Sampling
from playground.preset.schema import Steering
from playground.runs.step import Step, seen_percent, stage_lists
from playground.steering.distribution import Distribution, Ids, Levelled
from playground.steering.layers import Layers, StageKind
from playground.steering.logits import ROUNDING, as_float32, dot
from playground.steering.pipeline import Pipeline
from playground.steering.samplers import GREEDY
from playground.steering.stage import Setup

_LEAST_UNSEEN = 1e-9  # a server's rounding can make the reported tokens add up to more than 1
_ROUNDS = 8
_SHORTEST = 32  # tokens in a list; fewer would save little, and leave more to the estimate
_SPARE = 16  # more, for the best ones that a rule moves down
_NARROW_MIN_P = 0.02  # as a rule it keeps fewer tokens than a short list has
_POWERS = [step / 200 + 0.0025 for step in range(-2000, 200)]  # 1 would be even shares; none is 0
_WALKED = 128  # the largest top_k for which a list is lengthened a token at a time, at a request each
_CONTENDERS = 128  # the likeliest winners, for when all that could win are too many to ask for
NAMED = 1024  # tokens in a group that is asked for by name; a larger one takes a longer list
UNSEEN: StageKind = "unseen"  # the stage that rules out what a server would not report


class Estimate(Levelled):
    """Reported tokens have their real log-probabilities. The others share what is left evenly."""

    def __init__(self, row: PartialRow) -> None:
        self.row, values = row, row.logprobs[row.ids]
        self.seen = min(1 - _LEAST_UNSEEN, float(np.exp(values, dtype=np.float64).sum()))
        self._unknown = len(row.logprobs) - len(values)
        share = min(row.ceiling, math.log((1 - self.seen) / self._unknown))
        self.slack = row.ceiling - share  # how much higher an unknown token's logit could really be
        order = (-values).argsort(kind="stable")
        super().__init__(len(row.logprobs), row.ids[order], values[order], as_float32([share])[0])
        self.normaliser = 0.0

    @cached_property
    def entropy(self) -> float:
        """Even shares would overstate it, so here the others fall from the ceiling as a power of their rank."""
        known = -dot(np.exp(self._values), self._values)
        span, unseen = math.log1p(self._unknown / self.row.top), 1 - self.seen

        def mass(power: float) -> float:  # ∫ (rank / top) ** (power - 1), times the ceiling's probability
            return math.exp(self.row.ceiling) * self.row.top * math.expm1(power * span) / power

        power = _POWERS[bisect_left(_POWERS, unseen, hi=len(_POWERS) - 1, key=mass)]
        mean_log_rank = -span / math.expm1(-power * span) - 1 / power
        return max(0.0, known + unseen * ((1 - power) * mean_log_rank - self.row.ceiling))


class Unreported:
    """The tokens whose logits, in one step's layers, rest on an estimate."""

    def __init__(self, layers: Layers) -> None:
        self._estimates, self._size = _estimates(layers), layers.model.size
        self.slack = max((estimate.slack for estimate in self._estimates), default=0.0)  # guidance aside

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        unknown = [np.isnan(estimate.row.logprobs) for estimate in self._estimates]
        return reduce(np.logical_or, unknown, np.zeros(self._size, dtype=bool))

    def reaching(self, distribution: Distribution, ids: Ids, below_the_best: float = 0.0) -> Ids:
        """Those that could be as good as the worst of `ids`, or come within a gap of the best of them."""
        own = distribution.at(ids)
        bar = min(own.min(), own.max() - below_the_best) - self.slack - ROUNDING
        best, logits, floor = distribution.leaders()
        if floor >= bar:
            return np.flatnonzero(self.mask & (distribution.logits >= bar))
        close = set(best[: bisect_right(logits, -float(bar), key=neg)])
        return np.array(sorted({token for each in self._estimates for token in close - each.own.keys()}), np.int64)


def is_partial(rows: Sequence[Row]) -> bool:
    """Whether a server has left any token out."""
    return any(isinstance(row, PartialRow) for row in rows)


def seen(layers: Layers) -> float | None:
    """The least probability that the reported tokens hold in any of a step's rows. None if all are known."""
    return min((estimate.seen for estimate in _estimates(layers)), default=None)


def reported(layers: Layers, ids: list[int]) -> list[int]:
    """Those of the tokens whose numbers are real."""
    for estimate in _estimates(layers):
        ids = [token for token in ids if token in estimate.own]
    return ids


def read_row(row: Row, vocabulary: Vocabulary) -> Distribution:
    """With padding ruled out. Raises for logits that are not numbers."""
    if isinstance(row, PartialRow):
        return Estimate(row)
    if padding := vocabulary.padding_ids:
        row = row.copy()
        row[padding] = -np.inf
    if not row.max() < math.inf:
        raise PlaygroundError("model: its logits are not numbers, which half precision can cause. Use float32.")
    return Distribution(row)


def _estimates(layers: Layers) -> list[Estimate]:
    rows = (layers.model, *(layer.negative for layer in layers.layers))
    return [row for row in rows if isinstance(row, Estimate)]


def lists_top(model: Backend) -> bool:
    """Whether it may leave unlikely tokens out of a row."""
    return Capabilities.of(model).longest_top is not None


def short_list(setup: Setup, pipeline: Pipeline, top_k: int) -> int | None:
    """How many of the best tokens nearly always settle a step. None if the draw or a rule may reach any token."""
    settings, sampling = setup.settings, setup.settings.sampling
    is_cut = sampling.temperature < GREEDY or sampling.top_k or sampling.min_p >= _NARROW_MIN_P
    if (
        not is_cut
        or pipeline.samples_from_all
        or setup.constraint
        or setup.negatives
        or setup.rules
        or settings.plugins
    ):
        return None
    return max(_SHORTEST, top_k, sampling.top_k * bool(sampling.temperature), evidence_depth(settings)) + _SPARE


def check_support(model: Backend, settings: Steering, top_k: int) -> None:
    """Refuses, by name, what a server cannot give the numbers for."""
    sampling, longest = settings.sampling, Capabilities.of(model).longest_top
    if longest is None:
        return
    lift = f"the server lists only {longest}. Start vLLM with --max-logprobs -1"
    if sampling.repetition_penalty != 1:
        raise PresetError(
            "sampling.repetition_penalty",
            "it scales raw logits, and a server gives only log-probabilities. "
            "Leave it at 1, and use presence_penalty or dry_multiplier.",
        )
    if longest >= len(model.vocabulary):
        return
    if top_k > longest:
        raise PresetError("trace_top_k", f"it asks for the best {top_k} tokens, and {lift}, or lower it.")
    if sampling.top_n_sigma:
        raise PresetError("sampling.top_n_sigma", f"it needs every token's logit, and {lift}, or use min_p.")
    if (depth := evidence_depth(settings)) > longest:
        raise PresetError("biases", f"when.top_k needs the best {depth} tokens, and {lift}, or lower it.")


def approximations(steps: Sequence[Step], *, counted: bool) -> Iterator[str]:
    """A result's warning. Without counts, it is the same for all the runs of an experiment."""
    if seen := [step.seen for step in steps if step.seen is not None]:
        counts = f" (on {len(seen)} of {len(steps)} steps, at least {seen_percent(min(seen))} of the probability)"
        yield (
            f"approximate: the server reported only its likeliest tokens{counts if counted else ''}. Entropy, KL and "
            "the probabilities after a rule rest on an estimate of the others. A larger top_logprobs narrows it."
        )
    if cut := sum(count for stages, count in stage_lists(steps) if any(stage.kind == UNSEEN for stage in stages)):
        yield (
            f"{UNSEEN}: on {cut} steps the server would not list enough tokens, so the samplers had only those that "
            "it listed. Start vLLM with --max-logprobs -1."
        )


class Demands(NamedTuple):
    """What a step needs real numbers for, beside the tokens that its rules name."""

    required: Tokens
    watched: Sequence[int]
    traced: bool
    top_k: int  # of the trace
    picks: int  # how many of the best noisy tokens will be taken


def settle_step(
    model: Backend,
    queries: Sequence[Query],
    rows: Sequence[Row],
    steer: Callable[[Sequence[Row]], Weighing],
    demands: Demands,
) -> Work[Weighing]:
    """A step's weighing, once the server has reported what it will. A token that is still in doubt cannot be drawn."""

    weighed: list[tuple[Sequence[Row], Weighing]] = []

    def doubts(rows: Sequence[Row]) -> Iterator[Ids]:
        layers = (weighing := steer(rows)).layers
        weighed[:] = [(rows, weighing)]
        yield np.array(demands.watched, dtype=np.int64)
        yield from _in_rules(layers, demands.top_k, evidence_depth(weighing.settings))
        # The trace also names the unsteered pick.
        for steered in dict.fromkeys([layers.current, layers.model] if demands.traced else [layers.current]):
            if weighing.noise and not steered.empty:
                yield from PartialDraw(weighing, demands.picks).doubts(steered)

    rows = yield from settle(model, queries, rows, demands.required, doubts)
    weighing = next((each for known, each in weighed if known is rows), None) or steer(rows)
    is_stuck = isinstance(own := rows[0], PartialRow) and not _can_widen(model, own)
    if is_stuck and weighing.source == "drawn":
        weighing = yield from _past_the_limit(model, queries, rows, steer, weighing, demands.picks)
    layers = weighing.layers
    draws = weighing.noise and not layers.current.empty
    if draws and (ids := PartialDraw(weighing, demands.picks, is_stuck=is_stuck).eligible(layers.current)) is not None:
        layers.kind = UNSEEN
        layers.keep(UNSEEN, ids)
    return weighing


def _past_the_limit(
    model: Backend,
    queries: Sequence[Query],
    rows: Sequence[Row],
    steer: Callable[[Sequence[Row]], Weighing],
    weighing: Weighing,
    picks: int,
) -> Work[Weighing]:
    """A server that lists no more still reports tokens by name, and the best of some. That can settle a draw."""
    sampling = weighing.settings.sampling
    is_greedy = sampling.temperature < GREEDY
    names, bests = _ROUNDS, picks if is_greedy else sampling.top_k * (sampling.top_k <= _WALKED)  # requests left
    while isinstance(own := rows[0], PartialRow) and not (steered := weighing.layers.current).empty:
        draw = PartialDraw(weighing, picks)
        if is_greedy:
            among = draw.unreported.reaching(steered, steered.top(picks))
        elif draw.samples_from_all or draw.is_settled(steered) or (draw.by_rank and not bests):
            break
        else:
            rivals, turns_on_a_rank = draw.challenge(steered)
            if len(rivals) and names:
                names, rows = names - 1, (yield from settle(model, queries, rows, tuple(rivals[:_CONTENDERS].tolist())))
                weighing = steer(rows)
                continue
            # The best of all the unreported tokens makes the list one longer.
            among = np.flatnonzero(np.isnan(own.logprobs)) if len(rivals) or turns_on_a_rank else rivals
        if not bests or not len(among):
            break
        ((own,),) = yield from ask([replace(queries[0], among=tuple(among.tolist()))])
        found = own.ids.tolist() if isinstance(own, PartialRow) else []  # a negative prompt needs its numbers too
        bests, rows = bests - 1, (yield from settle(model, queries, [own, *rows[1:]], tuple(found)))
        weighing = steer(rows)
    return weighing


def settle(
    model: Backend,
    queries: Sequence[Query],
    rows: Sequence[Row],
    required: Tokens,
    doubts: Callable[[Sequence[Row]], Iterable[Ids]] = lambda rows: (),
) -> Work[Sequence[Row]]:
    """The rows with the `required` tokens, and with each group of `doubts`, which is asked again after every answer.

    Doubts may remain: a large group if the server lists no more, and any group after a few rounds.
    """
    for _ in range(_ROUNDS):
        partial = [row for row in rows if isinstance(row, PartialRow)]
        if not partial:
            break
        groups = [_lacking(partial, group) for group in doubts(rows) if len(group)]
        wider = any(len(group) > NAMED for group in groups) and any(_can_widen(model, row) for row in partial)
        needs = {token for token in required if any(math.isnan(row.logprobs[token]) for row in partial)}
        needs.update(token for group in groups if len(group) <= NAMED and not wider for token in group.tolist())
        if not needs and not wider:
            break
        replies = yield from ask([replace(query, needs=tuple(sorted(needs)), wider=wider) for query in queries])
        rows = [row for (row,) in replies]
    return rows


def _lacking(rows: Sequence[PartialRow], ids: Ids) -> Ids:
    return np.compress(np.any([np.isnan(row.logprobs[ids]) for row in rows], axis=0), ids)


def row_with_top(model: Backend, tokens: Tokens, top_k: int, known: Row | None = None) -> Row:
    """The row after `tokens`, with real numbers for at least the `top_k` best: the one `known`, if it has them.

    For use outside a run.
    """
    if known is not None and not (isinstance(known, PartialRow) and known.top < top_k):
        return known
    (row,) = checked.logits(model, [Query(tokens)])[0].logits
    listed = -1
    while isinstance(row, PartialRow) and row.top < top_k:
        if row.top <= listed or not _can_widen(model, row):
            raise PlaygroundError(f"top_k: the server lists only {row.top} tokens. Lower it.")
        listed = row.top
        (row,) = checked.logits(model, [Query(tokens, wider=True)])[0].logits
    return row


def _in_rules(layers: Layers, top_k: int, evidence: int) -> Iterator[Ids]:
    """Tokens that a rule names or compares, or that could be among a stage's best."""
    unreported = Unreported(layers)
    for layer in layers.layers:
        best = layer.distribution.top(max(top_k, 1, evidence if layer is layers.layers[0] else 0))
        if len(best):
            yield unreported.reaching(layer.distribution, best)
        if layer.moves is not None and layer.kind != "ban":  # a ban matters only to the tokens that could win
            yield layer.moves.ids[layer.moves.amounts > 0]
            yield layer.moves.ids
        if layer.negative is not None:  # guidance promotes a token that the other side finds unlikely
            yield layers.model.top(NAMED // 2)[: _known_count(layers.model)]
            yield layer.negative.top(NAMED // 2)[: _known_count(layer.negative)]


def _can_widen(model: Backend, row: PartialRow) -> bool:
    return row.top < (Capabilities.of(model).longest_top or 0)


def _known_count(distribution: Distribution) -> int:
    return len(distribution.own) if isinstance(distribution, Estimate) else distribution.size


def evidence_depth(settings: Steering) -> int:
    """How many of the model's best tokens the conditional biases look at."""
    conditions = (rule.when for rule in settings.biases if rule.enabled and rule.when)
    return max((when.top_k for when in conditions if when.candidates or when.unless), default=0)


def in_sight(weighing: Weighing, earlier: Distribution) -> Distribution:
    """An earlier stage's distribution, less the tokens that could win its draw only on an estimate."""
    ids = PartialDraw(weighing, 1).eligible(earlier) if _estimates(weighing.layers) else None
    return earlier.keeping(ids) if ids is not None and len(ids) else earlier


class PartialDraw:
    """Tells which unreported tokens could change one draw, from which the `picks` best noisy tokens are taken."""

    def __init__(self, weighing: Weighing, picks: int, *, is_stuck: bool = False) -> None:
        assert weighing.noise is not None
        self.unreported, self.noise, self.picks = Unreported(weighing.layers), weighing.noise, picks
        self.sample, is_drawn = weighing.sample, weighing.source == "drawn"
        self.sampling = weighing.settings.sampling if is_drawn else Sampling()
        self.samples_from_all = is_drawn and weighing.pipeline.samples_from_all
        self.by_rank = bool(self.sampling.top_k or self.sampling.top_p < 1 or self.samples_from_all)
        self._is_stuck = is_stuck  # the server lists no more
        self._gap = weighing.pipeline.cut_gap if is_drawn else 0.0  # the worst token kept may be well above the bar
        self._first_cut = f"sampling.{weighing.pipeline.first_cut}"

    def doubts(self, steered: Distribution) -> Iterator[Ids]:
        """Groups of tokens whose real logits could change the picks."""
        if self.is_settled(steered):
            return
        if self.sampling.temperature < GREEDY:
            yield self.unreported.reaching(steered, steered.top(self.picks))
            return
        if self.samples_from_all or self._turns_on_the_tail(steered):
            yield steered.allowed()
        if len(beyond := self._near_the_cut(steered)):
            yield beyond  # which tokens take part comes before which of them wins
            return
        # At its highest possible logit, an unknown token may beat the known ones. Failing that, at its estimate.
        rivals, certain = self._rivals(self.sample(steered).current)
        yield rivals
        yield rivals[: min(certain, _CONTENDERS)]

    def eligible(self, steered: Distribution) -> Ids | None:
        """The tokens to draw from when the server would say no more. None if all may take part."""
        if self.is_settled(steered):
            return None
        sampling, unknown = self.sampling, self.unreported.mask
        known = np.flatnonzero(~unknown & (steered.logits > -np.inf))
        if sampling.temperature < GREEDY:
            return known if unknown[steered.top(self.picks)].any() else None
        if len(beyond := self._near_the_cut(steered)):
            return self._ranked(steered, beyond) if self.by_rank else known
        if self._is_stuck and sampling.top_k and sampling.top_p < 1:  # or top-p would count the unknown tokens' mass
            return self._ranked(steered, np.flatnonzero(unknown))
        return known if self._rivals(self.sample(steered).current)[1] else None

    def challenge(self, steered: Distribution) -> tuple[Ids, bool]:
        """What could beat the picks among the tokens that are sure to survive the cuts.

        These are some unknown tokens, and whether a known one would if its rank let it through.
        """
        sampling, unknown = self.sampling, self.unreported.mask
        known = np.flatnonzero(~unknown & (steered.logits > -np.inf))
        if not len(known):
            return self._rivals(steered.divided(sampling.temperature))[0], False
        others = np.flatnonzero(unknown)
        sure = self.sample(steered.keeping(self._ranked(steered, others) if self.by_rank else known)).current
        # Min-p goes by logits alone, before the temperature or after it.
        least = steered.at(known).max() + math.log(sampling.min_p or 1e-300) * max(1, sampling.temperature)
        rivals, _ = self._rivals(steered.divided(sampling.temperature), sure.allowed())
        uncut = steered.keeping(known[steered.at(known) >= least]).divided(sampling.temperature)
        turns = self.by_rank and self.noise.ranked(uncut, self.picks) != self.noise.ranked(sure, self.picks)
        return rivals[steered.at(rivals) + self.unreported.slack >= least], turns

    def _ranked(self, steered: Distribution, others: Ids) -> Ids:
        """The known tokens that none of these unknown ones can outrank. One that was asked for by name may be."""
        known = np.flatnonzero(~self.unreported.mask & (steered.logits > -np.inf))
        ranked = known[steered.at(known) >= steered.at(others).max() + self.unreported.slack - ROUNDING]
        return ranked if len(ranked) else known

    def _rivals(self, final: Distribution, known: Ids | None = None) -> tuple[Ids, int]:
        """The unknown tokens that could beat the known ones, likeliest first, and how many do so at their estimate."""
        unknown = self.unreported.mask
        scores = np.sort(self.noise.scores(final, np.flatnonzero(~unknown) if known is None else known))
        bar = scores[-self.picks] if len(scores) >= self.picks else -math.inf
        lift, highest = self.unreported.slack / self.sampling.temperature, final.logits[unknown].max(initial=-np.inf)
        if highest == -math.inf:
            return np.empty(0, dtype=np.int64), 0
        ids = self.noise.lucky(bar - lift - float(highest), final.size)
        scores = self.noise.scores(final, ids := ids[unknown[ids]])
        ids, scores = ids[scores + lift > bar], scores[scores + lift > bar]
        return ids[np.argsort(-scores)], int(np.count_nonzero(scores > bar))

    def is_settled(self, steered: Distribution) -> bool:
        """Whether the first cut goes by logits alone, and no unknown token could pass it. Most steps end here."""
        if self.sampling.temperature < GREEDY:
            return not len(self.unreported.reaching(steered, steered.top(self.picks)))
        cut = next((layer for layer in self.sample(steered).layers if layer.removes_only), None)
        if self.samples_from_all or cut is None or cut.name != self._first_cut:
            return False
        return not len(self.unreported.reaching(steered, cut.distribution.allowed(), self._gap))

    def _near_the_cut(self, steered: Distribution) -> Ids:
        """The unknown tokens that could survive the cuts."""
        sampled = self.sample(steered)
        cut = any(layer.removes_only and layer.name != "sampling.xtc_probability" for layer in sampled.layers)
        if not cut:
            return np.empty(0, dtype=np.int64)
        return self.unreported.reaching(steered, sampled.current.allowed(), 0.0 if self.by_rank else self._gap)

    def _turns_on_the_tail(self, steered: Distribution) -> bool:
        """Top-p and XTC go by probabilities, which after a temperature depend on how the unseen mass is shared out.

        The estimate spreads it evenly. The other extreme packs it into as few tokens as it can.
        """
        if self.sampling.top_p == 1 and not self.sampling.xtc_probability:
            return False
        ids, slack = np.flatnonzero(self.unreported.mask), self.unreported.slack
        packed = steered.logits.copy()
        packed[ids] = -np.inf
        few = ids[:: max(1, int(math.exp(min(slack, 20))))]
        packed[few] = steered.logits[few] + slack
        if not (packed > -np.inf).any():
            return True
        picks = [self.noise.ranked(self.sample(each).current, self.picks) for each in (steered, Distribution(packed))]
        return picks[0] != picks[1]
