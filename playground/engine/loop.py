"""The generation loop. Only this rewinds."""

from __future__ import annotations

from backends import Capabilities
from playground.engine.decoders.draw import Drawer
from playground.engine.decoders.forecast import Forecast, Forecaster
from playground.engine.decoders.position import Position
from playground.engine.decoders.rewind import Backoff, Rewinder, look_ahead
from playground.engine.events import RunEndedError, Work
from playground.engine.trace.transcript import Transcript
from playground.errors import PlaygroundError
from playground.runs.record import FinishReason
from playground.steering.ban.match import Match
from playground.steering.distribution import Distribution
from playground.steering.layers import Layers

_NAMED = 8  # rules in a dead end's warning


class Loop:
    """Writes one segment: draws a token, and goes back when a ban matches or no token is left."""

    def __init__(self, drawer: Drawer, transcript: Transcript, free_rewinds: int) -> None:
        self._drawer = drawer
        self._transcript = transcript
        self._rewinder, self._backoff = Rewinder(drawer), Backoff(drawer)
        self._max_rewinds = drawer.program.preset.max_rewinds
        self._free_rewinds = free_rewinds
        self._strategy = drawer.strategy
        # The scheduler has it do that during the next pass.
        self._records_later = Capabilities.of(drawer.program.model).frees_cpu
        self._forecaster = Forecaster(drawer)
        self._last_row: Distribution | None = None  # of the step before, until a forecast has used it

    def run(self, search: Work[FinishReason] | None = None) -> Work[FinishReason]:
        """Writes until the segment ends, or lets a `search` do so. However it ends, the head is then clean text."""
        try:
            finish = (yield from search) if search else None
            while finish is None:
                finish = yield from self._turn(self._transcript.head)
        except RunEndedError:
            finish = "cancelled"
        except PlaygroundError:
            yield from self._transcript.flush()
            yield from self._drop_waiting_matches()
            raise
        self._last_row = None
        yield from self._transcript.flush()
        if (yield from self._drop_waiting_matches()) and finish == "complete":
            return self._dead_end("the kept text completes the constraint with a banned word")
        return finish

    def forecast(self) -> Forecast | None:
        """For the head's own row, while the loop waits for it."""
        earlier, self._last_row = self._last_row, None
        return self._forecaster.at(self._transcript.head, earlier) if earlier else None

    def _turn(self, head: Position) -> Work[FinishReason | None]:
        if head.kept and head.finish:  # a resumed run that writes nothing
            return head.finish
        if match := self._drawer.hard_match(head):
            return (yield from self._take_back(head, match))
        if self._may_rewind and (soft := self._rewinder.penalise(head, masked=self._strategy == "mask")):
            yield from self._transcript.rewind(*soft)
            return None
        if head.finish:
            return head.finish
        self._backoff.prepare(head)
        yield from self._transcript.finalise(self._drawer.floor(head))
        (weighing,) = yield from self._drawer.weigh([head])
        if weighing.layers.current.empty:
            return (yield from self._back_out(head, weighing.layers))
        self._last_row = weighing.layers.model if self._forecaster.applies else None
        yield from self._transcript.extend(self._drawer.pick(head, weighing, later=self._records_later))
        return None

    @property
    def _may_rewind(self) -> bool:
        return len(self._transcript.rewinds) - self._free_rewinds < self._max_rewinds

    def _take_back(self, head: Position, match: Match) -> Work[FinishReason | None]:
        rule, self._last_row = self._drawer.bans.names[match.rule], None
        before = self._rewinder.condemn(head, rule)
        self._rewinder.note_start(head, match)
        if not self._may_rewind:
            yield from self._transcript.rewind(before, rule, recorded=False)
            return self._dead_end(f"max_rewinds ({self._max_rewinds}) was reached")
        variation = None
        if self._strategy == "lookahead":
            try:
                variation = yield from look_ahead(self._drawer, head, match)
            except (RunEndedError, PlaygroundError):  # the run ends here, and the match must not stay
                yield from self._transcript.rewind(before, rule)
                raise
        if variation:
            yield from self._transcript.rewind(variation[0], rule)
            yield from self._transcript.extend(variation[1])
        else:
            yield from self._transcript.rewind(self._rewinder.avoid(head, match) or before, rule)
        return None

    def _back_out(self, head: Position, layers: Layers) -> Work[FinishReason | None]:
        """No token is left at the head."""
        constraint = head.constraint
        if constraint and constraint.satisfied(head.context.tokens) and self._is_clean_end(head):
            return "complete"
        rule = self._rewinder.blame(layers)
        if not self._strategy or head.is_fixed:
            return self._dead_end("no token is left that every rule allows")
        if not self._may_rewind:
            return self._dead_end(f"max_rewinds ({self._max_rewinds}) was reached")
        before = self._rewinder.condemn(head, rule)
        yield from self._transcript.rewind(self._backoff.target(head, rule) or before, rule)
        return None

    def _is_clean_end(self, position: Position) -> bool:
        return not self._drawer.hard_matches(position, at_end=True)

    def _dead_end(self, cause: str) -> FinishReason:
        constraint = self._drawer.segment.constraint
        rules = list(dict.fromkeys(filter(None, [constraint, *self._rewinder.conflicts])))
        named = ", ".join(rules[:_NAMED]) + (f" and {len(rules) - _NAMED} more" if len(rules) > _NAMED else "")
        self._transcript.warnings.append(f"dead_end: {cause}. The rules in conflict: {named}. Loosen one of them.")
        return "dead_end"

    def _drop_waiting_matches(self) -> Work[bool]:
        """Ending here would confirm a match that was waiting for a word boundary. Tells whether there was one."""
        head = self._transcript.head
        clean = next(position for position in head.lineage() if self._is_clean_end(position))
        if clean is not head:
            rule = self._drawer.bans.names[self._drawer.hard_matches(head, at_end=True)[0].rule]
            self._rewinder.conflicts[rule] = None
            if any(position.kept for position in head.since(clean)):
                self._transcript.warnings.append(
                    f"{rule}: the kept steps ended in a word that it bans, which was taken back."
                )
            yield from self._transcript.rewind(clean, rule, recorded=self._may_rewind)
        return clean is not head
