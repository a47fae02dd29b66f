"""One visitor's use of a shared model, which reuses only that visitor's cached work.

Otherwise the tokens evaluated, and the time taken, would show how far a guess matches somebody else's prompt.
"""

from collections.abc import Sequence
from dataclasses import replace

from backends.protocol import Backend, Plan, Query, Reply, Tokens
from backends.wrapper import Wrapper


class OwnedToken(int):
    """Its id to a runtime, but unequal to the same id of another owner.

    Every cache finds its work by comparing tokens, so sequences that begin with one of these share nothing across
    owners, in any backend.
    """

    owner: str

    def __eq__(self, other: object) -> bool:
        return int(self) == other and getattr(other, "owner", self.owner) == self.owner

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


def owner_of(tokens: Tokens) -> str:
    """A secret that stands for the visitor, or nothing if the work may be shared."""
    return tokens[0].owner if tokens and isinstance(tokens[0], OwnedToken) else ""


class PrivateModel(Wrapper):
    """A `Backend` that marks every sequence as its owner's, and hands it to the shared model."""

    def __init__(self, shared: Backend, owner: str) -> None:
        super().__init__(shared)
        self.owner = owner

    def begin(self, plan: Plan) -> int:
        return self.inner.begin(replace(plan, prompts=tuple(map(self.mark, plan.prompts))))

    def logits(self, queries: Sequence[Query]) -> list[Reply]:
        return self.inner.logits([replace(query, tokens=self.mark(query.tokens)) for query in queries])

    def close(self) -> None:
        """The shared model is not one visitor's to close."""

    def mark(self, tokens: Tokens) -> Tokens:
        first = OwnedToken(tokens[0])
        first.owner = self.owner
        return (first, *tokens[1:])
