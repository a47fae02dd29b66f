"""For servers, which report only their likeliest tokens: finds the others that could matter, and asks for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from backends import Backend, PartialRow, Query, Row, Tokens
from playground.engine.dice import Noise
from playground.engine.events import Work, ask
from playground.engine.segment import Segment
from playground.engine.trace import Step
from playground.errors import PresetError
from playground.steering.distribution import Distribution, Ids
from playground.steering.estimate import Estimate
from playground.steering.stages import Layer, Stages
from playground.steering.truncation import CUTS, GREEDY

_NAMED = 1024  # tokens in a group that is asked for by name; a larger one takes a longer list
_CONTENDERS = 128  # the likeliest winners, for when all that could win are too many
_ROUNDS = 8


def is_partial(rows: Sequence[Row]) -> bool:
    return any(isinstance(row, PartialRow) for row in rows)


def settle(
    model: Backend,
    sequences: Sequence[Tokens],
    rows: Sequence[Row],
    doubts: Callable[[Sequence[Row]], Iterable[Ids]],
    required: Tokens = (),
) -> Work[Sequence[Row]]:
    """The rows with the `required` tokens, and with each group of `doubts` that the server can give in few requests."""
    for _ in range(_ROUNDS):
        partial = [row for row in rows if isinstance(row, PartialRow)]
        if not partial:
            break
        unknown = np.any([np.isnan(row.logprobs) for row in partial], axis=0)
        groups = [group[unknown[group]] for group in doubts(rows)]
        wider = any(len(group) > _NAMED for group in groups) and any(row.top < _longest(model) for row in partial)
        needs = {token for token in required if unknown[token]}
        needs.update(token for group in groups if len(group) <= _NAMED and not wider for token in group.tolist())
        if not needs and not wider:
            break
        replies = yield from ask([Query(tokens, needs=tuple(sorted(needs)), wider=wider) for tokens in sequences])
        rows = [row for (row,) in replies]
    return rows


def in_rules(stages: Stages, segment: Segment, top_k: int) -> Iterator[Ids]:
    """Tokens that a rule names or compares, or that could be among a stage's best."""
    for layer in stages.layers:
        depth = max(top_k, 1, segment.biases.evidence_depth if layer is stages.layers[0] else 0)
        best = layer.distribution.top(depth)
        if len(best):
            yield _reaching(stages, layer.distribution, float(layer.distribution.logits[best[-1]]))
        if layer.moves is not None:
            yield layer.moves.ids[layer.moves.amounts > 0]
            yield layer.moves.ids
        if layer.negative is not None:  # guidance promotes a token that the other side finds unlikely
            yield stages.model.top(_NAMED // 2)[: _known_count(stages.model)]
            yield layer.negative.top(_NAMED // 2)[: _known_count(layer.negative)]


def in_draw(
    stages: Stages, steered: Distribution, sampling: Sequence[Layer], noise: Noise, temperature: float, count: int
) -> Iterator[Ids]:
    """Tokens that could survive the cuts, or be among the first `count` that the dice pick."""
    names = {layer.name.removeprefix("sampling.") for layer in sampling}
    final = sampling[-1].distribution if sampling else steered
    if "top_n_sigma" in names:
        yield steered.allowed()
    if temperature < GREEDY:
        best = steered.top(count)
        yield _reaching(stages, steered, float(steered.logits[best[-1]]))
        yield steered.top(_CONTENDERS) if stages.unknown[best].any() else best
        return
    if not names.isdisjoint(CUTS):
        yield _reaching(stages, steered, float(steered.logits[final.allowed()].min()))
    hopeful = Distribution(np.where(stages.unknown, final.logits + stages.slack / temperature, final.logits))
    for distribution, limit in ((hopeful, _NAMED + 1), (final, _CONTENDERS)):
        ranked = np.array(noise.ranked(distribution, limit + count))
        yield ranked[np.cumsum(~stages.unknown[ranked]) < count]


def check_support(model: Backend, segment: Segment) -> None:
    """Refuses, by name, what a server cannot give the numbers for."""
    if not hasattr(model, "longest_top"):
        return
    sampling, longest = segment.settings.sampling, _longest(model)
    lift = f"the server lists only {longest}. Start vLLM with --max-logprobs -1"
    if sampling.repetition_penalty != 1:
        raise PresetError(
            "sampling.repetition_penalty",
            "it scales raw logits, and a server gives only log-probabilities. "
            "Leave it at 1, and use presence_penalty or dry_multiplier.",
        )
    if longest >= len(model.vocabulary):
        return
    if sampling.top_n_sigma:
        raise PresetError("sampling.top_n_sigma", f"it needs every token's logit, and {lift}, or use min_p.")
    if (depth := segment.biases.evidence_depth) > longest:
        raise PresetError("biases", f"when.top_k needs the best {depth} tokens, and {lift}, or lower it.")


def approximations(steps: Sequence[Step], *, counted: bool) -> Iterator[str]:
    """A result's warning. Without counts, it is the same for all the runs of an experiment."""
    if seen := [step.seen for step in steps if step.seen is not None]:
        counts = (
            f" (on {len(seen)} of {len(steps)} steps, at least {int(min(seen) * 1e4) / 1e4:.2%} of the probability)"
        )
        yield (
            f"approximate: the server reported only its likeliest tokens{counts if counted else ''}. Entropy, KL and "
            "the probabilities after a rule rest on an estimate of the others. A larger top_logprobs narrows it."
        )


def _reaching(stages: Stages, distribution: Distribution, bar: float) -> Ids:
    return np.flatnonzero(stages.unknown & (distribution.logits >= bar - stages.slack))


def _known_count(distribution: Distribution) -> int:
    return len(distribution.logits) - int(distribution.unknown.sum() if isinstance(distribution, Estimate) else 0)


def _longest(model: Backend) -> int:
    return getattr(model, "longest_top", 0)
