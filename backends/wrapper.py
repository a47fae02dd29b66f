"""The base of a backend that stands in front of another."""

from collections.abc import Sequence
from dataclasses import asdict

from backends.protocol import Backend, Capabilities, Plan, Query, Reply, describe


class Wrapper:
    """It begins with the members and the capabilities of `inner`. A subclass sets those in which it differs."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        self.name, self.vocabulary, self.context_size = inner.name, inner.vocabulary, inner.context_size
        self.tolerance, self.environment, self.warnings = inner.tolerance, inner.environment, inner.warnings
        vars(self).update(asdict(Capabilities.of(inner)))

    def __repr__(self) -> str:
        return describe(self)

    def begin(self, plan: Plan) -> int:
        return self.inner.begin(plan)

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        return self.inner.logits(queries)

    def close(self) -> None:
        self.inner.close()
