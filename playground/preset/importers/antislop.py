"""antislop's lists of phrases with multipliers or with counts."""

from __future__ import annotations

import math
from typing import Any

from playground.preset.importers import values
from playground.preset.importers.draft import Draft
from playground.preset.importers.notes import Imported


def is_count_list(pairs: list[tuple[Any, Any]]) -> bool:
    numbers = (values.number(count) for _, count in pairs if values.is_number(count))
    return all(count > 1 and count.is_integer() for count in numbers)


def read_counts(rows: list[Any]) -> Imported:
    draft = Draft()
    draft.each("row", rows, lambda row: draft.ban(values.text(values.pair(row)[0]).strip()))
    draft.changed("The numbers were read as counts and dropped: each phrase is a hard ban on whole words.")
    return draft.finish("antislop phrase counts")


def read_multipliers(rows: list[Any]) -> Imported:
    draft = Draft()
    latest: dict[str, tuple[str, float]] = {}  # there the last row for a phrase wins, and here penalties add

    def read(row: object) -> None:
        written, number = values.pair(row)
        phrase, multiplier = values.text(written), values.number(number)
        if multiplier >= 1:
            raise values.Unreadable(f"the multiplier of {phrase[:40]!r} is 1 or more, which holds nothing back")
        if not phrase:
            raise values.Unreadable("its phrase is empty")
        latest[phrase.lower()] = phrase, multiplier

    draft.each("row", rows, read)
    for phrase, multiplier in latest.values():
        with draft.attempt(repr(phrase[:40])):
            penalty = float(f"{-math.log(multiplier):.7g}") if multiplier else None  # all that float32 holds
            draft.ban(phrase, match="substring", penalty=penalty)
    draft.changed(
        "Each multiplier became a penalty of -ln(multiplier), which is antislop's strength of 1. "
        "The file does not say which strength was used, and antislop's server uses 20."
    )
    return draft.finish("antislop multipliers")
