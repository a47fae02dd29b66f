"""For each field of an experiment's JSON replies, how often it was wrong."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from playground.experiments.intervals import Share
from playground.experiments.measures import Run


@dataclass(frozen=True)
class FieldScore:
    """One field over many runs."""

    path: str
    judged: int  # runs that have a label for it
    wrong: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    wrong_rows: list[int]


def score_fields(runs: Sequence[Run]) -> list[FieldScore]:
    """The most often wrong come first."""
    verdicts: dict[str, list[tuple[int, bool]]] = defaultdict(list)
    for run in runs:
        for path, verdict in run.fields.items():
            if verdict.correct is not None and run.row:
                verdicts[path].append((run.row, verdict.correct))
    scores = []
    for path, own in verdicts.items():
        right, wrong = Share.of([correct for _, correct in own]), [row for row, correct in own if not correct]
        scores.append(FieldScore(path, len(own), len(wrong), right.share, right.interval, sorted(set(wrong))))
    return sorted(scores, key=lambda score: -score.wrong)
