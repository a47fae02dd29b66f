"""For each field of an experiment's JSON replies, how often it was wrong and how often it was forced."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from playground.experiments.intervals import Share
from playground.experiments.labels import MAX_FIELDS
from playground.experiments.measures import ExperimentRun


@dataclass(frozen=True)
class FieldScore:
    """One field over many runs."""

    path: str
    judged: int  # runs that have a label for it, and those that failed before their labels were read
    wrong: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    wrong_rows: list[int]
    written: int  # runs that wrote it under a schema or as a call's argument
    forced: int
    doubtful: int
    forced_rows: list[int]
    wanted: str | None  # what the model most often began to write where it was forced
    probability: float | None  # of its value, on average


def score_fields(runs: Sequence[ExperimentRun], cluster: Mapping[int, Hashable]) -> list[FieldScore]:
    """The most often wrong come first, and then the most often forced. `cluster` is by a run's index."""
    by_path: dict[str, list[ExperimentRun]] = defaultdict(list)
    for run in runs:
        for path in run.fields | run.written:
            by_path[path].append(run)
    unread = [run for run in runs if run.error and not run.fields]
    scores = [_score(path, own, unread, cluster) for path, own in by_path.items()]
    scores.sort(key=lambda score: (-score.wrong, -score.forced))
    return [score for place, score in enumerate(scores) if score.judged or place < MAX_FIELDS]


def _score(
    path: str, runs: Sequence[ExperimentRun], unread: Sequence[ExperimentRun], cluster: Mapping[int, Hashable]
) -> FieldScore:
    judged = [(run, bool(run.fields[path].correct)) for run in runs if path in run.fields]
    judged += [(run, False) for run in unread if judged]
    wrong = [run for run, correct in judged if not correct]
    right = Share.of((cluster[run.index], correct) for run, correct in judged) if judged else None
    written = [run.written[path] for run in runs if path in run.written]
    wanted = Counter(field.wanted for field in written if field.wanted)
    return FieldScore(
        path=path,
        judged=len(judged),
        wrong=len(wrong),
        accuracy=right.share if right else None,
        accuracy_interval=right.interval if right else None,
        wrong_rows=_rows(wrong),
        written=len(written),
        forced=sum(field.forced for field in written),
        doubtful=sum(field.doubtful for field in written),
        forced_rows=_rows(run for run in runs if path in run.written and run.written[path].forced),
        wanted=max(wanted, key=wanted.__getitem__, default=None),
        probability=fmean(field.probability for field in written) if written else None,
    )


def _rows(runs: Iterable[ExperimentRun]) -> list[int]:
    return sorted({run.row for run in runs if run.row})
