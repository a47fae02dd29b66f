"""A trace as flat records, which a data frame takes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from playground.runs.step import Step

_KEPT = ("text", "source", "entry", "logprob", "entropy", "kl", "changed_by", "seen")


def step_records(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """One for each step."""
    for index, step in enumerate(steps):
        yield {
            "step": index,
            "token_id": step.token.id,
            "token": step.token.text,
            "probability": math.exp(step.logprob),
            **{key: getattr(step, key) for key in _KEPT},
            "instead_of": step.instead_of and step.instead_of.text,
        }


def candidate_records(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """One for each step, stage and candidate. A token that is ruled out has no logit, and a probability of 0."""
    for index, step in enumerate(steps):
        for stage in step.stages:
            for token, logit, logprob in zip(step.candidates, stage.logits, stage.logprobs, strict=True):
                yield {
                    "step": index,
                    "stage": stage.name,
                    "token_id": token.id,
                    "token": token.text,
                    "picked": token.id == step.token.id,
                    "logit": logit,
                    "logprob": logprob,
                    "probability": 0.0 if logprob is None else math.exp(logprob),
                    "seen": step.seen,
                }
