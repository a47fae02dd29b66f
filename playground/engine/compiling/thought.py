"""A reasoning model thinks before it answers, and a constraint is for the answer."""

from __future__ import annotations

from dataclasses import replace

from backends import Vocabulary
from backends.protocol import shared_length
from playground.engine.compiling.prompt import THOUGHT_END
from playground.engine.compiling.segment import Segment

_GAP = "\n\n"  # between a thought and its answer


def after_thought(answer: Segment, prefill: str, given: list[int], vocabulary: Vocabulary) -> tuple[list[Segment], int]:
    """The segments of a run whose template has opened a thought, and how many `given` tokens precede the answer."""
    begun, closing = prefill.encode(), THOUGHT_END.encode()
    if closing in begun:
        return [answer], 0
    for count, token in enumerate(given, 1):
        begun += vocabulary.pieces[token]
        if closing in begun:
            gap = vocabulary.encode(_GAP)
            fed = shared_length(gap, tuple(given[count:]))
            if count + fed == len(given):
                answer = replace(answer, feed=vocabulary.decode(gap[fed:]).decode())
            return [answer], count + fed
    return [answer.unconstrained(until=THOUGHT_END), replace(answer, feed=_GAP)], len(given)
