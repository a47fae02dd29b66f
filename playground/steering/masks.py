"""Stages that only say which tokens may come next."""

from dataclasses import dataclass

import numpy as np

from backends import Tokens
from playground.steering.layers import Layers
from playground.steering.stage import Apply, Setup, StepState


def token_healing(setup: Setup) -> Apply:
    """The next token must write the text that healing took back. A grammar begins with that text by itself."""

    def apply(layers: Layers, step: StepState) -> None:
        if (healed := step.context.healed) and step.allowed is None:
            layers.keep("token_healing", np.array(setup.vocabulary.starting_with(healed), dtype=np.int64))

    return apply


def ignore_eos(setup: Setup) -> Apply | None:
    """Rules out the model's end tokens."""
    ends = np.array(setup.vocabulary.end_ids, dtype=np.int64)
    return (lambda layers, step: layers.remove("ignore_eos", ends)) if setup.settings.ignore_eos else None


def suppress_tokens(setup: Setup) -> Apply | None:
    """Rules out what the model's own files say it must never write, such as its placeholders for images."""
    ids = np.array(setup.vocabulary.suppressed_ids, dtype=np.int64)
    return (lambda layers, step: layers.remove("suppress_tokens", ids)) if len(ids) else None


def constraint(setup: Setup) -> Apply | None:
    """Keeps what the grammar allows, or what leads on to one of a select's options."""

    def apply(layers: Layers, step: StepState) -> None:
        if step.allowed is not None:
            layers.keep(setup.constraint, step.allowed)

    return apply if setup.constraint else None


@dataclass
class BudgetState:
    """The thinking budget at one step."""

    closing: Tokens = ()  # what is left of a thought's closing, once the budget is used up


def max_thinking_tokens(setup: Setup) -> Apply:
    """Closes a thought that has used up its budget."""

    def apply(layers: Layers, step: StepState) -> None:
        if closing := step.of(BudgetState).closing:
            layers.keep("max_thinking_tokens", np.array(closing[:1], dtype=np.int64))

    return apply
