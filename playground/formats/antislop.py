"""antislop's lists of phrases with multipliers or with counts."""

from __future__ import annotations

import math
from typing import Any

from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder
from playground.preset.imported import Imported


def is_count_list(pairs: list[tuple[Any, Any]]) -> bool:
    """Whether every number is whole and above 1, which no useful multiplier is."""
    numbers = (values.number(count) for _, count in pairs if values.is_number(count))
    return all(count > 1 and count.is_integer() for count in numbers)


def read_counts(rows: list[Any]) -> Imported:
    """`[phrase, count]` rows as hard word bans. The counts are dropped."""
    builder = PresetBuilder()
    builder.each("row", rows, lambda row: builder.ban(values.text(values.pair(row)[0]).strip()))
    builder.changed("The numbers were read as counts and dropped: each phrase is a hard ban on whole words.")
    return builder.finish("antislop phrase counts")


def read_multipliers(rows: list[Any]) -> Imported:
    """`[phrase, multiplier]` rows as substring bans with a penalty of -ln(multiplier). 0 is a hard ban."""
    builder = PresetBuilder()

    def read(row: object) -> tuple[str, float]:
        written, number = values.pair(row)
        phrase, multiplier = values.text(written), values.number(number)
        if multiplier >= 1:
            raise values.Unreadable(
                f"the multiplier of {phrase[:40]!r} is 1 or more, so it would not make the phrase rarer"
            )
        if not phrase:
            raise values.Unreadable("its phrase is empty")
        return phrase, multiplier

    # There the last row for a phrase wins, and here penalties add.
    latest = {row[0].lower(): row for row in builder.each("row", rows, read)}
    for phrase, multiplier in latest.values():
        with builder.attempt(repr(phrase[:40])):
            penalty = float(f"{-math.log(multiplier):.7g}") if multiplier else None  # all that float32 holds
            builder.ban(phrase, match="substring", penalty=penalty)
    builder.changed(
        "Each multiplier became a penalty of -ln(multiplier), which is antislop's strength of 1. "
        "The file does not say which strength was used, and antislop's server uses 20."
    )
    return builder.finish("antislop multipliers")
