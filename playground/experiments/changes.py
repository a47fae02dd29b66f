"""Compares two evaluations row by row."""

import json
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from playground.errors import PlaygroundError
from playground.experiments.intervals import Difference, chance_of_a_drop, change_interval
from playground.experiments.labels import Judgement, judge, spelling_key
from playground.experiments.measures import cluster_of
from playground.experiments.rows import name_rows
from playground.experiments.saved import SavedEvaluation, SavedRun
from playground.preset.cells import as_text
from playground.runs.step import fields_to_json

_Runs = list[SavedRun]  # one row's, at one value of the sweep
_Judged = list[tuple[SavedRun, Judgement]]
_Pairs = list[tuple[_Runs, _Runs]]
_Change = Literal["worse", "better", "changed"]
_SHARED_DICE = (
    "against: the old results sampled every row with the same seeds, so their luck cannot be told from a change "
    "unless there are many seeds. Run the old preset again, and compare with that."
)
Dice: TypeAlias = Literal["none", "own", "shared"]  # nothing was sampled; each row had its own; all had the same
_FALSE_ALARMS = 0.025  # of comparisons, as at one end of a 95% interval


class Marks(NamedTuple):
    """Whether each of one row's runs was right."""

    cluster: Hashable
    before: Sequence[bool]
    after: Sequence[bool]


@dataclass
class PairedScore:
    """The accuracy, or one field's, at one value of the sweep."""

    name: str
    dice: Dice
    rows: list[Marks] = field(default_factory=list)

    @cached_property
    def difference(self) -> Difference:
        """Rows that shared their dice were lucky or unlucky together, so their interval allows for few seeds."""
        found = Difference.of([(row.cluster, fmean(row.before), fmean(row.after)) for row in self.rows])
        if self.dice != "shared":
            return found
        by_seed = defaultdict(list)
        for row in self.rows:
            for lap, was in enumerate(row.before):
                by_seed[lap].append(fmean(row.after) - was)
        ends = [*found.interval, *change_interval((lap, fmean(own)) for lap, own in by_seed.items())]
        return replace(found, interval=(min(ends), max(ends)))

    def has_dropped(self, risk: float) -> bool:
        """On these rows, by more than the dice explain. `risk` is the chance of a false alarm that is accepted."""
        if self.difference.after >= self.difference.before - 1e-12:
            return False
        if self.dice == "shared":
            return self.difference.interval[1] < 0
        moves = Counter(now - was for row in self.rows for was, now in zip(row.before, row.after, strict=False))
        return self.dice == "none" or chance_of_a_drop(moves[1], moves[-1]) <= risk


def regressions(scores: Sequence[PairedScore]) -> list[str]:
    """A sentence for each score that has dropped. They share the risk, so more fields give no more false alarms."""
    return [
        f"the {score.name} fell from {score.difference.before:.1%} to {score.difference.after:.1%}: of "
        f"{len(score.rows):,} rows, {score.difference.worse:,} got worse and {score.difference.better:,} better"
        for score in scores
        if score.has_dropped(_FALSE_ALARMS / len(scores))
    ]


@dataclass(frozen=True)
class ChangedRow:
    """A row whose answer is not what it was."""

    row: int | None  # its number now
    seed: int | None  # of the first run that changed
    change: _Change
    input: dict[str, Any]
    label: str | None
    before: str | None  # that run's answer; None if it failed
    after: str | None
    fields: dict[str, dict[str, Any]]  # `label`, `before` and `after`, for each labelled field that changed in it


@dataclass(frozen=True)
class ValueChanges:
    """What changed at one value of the sweep."""

    value: Any
    compared: int  # rows, or seeds where there are no rows
    accuracy: Difference | None
    fields: dict[str, Difference]
    rows: list[ChangedRow]  # those that got worse first


@dataclass(frozen=True)
class Changes:
    """An evaluation against an older one."""

    summary: list[ValueChanges]  # one for each value of the sweep that both have
    warnings: list[str]
    regressions: list[str]  # a sentence for each reason to fail a build; none if it passes

    to_dict = fields_to_json


def find_changes(old: SavedEvaluation, new: SavedEvaluation) -> Changes:
    """Both are judged by the new labels, so that a corrected label is no change. A failed run counts as wrong."""
    before, after = _by_value(old), _by_value(new)
    old_columns, new_columns = ({column for run in each.runs for column in run.input} for each in (old, new))
    shared = sorted(old_columns & new_columns)
    columns = shared or (sorted(old_columns | new_columns) if old_columns and new_columns else [])  # renamed
    summary, warnings = [], []
    scores: list[PairedScore] = []
    for value, runs in after.items():
        earlier = next(iter(before.values())) if old.sweep is None or len(before) == len(after) == 1 else None
        if not (earlier := earlier or (before.get(value) if old.sweep == new.sweep else None)):
            warnings.append(f"against: the old results are a sweep of {old.sweep}, with no runs like those at {value}.")
            continue
        pairs, unpaired = _pair(earlier, runs, columns)
        warnings += unpaired
        if pairs:
            dice, place = _dice(pairs), f" at {new.sweep}={as_text(runs[0].value)}" if new.sweep else ""
            changes, own = _compare(runs[0].value, pairs, dice, place)
            summary.append(changes)
            scores += own
            warnings += [_SHARED_DICE] * (dice == "shared")
    if not summary:
        cause = warnings[0].removeprefix("against: ").removesuffix(", which the comparison leaves out.").rstrip(".")
        raise PlaygroundError(f"Nothing can be compared, because {cause}. Run both on the same rows and values.")
    reasons = regressions(scores) if scores else ["the change in accuracy is unknown, because no row has a label"]
    reasons += [f"only {len(new.runs):,} of {new.planned:,} runs were done"] * (len(new.runs) < new.planned)
    return Changes(summary, list(dict.fromkeys(warnings)), reasons)


def _dice(pairs: _Pairs) -> Dice:
    """Results that do not say whether they were sampled are taken to be like the other side's."""
    if not any(run.guided and run.guided.sampled for pair in pairs for runs in pair for run in runs):
        return "none"
    seeds = [old[0].seed for old, _ in pairs if old[0].guided]
    return "shared" if len(seeds) > 1 and len(set(seeds)) == 1 else "own"


def _by_value(evaluation: SavedEvaluation) -> dict[str, _Runs]:
    groups = defaultdict(list)
    for run in evaluation.runs:
        groups[json.dumps(run.value, ensure_ascii=False)].append(run)
    return groups


def _by_row(runs: _Runs, columns: Sequence[str]) -> dict[object, _Runs]:
    """By the cells in `columns`, so that rows may be added or moved. Failing that, by row number or by seed.

    Copies of a row are told apart by their seeds.
    """
    numbered = defaultdict(list)
    for run in runs:
        numbered[("seed", run.seed) if run.row is None else ("row", run.row)].append(run)
    rows: dict[object, _Runs] = {}
    seen: Counter[object] = Counter()
    for number, own in sorted(numbered.items(), key=lambda each: each[1][0].seed or 0):
        cells = [cell for column, cell in sorted(own[0].input.items()) if column in columns]
        key = json.dumps(cells, sort_keys=True) if cells else number
        seen[key] += 1
        rows[key, seen[key]] = own
    return dict(sorted(rows.items(), key=lambda each: each[1][0].row or 0))


def _pair(old: _Runs, new: _Runs, columns: Sequence[str]) -> tuple[_Pairs, list[str]]:
    """The rows that both have, and warnings about the others. A failed row may lack its cells: its number will do."""
    before, pairs = _by_row(old, columns), []
    added, relabelled = [], []
    after = _by_row(new, columns)
    spare = {runs[0].row: key for key, runs in before.items() if key not in after}
    for key, runs in after.items():
        earlier = before.pop(key if key in before or runs[0].guided else spare.get(runs[0].row), None)
        if earlier is None:
            added.append(runs[0].row)
        elif not columns and len({spelling_key(own[0].label) for own in (earlier, runs) if own[0].label}) > 1:
            relabelled.append(runs[0].row)
        else:
            pairs.append((earlier, runs))
    left_out = {
        "only the new results have {}": added,
        "only the old results have their {}": [runs[0].row for runs in before.values()],
        "rows are paired by number, as the old results lack these inputs, and the label differs in {}": relabelled,
    }
    warnings = []
    for reason, rows in left_out.items():
        if rows:
            named = name_rows(filter(None, rows)) if all(rows) else f"{len(rows):,} of the seeds"
            warnings.append(f"against: {reason.format(named)}, which the comparison leaves out.")
    return pairs, warnings


def _compare(value: Any, pairs: _Pairs, dice: Dice, place: str) -> tuple[ValueChanges, list[PairedScore]]:
    accuracy = PairedScore(f"accuracy{place}", dice)
    fields: dict[str, PairedScore] = {}
    changed, unread = [], []
    for old, new in pairs:
        is_unread = new[0].guided is None and new[0].correct is False and not (new[0].label or new[0].fields)
        before, after = ([_judged(run, old[0] if is_unread else new[0]) for run in runs] for runs in (old, new))
        cluster = cluster_of(new[0].row, new[0].input)
        for path in after[0].fields:
            was, now = (
                [path in each.fields and bool(each.fields[path].correct) for each in own] for own in (before, after)
            )
            fields.setdefault(path, PairedScore(f"accuracy of {path}{place}", dice)).rows.append(
                Marks(cluster, was, now)
            )
        was, now = ([bool(each.correct) for each in own] for own in (before, after))
        if after[0].correct is not None or is_unread:
            accuracy.rows.append(Marks(cluster, was, now))
        if is_unread and after[0].correct is None:
            unread.append(Marks(cluster, was, now))
        judged = list(zip(old, before, strict=True)), list(zip(new, after, strict=True))
        if row := _changed_row(*judged, fmean(now) - fmean(was)):
            changed.append(row)
    for score in fields.values():
        score.rows += unread
    changes = ValueChanges(
        value=value,
        compared=len(pairs),
        accuracy=accuracy.difference if accuracy.rows else None,
        fields={path: score.difference for path, score in fields.items()},
        rows=sorted(changed, key=lambda row: get_args(_Change).index(row.change)),
    )
    return changes, [score for score in (accuracy, *fields.values()) if score.rows]


def _judged(run: SavedRun, labelled: SavedRun) -> Judgement:
    """`run`'s answer, by the labels of another run of its row."""
    fields = {path: verdict.label for path, verdict in labelled.fields.items()}
    if run.guided is None:
        return judge(labelled.label, fields, "", None)
    options = [*run.guided.options, run.guided.answer]
    options += labelled.guided.options if labelled.guided else ()
    return judge(labelled.label, fields, run.guided.answer, run.guided.value, options if len(options) > 1 else ())


def _changed_row(before: _Judged, after: _Judged, gain: float) -> ChangedRow | None:
    """Shows a pair of the row's runs in which the change can be seen, with the same seed if there is such a pair."""
    pairs = list(zip(before, after, strict=False))
    if gain:
        first, last = (min, max) if gain > 0 else (max, min)
        pairs.append(
            (first(before, key=lambda each: bool(each[1].correct)), last(after, key=lambda each: bool(each[1].correct)))
        )
    for (old, was), (new, now) in pairs:
        answers = [run.guided.answer if run.guided else None for run in (old, new)]
        fields = {
            path: {"label": verdict.label, "before": was.fields[path].value, "after": verdict.value}
            for path, verdict in now.fields.items()
            if path in was.fields and was.fields[path] != verdict
        }
        # Where fields are labelled, the rest of a JSON reply does not count.
        differs = bool(fields) or (answers[0] != answers[1] and not now.fields)
        if (bool(now.correct) - bool(was.correct)) * gain > 0 if gain else differs:
            change: _Change = "changed" if not gain else "better" if gain > 0 else "worse"
            return ChangedRow(new.row, new.seed, change, new.input, new.label, answers[0], answers[1], fields)
    return None
