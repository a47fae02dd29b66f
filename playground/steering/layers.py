"""One step's way from the model's logits to the draw: the distribution after each stage."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from backends import Logits
from playground.steering.distribution import Distribution, Ids
from playground.steering.moves import Moves

StageKind = Literal[
    "model",
    "guidance",  # a negative prompt, or guidance_min_p
    "bias",
    "python",  # a rule given in Python, or a plugin
    "penalty",
    "repair",  # token healing, or the model's own suppress_tokens
    "ignore_eos",
    "ban",
    "constraint",
    "thinking_budget",
    "unseen",  # what an inference server would not report
    "greedy",  # temperature 0
    "sampler",
]
SAMPLERS = ("greedy", "sampler")  # they come after every other kind
_NOT_FORCING = ("repair", "guidance")  # their masks only repair or tidy the model's odds


@dataclass(frozen=True)
class Layer:
    """The distribution after a stage. One with `moves` stands for many rules, which the trace tells apart."""

    name: str
    kind: StageKind
    distribution: Distribution
    moves: Moves | None = None
    negative: Distribution | None = None
    removes_only: bool = False
    after_rewinds: bool = False  # it holds what rewinds have set aside, and is no mask


class Layers:
    """What a stage works on: it reads `current` and adds a layer. A stage that changes nothing adds none."""

    def __init__(self, first: Distribution) -> None:
        self.layers = [Layer("model", "model", first)]
        self.kind: StageKind = "model"  # of the stage at work, which its layers get

    @property
    def model(self) -> Distribution:
        """Before any stage."""
        return self.layers[0].distribution

    @property
    def current(self) -> Distribution:
        """After the stages so far."""
        return self.layers[-1].distribution

    def refused(self) -> float | None:
        """Σ -log(1 - removed) over the masks, without what rewinds set aside. None if no mask acted."""
        total = None
        for before, layer in pairwise(self.layers):
            if layer.after_rewinds or layer.kind in _NOT_FORCING:
                continue
            after = layer.distribution if layer.removes_only else None
            if layer.moves and (ruled_out := layer.moves.amounts == -np.inf).any():
                after = before.distribution.changed(np.unique(layer.moves.ids[ruled_out]), -np.inf)
            if after:
                total = (total or 0.0) + max(0.0, before.distribution.normaliser - after.normaliser)
        return total

    def removing(self, token: int) -> Layer | None:
        """The layer that has ruled a token out, if one has."""
        return next((layer for layer in self.layers if layer.distribution.listed([token]) == [-np.inf]), None)

    def remover_of(self, token: int) -> str | None:
        """The name of the rule or stage that has ruled a token out, if one has."""
        if (layer := self.removing(token)) and (moves := layer.moves):
            return moves.names[int(moves.rules[(moves.ids == token) & (moves.amounts == -np.inf)][0])]
        return layer.name if layer else None

    def add(self, name: str, distribution: Distribution, **details: Any) -> None:
        """`details` are the other fields of a `Layer`."""
        self.layers.append(Layer(name, self.kind, distribution, **details))

    def set(self, name: str, ids: Ids, values: Logits | float) -> None:
        """Gives some distinct tokens new logits."""
        if (self.current.at(ids) != values).any():
            self.add(name, self.current.changed(ids, values))

    def replace(self, name: str, logits: Logits) -> None:
        """Gives every token a new logit. The array is kept, so it must not be written to again."""
        logits = logits.astype(np.float32, copy=False)
        if not logits.max() < np.inf:
            raise ValueError(f"The stage {name} gave a logit of NaN or +inf.")
        changed = logits != self.current.logits
        if changed.any():
            removes_only = not (changed & (logits > -np.inf)).any()
            self.add(name, Distribution(logits), removes_only=removes_only)

    def remove(self, name: str, ids: Ids) -> None:
        """Rules some tokens out."""
        if (self.current.at(ids) > -np.inf).any():
            self.add(name, self.current.changed(ids, -np.inf), removes_only=True)

    def keep(self, name: str, kept: Ids | int) -> None:
        """Rules out all but some tokens, or all but a number of the best."""
        current = self.current
        if current.allows_more_than(kept if isinstance(kept, int) else int((current.at(kept) > -np.inf).sum())):
            after = current.keeping_best(kept) if isinstance(kept, int) else current.keeping(kept)
            self.add(name, after, removes_only=True)

    def move(self, name: str, moves: Moves, *, after_rewinds: bool = False) -> None:
        """Adds what a list of rules asks for."""
        moves = moves.where((self.current.at(moves.ids) > -np.inf) & (moves.amounts != 0))
        if len(moves.ids):
            self.add(name, moves.applied_to(self.current), moves=moves, after_rewinds=after_rewinds)
