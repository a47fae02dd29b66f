"""What a server cannot give: refusals before a run, and warnings after it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from backends import Backend, Capabilities
from playground.engine.partial_rows.draw import UNSEEN, evidence_depth
from playground.errors import PresetError
from playground.preset.schema import Steering
from playground.runs.step import Step, seen_percent


def lists_top(model: Backend) -> bool:
    """Whether it may leave unlikely tokens out of a row."""
    return Capabilities.of(model).longest_top is not None


def check_support(model: Backend, settings: Steering, top_k: int) -> None:
    """Refuses, by name, what a server cannot give the numbers for."""
    sampling, longest = settings.sampling, Capabilities.of(model).longest_top
    if longest is None:
        return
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
    if (depth := evidence_depth(settings)) > longest:
        raise PresetError("biases", f"when.top_k needs the best {depth} tokens, and {lift}, or lower it.")


def approximations(steps: Sequence[Step], *, counted: bool) -> Iterator[str]:
    """A result's warning. Without counts, it is the same for all the runs of an experiment."""
    if seen := [step.seen for step in steps if step.seen is not None]:
        counts = f" (on {len(seen)} of {len(steps)} steps, at least {seen_percent(min(seen))} of the probability)"
        yield (
            f"approximate: the server reported only its likeliest tokens{counts if counted else ''}. Entropy, KL and "
            "the probabilities after a rule rest on an estimate of the others. A larger top_logprobs narrows it."
        )
    if cut := sum(any(stage.kind == UNSEEN for stage in step.stages) for step in steps):
        yield (
            f"{UNSEEN}: on {cut} steps the server would not list enough tokens, so the draw was among fewer than the "
            "preset allows. Start vLLM with --max-logprobs -1."
        )
