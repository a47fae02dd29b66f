"""The Plotly figures that `plot` gives of a step and of a run. Tokens are placed by position, as labels may repeat."""

from __future__ import annotations

import math
from pathlib import PurePath
from typing import TYPE_CHECKING

from playground.errors import PresetError
from playground.runs.drawing import as_label, captioned, colour_of, new_figure, settings_line, text_before, token_label
from playground.runs.names import Names
from playground.runs.record import Record
from playground.runs.sentences import percent
from playground.runs.step import Stage

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_ROWS = 8  # candidates


def step_figure(result: Record, index: int, *, logits: bool) -> Figure:
    """The candidates from the model, after the rules and after the samplers; or their logits after every stage."""
    step, names = result.steps[index], Names.of(result)(index)
    if not step.stages:
        raise PresetError("step", f"step {index} has no candidates, as it was fed or not traced. Choose another.")
    model, ruled = step.stages[0], [stage for stage in step.stages if not stage.is_sampler][-1]
    is_greedy = step.stages[-1].kind == "greedy"
    rough = "≈ " * (step.seen is not None)
    series = [(names(stage.name, step.entry), stage) for stage in step.stages]
    if not logits:
        series = [("model", model), *[(f"{rough}after the rules", ruled)] * (ruled is not model)]
        series += [(f"{rough}after the samplers", step.stages[-1])] * (step.stages[-1] is not ruled and not is_greedy)

    def peak(at: int) -> float:
        return max(-math.inf if (logprob := each.logprobs[at]) is None else logprob for each in (model, ruled))

    ranked = sorted(range(len(step.candidates)), key=peak, reverse=True)
    shown = [at for row, at in enumerate(ranked) if row < _ROWS or step.candidates[at] == step.token]
    rows, figure = list(range(len(shown))), new_figure()
    for colour, (name, stage) in enumerate(series):
        logprobs = [stage.logprobs[at] for at in shown]
        common = {"name": as_label(name), "y": rows, "marker_color": colour_of(colour)}
        if logits:
            figure.add_scatter(x=[stage.logits[at] for at in shown], mode="markers", marker_size=11, **common)
        else:
            labels = [_label(stage, ruled, at) for at in shown]
            shares = [0 if each is None else math.exp(each) for each in logprobs]
            figure.add_bar(x=shares, orientation="h", text=labels, textposition="outside", cliponaxis=False, **common)
    ticks = [token_label(step.candidates[at].text) for at in shown]
    ticks = [
        f"<b>▸{tick}</b>" if step.candidates[at] == step.token else tick for at, tick in zip(shown, ticks, strict=True)
    ]
    scale = "log-probability" if result.environment.get("logits") == "log-probabilities" else "logit"
    figure.update_yaxes(
        tickvals=rows, ticktext=ticks, range=[len(rows) - 0.5, -0.5], zeroline=False, ticklabelstandoff=8
    )
    figure.update_xaxes(title=scale if logits else "probability", tickformat=None if logits else "~%")
    height = 190 + len(rows) * (28 if logits else 10 + 17 * len(series))
    return captioned(figure, f"{_before(result, index)} ▢", settings_line(result, index), height)


def run_figure(sides: list[Record]) -> Figure:
    """Entropy and KL at each step. With two sides, the second has its entropy only, and another model its KL."""
    figure, (result, *others) = new_figure(), sides
    lines = [("entropy", result, [step.entropy for step in result.steps])]
    lines += [("KL", result, [step.kl for step in result.steps])]
    lines += [("entropy, unguided", other, [step.entropy for step in other.steps]) for other in others]
    if agreement := result.agreement:
        between = [step.other_model.kl if step.other_model else math.nan for step in result.steps]
        lines += [(as_label(f"KL to {PurePath(agreement.model).name}"), result, between)]
    for colour, (name, side, values) in enumerate(lines):
        figure.add_scatter(
            name="≈ " * any(step.seen is not None for step in side.steps) + name,
            x=list(range(len(side.steps))),
            y=[value if math.isfinite(value) else None for value in values],
            hovertext=[token_label(step.token.text) for step in side.steps],
            mode="lines+markers",
            line_color=colour_of(colour),
        )
    figure.update_xaxes(title="step")
    if len(result.steps) <= 40:
        figure.update_xaxes(
            tickvals=list(range(len(result.steps))), ticktext=[token_label(s.token.text) for s in result.steps]
        )
    figure.update_yaxes(title="nats", rangemode="tozero")
    return captioned(figure, _before(result, 0), settings_line(result, len(result.steps)))


def _before(result: Record, index: int) -> str:
    return text_before(result.preset, result.prompt_text, "".join(step.text for step in result.steps[:index]))


def _label(stage: Stage, ruled: Stage, at: int) -> str:
    if stage.logprobs[at] is not None:
        return percent(stage.logprobs[at])
    return "ruled out" if stage is ruled else "" if ruled.logprobs[at] is None else "cut"
