"""Which steps wrote each of a run's selections and tool calls."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby

from playground.engine.trace import Step


def option_spans(steps: Sequence[Step], new_scripts: Sequence[int] = ()) -> list[range]:
    """One for each selected option. `new_scripts` are the steps at which a resumed run took up another script."""
    return _spans(
        (step.entry, bisect_right(new_scripts, at)) if step.source == "selected" else None
        for at, step in enumerate(steps)
    )


def call_spans(steps: Sequence[Step]) -> list[range]:
    """One for each tool call, from its name to the end of its arguments."""
    return _spans(None if step.label in (None, "pre-function") else (step.entry,) for step in steps)


def _spans(keys: Iterable[object]) -> list[range]:
    spans, start = [], 0
    for key, group in groupby(keys):
        end = start + len(list(group))
        spans += [] if key is None else [range(start, end)]
        start = end
    return spans
