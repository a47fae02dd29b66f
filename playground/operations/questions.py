"""The operations that ask about a run: explain, what-if, first-change, bias-to-win, why-not, explore and attribute."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from playground.engine.probing.probe import Probe
from playground.errors import PresetError
from playground.explain.attribution import Ablation, PromptPart, Unit, steps_meant
from playground.explain.bias_to_win import WinningBias, winning_bias
from playground.explain.tree import NODES, Tree, grow
from playground.explain.what_if import find_change, step_under
from playground.explain.why_not import WhyNot, try_phrase
from playground.explain.why_not_value import try_value
from playground.operations.request import Answer, Needs, Reports, Request, Resources, RunData
from playground.preset.base import TokenId
from playground.preset.schema import Preset
from playground.runs.result import sides_of
from playground.runs.step import Step

_MAX_TOKENS = 1000  # in a list of candidates, or in a branch


@dataclass(frozen=True)
class Explanation:
    """Why a step wrote its token."""

    text: str


@dataclass(frozen=True)
class FirstChange:
    """The first step from `at` on that would pick another token, or null."""

    step: int | None


class ExplainRequest(Request):
    """Says why a step wrote its token."""

    operation, answer = "explain", Explanation

    result: RunData
    step: int

    @property
    def needs(self) -> Needs:
        return "nothing"

    def run(self, resources: Resources) -> Reports:
        yield Answer(Explanation(self.result.explain(self.step)))


class ProbeRequest(Request):
    """A question about a run under any settings or, without a `result`, about the start of a preset's run."""

    result: RunData | None = None
    """What generate, compare or resume gave, or a saved run. Of a comparison, the guided side is meant."""
    preset: Preset | None = None
    """Settings to try in place of the run's own. The run keeps its prompt and its seed."""
    changes: dict[str, Any] = {}
    """Keys that replace the preset's, as Python's keyword arguments do. A `seed` here rolls other dice."""

    def model_post_init(self, context: Any) -> None:
        if self.result is None and self.preset is None:
            raise PresetError("result", "there is nothing to ask about. Give a result, a preset or both.")

    @property
    def roles(self) -> Collection[str] | None:
        if self.changes or self.preset or not self.result:
            return self.preset.roles if self.preset and not self.changes else None
        run = sides_of(self.result)["guided"]
        return {role for preset in [*(each.preset for each in run.earlier), run.preset] for role in preset.roles}

    def probe(self, given: Resources) -> Probe:
        source, preset = (self.preset, None) if self.result is None else (self.result, self.preset)
        assert source is not None
        return Probe(given.model, source, preset, given.rules, self.changes, given.cancel, given.models, given.offline)


class StepRequest(ProbeRequest):
    """A question about one step."""

    result: RunData
    step: int

    @property
    def needs(self) -> Needs:
        return "kept_logits"


class WhatIfRequest(StepRequest):
    """Gives a step under other settings, after the same tokens and with the same dice."""

    operation, answer = "what-if", Step

    def run(self, resources: Resources) -> Reports:
        yield Answer(step_under(self.probe(resources), self.step))


class BiasToWinRequest(StepRequest):
    """Finds the least bias that makes a token a step's pick."""

    operation, answer = "bias-to-win", WinningBias

    token_id: int | Annotated[list[int], Field(max_length=_MAX_TOKENS)]
    """A token that is to win the step. A list of them gives a list of biases."""
    decimals: int = Field(default=4, ge=0, le=4)
    """The bias is rounded up to so many."""

    def run(self, resources: Resources) -> Reports:
        yield Answer((yield from winning_bias(self.probe(resources), self.step, self.token_id, self.decimals)))


class PlaceRequest(ProbeRequest):
    """A question about what follows a place."""

    at: int = 0
    """How many of the run's steps come before the place."""


class FirstChangeRequest(PlaceRequest):
    """Finds the first step that other settings would change."""

    operation, answer = "first-change", FirstChange

    def run(self, resources: Resources) -> Reports:
        yield Answer(FirstChange(find_change(self.probe(resources), self.at)))


class WhyNotRequest(PlaceRequest):
    """Says where a phrase fails, and what stops it."""

    operation, answer = "why-not", WhyNot

    text: str
    exact: bool = True
    """Add no space in front of the text, even where it would stand between words."""
    field: str | None = None
    """A field's path, in place of a step. The text is then a value for that field."""

    def run(self, resources: Resources) -> Reports:
        probe = self.probe(resources)
        if self.field is None:
            yield Answer(try_phrase(probe, self.text, self.at, exact=self.exact))
        else:
            yield Answer(try_value(probe, self.text, self.field))


class ExploreRequest(PlaceRequest):
    """Grows the tree of likely continuations."""

    operation, answer = "explore", Tree

    min_probability: float = 0.02
    """Of a branch, from 0 to 1."""
    max_nodes: int = NODES
    under: list[TokenId] = Field(default=[], max_length=_MAX_TOKENS)
    """The ids of a branch that is taken as written, to look closer at it."""

    def run(self, resources: Resources) -> Reports:
        probe = self.probe(resources)
        yield Answer((yield from grow(probe, self.at, self.min_probability, self.max_nodes, tuple(self.under))))


class AttributeRequest(Request):
    """Measures each part of the prompt's effect on a step or a field, by leaving it out."""

    operation, answer = "attribute", list[PromptPart]

    result: RunData
    step: int | list[int] | str
    """A step, several such as 3,4,5, or a field's path."""
    unit: Unit = "word"
    """word or sentence."""

    def run(self, resources: Resources) -> Reports:
        run = sides_of(self.result)["guided"]
        ablation = Ablation(resources.model, run, steps_meant(run, self.step), self.unit)
        yield Answer((yield from ablation.parts(resources.cancel)))
