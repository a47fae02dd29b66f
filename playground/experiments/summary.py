"""What an experiment's runs come to: a summary for each value, and each warning once."""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from playground.experiments.intervals import Share
from playground.experiments.labels import MAX_FIELDS, meant_by, nodes, spelling_key
from playground.experiments.measures import ExperimentRun, Measures, clusters
from playground.experiments.reliability import Reliability
from playground.experiments.rows import name_rows
from playground.preset.cells import as_text

_LISTED = 20
_PATHS_NAMED = 10
_LEAD = re.compile(r"(?<= by )(\d+\.\d+)(?=, )")  # of a near tie, which differs in every row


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
    confusion: dict[str, dict[str, int]] | None = None  # of an enum or a boolean: by label, then by value


@dataclass(frozen=True)
class Summary:
    """The runs at one value of the sweep."""

    value: Any
    runs: int
    failed: int  # these count as wrong, and have no text to measure
    guided: SideSummary | None
    unguided: SideSummary | None
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    confusion: dict[str, dict[str, int]] | None  # by label, then by answer
    judged: int  # the runs that `accuracy` is a share of
    right: int
    fields: list[FieldScore]  # the most often wrong first
    reliability: Reliability | None  # of a select


def summarise(value: Any, runs: Sequence[ExperimentRun]) -> Summary:
    """The figures for one value's runs."""
    cluster = clusters(runs)
    judged = [run for run in runs if run.correct is not None]
    accuracy = Share.of((cluster[run.index], bool(run.correct)) for run in judged) if judged else None
    selected = [
        (cluster[run.index], run.guided.options[run.guided.answer], bool(run.correct))
        for run in judged
        if run.guided and run.guided.answer in run.guided.options
    ]
    return Summary(
        value=value,
        runs=len(runs),
        failed=sum(run.error is not None for run in runs),
        guided=_side([(cluster[run.index], run.guided) for run in runs if run.guided]),
        unguided=_side([(cluster[run.index], run.unguided) for run in runs if run.unguided]),
        accuracy=accuracy.share if accuracy else None,
        accuracy_interval=accuracy.interval if accuracy else None,
        confusion=_confusion(judged) or None,
        judged=len(judged),
        right=sum(bool(run.correct) for run in judged),
        fields=_score_fields(runs, cluster),
        reliability=Reliability.of(selected) if selected else None,
    )


def _score_fields(runs: Sequence[ExperimentRun], cluster: Mapping[int, Hashable]) -> list[FieldScore]:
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
        wrong_rows=sorted({run.row for run in wrong if run.row}),
        written=len(written),
        forced=sum(field.forced for field in written),
        doubtful=sum(field.doubtful for field in written),
        forced_rows=sorted({run.row for run in runs if run.row and path in run.written and run.written[path].forced}),
        wanted=max(wanted, key=wanted.__getitem__, default=None),
        probability=_mean(field.probability for field in written),
        confusion=_field_confusion(path, runs) or None,
    )


def _field_confusion(path: str, runs: Sequence[ExperimentRun]) -> dict[str, dict[str, int]]:
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    for run in runs:
        if path in run.enums:
            confusion[as_text(run.expected[path])][as_text(run.fields[path].value)] += 1
    return {label: dict(values) for label, values in confusion.items()}


def _confusion(runs: Sequence[ExperimentRun]) -> dict[str, dict[str, int]]:
    """Each class has one spelling: its option's, or else the first that the model wrote."""
    confusion: dict[str, Counter[str]] = defaultdict(Counter)
    spellings: dict[object, str] = {}
    for run in runs:
        if not run.label or not run.guided or (run.label.startswith("{") and run.fields):
            continue
        options = run.guided.options
        answer = (run.guided.parsed if isinstance(run.guided.parsed, str) else run.guided.answer).strip()
        answer = answer if options else spellings.setdefault(spelling_key(answer), answer)
        option = answer if run.correct else meant_by(run.label, options)
        confusion[option.strip() if option else spellings.setdefault(spelling_key(run.label), run.label)][answer] += 1
    return {label: dict(answers) for label, answers in confusion.items()}


def _side(clustered: Sequence[tuple[Hashable, Measures]]) -> SideSummary | None:
    if not (runs := [run for _, run in clustered]):
        return None
    phrases = dict.fromkeys(phrase for run in runs for phrase in run.holds)
    return SideSummary(
        phrases={
            phrase: Share.of((cluster, run.holds[phrase]) for cluster, run in clustered if phrase in run.holds)
            for phrase in phrases
        },
        mean_logprob=_mean(run.mean_logprob for run in runs),
        kl=_mean(run.kl for run in runs),
        repetition=_mean(run.repetition for run in runs),
        rewinds=_mean(run.rewinds for run in runs),
        finish_reasons=dict(Counter(run.finish_reason for run in runs)),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def run_warnings(runs: Sequence[ExperimentRun]) -> list[str]:
    """Those about labels come first, since they make the accuracy wrong, and then the commonest."""
    alike: dict[tuple[str, ...], list[tuple[int | None, list[str]]]] = defaultdict(list)
    for run in runs:
        for warning in run.warnings:
            parts = _LEAD.split(warning)
            alike[tuple(parts[::2])].append((run.row, parts[1::2]))
    ranked = sorted(alike, key=lambda words: (not words[0].startswith(("label:", "fields:")), -len(alike[words])))
    warnings = list(_absent_fields(runs))
    for words in ranked[:_LISTED]:
        rows, figures = zip(*alike[words], strict=True)
        spans = [_span(column) for column in zip(*figures, strict=True)]
        warning = "".join(map(operator.add, words, [*spans, ""]))
        warnings.append(f"{warning} ({name_rows(rows)})" if all(rows) else warning)
    if len(ranked) > _LISTED:
        warnings.append(f"{len(ranked) - _LISTED:,} more warnings are with their runs, in the JSON and the CSV.")
    return warnings


def _span(figures: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([min(figures, key=float), max(figures, key=float)]))


def _absent_fields(runs: Sequence[ExperimentRun]) -> Iterator[str]:
    """A labelled field that no reply has is most likely mistyped."""
    labelled = dict.fromkeys(path for run in runs for path in run.fields)
    replies = (run.guided.parsed for run in runs if run.guided and labelled)
    written = dict.fromkeys(path for reply in replies for path, _ in nodes(reply) if path)
    folded = {path.casefold() for path in written}
    if written and (absent := [path for path in labelled if path.casefold() not in folded]):
        missing, present = (", ".join(path[:60] for path in list(each)[:_PATHS_NAMED]) for each in (absent, written))
        yield f"fields: no reply has {missing}. The replies have {present}."
