"""Negative prompts: classifier-free guidance, kept on the model's own logit scale."""

from __future__ import annotations

import math

import numpy as np

from backends import Logits
from playground.steering.distribution import Distribution
from playground.steering.layers import Layer, Stages


def guide(stages: Stages, name: str, scale: float, negative: Distribution) -> None:
    """Adds (scale - 1) · (logp - logp_negative). A term that is not finite counts as 0."""
    model = stages.model
    with np.errstate(invalid="ignore", over="ignore"):
        term: Logits = model.logits - negative.logits
        term -= np.float32(model.normaliser - negative.normaliser)
        term *= np.float32(scale - 1)
    term[~np.isfinite(term)] = 0
    if term.any():
        stages.layers.append(Layer(name, Distribution(stages.current.logits + term), negative=negative))


def drop_promoted_junk(stages: Stages, name: str, share: float) -> None:
    """Drops the tokens that, without guidance, fall under `share` of the best allowed token."""
    guided = [layer.distribution for layer in stages.layers if layer.negative is not None]
    if share and guided and not stages.current.empty:
        ids = stages.current.allowed()
        unguided = stages.current.logits[ids] - (guided[-1].logits[ids] - stages.model.logits[ids])
        stages.keep(name, ids[unguided >= unguided.max() + math.log(share)])
