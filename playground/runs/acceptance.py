"""How much of the probability the masks refused, at a step and over a run."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from playground.runs.step import Step
from playground.steering.layers import Layers

_NOT_FORCING = ("repair", "guidance")  # they only repair or tidy the model's odds


def refused_by_masks(layers: Layers) -> float | None:
    """Σ -log(1 - removed) over a step's masks, without what rewinds set aside. None if no mask acted."""
    total = None
    for before, layer in pairwise(layers.layers):
        if layer.after_rewinds or layer.kind in _NOT_FORCING:
            continue
        after = layer.distribution if layer.removes_only else None
        if layer.moves and (ruled_out := layer.moves.amounts == -np.inf).any():
            after = before.distribution.changed(np.unique(layer.moves.ids[ruled_out]), -np.inf)
        if after:
            total = (total or 0.0) + max(0.0, before.distribution.normaliser - after.normaliser)
    return total


def refused_at(step: Step, *, bans_are_masks: bool) -> float:
    """A step's `refused`. The first runs of this format lack that, and it is then read from their stages."""
    if step.refused is not None or step.set_aside:
        return step.refused or 0.0
    masks = ("constraint", "ignore_eos", "bias", *(["ban"] if bans_are_masks else []))
    removed = (each.removed for each in step.stages if each.kind in masks)
    return sum(-math.log1p(-min(share, 1 - 1e-16)) for share in removed if share)
