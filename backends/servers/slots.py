"""Keeps a run's sequences apart in llama-server's cache.

Left to itself, the server gives sequences that begin alike the same slot, so guided, unguided and negative text would
overwrite each other at every step.

With a recurrent or hybrid model, some builds (9222, for one) crash if a slot already holds the whole of a request's
prompt: they step back a token to get logits, which such a model cannot. So that is never asked of such a server.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

from backends.cached import CHUNK
from backends.private import owner_of
from backends.protocol import Tokens, shared_length

_MOST = 8
_NOBODY = "?"  # the owner of work that no request may reuse
_PROBE = 8  # tokens
_TURNS = 16  # a sequence that is still growing loses its overwritten tokens at every step, not once
_SLOW = (
    "model: this llama-server keeps one sequence at a time, so comparisons and negative prompts are slower than they "
    "need be. Start it with --parallel 4."
)


class Slots:
    """Tracks which sequences llama-server has cached, so that each request can reuse the right one."""

    def __init__(self, touch: Callable[[Tokens, dict[str, Any]], int], total: int, vocabulary_size: int) -> None:
        """`touch` has the server evaluate tokens with some settings, and returns how many it had to."""
        self._touch = touch
        self._stranger = (vocabulary_size - 1,)
        self._dice, self._ids = random.Random(), range(vocabulary_size)  # for tokens that it cannot have cached
        self._recurrent = not self._steps_back()
        # By default the server moves an idle slot's cache to host memory. It brings that back only for a request that
        # names no slot and is unlike the last one.
        self._by_name = total > 1 and self._survives({"id_slot": 0}, {"id_slot": 1})
        # What comes back from host memory is the server's choice, and could be the whole prompt.
        self._swapped = not self._by_name and not self._recurrent and self._survives({}, {})
        self._held: list[Tokens] = [()] * (min(total, _MOST) if self._by_name else _MOST if self._swapped else 1)
        self._owners = [""] * len(self._held)  # of what each slot really holds, which `forget` leaves there
        self._growing: Sequence[Tokens] = ()
        self._last = -1
        self.warnings: Sequence[str] = [] if self._by_name else [_SLOW]

    def forget(self) -> None:
        self._held = [()] * len(self._held)
        self._last = -1

    def protect(self, sequences: Sequence[Tokens]) -> None:
        """More sequences than slots are a select's options, which can take turns in one."""
        self._growing = sequences if len(sequences) <= len(self._held) else ()

    def place(self, tokens: Tokens) -> dict[str, Any]:
        """Makes way for a request, and gives its settings."""
        slot = min(range(len(self._held)), key=lambda each: self._cost(tokens, self._held[each]))
        if self._swapped and self._last not in (slot, -1):
            self._touch(self._stranger, {})
        # What an earlier run left was rounded in other batches. Only for a long prompt is it worth that difference.
        held, owner = self._held[slot], owner_of(tokens)
        reuse = (bool(held) or len(tokens) > CHUNK) and self._owners[slot] == owner
        if owner and self._swapped:  # host memory has everybody's prompts, and may serve all but the last token
            reuse = reuse and shared_length(tokens, held) >= max(1, len(tokens) - 1)
        settings: dict[str, Any] = {"cache_prompt": reuse}
        if self._by_name or self._recurrent or (owner and not self._swapped):
            settings["id_slot"] = slot
        elif self._swapped and self._last != -1 and not held:
            settings["id_slot"] = 0  # or it would take the cache of the sequence that it branches from
        if self._recurrent and reuse and (not held or held[: len(tokens)] == tokens):
            self._touch(self._ending_otherwise(tokens), settings)
        self._held[slot], self._owners[slot], self._last = tokens, owner, slot
        return settings

    def lend(self) -> dict[str, Any]:
        """Gives up a slot to a request whose tokens are not known here, and gives that request's settings."""
        slot = len(self._held) - 1 if self._by_name else 0
        for lost in [slot] if self._by_name else range(len(self._held)):
            self._held[lost], self._owners[lost] = (), _NOBODY
        self._last = -1
        return {"cache_prompt": False, "id_slot": slot}

    def _cost(self, tokens: Tokens, held: Tokens) -> tuple[int, int]:
        shared = shared_length(tokens, held)
        wanted = max((shared_length(other, held) for other in self._growing), default=0)
        return len(tokens) - shared + _TURNS * max(0, wanted - shared), len(held) - shared

    def _ending_otherwise(self, tokens: Tokens) -> Tokens:
        """With another last token. Once a slot holds these, `tokens` have something new to evaluate."""
        return (*tokens[:-1], next(token for token in self._dice.sample(self._ids, 2) if token != tokens[-1]))

    def _steps_back(self) -> bool:
        probe = tuple(self._dice.choices(self._ids, k=_PROBE))
        self._touch(probe, {"id_slot": 0})
        return self._touch(self._ending_otherwise(probe), {"id_slot": 0, "cache_prompt": True}) == 1

    def _survives(self, own: dict[str, Any], other: dict[str, Any]) -> bool:
        probe = tuple(self._dice.choices(self._ids, k=_PROBE))
        self._touch(probe, own)
        self._touch(self._stranger, other)
        return self._touch(probe + probe[:1], own) < _PROBE
