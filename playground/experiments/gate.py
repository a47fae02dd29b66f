"""Whether an experiment is accurate enough for a release."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal

from playground.errors import PlaygroundError
from playground.experiments.summary import Summary


def read_minimum(text: str) -> tuple[float, str | None]:
    """`0.9`, `90%` or `90`, with `FIELD=` in front if it is for one field. Gives the share and the field."""
    field, _, number = text.rpartition("=")
    if typed := re.fullmatch(r"\s*(\d{1,3}(?:\.\d*)?|\.\d+)\s*(%?)\s*", number, re.ASCII):
        share = Decimal(typed[1]) / (100 if typed[2] or Decimal(typed[1]) > 1 else 1)
        if share <= 1:
            return float(share), field.strip() or None
    raise PlaygroundError(f"--fail-under: {text[:60]!r} is not an accuracy. Write 0.9 or 90%, or order_id=90%.")


def shortfalls(summaries: Sequence[Summary], sweep: str | None, minimum: float, field: str | None) -> list[str]:
    """A sentence for each value of the sweep that is under `minimum`."""
    if not isinstance(minimum, int | float) or not 0 <= minimum <= 1:
        raise PlaygroundError(f"minimum: {minimum!r} is out of range. Give a number from 0 to 1.")
    found = []
    for each in summaries:
        name = ("accuracy" if field is None else f"accuracy of {field}") + (f" at {sweep}={each.value}" * bool(sweep))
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
