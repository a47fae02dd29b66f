"""Lets whoever starts a load make room for it, or give it up. A load that nobody supervises is not affected."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Protocol


class Supervisor(Protocol):
    """Either method raises a `PlaygroundError` if the model is not wanted any more."""

    def check(self) -> None: ...

    def claim_memory(self) -> None:
        """Returns when no other model is being read into memory. None then is, until this load has ended."""


SUPERVISOR: ContextVar[Supervisor | None] = ContextVar("supervisor", default=None)


def claim_memory() -> None:
    """A runtime calls this once it has its files, and before it looks at how much memory is free."""
    if supervisor := SUPERVISOR.get():
        supervisor.claim_memory()
