"""The charts of the Experiments tab. They are drawn on request, so a stored experiment holds only its numbers."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import FailFast

from playground.api.request_bodies import JsonRoute
from playground.api.schemas import SMALL_BODY
from playground.experiments.figures import SweepPoint, reliability_chart, sweep_charts
from playground.experiments.reliability import Reliability
from playground.runs.drawing import Chart

chart_routes = APIRouter(prefix="/charts", route_class=JsonRoute)


@chart_routes.post("/sweep", max_body_size=8 * 1024 * 1024)
def sweep(summary: Annotated[list[SweepPoint], FailFast(), Body()], name: Annotated[str, Body()]) -> list[Chart]:
    return list(sweep_charts(summary, name, small=True))


@chart_routes.post("/reliability", max_body_size=SMALL_BODY)
def reliability(lines: Annotated[list[tuple[str, Reliability]], FailFast(), Body(embed=True)]) -> list[Chart]:
    return [reliability_chart(lines)]
