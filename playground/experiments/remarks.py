"""An experiment's warnings: each is given once, with the rows that it is about."""

from __future__ import annotations

import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from playground.experiments.labels import nodes
from playground.experiments.measures import ExperimentRun
from playground.experiments.rows import name_rows

_LISTED = 20
_PATHS_NAMED = 10
_LEAD = re.compile(r"(?<= by )(\d+\.\d+)(?=, )")  # of a near tie, which differs in every row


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
