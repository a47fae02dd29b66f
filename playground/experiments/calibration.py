"""Fits an offset for each of a select's options to labelled rows, and tests it on rows that it has not seen.

A model favours some options whatever the row says. The offsets that make the labels likeliest take that out.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from playground.errors import PlaygroundError, PresetError
from playground.experiments.evaluation import Evaluation
from playground.experiments.figures import reliability_figure
from playground.experiments.intervals import Difference, Share
from playground.experiments.labels import meant_by
from playground.experiments.measures import OPTIONS_KEPT, cluster_of
from playground.experiments.reliability import Reliability
from playground.preset.schema import CONSTRAINTS
from playground.preset.stacking import assign
from playground.preset.store import write_preset
from playground.runs.step import fields_to_json

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

FOLDS = 10
_PRIOR_SPREAD = 5.0  # of an offset; it keeps one finite where an option is never or always right
_NEWTON_STEPS = 200
_DIGITS = 3

_Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Outcome:
    """How well a select did on the labelled rows."""

    accuracy: float
    accuracy_interval: tuple[float, float]
    reliability: Reliability


@dataclass(frozen=True)
class Calibration:
    """Offsets that were fitted to all the rows, and what such offsets do for rows that are left out of the fit."""

    model: str
    place: str  # of the offsets in the preset
    offsets: dict[str, float]
    preset: dict[str, Any]  # with the offsets, and with its `{{column}}`s unfilled
    without_offsets: Outcome
    held_out: Outcome  # each row under offsets that were fitted to the other folds
    difference: Difference
    commonest: float  # the accuracy of always giving the commonest label
    failed: int  # rows, which count as wrong
    warnings: list[str]

    to_dict = fields_to_json

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the preset as YAML, or as JSON if the name ends in .json."""
        write_preset(Path(path).expanduser(), self.preset)

    def plot(self) -> Figure:
        """The reliability plot, without offsets and with them on held-out rows."""
        lines = {"without offsets": self.without_offsets, "with offsets, held out": self.held_out}
        return reliability_figure({name: each.reliability for name, each in lines.items()}, self.model)

    def __repr__(self) -> str:
        change = f"{self.difference.before:.1%} to {self.difference.after:.1%} on held-out rows"
        return f"<Calibration: {len(self.offsets)} offsets, accuracy from {change}, {len(self.warnings)} warnings>"


def offsets_place(preset: Mapping[str, Any]) -> str:
    """Where the offsets of a preset's last select go. Raises if it has no select that offsets can be fitted for."""

    def is_on(part: object) -> bool:
        return isinstance(part, Mapping) and str(part.get("enabled", True)).lower() != "false"

    entries = [(f"script[{at}].", entry) for at, entry in enumerate(preset.get("script") or ()) if is_on(entry)]
    place, select = "select", preset.get("select")
    for prefix, entry in reversed(entries):
        if is_on(entry.get("select")):
            place, select = f"{prefix}select", entry["select"]
            break
        if is_on(select) and not entry.keys() & CONSTRAINTS:  # the entry runs the preset's own
            break
    if not is_on(select):
        raise PresetError("select", "calibration needs a select with options to choose from. Add one to the preset.")
    assert select is not None
    if select.get("method") in ("greedy", "beam"):
        raise PlaygroundError(
            f"{place}.method: {select['method']} does not score every option, so offsets cannot be fitted. "
            "Use likelihood, mean or pmi."
        )
    return f"{place}.offsets"


def fit_calibration(preset: Mapping[str, Any], evaluation: Evaluation) -> Calibration:
    """From an evaluation of the unfilled `preset`, without a sweep. Offsets that it ran with are taken out first."""
    place, rows = offsets_place(preset), _Rows(evaluation)
    predicted = np.empty_like(rows.scores)
    for fold in range(FOLDS):
        held = rows.folds == fold
        predicted[held] = rows.scores[held] + fit_offsets(rows.scores[~held], rows.labels[~held])
    (before, was_right), (after, is_right) = _outcome(rows.scores, rows), _outcome(predicted, rows)
    difference = Difference.of(list(zip(rows.clusters, was_right, is_right, strict=True)))
    fitted = dict(zip(rows.options, fit_offsets(rows.scores, rows.labels).tolist(), strict=True))
    offsets = {option: fitted[option] for option in rows.as_given}
    counts = Counter(label for label in rows.labels.tolist() if label >= 0)
    commonest = max(counts.values()) / len(rows.clusters)

    warnings = []
    if difference.after <= difference.before:
        warnings.append("The offsets did not raise the accuracy on held-out rows. The preset may be better without.")
    if difference.after <= commonest:
        warnings.append("Even with offsets, this is no more accurate than always giving the commonest label.")
    if unused := [option for at, option in enumerate(rows.options) if at not in counts]:
        named = ", ".join(repr(option[:40]) for option in unused[:5])
        warnings.append(f"No row has the label {named}, so the offsets work against it. Add some rows that do.")
    if len(evaluation.runs) < evaluation.planned:
        warnings.append(f"Only {len(evaluation.runs):,} of {evaluation.planned:,} runs were done.")
    return Calibration(
        model=evaluation.model,
        place=place,
        offsets=offsets,
        preset=assign(dict(preset), place, offsets),
        without_offsets=before,
        held_out=after,
        difference=difference,
        commonest=commonest,
        failed=len({run.row for run in evaluation.runs if run.error}),
        warnings=[*warnings, *evaluation.warnings],
    )


def fit_offsets(scores: _Numbers, labels: NDArray[np.intp]) -> _Numbers:
    """Logistic regression with only an intercept for each option, by Newton's method. The offsets sum to 0.

    `scores` is (rows, options), with -inf for an option that a row lacks. A label is an option's index, or -1.
    """
    usable = (labels >= 0) & np.isfinite(scores[np.arange(len(labels)), labels])
    scores, labels = scores[usable], labels[usable]
    counts, stiffness = np.bincount(labels, minlength=scores.shape[1]), _PRIOR_SPREAD**-2

    def loss(offsets: _Numbers) -> float:
        totals = np.logaddexp.reduce(scores + offsets, axis=1)
        return float(totals.sum() - counts @ offsets + stiffness * offsets @ offsets / 2)

    offsets = np.zeros(scores.shape[1])
    for _ in range(_NEWTON_STEPS):
        shares = _softmax(scores + offsets)
        gradient = shares.sum(axis=0) - counts + stiffness * offsets
        step = np.linalg.solve(np.diag(shares.sum(axis=0) + stiffness) - shares.T @ shares, gradient)
        current = loss(offsets)
        while np.abs(step).max() > 1e-6 and loss(offsets - step) > current:  # far from the best, a step overshoots
            step /= 2
        offsets = offsets - step
        if np.abs(step).max() <= 1e-6:
            break
    return offsets.round(_DIGITS) + 0.0


class _Rows:
    """An evaluation's labelled rows as arrays. A select draws nothing, so each row's first seed is enough."""

    def __init__(self, evaluation: Evaluation) -> None:
        first = {run.row: run for run in reversed(evaluation.runs) if run.label and run.guided}
        runs = [
            (run, run.guided) for run in reversed(first.values()) if run.guided and any(run.guided.options.values())
        ]
        inputs = [str(cluster_of(run.row, run.input)) for run, _ in runs]
        scored = {run.row for run, _ in runs}
        unanswered = {run.row: run for run in evaluation.runs if run.correct is False and run.row not in scored}
        self.clusters: list[Hashable] = [*inputs, *(cluster_of(row, run.input) for row, run in unanswered.items())]
        distinct = sorted(set(inputs))
        if len(distinct) < FOLDS:
            failure = next((f" The first failure: {run.error}" for run in evaluation.runs if run.error), "")
            raise PresetError(
                "data", f"calibration needs at least {FOLDS} different labelled rows, and has {len(distinct)}.{failure}"
            )
        self.as_given = list(dict.fromkeys(option for _, own in runs for option in own.options))
        self.options = sorted(self.as_given)  # a tie goes to the text that sorts first, as in a select
        if len(self.options) >= min(len(runs), OPTIONS_KEPT):
            raise PresetError(
                "select.options",
                f"calibration needs the same options in many rows, and fewer than {OPTIONS_KEPT} of "
                f"them. These {len(runs):,} rows have {len(self.options):,}.",
            )
        with np.errstate(divide="ignore"):
            self.scores = np.log([[own.options.get(option, 0.0) for option in self.options] for _, own in runs])
        self.scores -= [[own.offsets.get(option, 0.0) for option in self.options] for _, own in runs]
        index: dict[str | None, int] = {option: at for at, option in enumerate(self.options)}
        self.labels = np.array([index.get(meant_by(run.label or "", own.options), -1) for run, own in runs])
        if (self.labels < 0).all():
            raise PresetError(
                "label",
                f"no label matches an option. The first label is {runs[0][0].label!r:.60}, and the options are "
                f"{self.as_given!r:.200}.",
            )
        # Rows with the same input share a fold, or a held-out row would have a twin in the fit.
        # Each label is dealt out evenly, or a fit would lean away from the labels of the rows that it is tested on.
        label_of = dict(sorted(zip(inputs, self.labels.tolist(), strict=True)))
        shuffled = [distinct[at] for at in np.random.default_rng(0).permutation(len(distinct))]
        fold = {each: at % FOLDS for at, each in enumerate(sorted(shuffled, key=label_of.__getitem__))}
        self.folds = np.array([fold[each] for each in inputs])


def _outcome(scores: _Numbers, rows: _Rows) -> tuple[Outcome, list[bool]]:
    """The rows without an answer come last. They are wrong, and have no probability."""
    right = (scores.argmax(axis=1) == rows.labels).tolist() + [False] * (len(rows.clusters) - len(scores))
    share, confidences = Share.of(zip(rows.clusters, right, strict=True)), _softmax(scores).max(axis=1).tolist()
    reliability = Reliability.of(zip(rows.clusters, confidences, right, strict=False))
    return Outcome(share.share, share.interval, reliability), right


def _softmax(scores: _Numbers) -> _Numbers:
    shares: _Numbers = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
    return shares
