"""What an experiment found, and the questions that can be asked of it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from playground.errors import PlaygroundError, PresetError
from playground.experiments.changes import Changes, find_changes
from playground.experiments.figures import evaluation_figure, reliability_figure
from playground.experiments.measures import ExperimentRun, OwnRun
from playground.experiments.records import as_csv, run_records
from playground.experiments.saved import load_evaluation, read_evaluation
from playground.experiments.summary import Summary
from playground.runs.step import fields_to_json, to_json

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class NativeDifference:
    """A run in which the server, sent the exported request, did not give our answer."""

    value: Any  # of the sweep
    row: int | None
    seed: int | None
    change: Literal["worse", "better", "changed"]  # the server's answer, by the labels
    input: dict[str, Any]
    label: str | None
    ours: str | None
    native: str | None  # None if the request failed

    @classmethod
    def of(cls, run: ExperimentRun, ours: OwnRun) -> NativeDifference:
        """From a run of a native experiment."""
        change: Any = "changed" if run.correct == ours.correct else "better" if run.correct else "worse"
        answer = run.guided.answer if run.guided else None
        return cls(run.value, run.row, run.seed, change, run.input, run.label, ours.answer, answer)


@dataclass(frozen=True)
class Evaluation:
    """What an experiment found: its summaries, and every run that it finished."""

    model: str
    sweep: str | None  # the key
    summary: list[Summary]  # one for each value, in order
    runs: list[ExperimentRun]
    planned: int  # more than there are runs, if it was stopped
    warnings: list[str]
    differences: list[NativeDifference] | None = None  # None unless it is native

    to_dict = fields_to_json

    def to_records(self) -> list[dict[str, Any]]:
        """A flat record for each run and side, for `pandas.DataFrame`."""
        return run_records(self.runs)

    def to_csv(self) -> str:
        """The records. An apostrophe goes before text that a spreadsheet could run as a formula."""
        return as_csv(self.to_records())

    def shortfalls(self, minimum: float, field: str | None = None) -> list[str]:
        """A sentence for each reason why the accuracy, or one `field`'s, is not at least `minimum`; none if it is.

        An experiment that was stopped falls short.
        """
        if not isinstance(minimum, int | float) or not 0 <= minimum <= 1:
            raise PlaygroundError(f"minimum: {minimum!r} is out of range. Give a number from 0 to 1.")
        found = [f"only {len(self.runs):,} of {self.planned:,} runs were done"] * (len(self.runs) < self.planned)
        for each in self.summary:
            name = "accuracy" if field is None else f"accuracy of {field}"
            name += f" at {self.sweep}={each.value}" if self.sweep else ""
            right, judged = each.right, each.judged
            if field is not None:
                own = [score for score in each.fields if score.path.casefold() == field.casefold()]
                right, judged = sum(score.judged - score.wrong for score in own), sum(score.judged for score in own)
            if not judged:
                found.append(f"the {name} is unknown, because no row has a label for it")
            elif (share := right / judged) < minimum:
                failures = f", counting {each.failed:,} failed as wrong" * bool(each.failed)
                found.append(f"the {name} is {share:.1%} ({right:,} of {judged:,}{failures}), under {minimum * 100:g}%")
        return found

    def against(self, old: Evaluation | Mapping[str, Any] | str | os.PathLike[str]) -> Changes:
        """The rows that changed since `old`: an evaluation, its `to_dict()`, or a JSON file that holds that."""
        if isinstance(old, str | os.PathLike):
            before = load_evaluation(Path(old))
        else:
            before = read_evaluation(old.to_dict() if isinstance(old, Evaluation) else old)
        return find_changes(before, read_evaluation(self.to_dict()))

    def plot(self, *, reliability: bool = False) -> Figure:
        """Accuracy and each phrase's share, with their intervals, for each value of the sweep.

        With `reliability`, how often a select's answers were right, against the probability that it gave them.
        """
        if not reliability:
            return evaluation_figure(self.summary, self.sweep, len(self.runs), self.model)
        lines = {
            f"{self.sweep} = {each.value}" if self.sweep else "answers": each.reliability
            for each in self.summary
            if each.reliability
        }
        if not lines:
            raise PlaygroundError("reliability: this plot needs a select and labelled rows. Give a label.")
        return reliability_figure(lines, self.model)

    def __repr__(self) -> str:
        sweep = f", {len(self.summary)} values of {self.sweep}" if self.sweep else ""
        return f"<Evaluation: {len(self.runs):,} of {self.planned:,} runs{sweep}, {len(self.warnings)} warnings>"


@dataclass(frozen=True)
class CheckedEvaluation:
    """An evaluation, held against the least accuracies that pass and against earlier results."""

    evaluation: Evaluation
    passed: bool | None  # None where nothing was asked for
    shortfalls: list[str]
    regressions: list[str]  # if they fail it
    changes: Changes | None
    fault: str  # why its figures, or its comparison, mean nothing. It is the first of the evaluation's warnings too

    def to_dict(self) -> dict[str, Any]:
        """The evaluation's keys, with the verdict beside them."""
        verdict = {"passed": self.passed, "reasons": [*self.shortfalls, *self.regressions], "against": self.changes}
        return self.evaluation.to_dict() | dict(to_json(verdict))


class Gate:
    """What an evaluation has to pass. It raises for what cannot be checked, before any run."""

    def __init__(
        self, minimums: Mapping[str | None, float | None], against: object, fail_on_regression: bool, *, labelled: bool
    ) -> None:
        """`minimums` are by a field's path, and under None for the whole answer. `against` is JSON data or a `Path`."""
        self._minimums = {path: least for path, least in minimums.items() if least is not None}
        self._fail_on_regression, self._old = fail_on_regression, None
        if (self._minimums or fail_on_regression) and not labelled:
            key = "fail_under" if self._minimums else "fail_on_regression"
            raise PresetError(key, "accuracy can only be measured with labels. Give a label or a field.")
        if fail_on_regression and against is None:
            raise PresetError("fail_on_regression", "there are no earlier results to compare with. Give against.")
        try:
            if against is not None:
                self._old = load_evaluation(against) if isinstance(against, Path) else read_evaluation(against)
        except PlaygroundError as error:
            raise PresetError("against", str(error)) from None

    def check(self, evaluation: Evaluation) -> CheckedEvaluation:
        changes, fault = None, ""
        if evaluation.runs and all(run.error for run in evaluation.runs):
            fault = f"Every run failed. The first: {evaluation.runs[0].error}"
        try:
            changes = find_changes(self._old, read_evaluation(evaluation.to_dict())) if self._old else None
        except PlaygroundError as error:  # the runs are still worth having
            fault = fault or str(error)
        short = [reason for path, least in self._minimums.items() for reason in evaluation.shortfalls(least, path)]
        regressions = [] if not self._fail_on_regression else changes.regressions if changes else [fault]
        passed = not (short or regressions) if self._minimums or self._fail_on_regression else None
        evaluation = replace(evaluation, warnings=[*filter(None, [fault]), *evaluation.warnings])
        return CheckedEvaluation(evaluation, passed, list(dict.fromkeys(short)), regressions, changes, fault)


def read_minimum(text: str) -> tuple[float, str | None]:
    """`0.9`, `90%` or `90`, with `FIELD=` in front if it is for one field. Gives the share and the field."""
    field, _, number = text.rpartition("=")
    if typed := re.fullmatch(r"\s*(\d{1,3}(?:\.\d*)?|\.\d+)\s*(%?)\s*", number, re.ASCII):
        share = Decimal(typed[1]) / (100 if typed[2] or Decimal(typed[1]) > 1 else 1)
        if share <= 1:
            return float(share), field.strip() or None
    raise PlaygroundError(f"--fail-under: {text[:60]!r} is not an accuracy. Write 0.9 or 90%, or order_id=90%.")
