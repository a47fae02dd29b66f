"""What an import gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from playground.preset.schema import Preset

Kind = Literal["carried", "changed", "left_out"]
# Whether a line that could be either is several phrases: for every such line, or by `AmbiguousLine.key` with "*" for
# the rest. Where there is no answer, it is guessed.
Split: TypeAlias = bool | Mapping[str, bool] | None
OWN_FORMAT = "Logit Playground preset"


@dataclass(frozen=True)
class Note:
    """What became of one part of an imported file: it was carried over, changed in meaning, or left out."""

    kind: Kind
    text: str


@dataclass(frozen=True)
class AmbiguousLine:
    """A line of a list that could be one phrase or several. `split` is whether it was read as its `parts`."""

    key: str  # the line's name in an answer
    line: int
    text: str
    parts: list[str]
    split: bool


@dataclass(frozen=True)
class Imported:
    """A preset that was read, with the format that it was in. Our own formats need no notes."""

    preset: Preset
    format: str  # its name, for people
    notes: list[Note]
    questions: list[AmbiguousLine] = field(default_factory=list)
