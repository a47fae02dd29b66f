"""Room for a model that is being loaded. Whoever starts a load may supervise it, to make that room or to give it up."""

from contextvars import ContextVar
from typing import Protocol

_GIB = 1 << 30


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


def room_for_weights(free: int) -> int:
    """Of a GPU's free bytes. The rest is for the cache and for a forward pass: a tenth, and at least 1 GiB."""
    return max(0, free - max(_GIB, free // 10))
