"""What an export gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Fidelity = Literal["exact", "approximate", "left_out"]


@dataclass(frozen=True)
class Mark:
    rule: str  # its place in the preset, such as biases[2] or sampling.top_k
    fidelity: Fidelity
    note: str


@dataclass(frozen=True)
class Exported:
    text: str
    filename: str
    marks: list[Mark]
