"""The stage contract.

A stage is built once for each segment of a run and applied at each step:

    build(setup) -> apply, or None if the preset leaves the stage off
    apply(layers, step)    reads `layers.current`, and calls `layers.keep`, `remove`, `set`, `replace` or `move`

`apply` keeps nothing from one call to the next. It may be called again for the same tokens, and after a rewind for
earlier ones. `pipeline.py` lists the stages in order.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from backends import Vocabulary
from backends.vocabulary import per_vocabulary
from playground.preset.rules import NegativePrompt
from playground.preset.schema import Steering
from playground.steering.context import Context
from playground.steering.distribution import Distribution, Ids
from playground.steering.layers import Layers

_T = TypeVar("_T")
_NO_PROMPT = Context((), "", 0, 0)
_lock = threading.Lock()


@dataclass(frozen=True)
class Setup:
    """What a stage is built from."""

    settings: Steering  # the preset's keys, with a script entry's on top
    vocabulary: Vocabulary
    parts: Sequence[tuple[str, Steering]] = ()  # the preset and that entry, each with the prefix of its rules' names
    constraint: str = ""  # the place of the constraint that applies, such as `script[1].regex`
    rules: Sequence[tuple[str, Callable[..., Any]]] = ()  # given in Python, each with its name

    def named(self, key: str) -> list[tuple[str, Any]]:
        """The rules of one list that are on, each with the name that the trace gives it."""
        return [named for prefix, part in self.parts for named in part.named(key, prefix)]

    def compiled(self, build: Callable[[list[tuple[str, Any]], Vocabulary, _T | None], _T], key: str) -> _T:
        """One list of rules, from `build(named rules, vocabulary, base)`, or as an earlier run compiled it.

        An entry's own rules are built on the preset's as their `base`, so those are compiled only once.
        """
        compiled: _T | None = None
        source: tuple[object, ...] = (key,)
        for prefix, part in self.parts:
            if rules := getattr(part, key):
                source += (prefix, list(rules))
                named = partial(part.named, key, prefix)
                compiled = _reuse(self.vocabulary, source, lambda: build(named(), self.vocabulary, compiled))  # noqa: B023
        return build([], self.vocabulary, None) if compiled is None else compiled

    @property
    def negatives(self) -> list[tuple[str, NegativePrompt]]:
        """The negative prompts that act, each of which is a sequence of its own for the model."""
        return [(name, rule) for name, rule in self.named("negative_prompts") if rule.scale != 1]


@dataclass(slots=True)
class StepState:
    """What a stage may know at a step, beside the logits. All of it follows from the seed and the tokens so far.

    What only one kind of rule needs is a dataclass beside that rule, such as `BanState`. Its defaults are those of a
    step about which nothing more is known.
    """

    context: Context
    coin: float = 0.0  # in [0, 1), for a stage that acts on some steps only
    allowed: Ids | None = None  # by the constraint, if one applies here
    negatives: Sequence[Distribution] = ()  # the model's logits after each of `Setup.negatives`
    prompt: Context = _NO_PROMPT  # the context of the run's first step
    _states: dict[type, Any] = field(default_factory=dict)

    def add(self, *states: object) -> None:
        """Hands some rules their own state."""
        self._states.update({type(state): state for state in states})

    def allowing(self, allowed: Ids | None) -> StepState:
        """A copy, for weighing the same step under another constraint."""
        return replace(self, allowed=allowed, _states={kind: copy(state) for kind, state in self._states.items()})

    def of(self, kind: type[_T]) -> _T:
        """A rule's own state at this step."""
        state: _T = self._states.get(kind) or self._states.setdefault(kind, kind())
        return state


Apply: TypeAlias = Callable[[Layers, StepState], None]
Build: TypeAlias = Callable[[Setup], Apply | None]


def _reuse(vocabulary: Vocabulary, source: object, build: Callable[[], _T]) -> _T:
    """What `build` gave for an equal `source`, if that is still kept. Comparing the same rule objects is instant."""
    with _lock:
        kept = _latest(vocabulary)
        place = next((place for place, (known, _) in enumerate(kept) if known == source), None)
        compiled: _T = build() if place is None else kept[place][1]
        if place is not None:
            del kept[place]
        kept.append((source, compiled))  # as the latest, so that a list that changes often does not push it out
        return compiled


@per_vocabulary
def _latest(vocabulary: Vocabulary) -> deque[tuple[object, Any]]:
    """A long list of rules takes a while to compile, so the latest few are kept with their vocabulary."""
    return deque(maxlen=6)
