"""For servers, which report only their likeliest tokens: finds the others that could matter, and asks for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from backends import Backend, PartialRow, Query, Row, Tokens
from backends.protocol import ListsTop
from playground.engine.compiling.segment import Segment
from playground.engine.events import Work, ask
from playground.engine.trace import Step, seen_percent
from playground.errors import PresetError
from playground.steering.distribution import Distribution, Ids
from playground.steering.estimate import Estimate
from playground.steering.layers import Stages

NAMED = 1024  # tokens in a group that is asked for by name; a larger one takes a longer list
_ROUNDS = 8
UNSEEN = "unseen"  # the stage that rules out what a server would not report


def is_partial(rows: Sequence[Row]) -> bool:
    return any(isinstance(row, PartialRow) for row in rows)


def can_widen(model: Backend, row: PartialRow) -> bool:
    return isinstance(model, ListsTop) and row.top < model.longest_top


def settle(
    model: Backend,
    sequences: Sequence[Tokens],
    rows: Sequence[Row],
    doubts: Callable[[Sequence[Row]], Iterable[Ids]],
    required: Tokens = (),
) -> Work[Sequence[Row]]:
    """The rows with the `required` tokens, and with each group of `doubts`, which is asked again after every answer.

    Doubts may remain: a large group if the server lists no more, and any group after a few rounds.
    """
    for _ in range(_ROUNDS):
        partial = [row for row in rows if isinstance(row, PartialRow)]
        if not partial:
            break
        unknown = np.any([np.isnan(row.logprobs) for row in partial], axis=0)
        groups = [group[unknown[group]] for group in doubts(rows)]
        wider = any(len(group) > NAMED for group in groups) and any(can_widen(model, row) for row in partial)
        needs = {token for token in required if unknown[token]}
        needs.update(token for group in groups if len(group) <= NAMED and not wider for token in group.tolist())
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
            yield reaching(stages, layer.distribution, best)
        if layer.moves is not None:
            yield layer.moves.ids[layer.moves.amounts > 0]
            yield layer.moves.ids
        if layer.negative is not None:  # guidance promotes a token that the other side finds unlikely
            yield stages.model.top(NAMED // 2)[: _known_count(stages.model)]
            yield layer.negative.top(NAMED // 2)[: _known_count(layer.negative)]


def check_support(model: Backend, segment: Segment, top_k: int) -> None:
    """Refuses, by name, what a server cannot give the numbers for."""
    if not isinstance(model, ListsTop):
        return
    sampling, longest = segment.settings.sampling, model.longest_top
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
    if (depth := segment.biases.evidence_depth) > longest:
        raise PresetError("biases", f"when.top_k needs the best {depth} tokens, and {lift}, or lower it.")


def approximations(steps: Sequence[Step], *, counted: bool) -> Iterator[str]:
    """A result's warning. Without counts, it is the same for all the runs of an experiment."""
    if seen := [step.seen for step in steps if step.seen is not None]:
        counts = f" (on {len(seen)} of {len(steps)} steps, at least {seen_percent(min(seen))} of the probability)"
        yield (
            f"approximate: the server reported only its likeliest tokens{counts if counted else ''}. Entropy, KL and "
            "the probabilities after a rule rest on an estimate of the others. A larger top_logprobs narrows it."
        )
    if cut := sum(any(stage.name == UNSEEN for stage in step.stages) for step in steps):
        yield (
            f"{UNSEEN}: on {cut} steps the server would not list enough tokens, so the draw was among fewer than the "
            "preset allows. Start vLLM with --max-logprobs -1."
        )


def reaching(stages: Stages, distribution: Distribution, ids: Ids) -> Ids:
    """The unknown tokens that could be as good as the worst of `ids`."""
    return np.flatnonzero(stages.unknown & (distribution.logits >= distribution.at(ids).min() - stages.slack))


def _known_count(distribution: Distribution) -> int:
    return distribution.size - int(distribution.unknown.sum() if isinstance(distribution, Estimate) else 0)
