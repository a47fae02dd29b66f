"""What an experiment keeps of a run's field report."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

from playground.experiments.labels import MAX_FIELDS
from playground.runs.field import Field

_INDEX = re.compile(r"\[\d+\]")
_PART_ENDS = re.compile(r"[.\[]|\Z")


@dataclass(frozen=True)
class WrittenField:
    """How a field came to be written. One that holds several values has the figures of them all together."""

    probability: float
    pressure: float
    forced: bool
    doubtful: bool
    wanted: str | None  # where it was forced


def written_fields(fields: Sequence[Field], labelled: Collection[str]) -> dict[str, WrittenField]:
    """A value counts for each `labelled` path that holds it. The others of one list share a path: `items[].size`."""
    spelled = {path.casefold(): path for path in labelled}
    groups: dict[str, list[Field]] = defaultdict(list, {path: [] for path in labelled})
    for field in fields:
        if field.call:  # only the first call is scored
            continue
        outer = (field.path[: end.start()] for end in _PART_ENDS.finditer(field.path))
        holders = [path if path in labelled else spelled.get(path.casefold()) for path in outer]
        for path in list(filter(None, holders)) or [_INDEX.sub("[]", field.path)]:
            groups[path].append(field)
    kept = islice(groups.items(), len(labelled) + MAX_FIELDS)
    return {path: _together(own) for path, own in kept if own}


def _together(fields: Sequence[Field]) -> WrittenField:
    forced = [field for field in fields if field.forced]
    return WrittenField(
        probability=math.prod(field.probability for field in fields),
        pressure=sum(field.pressure for field in fields),
        forced=bool(forced),
        doubtful=any(field.doubtful for field in fields),
        wanted=max(forced, key=lambda field: field.pressure).wanted if forced else None,
    )
