"""An experiment's warnings: each is given once, with the rows that it is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from playground.experiments.labels import nodes
from playground.experiments.measures import Run
from playground.experiments.rows import name_rows

_LISTED = 20
_PATHS_NAMED = 10


def run_warnings(runs: Sequence[Run]) -> list[str]:
    """Those about labels come first, since they make the accuracy wrong, and then the commonest."""
    rows: dict[str, list[int | None]] = defaultdict(list)
    for run in runs:
        for warning in run.warnings:
            rows[warning].append(run.row)
    ranked = sorted(rows, key=lambda warning: (not warning.startswith(("label:", "fields:")), -len(rows[warning])))
    warnings = list(_absent_fields(runs))
    for warning in ranked[:_LISTED]:
        numbers = [number for number in rows[warning] if number is not None]
        warnings.append(f"{warning} ({name_rows(numbers)})" if numbers else warning)
    if len(ranked) > _LISTED:
        warnings.append(f"{len(ranked) - _LISTED:,} more warnings are with their runs, in the JSON and the CSV.")
    return warnings


def _absent_fields(runs: Sequence[Run]) -> Iterator[str]:
    """A labelled field that no reply has is most likely mistyped."""
    labelled = dict.fromkeys(path for run in runs for path in run.fields)
    replies = (run.guided.parsed for run in runs if run.guided and labelled)
    written = dict.fromkeys(path for reply in replies for path, _ in nodes(reply) if path)
    folded = {path.casefold() for path in written}
    if written and (absent := [path for path in labelled if path.casefold() not in folded]):
        missing, present = (", ".join(path[:60] for path in list(each)[:_PATHS_NAMED]) for each in (absent, written))
        yield f"fields: no reply has {missing}. The replies have {present}."
