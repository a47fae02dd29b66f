"""An experiment's runs, and their summary for each value of its sweep."""

from __future__ import annotations

import csv
import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any

from playground.engine.trace import fields_to_json, to_json
from playground.experiments.measures import Measures

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_Z = NormalDist().inv_cdf(0.975)
_FORMULA = re.compile(r"\s*[=+\-@']|[\t\r]")
_MEASURED = ("text", "finish_reason", "tokens", "mean_logprob", "kl", "repetition", "rewinds")
_COLUMNS = ("value", "row", "seed", "side", "label", "correct", "error", "answer", *_MEASURED)


@dataclass(frozen=True)
class Run:
    """One row, with one seed, at one value of the sweep."""

    index: int
    batch: tuple[int, int]  # the indexes that ran together, which it takes to repeat this run exactly
    value: Any  # of the sweep
    row: int | None
    seed: int | None = None
    guided: Measures | None = None
    unguided: Measures | None = None
    label: str | None = None
    correct: bool | None = None
    error: str | None = None


@dataclass(frozen=True)
class Share:
    """How often something happened, with its confidence interval."""

    share: float
    interval: tuple[float, float]  # Wilson's, at 95%

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> Share:
        count, share = len(outcomes), fmean(outcomes)
        middle = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
        half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
        return cls(share, (middle - half if share > 0 else 0.0, middle + half if share < 1 else 1.0))


@dataclass(frozen=True)
class SideSummary:
    """One side's figures over many runs."""

    phrases: dict[str, Share]  # the share of runs that hold each
    mean_logprob: float | None
    kl: float | None
    repetition: float | None
    rewinds: float | None  # a run, on average
    finish_reasons: dict[str, int]


@dataclass(frozen=True)
class Summary:
    """The runs at one value of the sweep."""

    value: Any
    runs: int
    failed: int  # these are in no other figure
    guided: SideSummary | None
    unguided: SideSummary | None
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    confusion: dict[str, dict[str, int]] | None  # by label, then by answer


@dataclass(frozen=True)
class Evaluation:
    """What an experiment found: its summaries, and every run that it finished."""

    model: str
    sweep: str | None  # the key
    summary: list[Summary]  # one for each value, in order
    runs: list[Run]
    planned: int  # more than there are runs, if it was stopped
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data."""
        return fields_to_json(self)

    def to_records(self) -> list[dict[str, Any]]:
        """A flat record for each run and side, for `pandas.DataFrame`."""
        phrases = list(dict.fromkeys(phrase for run in self.runs if run.guided for phrase in run.guided.holds))
        records = []
        for run in self.runs:
            sides = {"guided": run.guided} | ({"unguided": run.unguided} if run.unguided else {})
            for side, own in sides.items():
                row = [run.value, run.row, run.seed, side, run.label, run.correct if own is run.guided else None]
                row += [run.error, *(own and getattr(own, key) for key in ("answer", *_MEASURED))]
                held = {f"holds {phrase}": own and own.holds.get(phrase) for phrase in phrases}
                records.append(dict(zip(_COLUMNS, row, strict=True)) | held)
        return records

    def to_csv(self) -> str:
        """The records. Text that a spreadsheet would run as a formula starts with an apostrophe."""
        records = self.to_records()
        rows = [records[0] if records else _COLUMNS, *(record.values() for record in records)]
        text = io.StringIO()
        csv.writer(text).writerows(map(_spreadsheet_cell, row) for row in rows)
        return "\ufeff" + text.getvalue()

    def plot(self) -> Figure:
        """Accuracy and each phrase's share, with their intervals, for each value of the sweep."""
        from playground.explain.plots import evaluation_figure

        return evaluation_figure(self)

    def __repr__(self) -> str:
        sweep = f", {len(self.summary)} values of {self.sweep}" if self.sweep else ""
        return f"<Evaluation: {len(self.runs):,} of {self.planned:,} runs{sweep}, {len(self.warnings)} warnings>"


def summarise(value: Any, runs: Sequence[Run]) -> Summary:
    """Failed runs are counted, and left out of the other figures."""
    judged = [run for run in runs if run.correct is not None]
    accuracy = Share.of([bool(run.correct) for run in judged]) if judged else None
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    spelling: dict[str, str] = {}  # one for each class, whatever its case; the model's own comes first
    pairs = [(run.label, run.guided.answer.strip()) for run in judged if run.label and run.guided]
    for label, answer in pairs:
        answer = spelling.setdefault(answer.casefold(), answer)
        confusion[spelling.setdefault(label.casefold(), label)][answer] += 1
    return Summary(
        value=value,
        runs=len(runs),
        failed=sum(run.error is not None for run in runs),
        guided=_side([run.guided for run in runs if run.guided]),
        unguided=_side([run.unguided for run in runs if run.unguided]),
        accuracy=accuracy.share if accuracy else None,
        accuracy_interval=accuracy.interval if accuracy else None,
        confusion={label: dict(answers) for label, answers in confusion.items()} if judged else None,
    )


def _side(runs: Sequence[Measures]) -> SideSummary | None:
    if not runs:
        return None
    phrases = dict.fromkeys(phrase for run in runs for phrase in run.holds)
    return SideSummary(
        phrases={phrase: Share.of([run.holds[phrase] for run in runs if phrase in run.holds]) for phrase in phrases},
        mean_logprob=_mean(run.mean_logprob for run in runs),
        kl=_mean(run.kl for run in runs),
        repetition=_mean(run.repetition for run in runs),
        rewinds=_mean(run.rewinds for run in runs),
        finish_reasons=dict(Counter(run.finish_reason for run in runs)),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _spreadsheet_cell(value: object) -> object:
    value = to_json(value)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
