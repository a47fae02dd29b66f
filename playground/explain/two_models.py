"""How two models differ at a step and over a text, in words."""

from __future__ import annotations

from pathlib import PurePath

from playground.engine.result import Result
from playground.engine.trace import Step
from playground.explain.sentences import percent
from playground.preset.naming import quote


def step_difference(step: Step) -> str:
    """Nothing for a step that no other model has read."""
    if not (other := step.other_model):
        return ""
    top = "the same likeliest token" if other.same_top else f"another likeliest token, {quote(other.top.text)}"
    return (
        f"This model gives {quote(step.token.text)} {percent(step.logprob)}, and the other {percent(other.logprob)}. "
        f"The other has {top}. The KL between them is {other.kl:.3g} nats."
    )


def run_difference(result: Result, text: str = "this text") -> str:
    """Nothing for a run that no other model has read."""
    if not (found := result.agreement):
        return ""
    widest = result.steps[found.widest_at]
    assert widest.other_model
    return (
        f"Reading {text}, {PurePath(found.model).name} has the same likeliest token at {found.same_top:,} of "
        f"{found.compared:,} steps. The KL between the models is {found.mean_kl:.3g} nats on average, and at most "
        f"{widest.other_model.kl:.3g}, at step {found.widest_at} ({quote(widest.token.text)})."
    )
