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
from playground.engine.decoders.position import Position
from playground.engine.probing.probe import Probe
from playground.engine.probing.trial import Trial
from playground.errors import PresetError
from playground.explain.what_if import NoTokenLeftError, pick_under_bans, step_under
from playground.preset.limits import MAX_MAGNITUDE
from playground.preset.sampling import Sampling
from playground.progress import Reporting, SoFar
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


def winning_bias(probe: Probe, step: int, token_id: int | list[int], decimals: int) -> Reporting[WinningBias]:
    """The least bias from 0 up that makes each token the pick, rounded up to so many decimals."""
    tokens = token_id if isinstance(token_id, list) else [token_id]
    step = probe.check_step("step", step)
    if not all(isinstance(token, Integral) and int(token) >= 0 for token in tokens):
        raise PresetError("token_id", "it is not a token id. Give a candidate's id.")
    tokens = list(map(int, tokens))
    check_ids("token_id", tokens, probe.model.vocabulary)
    find, least = _finder(probe, step, 10**decimals)
    biases: list[float | None] = []
    approximate = probe.steps[step].seen is not None
    for token in tokens:
        if biases:
            yield SoFar(lambda: WinningBias(list(biases), least, approximate))
        biases.append(find(token))
    return WinningBias(biases if isinstance(token_id, list) else biases[0], least, approximate)


def _finder(probe: Probe, step: int, steps: int) -> tuple[Callable[[int], float | None], bool]:
    """What gives a token's bias, and whether no smaller one can win."""
    if probe.steps[step].source == "fed":
        return lambda token: 0.0 if token == probe.steps[step].token.id else None, True
    place = probe.reach(step, probe.length_from(step), traced=False)
    segment = place.stepper.segment
    sampling = segment.settings.sampling
    search = partial(_search, steps=steps, scans=bool(sampling.adaptive_target))
    least = _only_helps(sampling) and not (segment.setup.rules or segment.setup.named("plugins"))
    if not isinstance(place, DrawPlace):
        return lambda token: search(partial(_is_selected, probe, step, token)), least
    drawing = _Drawing(probe, step, place)

    def find(token: int) -> float | None:
        """Most tokens are settled by the draw alone. Only near its answer does the run have to go on."""
        if token == drawing.written:
            return 0.0
        bias = search(partial(drawing.wins, token))
        if not bias or not place.drawer.strategy:
            return bias
        if not (wins := drawing.stays(token, bias)):
            return None if wins is None else search(partial(drawing.stays, token))
        return search(partial(drawing.stays, token)) if drawing.stays(token, bias - 1 / steps) else bias

    return find, least and place.drawer.strategy != "lookahead"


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
    def __init__(self, probe: Probe, step: int, place: DrawPlace) -> None:
        self._probe, self._step, self._drawer, self._head = probe, step, place.drawer, place.head
        self._place, self._trial = place, Trial(place.drawer, None)
        unbiased = pick_under_bans(probe, step, place, traced=False) if place.drawer.strategy else None
        self.written = self._trial.adopt(place.head, unbiased) if unbiased else None
        self._recalled = place.drawer.exclusions[place.head.dice]
        self._token, self._bias = 0, 0.0
        stages = with_stage(PipelineStage("bias", lambda setup: self._add_bias))
        place.stepper.pipeline = Pipeline(place.stepper.segment.setup, stages)

    def _add_bias(self, layers: Layers, step: StepState) -> None:
        """As if the list ended in one more bias, which can vary without the list being compiled again."""
        if not step.of(BiasState).spared:
            ids = np.array([self._token])
            layers.set("biases", ids, layers.current.at(ids) + np.float32(self._bias))

    def _draw(self, token: int, bias: float) -> Position | None:
        self._token, self._bias = token, bias
        self._drawer.exclusions[self._head.dice] = deepcopy(self._recalled)  # each try finds its own bans
        return self._probe.do(self._trial.draw(self._head, [self.written], (token,)))

    def stays(self, token: int, bias: float) -> bool | None:
        """Whether the run has the token there in the end. None if a hard ban has taken it back."""
        if not bias:
            return token == self.written
        drawer, head, tip = self._drawer, self._head, self._draw(token, bias)
        if tip and drawer.floor(head) is head and drawer.floor(tip) is tip:  # nothing could take it back
            return tip.context.tokens[-1] == token
        step = pick_under_bans(_biased(self._probe, self._step, token, bias), self._step, self._place, traced=False)
        if step is None or step.token.id == token:
            return step is not None
        soft = {name for name, penalty in zip(drawer.bans.names, drawer.bans.penalties, strict=True) if penalty}
        return None if any(each.id == token and each.rule not in soft for each in step.set_aside) else False

    def wins(self, token: int, bias: float) -> bool | None:
        """Whether it wins the draw. None if it is ruled out."""
        drawer, head, tip = self._drawer, self._head, self._draw(token, bias)
        if tip and tip.context.tokens[-1] == token and (bias or not drawer.strategy):
            return True
        if bias:
            return False
        (weighing,) = self._probe.do(drawer.weigh([head], required=(token,)))
        remover = weighing.layers.removing(token)
        return False if remover is None or remover.kind in _GOES_BY_LOGITS else None


def _biased(probe: Probe, step: int, token: int, bias: float) -> Probe:
    biases = [*probe.settings_at(step).biases, {"ids": [token], "bias": bias}]
    return replace(probe, keys={**probe.keys, "biases": biases})


def _is_selected(probe: Probe, step: int, token: int, bias: float) -> bool:
    try:
        return step_under(_biased(probe, step, token, bias), step, traced=False).token.id == token
    except NoTokenLeftError:
        return False
