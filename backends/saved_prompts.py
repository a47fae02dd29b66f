"""The cached work on earlier prompts, put aside in main memory so that conversations can take turns."""

from collections import OrderedDict
from typing import Protocol, runtime_checkable

from backends.protocol import LoadOptions, Tokens, shared_length

DEFAULT_MB = 2048


@runtime_checkable
class Saves(Protocol):
    """A `Cache` that can hand out what a slot holds, and take it back."""

    def save(self, slot: int, limit: int) -> bytes | None:
        """None if that would take more than `limit` bytes, or cannot be done."""

    def restore(self, slot: int, state: bytes) -> bool:
        """Fills an empty slot, in the lowest free places. False, with the slot still empty, if there is no room."""


def budget_of(options: LoadOptions) -> int:
    """In bytes."""
    return (DEFAULT_MB if options.prompt_cache_mb is None else options.prompt_cache_mb) << 20


class SavedPrompts:
    """Those used longest ago make room for new ones. With `whole`, a state serves only a prompt that has all of it."""

    def __init__(self, budget: int, *, whole: bool) -> None:
        self._budget, self._whole = budget, whole
        self._states: OrderedDict[Tokens, bytes] = OrderedDict()

    @property
    def size(self) -> int:
        return sum(map(len, self._states.values()))

    def clear(self) -> None:
        self._states.clear()

    def keep(self, cache: object, slot: int, tokens: Tokens) -> None:
        """Saves the slot, which holds `tokens`, in place of any earlier state of the same conversation."""
        if not (self._budget and isinstance(cache, Saves)) or self.best(tokens)[1] == len(tokens):
            return
        if (state := cache.save(slot, self._budget)) is None:
            return
        for earlier in [each for each in self._states if tokens[: len(each)] == each]:
            del self._states[earlier]
        self._states[tokens] = state
        while self.size > self._budget:
            self._states.popitem(last=False)

    def best(self, prefix: Tokens) -> tuple[Tokens, int]:
        """The saved tokens that serve most of `prefix`, and how much."""
        lengths = ((tokens, shared_length(tokens, prefix)) for tokens in self._states)
        usable = (pair for pair in lengths if not self._whole or pair[1] == len(pair[0]))
        return max(usable, key=lambda pair: pair[1], default=((), 0))

    def restore(self, cache: object, slot: int, tokens: Tokens) -> bool:
        """Puts the state of some tokens that `best` gave into an empty slot."""
        assert isinstance(cache, Saves)
        self._states.move_to_end(tokens)
        return cache.restore(slot, self._states[tokens])
