"""What the engine asks of a model runtime."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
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
    top_logprobs: int | None = None
    timeout: int | None = None
    tokenizer: str | None = None
    onednn: bool | None = None
    prompt_cache_mb: int | None = None
    api_key: str | None = field(default=None, repr=False)  # it has no flag, which other users could read

    def unused(self, used: Collection[str], reason: str) -> list[str]:
        """A warning for the options that were given, and that a backend has no use for."""
        given = [each.name for each in fields(self) if getattr(self, each.name) is not None and each.name not in used]
        return [f"{', '.join(given)}: not used, as {reason}."] if given else []


@dataclass(frozen=True)
class Plan:
    """What a run is about to ask for."""

    prompts: tuple[Tokens, ...]
    width: int = 2  # sequences that grow at the same time
    room: int = 0  # tokens they will hold after the prompts, all together; an estimate
    resume: bool = False  # the run continues an earlier one, and may reuse all of its work
    joins: bool = False  # other runs are under way and go on. `width` and `room` are for all of them


@dataclass(frozen=True)
class Query:
    """Asks for the logits that follow each of the last `rows` of `tokens`."""

    tokens: Tokens
    rows: int = 1
    # For a backend that gives partial rows. The others know every token anyway.
    needs: Tokens = field(default=(), compare=False)  # tokens that the last row must hold
    wider: bool = field(default=False, compare=False)  # list more of the likeliest than last time
    top: int | None = field(default=None, compare=False, kw_only=True)  # a list of so many will probably do
    among: Tokens = field(default=(), compare=False, kw_only=True)  # the last row should hold the likeliest of these
    # A hint for a cache: this is a peek, and the run's sequences are still needed as they are.
    aside: bool = field(default=False, compare=False)

    @property
    def ends(self) -> range:
        """How many tokens come before each of its rows."""
        return range(len(self.tokens) - self.rows + 1, len(self.tokens) + 1)


@dataclass(frozen=True, eq=False)
class PartialRow:
    """What a server has reported. It always holds the query's own next token, and rules padding out."""

    logprobs: Logits  # [vocabulary]; NaN for a token that was not reported
    ceiling: float  # no such token has more
    top: int  # how many of the likeliest it holds

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        """The tokens that were reported."""
        return np.flatnonzero(~np.isnan(self.logprobs))

    @property
    def nbytes(self) -> int:
        """As a whole row has."""
        return self.logprobs.nbytes


Row: TypeAlias = Logits | PartialRow


@dataclass(frozen=True)
class Reply:
    """The answer to one `Query`, with its rows in the order of their tokens."""

    logits: Sequence[Row]  # one [vocabulary] array a row, which nobody may write to
    evaluated: int  # tokens that the model computed for this query


class Backend(Protocol):
    """A loaded model. An answer depends on the query's tokens alone, up to `tolerance`.

    It inherits from nothing. Beside these members, it may have any field of `Capabilities` as an attribute.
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

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        """Answer each query, in order. Equal queries are evaluated once."""

    def close(self) -> None:
        """Free the model."""


@dataclass(frozen=True)
class Capabilities:
    """The optional members of a backend, each with the value that it has for a backend that leaves it out."""

    batch_size: int = 1  # how many sequences gain from sharing a pass
    frees_cpu: bool = False  # a pass leaves the CPU idle, so it is made on another thread while the run records a step
    recurrent: bool = False  # it cannot take a token back, so no pass is begun before its token is certain
    may_change: bool = False  # between runs, so the engine keeps none of its rows from one to the next
    # For a backend that gives log-probabilities, and may answer with a `PartialRow`: the most tokens that it can list.
    longest_top: int | None = None

    @classmethod
    def of(cls, model: Backend) -> Capabilities:
        return cls(**{each.name: getattr(model, each.name, each.default) for each in fields(cls)})  # type: ignore[arg-type]


def describe(model: Backend) -> str:
    """A backend's `repr`."""
    facts = [model.environment.get(key) for key in ("backend", "device", "dtype")]
    sizes = [f"{len(model.vocabulary):,} tokens", f"context {model.context_size:,}"]
    return f"<Model {model.name}: {', '.join(filter(None, [*facts, *sizes]))}>"


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items the two begin with in common. They must be of one type."""
    limit = min(len(one), len(other))
    if one[:limit] == other[:limit]:  # as after most steps
        return limit
    return bisect_left(range(1, limit + 1), True, key=lambda length: one[:length] != other[:length])
