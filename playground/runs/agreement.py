"""How far two models agree over one text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from playground.runs.step import Step


@dataclass(frozen=True, slots=True)
class Agreement:
    """The totals of a run's `other_model` steps."""

    model: str  # the other one
    compared: int  # steps
    same_top: int  # steps at which both have the same likeliest token
    mean_kl: float
    widest_at: int  # the step with the highest KL
    mean_logprob: float  # of the written tokens under the other model, to set beside the result's own


def measure_agreement(steps: Sequence[Step]) -> Agreement | None:
    """If a resumed run has been compared with several models, this is of the last."""
    found = {at: step.other_model for at, step in enumerate(steps) if step.other_model}
    if not found:
        return None
    name = found[max(found)].model
    found = {at: other for at, other in found.items() if other.model == name}
    return Agreement(
        name,
        len(found),
        sum(other.same_top for other in found.values()),
        fmean(other.kl for other in found.values()),
        max(found, key=lambda at: found[at].kl),
        fmean(-math.inf if other.logprob is None else other.logprob for other in found.values()),
    )
