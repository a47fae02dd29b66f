"""What rewinding has learned about the tokens that may follow one prefix."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from playground.steering.layers import Layers
from playground.steering.moves import Moves


@dataclass
class Exclusions:
    """Each token is kept with the name of the rule that it ran into."""

    avoided: dict[int, str] = field(default_factory=dict)  # began a match, and is out while anything else is left
    restored: set[int] = field(default_factory=set)  # was avoided, but nothing else worked out
    dead: dict[int, str] = field(default_factory=dict)  # leads to no clean text at all
    penalties: dict[tuple[str, int], float] = field(default_factory=dict)  # of soft bans, by rule and token
    taken_back: set[int] = field(default_factory=set)  # the bans whose phrase began here, after a space

    def apply(self, layers: Layers) -> None:
        """If that would leave no token, the avoided ones are restored instead."""
        count = len(layers.layers)
        self._move(layers)
        if self.avoided and layers.current.empty:
            del layers.layers[count:]
            self.restored.update(self.avoided)
            self.avoided.clear()
            self._move(layers)

    def listed(self) -> list[tuple[int, str]]:
        """Each token that is ruled out or pays a penalty, with its rule."""
        return [*(self.dead | self.avoided).items(), *((token, rule) for rule, token in self.penalties)]

    def _move(self, layers: Layers) -> None:
        amounts = self.penalties | {(rule, token): np.inf for token, rule in (self.dead | self.avoided).items()}
        if amounts:
            names, rules = np.unique([rule for rule, _ in amounts], return_inverse=True)
            ids = np.array([token for _, token in amounts])
            moves = Moves(names.tolist(), rules, ids, -np.array(list(amounts.values()), dtype=np.float32))
            layers.move("bans", moves, after_rewinds=True)
