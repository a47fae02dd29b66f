"""What rewinding has learned about the tokens that may follow one prefix."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from playground.steering.layers import Moves, Stages


@dataclass
class Marks:
    avoided: dict[int, str] = field(default_factory=dict)  # began a match, and is out while anything else is left
    restored: set[int] = field(default_factory=set)  # was avoided, but nothing else worked out
    dead: dict[int, str] = field(default_factory=dict)  # leads to no clean text at all
    penalties: dict[tuple[str, int], float] = field(default_factory=dict)  # of soft bans, by rule and token

    def apply(self, stages: Stages) -> None:
        count = len(stages.layers)
        self._move(stages)
        if self.avoided and stages.current.empty:
            del stages.layers[count:]
            self.restored.update(self.avoided)
            self.avoided.clear()
            self._move(stages)

    def _move(self, stages: Stages) -> None:
        amounts = self.penalties | {(rule, token): np.inf for token, rule in (self.dead | self.avoided).items()}
        if amounts:
            names, rules = np.unique([rule for rule, _ in amounts], return_inverse=True)
            ids = np.array([token for _, token in amounts])
            stages.move("bans", Moves(names.tolist(), rules, ids, -np.array(list(amounts.values()), dtype=np.float32)))
