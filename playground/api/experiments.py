"""/api/v1: experiments, and calibrating a select."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, create_model

from playground.api.encoding import dump
from playground.api.request_bodies import JsonRoute
from playground.api.responses import JobResponse
from playground.api.schemas import MAX_RUN_BODY, Body, ModelQuery, WithQuery, chosen_roles
from playground.errors import PlaygroundError, PresetError
from playground.experiments.calibration import Calibration, fit_calibration, offsets_place
from playground.experiments.changes import Changes, find_changes
from playground.experiments.conducting import conduct, only_sweep
from playground.experiments.evaluation import Evaluation
from playground.experiments.experiment import Experiment
from playground.experiments.rows import Row, read_rows, rows_of
from playground.experiments.saved import SavedEvaluation, read_evaluation
from playground.experiments.template import Template
from playground.preset.encoding import decode_as
from playground.preset.limits import check_data
from playground.serving.jobs import Job
from playground.serving.models import Models

_Share = Annotated[float, Field(ge=0, le=1)]
_Rows = str | list[dict[str, Any]]


class Calibrate(Body):
    """A preset with a select, and labelled rows."""

    preset: dict[str, Any]
    """Its values may hold `{{column}}`, which takes each row's cell."""
    data: _Rows
    """The rows, or the text of a CSV or JSON Lines file."""
    label: str
    """The column of right answers."""


class Evaluate(Body):
    """A preset, what to run it over, and what to hold the results against."""

    preset: dict[str, Any]
    """Its values may hold `{{column}}`, which takes each row's cell."""
    data: _Rows | None = None
    """The rows, or the text of a CSV or JSON Lines file."""
    label: str | None = None
    """The column of right answers."""
    fields: list[str] | dict[str, str] = []
    """Paths in a JSON reply, each scored against the column of its name; or the column for each path."""
    seeds: int | None = None
    """Runs of each row and value. Left out, 20 without rows and 1 with them."""
    sweep: dict[str, list[Any]] = {}
    """One key of the preset, with its values."""
    count: list[str] = []
    """Phrases to count, in place of the preset's own."""
    fail_under: _Share | None = None
    """The least accuracy that passes."""
    fields_fail_under: dict[str, _Share] = {}
    """The least accuracy that passes, by a field's path."""
    against: dict[str, Any] | None = None
    """An earlier answer of this route, to compare with row by row."""
    fail_on_regression: bool = False
    """Do not pass if an accuracy has fallen since `against`, by more than sampling explains."""


class Checks(BaseModel):
    """What is sent beside an evaluation's own keys. `passed` is null where nothing was asked for."""

    passed: bool | None
    reasons: list[str]
    against: Changes | None


_EVALUATION_KEYS: dict[str, Any] = get_type_hints(Evaluation)
_CheckedEvaluation = create_model("CheckedEvaluation", __base__=Checks, **_EVALUATION_KEYS)


def experiment_routes(models: Models) -> APIRouter:
    """Each checks its body before it joins the queue, and lets others use the model between its batches."""
    routes = APIRouter(route_class=JsonRoute, max_body_size=MAX_RUN_BODY)

    def respond(
        model: str, roles: tuple[str, ...], experiment: Experiment, answer: Callable[[Evaluation], dict[str, Any]]
    ) -> Response:
        def work(job: Job) -> None:
            loaded, experiment.models = job.model(), job.models
            evaluation = conduct(experiment, loaded, cancel=job.cancel, take_turn=job.batch_turn)
            job.leave()
            job.send(dump(answer(evaluation)))

        return JobResponse(Job(models, models.choose(model), work, roles=chosen_roles(models, None, roles)))

    @routes.post("/evaluate", operation_id="evaluate", response_model=_CheckedEvaluation)
    def evaluate(body: Evaluate, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Runs a preset over seeds, a sweep or rows, and scores it."""
        experiment = Experiment(
            _template(body.preset),
            data=None if body.data is None else _reader(body.data),
            label=body.label,
            fields=body.fields,
            seeds=body.seeds,
            sweep=only_sweep(body.sweep),
            count=body.count,
        )
        minimums: list[tuple[float, str | None]] = [] if body.fail_under is None else [(body.fail_under, None)]
        minimums += [(minimum, path) for path, minimum in body.fields_fail_under.items()]
        if (minimums or body.fail_on_regression) and not experiment.labels:
            key = "fail_under" if minimums else "fail_on_regression"
            raise PresetError(key, "accuracy can only be measured with labels. Give label or fields.")
        if body.fail_on_regression and body.against is None:
            raise PresetError("fail_on_regression", "there are no earlier results to compare with. Give against.")
        try:
            old = None if body.against is None else read_evaluation(body.against)
        except PlaygroundError as error:
            raise PresetError("against", str(error)) from None
        return respond(model, roles, experiment, partial(_checked, minimums, old, body.fail_on_regression))

    @routes.post("/calibrate", operation_id="calibrate", response_model=Calibration)
    def calibrate(body: Calibrate, model: ModelQuery = "", roles: WithQuery = ()) -> Response:
        """Fits an offset for each of a select's options, and tests such offsets on held-out rows."""
        template = _template(body.preset)
        preset = template.to_dict()
        offsets_place(preset)
        experiment = Experiment(template, data=_reader(body.data), label=body.label)
        return respond(model, roles, experiment, lambda evaluation: fit_calibration(preset, evaluation).to_dict())

    return routes


def _template(preset: dict[str, Any]) -> Template:
    check_data(preset)
    return Template.of(preset)


def _reader(data: _Rows) -> Callable[[list[str], list[str]], list[Row]]:
    """Text is a file's content here, and never its path."""
    check_data(data)
    return partial(read_rows, decode_as(data.encode(), "utf-8")) if isinstance(data, str) else partial(rows_of, data)


def _checked(
    minimums: list[tuple[float, str | None]],
    old: SavedEvaluation | None,
    fail_on_regression: bool,
    evaluation: Evaluation,
) -> dict[str, Any]:
    data, changes = evaluation.to_dict(), None
    try:
        changes = find_changes(old, read_evaluation(data)).to_dict() if old else None
        regressions = changes["regressions"] if changes else []
    except PlaygroundError as error:  # the runs are still worth having
        regressions = [str(error)]
        data["warnings"].insert(0, str(error))
    reasons = list(dict.fromkeys(reason for minimum in minimums for reason in evaluation.shortfalls(*minimum)))
    reasons += regressions if fail_on_regression else []
    return data | {
        "passed": not reasons if minimums or fail_on_regression else None,
        "reasons": reasons,
        "against": changes,
    }
