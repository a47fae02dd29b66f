"""What differs from one kind of server to the next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from backends.protocol import Logits, Tokens
from backends.vocabulary import Vocabulary


class Report(NamedTuple):
    """Log-probabilities by token id for one position, and how many tokens the server evaluated to give them."""

    logprobs: dict[int, float]
    evaluated: int


class ServerDialect(Protocol):
    """The requests that differ from one kind of server to another."""

    vocabulary: Vocabulary
    context_size: int
    environment: Mapping[str, str]
    warnings: Sequence[str]
    usual_top: int  # the longest list that costs little beside a forward pass
    longest_top: int

    def begin(self, *, resume: bool) -> None: ...

    def prepare(self, sequences: Sequence[Tokens]) -> None:
        """These are about to be asked about, and will probably all go on growing."""
        ...

    def top(self, tokens: Tokens, count: int) -> Report:
        """The `count` likeliest next tokens."""
        ...

    def named(self, tokens: Tokens, ids: Sequence[int], known: Logits) -> Report:
        """At least these next tokens. `known` has the log-probabilities reported so far, and NaN for the rest."""
        ...
