"""Plotly figures of a step, a run, a tree and an evaluation. Tokens are placed by position, as labels may repeat."""

from __future__ import annotations

import html
import math
import textwrap
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from plotly import graph_objects as go

from playground.engine.result import Result
from playground.engine.trace import Stage
from playground.errors import PresetError
from playground.explain.captions import settings_line, text_before
from playground.explain.names import Names
from playground.explain.sentences import is_sampler, percent

if TYPE_CHECKING:
    from playground.experiments.evaluation import Evaluation
    from playground.experiments.reliability import Reliability
    from playground.explain.tree import Node

_COLOURS = ["#98a2b3", "#3b78e7", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd23"]  # the page's
_ROWS = 8  # candidates
_LINE = 95  # characters of a caption
_SIGNS = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"})
_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}  # such as ␛
_UNPRINTABLE = _PICTURES | dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], 0xFFFD)


def step_figure(result: Result, index: int, *, logits: bool) -> go.Figure:
    """The candidates from the model, after the rules and after the samplers; or their logits after every stage."""
    step, names = result.steps[index], Names.of(result)(index)
    if not step.stages:
        raise PresetError("step", f"step {index} has no candidates, as it was fed or not traced. Choose another.")
    model, ruled = step.stages[0], [stage for stage in step.stages if not is_sampler(stage)][-1]
    is_greedy = step.stages[-1].name == "sampling.temperature" and step.stages[-1].removed is not None
    rough = "≈ " * (step.seen is not None)
    series = [(names(stage.name, step.entry), stage) for stage in step.stages]
    if not logits:
        series = [("model", model), *[(f"{rough}after the rules", ruled)] * (ruled is not model)]
        series += [(f"{rough}after the samplers", step.stages[-1])] * (step.stages[-1] is not ruled and not is_greedy)

    def peak(at: int) -> float:
        return max(-math.inf if (logprob := each.logprobs[at]) is None else logprob for each in (model, ruled))

    ranked = sorted(range(len(step.candidates)), key=peak, reverse=True)
    shown = [at for row, at in enumerate(ranked) if row < _ROWS or step.candidates[at] == step.token]
    rows, figure = list(range(len(shown))), go.Figure()
    for colour, (name, stage) in enumerate(series):
        logprobs = [stage.logprobs[at] for at in shown]
        common = {"name": _plain(name), "y": rows, "marker_color": _colour(colour)}
        if logits:
            figure.add_scatter(x=[stage.logits[at] for at in shown], mode="markers", marker_size=11, **common)
        else:
            labels = [_label(stage, ruled, at) for at in shown]
            shares = [0 if each is None else math.exp(each) for each in logprobs]
            figure.add_bar(x=shares, orientation="h", text=labels, textposition="outside", cliponaxis=False, **common)
    ticks = [_token(step.candidates[at].text) for at in shown]
    ticks = [
        f"<b>▸{tick}</b>" if step.candidates[at] == step.token else tick for at, tick in zip(shown, ticks, strict=True)
    ]
    scale = "log-probability" if result.environment.get("logits") == "log-probabilities" else "logit"
    figure.update_yaxes(
        tickvals=rows, ticktext=ticks, range=[len(rows) - 0.5, -0.5], zeroline=False, ticklabelstandoff=8
    )
    figure.update_xaxes(title=scale if logits else "probability", tickformat=None if logits else "~%")
    height = 190 + len(rows) * (28 if logits else 10 + 17 * len(series))
    return _captioned(figure, f"{_before(result, index)} ▢", settings_line(result, index), height)


def run_figure(sides: list[Result]) -> go.Figure:
    """Entropy and KL at each step. With two sides, the second has its entropy only."""
    figure, (result, *others) = go.Figure(), sides
    lines = [("entropy", result, "entropy"), ("KL", result, "kl")]
    lines += [("entropy, unguided", other, "entropy") for other in others]
    for colour, (name, side, key) in enumerate(lines):
        figure.add_scatter(
            name="≈ " * any(step.seen is not None for step in side.steps) + name,
            x=list(range(len(side.steps))),
            y=[value if math.isfinite(value := getattr(step, key)) else None for step in side.steps],
            hovertext=[_token(step.token.text) for step in side.steps],
            mode="lines+markers",
            line_color=_colour(colour),
        )
    figure.update_xaxes(title="step")
    if len(result.steps) <= 40:
        figure.update_xaxes(
            tickvals=list(range(len(result.steps))), ticktext=[_token(s.token.text) for s in result.steps]
        )
    figure.update_yaxes(title="nats", rangemode="tozero")
    return _captioned(figure, _before(result, 0), settings_line(result, len(result.steps)))


def tree_figure(root: Node) -> go.Figure:
    """A box's size is its guided probability. What the rules rule out therefore has none."""
    nodes = [root, *root.walk()]
    parents = {id(child): str(at) for at, node in enumerate(nodes) for child in node.children}
    chart = go.Icicle(
        ids=list(map(str, range(len(nodes)))),
        parents=[parents.get(id(node), "") for node in nodes],
        labels=[_token(node.text) or "…" for node in nodes],
        values=[max(0, node.guided_probability - sum(c.guided_probability for c in node.children)) for node in nodes],
        text=[
            f"{'≈' * node.approximate}{node.guided_probability:.1%} (model {node.probability:.1%})" for node in nodes
        ],
        hoverinfo="label+text",
        maxdepth=6,
        root_color="#f2f4f7",
    )
    return _captioned(go.Figure(chart), f"{getattr(root, 'prompt', root.text)} ▢", getattr(root, "settings", ""), 560)


def evaluation_figure(evaluation: Evaluation) -> go.Figure:
    """Accuracy and each phrase's share, with 95% intervals, over the sweep. Without either, the log-probability."""
    summary = evaluation.summary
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
    figure, mode = go.Figure(), "lines+markers" if is_numeric else "markers"
    for colour, (name, points) in enumerate(shares.items(), 1):
        below, above = ([abs(ends[end] - (share or 0)) for share, ends in points] for end in (0, 1))
        y, errors = [share for share, _ in points], {"array": above, "arrayminus": below, "thickness": 1}
        figure.add_scatter(name=_plain(name), x=x, y=y, error_y=errors, mode=mode, line_color=_colour(colour))
    for colour, side in enumerate(() if shares else ("unguided", "guided")):
        if any(means := [getattr(each, side) and getattr(each, side).mean_logprob for each in summary]):
            figure.add_scatter(name=side, x=x, y=means, mode=mode, line_color=_colour(colour))
    ticks = ["all runs" if each.value is None else _plain(str(each.value)[:24]) for each in summary]
    figure.update_xaxes(title=_plain(evaluation.sweep or ""), tickvals=x, ticktext=ticks, zeroline=False)
    figure.update_yaxes(
        title="share of runs" if shares else "mean log-probability", tickformat="~%" if shares else None
    )
    return _captioned(figure, f"{len(evaluation.runs):,} runs", PurePath(evaluation.model).name)


def reliability_figure(lines: dict[str, Reliability], model: str) -> go.Figure:
    """How often a select was right, against the probability that it gave its answer, with 95% intervals."""
    figure = go.Figure()
    diagonal = {"color": _colour(0), "dash": "dot", "width": 1}
    figure.add_scatter(name="right as often as it says", x=[0, 1], y=[0, 1], mode="lines", line=diagonal)
    for colour, (name, line) in enumerate(lines.items(), 1):
        below, above = ([abs(each.interval[end] - each.accuracy) for each in line.bins] for end in (0, 1))
        figure.add_scatter(
            name=_plain(f"{name[:60]} (error {line.error:.1%})"),
            x=[each.probability for each in line.bins],
            y=[each.accuracy for each in line.bins],
            error_y={"array": above, "arrayminus": below, "thickness": 1},
            hovertext=[f"{each.runs:,} answers" for each in line.bins],
            mode="lines+markers",
            line_color=_colour(colour),
        )
    figure.update_xaxes(title="probability of the chosen option", tickformat="~%", range=[0, 1.02])
    figure.update_yaxes(title="share that were right", tickformat="~%", range=[-0.02, 1.02])
    return _captioned(figure, "Reliability", PurePath(model).name, 520)


def _before(result: Result, index: int) -> str:
    return text_before(result.preset, result.prompt_text, "".join(step.text for step in result.steps[:index]))


def _label(stage: Stage, ruled: Stage, at: int) -> str:
    if stage.logprobs[at] is not None:
        return percent(stage.logprobs[at])
    return "ruled out" if stage is ruled else "" if ruled.logprobs[at] is None else "cut"


def _captioned(figure: go.Figure, title: str, settings: str, height: int = 460) -> go.Figure:
    lines = textwrap.wrap(settings, _LINE)
    return figure.update_layout(
        template="plotly_white",
        title={"text": _plain(title), "font_size": 17, "subtitle_text": "<br>".join(map(_plain, lines))},
        title_y=1 - 28 / height,
        font_size=14,
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        margin={"t": 95 + 20 * len(lines), "r": 60},
        height=height,
    )


def _colour(index: int) -> str:
    return _COLOURS[index and 1 + (index - 1) % (len(_COLOURS) - 1)]


def _plain(text: str) -> str:
    """Plotly reads tags, entities and TeX between dollars in any label. XML, and so SVG, refuses some characters."""
    escaped = html.escape(text, quote=False).translate(_UNPRINTABLE)
    return escaped.replace("$", "&#36;") if text.count("$") > 1 else escaped


def _token(text: str) -> str:
    return _plain(text.translate(_SIGNS)[:20])
