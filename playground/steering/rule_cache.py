"""A long list of rules takes a while to compile, so the latest few are kept with their vocabulary."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from backends import Vocabulary
from backends.vocabulary import per_vocabulary

_T = TypeVar("_T")
_lock = threading.Lock()


def reuse(vocabulary: Vocabulary, source: object, build: Callable[[], _T]) -> _T:
    """What `build` gave for an equal `source`, if that is still kept. Comparing the same rule objects is instant."""
    with _lock:
        kept = _kept(vocabulary)
        place = next((place for place, (known, _) in enumerate(kept) if known == source), None)
        compiled: _T = build() if place is None else kept[place][1]
        if place is not None:
            del kept[place]
        kept.append((source, compiled))  # as the latest, so that a list that changes often does not push it out
        return compiled


@per_vocabulary
def _kept(vocabulary: Vocabulary) -> deque[tuple[object, Any]]:
    return deque(maxlen=6)
