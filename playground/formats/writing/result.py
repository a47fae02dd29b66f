"""What an export gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Fidelity = Literal["exact", "approximate", "left_out"]


@dataclass(frozen=True)
class Mark:
    """How faithfully one rule or setting was exported. The note says what differs, or why it was left out."""

    rule: str  # its place in the preset, such as biases[2] or sampling.top_k
    fidelity: Fidelity
    note: str


@dataclass(frozen=True)
class Exported:
    """An exported file, with a name to save it under and a mark for each part of the preset that acts on the text."""

    text: str
    filename: str
    marks: list[Mark]
