"""Finds the unreported tokens that could change a step, and asks the server for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from backends import Backend, Capabilities, PartialRow, Query, Row, Tokens, checked
from playground.engine.events import Work, ask
from playground.engine.partial_rows.draw import NAMED, UNSEEN, Demands, PartialDraw, evidence_depth
from playground.engine.partial_rows.estimate import Estimate, Unreported
from playground.errors import PlaygroundError
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers

_ROUNDS = 8


def settle_step(
    model: Backend,
    queries: Sequence[Query],
    rows: Sequence[Row],
    steer: Callable[[Sequence[Row]], Layers],
    demands: Demands,
) -> Work[Layers]:
    """A step's layers, once the server has reported what it will. A token that is still in doubt cannot be drawn."""

    def doubts(rows: Sequence[Row]) -> Iterator[Ids]:
        layers = steer(rows)
        yield np.array(demands.watched, dtype=np.int64)
        yield from _in_rules(layers, demands)
        for steered in dict.fromkeys([layers.current, layers.model]):  # the trace also names the unsteered pick
            if demands.noise and not steered.empty:
                yield from PartialDraw(layers, demands).doubts(steered)

    layers = steer((yield from settle(model, queries, rows, demands.required, doubts)))
    draws = demands.noise and not layers.current.empty
    if draws and (ids := PartialDraw(layers, demands).eligible(layers.current)) is not None:
        layers.kind = UNSEEN
        layers.keep(UNSEEN, ids)
    return layers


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
        unknown = np.any([np.isnan(row.logprobs) for row in partial], axis=0)
        groups = [group[unknown[group]] for group in doubts(rows)]
        wider = any(len(group) > NAMED for group in groups) and any(_can_widen(model, row) for row in partial)
        needs = {token for token in required if unknown[token]}
        needs.update(token for group in groups if len(group) <= NAMED and not wider for token in group.tolist())
        if not needs and not wider:
            break
        replies = yield from ask([replace(query, needs=tuple(sorted(needs)), wider=wider) for query in queries])
        rows = [row for (row,) in replies]
    return rows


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


def _in_rules(layers: Layers, demands: Demands) -> Iterator[Ids]:
    """Tokens that a rule names or compares, or that could be among a stage's best."""
    unreported = Unreported(layers)
    for layer in layers.layers:
        depth = max(demands.top_k, 1, evidence_depth(demands.settings) if layer is layers.layers[0] else 0)
        best = layer.distribution.top(depth)
        if len(best):
            yield unreported.reaching(layer.distribution, best)
        if layer.moves is not None:
            yield layer.moves.ids[layer.moves.amounts > 0]
            yield layer.moves.ids
        if layer.negative is not None:  # guidance promotes a token that the other side finds unlikely
            yield layers.model.top(NAMED // 2)[: _known_count(layers.model)]
            yield layer.negative.top(NAMED // 2)[: _known_count(layer.negative)]


def _can_widen(model: Backend, row: PartialRow) -> bool:
    return row.top < (Capabilities.of(model).longest_top or 0)


def _known_count(distribution: Distribution) -> int:
    return distribution.size - int(distribution.unknown.sum() if isinstance(distribution, Estimate) else 0)
