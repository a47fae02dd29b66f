"""The least bias that makes a token the pick, found by trying biases on the step's own logits and dice."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral

import numpy as np

from playground.engine.decoders.place import DrawPlace
from playground.engine.probing.probe import Probe
from playground.engine.probing.trial import TRIAL_LENGTH, Trial
from playground.engine.run import with_keys
from playground.errors import PresetError
from playground.explain.what_if import NoTokenLeftError, step_under
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.sampling import Sampling
from playground.steering.bias import BiasState
from playground.steering.bias.spelling import check_ids
from playground.steering.layers import Layers
from playground.steering.pipeline import Pipeline, PipelineStage, with_stage
from playground.steering.stage import StepState

_GOES_BY_LOGITS = ("python", "guidance", "unseen")  # a bias may get a token past these kinds of stage
_SCANNED = [quarter / 4 for quarter in range(1, 161)]  # where a win need not last as the bias grows


@dataclass(frozen=True)
class WinningBias:
    """The bias to win of a token at one step, or a list for several tokens. It is null where none can win."""

    bias: float | list[float | None] | None
    least: bool  # more bias can only help a token under these samplers, so no smaller one can win
    approximate: bool  # the server did not report every token


def _only_helps(sampling: Sampling) -> bool:
    reshapes = sampling.dynamic_temperature or sampling.smoothing_factor or sampling.adaptive_target
    turns = reshapes or sampling.xtc_probability or sampling.top_n_sigma or sampling.typical_p < 1
    return not (turns and sampling.temperature)


def winning_bias(probe: Probe, step: int, token_id: int | list[int], decimals: int) -> WinningBias:
    """The least bias from 0 up that makes each token the pick, rounded up to so many decimals."""
    tokens = token_id if isinstance(token_id, list) else [token_id]
    step = probe.check_step("step", step)
    if not all(isinstance(token, Integral) and int(token) >= 0 for token in tokens):
        raise PresetError("token_id", "it is not a token id. Give a candidate's id.")
    tokens = list(map(int, tokens))
    check_ids("token_id", tokens, probe.model.vocabulary)
    biases, least = _winning_biases(probe, step, tokens, decimals)
    return WinningBias(biases if isinstance(token_id, list) else biases[0], least, probe.steps[step].seen is not None)


def _winning_biases(probe: Probe, step: int, tokens: list[int], decimals: int) -> tuple[list[float | None], bool]:
    if probe.steps[step].source == "fed":
        return [0.0 if token == probe.steps[step].token.id else None for token in tokens], True
    place = probe.reach(step, TRIAL_LENGTH, traced=False)
    wins = _Drawing(probe, place).wins if isinstance(place, DrawPlace) else partial(_is_selected, probe, step)
    sampling = place.stepper.segment.settings.sampling
    biases = [_search(partial(wins, token), 10**decimals, scans=bool(sampling.adaptive_target)) for token in tokens]
    setup = place.stepper.segment.setup
    return biases, _only_helps(sampling) and not (setup.rules or setup.named("plugins"))


def _search(wins: Callable[[float], bool | None], steps: int, *, scans: bool) -> float | None:
    """`wins` gives None for a token that is ruled out. The answer is a whole number of 1 / `steps`."""
    if (already := wins(0.0)) is not False:
        return 0.0 if already else None
    doubling = [*(2.0**power for power in range(int(math.log2(MAX_MAGNITUDE)) + 1)), MAX_MAGNITUDE]
    low = 0
    for high in sorted({math.ceil(bias * steps) for bias in [*doubling, *(_SCANNED if scans else ())]}):
        if wins(high / steps):
            return bisect_left(range(high), True, low + 1, key=lambda count: bool(wins(count / steps))) / steps
        low = high
    return None


class _Drawing:
    def __init__(self, probe: Probe, place: DrawPlace) -> None:
        self._probe, self._drawer, self._head = probe, place.drawer, place.head
        self._trial = Trial(place.drawer, probe.result)
        self._written = self._trial.recall(place.head)
        self._recalled = place.drawer.exclusions[place.head.dice]
        self._token, self._bias = 0, 0.0
        stages = with_stage(PipelineStage("bias", lambda setup: self._add_bias))
        place.stepper.pipeline = Pipeline(place.stepper.segment.setup, stages)

    def _add_bias(self, layers: Layers, step: StepState) -> None:
        """As if the list ended in one more bias, which can vary without the list being compiled again."""
        if not step.of(BiasState).spared:
            ids = np.array([self._token])
            layers.set("biases", ids, layers.current.at(ids) + np.float32(self._bias))

    def wins(self, token: int, bias: float) -> bool | None:
        drawer, head = self._drawer, self._head
        self._token, self._bias = token, bias
        drawer.exclusions[head.dice] = deepcopy(self._recalled)  # each try finds its own bans
        tip = self._probe.do(self._trial.draw(head, [self._written], (token,)))
        if tip and tip.context.tokens[-1] == token:
            return True
        if bias:
            return False
        (weighing,) = self._probe.do(drawer.weigh([head], required=(token,)))
        remover = weighing.layers.removing(token)
        return False if remover is None or remover.kind in _GOES_BY_LOGITS else None


def _is_selected(probe: Probe, step: int, token: int, bias: float) -> bool:
    assert probe.result is not None
    preset = with_keys(probe.preset or probe.result.stretch_at(step).preset, dict(probe.keys))
    biased = replace(probe, keys={**probe.keys, "biases": [*preset.biases, {"ids": [token], "bias": bias}]})
    try:
        return step_under(biased, step).token.id == token
    except NoTokenLeftError:
        return False
