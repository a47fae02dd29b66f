"""What the Experiments tab is sent: an evaluation with its files and offsets, its changes, and its charts."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import Base64Bytes, BaseModel, FailFast

from playground.api.request_bodies import SMALL_BODY, JsonRoute
from playground.errors import PlaygroundError
from playground.experiments.calibration import fit_calibration
from playground.experiments.changes import Changes, find_changes
from playground.experiments.evaluation import Evaluation
from playground.experiments.figures import SweepPoint, reliability_chart, sweep_charts
from playground.experiments.records import as_csv
from playground.experiments.reliability import Reliability
from playground.experiments.saved import parse_evaluation, read_evaluation
from playground.preset.stacking import split_path
from playground.runs.drawing import Chart
from playground.runs.field_sentences import wanted_in_words
from playground.runs.sentences import endings
from playground.ui.narration import Message

_PROMPT = 300  # characters, on each line of the CSV

chart_routes = APIRouter(prefix="/charts", route_class=JsonRoute)


class ChangesForm(BaseModel):
    """Two evaluations to compare. The earlier one is `old`, or else the content of a `file`."""

    new: dict[str, Any]
    old: dict[str, Any] | None = None
    file: Base64Bytes = b""

    def changes(self) -> Changes:
        """Raises if either is no evaluation, or if they share no row."""
        old = parse_evaluation(self.file) if self.old is None else read_evaluation(self.old)
        return find_changes(old, read_evaluation(self.new))


def evaluation_message(found: Evaluation, preset: dict[str, Any], *, is_final: bool) -> Message:
    """At the end, a labelled select also gets its offsets, or the reason why it has none."""
    said = [
        {
            name: endings(side.finish_reasons)
            for name, side in [("guided", each.guided), ("unguided", each.unguided)]
            if side
        }
        for each in found.summary
    ]
    wanted = {own.wanted: wanted_in_words(own.wanted) for each in found.summary for own in each.fields if own.wanted}
    message: Message = {"type": "evaluation", "evaluation": found.to_dict(), "csv": _csv(found, preset)}
    message |= {"endings": said, "wanted": wanted}
    if is_final and not found.sweep and found.summary[0].reliability:
        return message | {"calibration": _calibration(preset, found)}
    return message


def _csv(found: Evaluation, preset: dict[str, Any]) -> str:
    """Each line names the model and the prompt, as the page's may have changed by the time that it is saved."""
    prompt = str(preset.get("prompt") or "")
    source = {"model": found.model, "prompt": prompt if len(prompt) <= _PROMPT else f"…{prompt[-_PROMPT:]}"}
    return as_csv([record | source for record in found.to_records()])


def _calibration(preset: dict[str, Any], found: Evaluation) -> Message:
    try:
        fitted = fit_calibration(preset, found)
    except PlaygroundError as error:
        return {"problem": str(error)}
    data = {key: value for key, value in fitted.to_dict().items() if key != "preset"}
    path = [int(part) if part.isdigit() else part for part in split_path(fitted.place)]
    return data | {"path": path, "warnings": [each for each in fitted.warnings if each not in found.warnings]}


@chart_routes.post("/sweep", max_body_size=8 * 1024 * 1024)
def sweep(summary: Annotated[list[SweepPoint], FailFast(), Body()], name: Annotated[str, Body()]) -> list[Chart]:
    return list(sweep_charts(summary, name, small=True))


@chart_routes.post("/reliability", max_body_size=SMALL_BODY)
def reliability(lines: Annotated[list[tuple[str, Reliability]], FailFast(), Body(embed=True)]) -> list[Chart]:
    return [reliability_chart(lines)]
