"""Writes a script's own text into the output, and joins one entry's end to the next one's start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.decoders.position import Position
from playground.engine.decoders.replay import Replay
from playground.engine.events import Work, ask
from playground.engine.step import Stepper
from playground.engine.trace.transcript import Transcript
from playground.runs.record import FinishReason
from playground.runs.step import Step
from playground.steering.context import decode
from playground.steering.select import Option
from playground.steering.stage import StepState

_FED_AT_ONCE = 64  # bounds the rows of logits held


class Feeder:
    """Fed tokens wait until a segment is about to generate, since that segment may write the last of them again."""

    def __init__(self, program: Program, transcript: Transcript, replay: Replay) -> None:
        self._replay = replay
        self._program, self._vocabulary, self._transcript = program, program.vocabulary, transcript
        self._waiting: list[tuple[int, Stepper]] = []

    def add(self, stepper: Stepper) -> Work[bool]:
        """Queues a segment's text. If the context has no room for it, feeds what fits and returns False."""
        segment = stepper.segment
        if segment.feed or (segment.select and not self._program.prompt.options):
            self._queue_unspelt(stepper)
        self._waiting += [(token, stepper) for token in self._program.fed(segment)]
        room = self._program.room(segment, self._transcript.head.context.tokens)
        if room < len(self._waiting):
            yield from self._feed(self._waiting[: max(0, room)])
        return room >= len(self._waiting)

    def lead_in(self, segment: Segment, *, heal: bool) -> Work[list[Option]]:
        """Feeds the waiting tokens, less those that the segment writes again, and returns its options."""
        context = self._transcript.head.context
        if self._program.prompt.options and not self._transcript.steps and not self._waiting:
            return self._program.prompt.options
        waiting, self._waiting = self._waiting, []
        given = tuple(token for token, _ in waiting)
        text = context.text + self._vocabulary.decode(given)[len(context.healed) :].decode(errors="replace")
        held, options = segment.take_back(text, given, self._vocabulary) if heal else (0, [])
        if (kept := self._replay.fed_next(given)) > len(given) - held:
            held, options = segment.take_back(text, given[kept:], self._vocabulary)
        yield from self._feed(waiting[: len(waiting) - held])
        # By bytes: an option may take back only the end of a character.
        yield from self.add_text(
            self._vocabulary.decode(given[len(given) - held :])[len(self._transcript.head.context.healed) :]
        )
        return options

    def drop_ending(self, stepper: Stepper, finish: FinishReason) -> Work[str]:
        """Keeps out of the next entry's context the end token, a stop string, or half a character.

        Returns the text that stays although its tokens went.
        """
        transcript, vocabulary, stays = self._transcript, self._vocabulary, ""
        head = transcript.head
        text = head.context.text
        if head.parent and head.finish and head.context.tokens[-1] in vocabulary.end_ids:
            yield from transcript.rewind(head.parent, "eos", recorded=False)
            head = head.parent
        if finish == "stop" or head.context.undecoded:
            kept = (head.parent or head).before(len(text))
            while kept.context.undecoded and kept.parent:
                kept = kept.parent
            yield from transcript.rewind(kept, finish, recorded=False)
            yield from self.add_text((stays := text[len(kept.context.text) :]).encode())
        self._queue_unspelt(stepper)
        return stays

    def _queue_unspelt(self, stepper: Stepper) -> None:
        if not self._waiting:  # text that no token spells yet is fed
            unspelt = self._transcript.head.context.healed.decode(errors="ignore")
            self._waiting = [(token, stepper) for token in self._vocabulary.encode(unspelt)]

    def add_text(self, piece: bytes) -> Work[None]:
        """Makes text final ahead of its tokens, which the next ones must then spell."""
        head = self._transcript.head
        if piece:
            text, undecoded = decode(head.context.undecoded + piece)
            healed = head.context.healed + piece
            context = replace(head.context, text=head.context.text + text, undecoded=undecoded, healed=healed)
            self._transcript.head = Position(context, head.dice, head.depth)
        yield from self._transcript.finalise(self._transcript.head)

    def keep(self, steps: Sequence[Step]) -> Work[None]:
        """Adds steps of an earlier run as final text."""
        for step in steps:
            head = self._transcript.head.then(step, self._vocabulary.pieces[step.token.id])
            yield from self._transcript.extend(head)
            yield from self._transcript.finalise(head)

    def _feed(self, fed: list[tuple[int, Stepper]]) -> Work[None]:
        kept = self._replay.take_fed([token for token, _ in fed])
        yield from self.keep(kept)
        for at in range(len(kept), len(fed), _FED_AT_ONCE):
            part, head = fed[at : at + _FED_AT_ONCE], self._transcript.head
            # The row after the last token is asked for too: it comes in the same pass, and is needed next.
            tokens = head.context.tokens + tuple(token for token, _ in part)
            (rows,) = yield from ask([self._program.query(tokens, len(part) + 1)])
            for (token, stepper), row in zip(part, rows, strict=False):
                weighing = yield from stepper.weigh("fed", StepState(head.context), [row])
                head = head.then(stepper.record(weighing, token), self._vocabulary.pieces[token])
            yield from self._transcript.extend(head)
            yield from self._transcript.finalise(head)
