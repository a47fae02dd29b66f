"""Foresees a draw from a few of a row's best tokens, so that a GPU's next pass can begin before the step is taken.

A forecast decides nothing. The step is still taken in full during that pass, so a wrong one only wastes the pass.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from backends import Capabilities, Logits, Query
from playground.engine.decoders.dice import Noise
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.position import Position
from playground.engine.partial_rows import evidence_depth, lists_top
from playground.steering.bias import BiasState
from playground.steering.distribution import Distribution
from playground.steering.samplers import GREEDY

Forecast: TypeAlias = Callable[[Logits], Query | None]  # from one pass's row to the query after it

_SAMPLERS = {"temperature", "top_k", "top_p", "min_p"}
_GAP = 8  # under the best logit, at temperature 1. A token further down has under 0.04% of its odds
_MOST = 64  # tokens considered, without a top_k


class Forecaster:
    """Makes the forecasts of one segment."""

    def __init__(self, drawer: Drawer) -> None:
        self._drawer, self._sampling, self._pipeline = drawer, drawer.settings.sampling, drawer.segment.pipeline

    @cached_property
    def applies(self) -> bool:
        """The rules must add amounts that the logits have no say in, and the samplers must begin with a cut."""
        program, segment, settings = self._drawer.program, self._drawer.segment, self._drawer.settings
        is_cut = self._sampling.temperature < GREEDY or self._pipeline.first_cut
        if not is_cut or not _SAMPLERS.issuperset(self._pipeline.sampler_keys):
            return False
        reads_logits = segment.negatives or self._sampling.repetition_penalty != 1 or evidence_depth(settings)
        is_other = segment.constraint or segment.setup.rules or settings.plugins or program.other
        return not (reads_logits or is_other or lists_top(program.model) or Capabilities.of(program.model).recurrent)

    def at(self, position: Position, earlier: Distribution) -> Forecast | None:
        """For the row that is awaited at a position. The rules are tried on an `earlier` one, to see what they add."""
        drawer, tokens = self._drawer, position.context.tokens
        if drawer.is_last_step(position) or position.scan.matches(at_end=True):  # the next token may confirm a ban
            return None
        state = drawer.state(position, drawer.forced(position))
        if (added := self._pipeline.steer("drawn", earlier, state).current.added_to(earlier)) is None:
            return None
        leads: dict[int, float] = {}  # into a biased word, which takes a peek before the next pass
        if (outlook := state.of(BiasState).outlook) and outlook.is_open:
            leads = dict(zip(*(each.tolist() for each in outlook.rises()), strict=True))
        added |= {token: added.get(token, 0) + rise for token, rise in leads.items()}
        moved, amounts = np.array(list(added), dtype=np.int64), np.array(list(added.values()), dtype=np.float32)
        noise, end_ids = drawer.noise(position), drawer.program.vocabulary.end_ids
        gap, most = _GAP * max(1.0, self._sampling.temperature), self._sampling.top_k or _MOST

        def forecast(row: Logits) -> Query | None:
            close = row > row.item(row.argmax()) - gap
            close.put(moved, True)
            (ids,) = close.nonzero()
            logits = row.take(ids)
            logits[ids.searchsorted(moved)] += amounts
            best = logits.argsort()[: -most - 1 : -1]
            if not (values := logits.take(best).tolist()) or not math.isfinite(values[0]):
                return None
            token, survivors = self._draw(ids.take(best).tolist(), values, noise)
            goes_on = token not in end_ids and leads.keys().isdisjoint(survivors)
            return drawer.program.query((*tokens, token)) if goes_on else None

        return forecast

    def _draw(self, ids: list[int], logits: list[float], noise: Noise) -> tuple[int, list[int]]:
        """The pick, and the tokens that pass the cuts. The samplers' own stages would take three times as long."""
        sampling, peak, temperature = self._sampling, logits[0], 1.0
        if sampling.temperature < GREEDY:
            return ids[0], ids[:2]
        for key in self._pipeline.sampler_keys:
            if key == "temperature":
                temperature = sampling.temperature
            elif key == "top_p":
                totals = list(accumulate([math.exp((logit - peak) / temperature) for logit in logits]))
                del logits[bisect_left(totals, sampling.top_p * totals[-1]) + 1 :]
            elif key == "min_p":
                bar = peak + temperature * math.log(sampling.min_p)
                logits = [logit for logit in logits if logit >= bar]
        del ids[len(logits) :]
        return noise.best(ids, [logit / temperature for logit in logits])[1], ids
