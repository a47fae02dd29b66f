"""Figures of an evaluation. A chart is Plotly's JSON, which the page shows as it is and `plot` gives a caption."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from playground.experiments.reliability import Reliability
from playground.experiments.summary import SideSummary, Summary
from playground.preset.naming import shorten
from playground.runs.drawing import Chart, as_label, captioned, colour_of, new_figure

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_FEW_PHRASES = 4
_SYMBOLS = ["circle", "diamond", "square", "triangle-up"]
_SHARES = {"tickformat": "~%", "range": [-0.04, 1.04]}


@dataclass(frozen=True)
class SweepPoint:
    """What the charts need of a `Summary`, which every stored experiment has."""

    value: Any
    guided: SideSummary | None
    unguided: SideSummary | None
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None


def evaluation_figure(summary: list[Summary], sweep: str | None, runs: int, model: str) -> Figure:
    """The effect or, with nothing to count, the fluency."""
    effect, fluency = sweep_charts(summary, sweep or "")
    return captioned(new_figure(effect if effect["data"] else fluency), f"{runs:,} runs", PurePath(model).name)


def reliability_figure(lines: dict[str, Reliability], model: str) -> Figure:
    """Each line's name gets its calibration error."""
    chart = reliability_chart((f"{shorten(name, 60)} (error {line.error:.1%})", line) for name, line in lines.items())
    return captioned(new_figure(chart).update_traces(showlegend=True), "Reliability", PurePath(model).name, 520)


def sweep_charts(summary: Sequence[Summary | SweepPoint], sweep: str, *, small: bool = False) -> tuple[Chart, Chart]:
    """The effect, as accuracy and each phrase's share with 95% intervals; and the fluency, as log-probability.

    A `small` chart has room for a few phrases, and for the guided side's intervals only.
    """
    is_numeric = all(type(each.value) in (int, float) for each in summary)
    summary = sorted(summary, key=lambda each: each.value) if is_numeric else summary
    x = [each.value if is_numeric else at for at, each in enumerate(summary)]
    sides = {"guided": [each.guided for each in summary], "unguided": [each.unguided for each in summary]}
    sides = {side: own for side, own in sides.items() if any(own)}
    phrases = list(dict.fromkeys(phrase for each in summary if each.guided for phrase in each.guided.phrases))
    phrases, room = (phrases[:_FEW_PHRASES], 30) if small else (phrases, 80)

    def line(name: str, colour: int, side: str, y: list[Any], intervals: Sequence[Any] = ()) -> dict[str, Any]:
        trace = _line(shorten(name, room), colour, x, y, intervals, "circle" if side == "guided" else "circle-open")
        trace["line"]["dash"] = "solid" if side == "guided" else "dot"
        return trace if is_numeric else trace | {"mode": "markers"}

    effect, fluency = [], []
    if any(each.accuracy is not None for each in summary):
        y, intervals = [each.accuracy for each in summary], [each.accuracy_interval for each in summary]
        effect.append(line("accuracy", max(len(phrases), _FEW_PHRASES) + 1, "guided", y, intervals))
    for colour, phrase in enumerate(phrases, 1):
        for side, own in sides.items():
            shares = [each.phrases.get(phrase) if each else None for each in own]
            y = [each.share if each else None for each in shares]
            intervals = [each.interval if each else None for each in shares if side == "guided" or not small]
            effect.append(line(phrase if side == "guided" else f"{phrase}, unguided", colour, side, y, intervals))
    for side, own in sides.items():
        fluency.append(line(side, int(side == "guided"), side, [each and each.mean_logprob for each in own]))
    ticks = [_tick(each.value, 16 if small else 24) for each in summary] if sweep else ["all runs"]
    across = _axis(sweep, tickvals=x, ticktext=ticks, showgrid=False, zeroline=False)
    of_effect, of_fluency = _axis("share of runs", **_SHARES), _axis("mean log-probability")
    return _chart(effect, across, of_effect), _chart(fluency, across, of_fluency)


def reliability_chart(lines: Iterable[tuple[str, Reliability]]) -> Chart:
    """How often a select was right, against the probability that it gave its answer, with 95% intervals."""
    dotted = {"mode": "lines", "line": {"color": colour_of(0), "dash": "dot", "width": 1}, "hoverinfo": "skip"}
    data = [{"name": "right as often as it says", "x": [0, 1], "y": [0, 1], "showlegend": False, **dotted}]
    for at, (name, line) in enumerate(lines):
        x, y = [each.probability for each in line.bins], [each.accuracy for each in line.bins]
        hover = [
            f"{each.runs:,} answer{'s' * (each.runs != 1)} at about {100 * each.probability:.3g}%: "
            f"{100 * each.accuracy:.3g}% right"
            for each in line.bins
        ]
        trace = _line(name, at + 1, x, y, [each.interval for each in line.bins], _SYMBOLS[at % len(_SYMBOLS)])
        data.append(trace | {"hovertext": hover, "hoverinfo": "text"})
    across = _axis("probability of the chosen option", zeroline=False, **_SHARES)
    return _chart(data, across, _axis("share that were right", zeroline=False, **_SHARES))


def _line(name: str, colour: int, x: list[Any], y: list[Any], intervals: Sequence[Any], symbol: str) -> dict[str, Any]:
    """A point that is missing has None for its value and its interval."""
    trace: dict[str, Any] = {"name": as_label(name), "x": x, "y": y, "mode": "lines+markers"}
    if intervals:
        pairs = list(zip(y, intervals, strict=True))
        below, above = ([abs(ends[end] - (value or 0)) if ends else 0 for value, ends in pairs] for end in (0, 1))
        trace["error_y"] = {"array": above, "arrayminus": below, "color": colour_of(colour), "thickness": 1, "width": 3}
    return trace | {"marker": {"symbol": symbol, "size": 8}, "line": {"color": colour_of(colour)}}


def _axis(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": as_label(title)}, **more}


def _chart(data: list[dict[str, Any]], xaxis: dict[str, Any], yaxis: dict[str, Any]) -> Chart:
    return {"data": data, "layout": {"showlegend": True, "xaxis": xaxis, "yaxis": yaxis}}


def _tick(value: Any, length: int) -> str:
    text = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    )
    return as_label(shorten(text, length))
