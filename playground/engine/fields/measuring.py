"""A value's numbers, from the steps that wrote it."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from playground.runs.field import Field
from playground.runs.step import Step
from playground.steering.json_values import Span, path_text

FORCED = math.log(2)  # one step's pressure when the grammar refuses half of the probability
DOUBTFUL = 0.7  # a value's probability among what the grammar allowed
PROSE = 12  # tokens; any longer text is unlikely, so that is no sign of doubt


class Written:
    """A run's steps, laid over its text. The text has the prompt too, and the steps begin at the offset `start`."""

    def __init__(self, text: str, start: int, steps: Sequence[Step]) -> None:
        self.text, self.steps = text, steps
        self.offsets = list(accumulate((len(step.text) for step in steps), initial=start))

    def steps_of(self, span: Span) -> range:
        """Empty for a value that was given and not written."""
        first = bisect_right(self.offsets, span.lead) - 1
        first = bisect_left(self.offsets, span.lead) if self.offsets[max(first, 0)] == span.lead else max(first, 0)
        return range(first, min(bisect_left(self.offsets, span.end), len(self.steps)))

    def field(self, span: Span, call: int | None) -> Field | None:
        """Without its alternatives."""
        if not (own := list(self.steps_of(span))):
            return None
        if self._cuts_number_short(span, own[-1] + 1):
            own.append(own[-1] + 1)
        logprob = sum(self.steps[at].logprob for at in own)
        pressure = sum(map(self._pressure, own))
        pushes = [at for at in own if self._pressure(at) > FORCED and self._changes_value(span, at)]
        doubtful = not span.unfinished and len(own) <= PROSE and logprob + pressure < math.log(DOUBTFUL)
        step = max(pushes or own, key=self._pressure)
        wanted = self.steps[step].wanted
        if doubtful and not pushes:
            step = min(own, key=lambda at: self.steps[at].logprob + self._pressure(at))
        return Field(
            path_text(span.path),
            span.value,
            own,
            math.exp(logprob),
            pressure,
            wanted.text if wanted else None,
            step,
            forced=bool(pushes),
            doubtful=doubtful,
            call=call,
            unfinished=span.unfinished,
        )

    def _pressure(self, at: int) -> float:
        return self.steps[at].pressure or 0.0

    def _cuts_number_short(self, span: Span, after: int) -> bool:
        """A number has no closing sign, so the grammar ends it by refusing more of it at the next step."""
        if type(span.value) not in (int, float) or after >= len(self.steps) or self.offsets[after] != span.end:
            return False
        wanted = self.steps[after].wanted
        return wanted is not None and wanted.text[:1] in tuple("0123456789.eE") and self._pressure(after) > FORCED

    def _changes_value(self, span: Span, at: int) -> bool:
        """Whether what the model wanted differs by more than white space, and before the value is over."""
        wanted, start = self.steps[at].wanted, self.offsets[at]
        if wanted is None:  # no single token stood out
            return True
        written = "".join(self.text[start : span.end].split())
        liked = "".join(wanted.text.split())
        if written.startswith(liked):
            return False
        return not liked.startswith(written) or (
            self.text[span.end - 1].isalnum() and liked[len(written)] not in ",]}<)"
        )
