"""What an import gives back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from playground.preset.schema import Preset

Kind = Literal["carried", "changed", "left_out"]


@dataclass(frozen=True)
class Note:
    kind: Kind
    text: str


@dataclass(frozen=True)
class Imported:
    preset: Preset
    format: str  # its name, for people
    notes: list[Note]
