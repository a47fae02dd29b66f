"""What long work tells its reader on the way."""

import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar


@dataclass(frozen=True)
class RunProgress:
    """How many runs have ended."""

    done: int
    planned: int
    noun: str = "runs"

    def line(self, began: float) -> str:
        """`began` is a reading of `time.monotonic`."""
        minutes, seconds = divmod(round((time.monotonic() - began) / self.done * (self.planned - self.done)), 60)
        return f"{self.done:,} of {self.planned:,} {self.noun}, about {minutes}:{seconds:02} left"


@dataclass(frozen=True)
class SoFar:
    """Offers the answer as it stands. Summing it up takes time, so the reader decides how often to ask."""

    answer: Callable[[], Any]


class GiveWay:
    """Between two batches, where a server lets others use the model."""


_T = TypeVar("_T")
Reporting: TypeAlias = Generator[RunProgress | SoFar | GiveWay, None, _T]
