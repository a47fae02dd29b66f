"""Lets the older positions of a run share one copy of its tokens and text."""

from __future__ import annotations

from dataclasses import dataclass, replace

from playground.steering.context import Context


@dataclass(slots=True)
class _Longest:
    """Its context only ever gives way to one that goes on from it."""

    context: Context


@dataclass(frozen=True, slots=True)
class SharedContext:
    """A context, kept as the beginning of a later one."""

    longest: _Longest
    tokens: int
    characters: int
    undecoded: bytes
    healed: bytes

    @classmethod
    def of(cls, context: Context, before: SharedContext | None) -> SharedContext:
        """`before` is the context of the position before. It is shared, unless another branch has gone on from it."""
        if before and before.tokens == len(before.longest.context.tokens):
            longest = before.longest
            longest.context = context
        else:
            longest = _Longest(context)
        return cls(longest, len(context.tokens), len(context.text), context.undecoded, context.healed)

    def copy(self) -> Context:
        """The context that it was made from."""
        whole = self.longest.context
        tokens, text = whole.tokens[: self.tokens], whole.text[: self.characters]
        return replace(whole, tokens=tokens, text=text, undecoded=self.undecoded, healed=self.healed)
