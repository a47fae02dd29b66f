"""/api/v1: questions about a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fastapi import APIRouter, Response
from pydantic import BaseModel

from playground.api.encoding import dump
from playground.api.request_bodies import JsonRoute
from playground.api.responses import JobResponse
from playground.api.schemas import MAX_RUN_BODY, Body, ModelQuery, SavedRun, WithQuery, chosen_roles
from playground.engine.probing.probe import Probe
from playground.errors import PresetError
from playground.explain.bias_to_win import winning_biases
from playground.explain.tree import NODES, Tree, grow
from playground.explain.what_if import find_change, step_under
from playground.explain.why_not import WhyNot, try_phrase
from playground.preset.schema import Preset
from playground.runs.step import Step, to_json
from playground.serving.jobs import Job
from playground.serving.models import Models


class Explain(Body):
    """A step of a run."""

    result: SavedRun
    """What generate, compare or resume gave, or a saved run. Of a comparison, the guided side is meant."""
    step: int


class WhatIf(Explain):
    """A step of a run, and settings to try there."""

    preset: Preset | None = None
    """Left out, the settings that wrote the step."""


class BiasToWin(WhatIf):
    """A token that is to win a step."""

    token_id: int


class AtPlace(Body):
    """A place in a run or, without a `result`, the start of a preset's run."""

    result: SavedRun | None = None
    preset: Preset | None = None
    """With a `result`, settings to try in place of its own."""
    at: int = 0
    """How many of the run's steps come before the place."""


class Phrase(AtPlace):
    """A phrase to try at a place."""

    text: str
    exact: bool = True
    """False adds a space in front where it would stand between words."""


class Explore(AtPlace):
    """Where a tree begins, and how far it grows."""

    min_probability: float = 0.02
    max_nodes: int = NODES


class Explanation(BaseModel):
    """Why a step wrote its token."""

    text: str


class Change(BaseModel):
    """The first step from `at` on that would pick another token, or null."""

    step: int | None


class WinningBias(BaseModel):
    """`bias` is null if none can win. Unless `least`, a smaller one may win too."""

    bias: float | None
    least: bool
    approximate: bool


def question_routes(models: Models) -> APIRouter:
    """Each takes a whole run, so they share the larger limit on a body."""
    routes = APIRouter(route_class=JsonRoute, max_body_size=MAX_RUN_BODY)

    def respond(
        model: str, roles: Sequence[str], body: WhatIf | AtPlace, answer: Callable[[Probe], object]
    ) -> Response:
        source = body.result or body.preset
        if source is None:
            raise PresetError("result", "there is nothing to ask about. Give a result, a preset or both.")

        def work(job: Job) -> None:
            found = job.turn(
                lambda backend: answer(Probe(backend, source, body.preset, cancel=job.cancel, models=job.models))
            )
            job.send(dump(to_json(found)))

        return JobResponse(Job(models, models.choose(model), work, roles=chosen_roles(models, body.preset, roles)))

    @routes.post("/explain", operation_id="explain")
    def explain(body: Explain) -> Explanation:
        """Says why a step wrote its token. It needs no model."""
        return Explanation(text=body.result.explain(body.step))

    @routes.post("/what-if", operation_id="what_if", response_model=Step)
    def what_if(body: WhatIf, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Gives a step under other settings, after the same tokens and with the same dice."""
        return respond(model, roles, body, lambda probe: step_under(probe, body.step))

    @routes.post("/first-change", operation_id="first_change", response_model=Change)
    def first_change(body: AtPlace, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Finds the first step that other settings would change."""
        return respond(model, roles, body, lambda probe: {"step": find_change(probe, body.at)})

    @routes.post("/bias-to-win", operation_id="bias_to_win", response_model=WinningBias)
    def bias_to_win(body: BiasToWin, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Finds the least bias that makes a token a step's pick."""

        def answer(probe: Probe) -> object:
            found = winning_biases(probe, body.step, [body.token_id])
            return {"bias": found.biases[0], "least": found.least, "approximate": found.approximate}

        return respond(model, roles, body, answer)

    @routes.post("/why-not", operation_id="why_not", response_model=WhyNot)
    def why_not(body: Phrase, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Says where a phrase fails, and what stops it."""
        return respond(model, roles, body, lambda probe: try_phrase(probe, body.text, body.at, exact=body.exact))

    @routes.post("/explore", operation_id="explore", response_model=Tree)
    def explore(body: Explore, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Grows the tree of likely continuations."""
        return respond(model, roles, body, lambda probe: grow(probe, body.at, body.min_probability, body.max_nodes))

    return routes
