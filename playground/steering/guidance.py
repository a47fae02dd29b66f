"""Negative prompts: classifier-free guidance, kept on the model's own logit scale."""

import math

import numpy as np

from backends import Logits
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers
from playground.steering.stage import Apply, Setup, StepState


def negative_prompts(setup: Setup) -> Apply | None:
    """Each adds (scale - 1) · (logp - logp_negative). A term that is not finite counts as 0."""
    rules = setup.negatives

    def apply(layers: Layers, step: StepState) -> None:
        model = layers.model
        for (name, rule), negative in zip(rules, step.negatives, strict=True):
            with np.errstate(invalid="ignore", over="ignore"):
                term: Logits = model.logits - negative.logits
                term -= np.float32(model.normaliser - negative.normaliser)
                term *= np.float32(rule.scale - 1)
            term[~np.isfinite(term)] = 0
            if term.any():
                layers.add(name, Distribution(layers.current.logits + term), negative=negative)

    return apply if rules else None


def guidance_min_p(setup: Setup) -> Apply | None:
    """Drops the tokens that, without guidance, fall under a share of the best allowed token."""
    share = setup.settings.guidance_min_p

    def apply(layers: Layers, step: StepState) -> None:
        guided = [layer.distribution for layer in layers.layers if layer.negative is not None]
        if guided and not layers.current.empty:
            ids = layers.current.allowed()
            unguided = layers.current.logits[ids] - (guided[-1].logits[ids] - layers.model.logits[ids])
            layers.keep("guidance_min_p", ids[unguided >= unguided.max() + math.log(share)])

    return apply if share else None
