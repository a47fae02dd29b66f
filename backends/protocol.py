"""What the engine asks of a model runtime."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from backends.vocabulary import Vocabulary

Tokens: TypeAlias = tuple[int, ...]
Logits: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True)
class LoadOptions:
    """How to load a model. `None` leaves the choice to the backend."""

    device: str | None = None
    device_map: str | None = None
    dtype: str | None = None
    context_size: int | None = None
    threads: int | None = None
    gpu_layers: int | None = None
    chat_template: str | None = None


@dataclass(frozen=True)
class Plan:
    """What a run is about to ask for."""

    prompts: tuple[Tokens, ...]
    width: int = 2  # sequences that grow at the same time
    room: int = 0  # tokens they will hold after the prompts, all together; an estimate
    resume: bool = False  # the run continues an earlier one, and may reuse all of its work


@dataclass(frozen=True)
class Query:
    """Asks for the logits that follow each of the last `rows` of `tokens`."""

    tokens: Tokens
    rows: int = 1


@dataclass(frozen=True)
class Reply:
    logits: Sequence[Logits]  # one [vocabulary] array a row, which nobody may write to
    evaluated: int  # tokens that the model computed for this query


class Backend(Protocol):
    """A loaded model. An answer depends on the query's tokens alone, up to `tolerance`.

    A backend that gains from batches may also have `batch_size`: how many sequences an experiment should run at once.
    """

    name: str
    vocabulary: Vocabulary
    context_size: int
    tolerance: float  # how far rounding may move a likely token's log-probability
    environment: Mapping[str, str]
    warnings: Sequence[str]

    def begin(self, plan: Plan) -> int:
        """Start a run, and return the number of tokens evaluated to do so.

        Unless `plan.resume` is set, the answers that follow are bit for bit those of a freshly loaded model.
        """
        ...

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        """Answer each query, in order. Equal queries are evaluated once."""
        ...

    def close(self) -> None:
        """Free the model."""
        ...


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items the two begin with in common. They must be of one type."""
    limit = min(len(one), len(other))
    return bisect_left(range(1, limit + 1), True, key=lambda length: one[:length] != other[:length])
