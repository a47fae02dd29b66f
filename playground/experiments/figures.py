"""Figures of an evaluation."""

from __future__ import annotations

from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from playground.experiments.reliability import Reliability
from playground.experiments.summary import Summary
from playground.runs.drawing import as_label, captioned, colour_of, new_figure

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def evaluation_figure(summary: list[Summary], sweep: str | None, runs: int, model: str) -> Figure:
    """Accuracy and each phrase's share, with 95% intervals, over the sweep. Without either, the log-probability."""
    is_numeric = all(type(each.value) in (int, float) for each in summary)
    summary = sorted(summary, key=lambda each: each.value) if is_numeric else summary
    x = [each.value for each in summary] if is_numeric else list(range(len(summary)))
    shares: dict[str, list[Any]] = {}
    for at, each in enumerate(summary):
        found = {"accuracy": (each.accuracy, each.accuracy_interval)} if each.accuracy is not None else {}
        for side in ("guided", "unguided"):
            phrases = getattr(each, side).phrases if getattr(each, side) else {}
            found |= {f'{side}: contains "{text}"': (own.share, own.interval) for text, own in phrases.items()}
        for name, point in found.items():
            shares.setdefault(name, [(None, (0, 0))] * len(summary))[at] = point
    figure, mode = new_figure(), "lines+markers" if is_numeric else "markers"
    for colour, (name, points) in enumerate(shares.items(), 1):
        below, above = ([abs(ends[end] - (share or 0)) for share, ends in points] for end in (0, 1))
        y, errors = [share for share, _ in points], {"array": above, "arrayminus": below, "thickness": 1}
        figure.add_scatter(name=as_label(name), x=x, y=y, error_y=errors, mode=mode, line_color=colour_of(colour))
    for colour, side in enumerate(() if shares else ("unguided", "guided")):
        if any(means := [getattr(each, side) and getattr(each, side).mean_logprob for each in summary]):
            figure.add_scatter(name=side, x=x, y=means, mode=mode, line_color=colour_of(colour))
    ticks = ["all runs" if each.value is None else as_label(str(each.value)[:24]) for each in summary]
    figure.update_xaxes(title=as_label(sweep or ""), tickvals=x, ticktext=ticks, zeroline=False)
    figure.update_yaxes(
        title="share of runs" if shares else "mean log-probability", tickformat="~%" if shares else None
    )
    return captioned(figure, f"{runs:,} runs", PurePath(model).name)


def reliability_figure(lines: dict[str, Reliability], model: str) -> Figure:
    """How often a select was right, against the probability that it gave its answer, with 95% intervals."""
    figure = new_figure()
    diagonal = {"color": colour_of(0), "dash": "dot", "width": 1}
    figure.add_scatter(name="right as often as it says", x=[0, 1], y=[0, 1], mode="lines", line=diagonal)
    for colour, (name, line) in enumerate(lines.items(), 1):
        below, above = ([abs(each.interval[end] - each.accuracy) for each in line.bins] for end in (0, 1))
        figure.add_scatter(
            name=as_label(f"{name[:60]} (error {line.error:.1%})"),
            x=[each.probability for each in line.bins],
            y=[each.accuracy for each in line.bins],
            error_y={"array": above, "arrayminus": below, "thickness": 1},
            hovertext=[f"{each.runs:,} answers" for each in line.bins],
            mode="lines+markers",
            line_color=colour_of(colour),
        )
    figure.update_xaxes(title="probability of the chosen option", tickformat="~%", range=[0, 1.02])
    figure.update_yaxes(title="share that were right", tickformat="~%", range=[-0.02, 1.02])
    return captioned(figure, "Reliability", PurePath(model).name, 520)
