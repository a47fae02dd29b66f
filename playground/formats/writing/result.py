"""What an export gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Fidelity = Literal["exact", "approximate", "left_out"]


@dataclass(frozen=True)
class Mark:
    """How faithfully one rule or setting was exported. The note says what differs, or why it was left out."""

    rule: str  # its place in the preset, such as biases[2] or sampling.top_k
    fidelity: Fidelity
    note: str


@dataclass(frozen=True)
class MarkGroup:
    """The parts that were exported with the same fidelity, for the same reason."""

    fidelity: Fidelity
    count: int
    parts: str  # all of them, by their content: `ban "red", ban "blue"`
    note: str


@dataclass(frozen=True)
class Exported:
    """An exported file, with a name to save it under and a mark for each rule and each key that is set."""

    text: str
    filename: str
    marks: list[Mark]  # in the preset's order
    groups: list[MarkGroup] = field(default_factory=list)  # the marks for people to read, with what is lost first
    usage: str = ""  # a sentence on where the text goes
