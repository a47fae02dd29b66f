"""One side of a run, from its prompt to its result: feeds each segment's text, then lets it select or draw."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from backends import Query
from playground.engine.compiling.constraint import begin_constraint
from playground.engine.compiling.program import Program
from playground.engine.compiling.segment import Segment
from playground.engine.decoders.dice import Dice
from playground.engine.decoders.draw import Stepper
from playground.engine.decoders.position import Position
from playground.engine.decoders.select import Selector
from playground.engine.events import DoneEvent, RunEndedError, SideName, Work, ask
from playground.engine.loop import Loop
from playground.engine.partial_rows.requests import approximations
from playground.engine.result import RESULT_VERSION, FinishReason, Result, Usage
from playground.engine.step import Rules
from playground.engine.trace import Selection
from playground.engine.trace.transcript import Transcript
from playground.errors import PlaygroundError, PresetError
from playground.steering.grammar import key_order_warnings
from playground.steering.layers import Layer, Stages
from playground.steering.select import Option
from playground.steering.tools.reader import ToolCall
from playground.version import VERSION

_FED_AT_ONCE = 64  # bounds the rows of logits held
_ENDS_THE_RUN = ("cancelled", "dead_end", "context")  # any other finish ends only its entry


class Side:
    def __init__(
        self,
        program: Program,
        seed: int,
        name: SideName = "guided",
        *,
        leader: Side | None = None,
        traced: bool = True,
        every_method: bool = False,
    ) -> None:
        """`leader` is the guided side, whose script entries this one may not outrun."""
        self.program = program
        self.evaluated = 0
        self.warnings = list(program.warnings)
        self.written: dict[int | None, int] = {}  # tokens generated, by finished script entry
        self.done = False
        self.failure: PlaygroundError | None = None
        self._seed, self._leader, self._traced, self._every_method = seed, leader, traced, every_method
        self._began = time.perf_counter()
        dice = Dice.seeded(seed)
        for token in program.start.reply:
            dice = dice.after(token)
        self._transcript = Transcript(name, Position(program.start, dice, 0), program.vocabulary)
        self._unfed: list[tuple[int, Segment]] = []
        self._selections: list[Selection] = []
        self._captures: dict[str, str] = {}
        self._calls: list[ToolCall] = []
        for segment in program.segments:  # a grammar's faults show now, before any model work
            if segment.tools:
                begin_constraint(program, segment, program.given, [])

    def run(self) -> Work[None]:
        finish: FinishReason = "length"
        try:
            for segment in self.program.segments:
                last = segment is self.program.segments[-1]
                finish = yield from self._run_segment(segment, last=last)
                if last or finish in _ENDS_THE_RUN or (segment.until and finish != "complete"):
                    break
                yield from self._drop_ending(segment, finish)
        except RunEndedError:
            finish = "cancelled"
        except PresetError:
            raise
        except PlaygroundError as error:  # a server's tokenizer is the server too
            finish, self.failure = "cancelled", error
            self.warnings.append(str(error))
        self.done = True
        yield from self._transcript.finalise(self._transcript.head)
        yield DoneEvent(self._transcript.side, self._result(finish))

    def _run_segment(self, segment: Segment, *, last: bool) -> Work[FinishReason]:
        transcript = self._transcript
        limit = yield from self._limit(segment)
        self._unfed += [(token, segment) for token in self.program.vocabulary.encode(segment.feed, special=True)]
        room = self.program.room(segment, transcript.head.context.tokens)
        if room < len(self._unfed):
            yield from self._feed(self._unfed[: max(0, room)])
            return "context"
        options: list[Option] = []
        if limit or last:  # otherwise the fed tokens wait, as the next entry may heal the last of them
            options = yield from self._lead_in(segment, heal=bool(limit))
        start = transcript.head
        finish: FinishReason = "length"
        if limit:
            rules = Rules(self.program, segment, self._traced)
            finish = yield from (self._select(rules, options) if options else self._draw(rules, limit))
        self.written[segment.entry] = transcript.head.depth - start.depth
        if segment.name:
            self._captures.setdefault(segment.name, transcript.head.context.text[len(start.context.text) :])
        return finish

    def _limit(self, segment: Segment) -> Work[int]:
        limit = segment.settings.max_tokens
        if segment.entry is None:
            return limit if not self.written else max(0, limit - self._transcript.head.depth)  # less a thought's share
        if self._leader is None:
            return limit
        while segment.entry not in self._leader.written and not self._leader.done:
            yield from ask([])
        return self._leader.written.get(segment.entry, 0)

    def _lead_in(self, segment: Segment, *, heal: bool) -> Work[list[Option]]:
        """Feeds the waiting tokens, less those that the segment writes again, and returns its options."""
        program, context = self.program, self._transcript.head.context
        if program.options and not self._transcript.steps and not self._unfed:
            return program.options
        unfed, self._unfed = self._unfed, []
        given = tuple(token for token, _ in unfed)
        text = context.text + program.vocabulary.decode(given)[len(context.healed) :].decode(errors="replace")
        held, options = segment.take_back(text, given, program.vocabulary) if heal else (0, [])
        yield from self._feed(unfed[: len(unfed) - held])
        yield from self._add_text(text[len(self._transcript.head.context.text) :])
        return options

    def _add_text(self, text: str) -> Work[None]:
        """Makes text final ahead of its tokens, which the next ones must then spell."""
        head = self._transcript.head
        if text:
            healed = head.context.healed + text.encode()
            context = replace(head.context, text=head.context.text + text, undecoded=b"", healed=healed)
            self._transcript.head = Position(context, head.dice, head.depth)
        yield from self._transcript.finalise(self._transcript.head)

    def _feed(self, fed: list[tuple[int, Segment]]) -> Work[None]:
        for at in range(0, len(fed), _FED_AT_ONCE):
            part, head = fed[at : at + _FED_AT_ONCE], self._transcript.head
            # The row after the last token is asked for too: it comes in the same pass, and is needed next.
            (rows,) = yield from ask([Query(head.context.tokens + tuple(token for token, _ in part), len(part) + 1)])
            for (token, segment), row in zip(part, rows, strict=False):
                rules = Rules(self.program, segment, traced=False)
                step = rules.step(Stages(Layer("model", rules.read(row))), token, "fed")
                head = head.then(step, self.program.vocabulary.pieces[token])
            yield from self._transcript.extend(head)
            yield from self._transcript.finalise(head)

    def _draw(self, rules: Rules, limit: int) -> Work[FinishReason]:
        segment, head = rules.segment, self._transcript.head
        constraint = begin_constraint(self.program, segment, head.context, self.warnings)
        finish = yield from Loop(Stepper(rules, head, limit, constraint), self._transcript, self.warnings).run()
        if constraint and segment.tools and (reading := constraint.read(self._transcript.head.context.text)):
            self._calls += reading.calls
            for call in reading.calls:
                parameters = segment.tools.definitions[call.name].get("parameters") or {}
                if parameters.get("properties", {}).keys() - call.arguments.keys():
                    self.warnings += key_order_warnings(f"{segment.constraint} ({call.name})", parameters)
        return finish

    def _select(self, rules: Rules, options: list[Option]) -> Work[FinishReason]:
        segment, head = rules.segment, self._transcript.head
        assert segment.select is not None
        if self.program.room(segment, head.context.tokens) < max(len(option.tokens) for option in options):
            return "context"
        selector = Selector(rules, segment.select, head, options)
        selection, winner = yield from selector.run(every_method=self._every_method, warnings=self.warnings)
        self._selections.append(selection)
        if winner is None or selection.chosen is None:
            return "dead_end"
        if segment.name:
            self._captures[segment.name] = selection.chosen
        yield from self._transcript.extend(winner)
        return "complete"

    def _drop_ending(self, segment: Segment, finish: FinishReason) -> Work[None]:
        """Keeps out of the next entry's context the end token, a stop string, or half a character."""
        transcript, vocabulary = self._transcript, self.program.vocabulary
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
            yield from self._add_text(text[len(kept.context.text) :])
        if not self._unfed:  # text that no token spells yet is fed
            unspelt = transcript.head.context.healed.decode(errors="ignore")
            self._unfed = [(token, segment) for token in vocabulary.encode(unspelt)]

    def _result(self, finish: FinishReason) -> Result:
        program, steps = self.program, self._transcript.steps
        return Result(
            version=RESULT_VERSION,
            model=program.model.name,
            seed=self._seed,
            preset=program.preset,
            environment={**program.model.environment, "logit-playground": VERSION, "numpy": np.__version__},
            prompt_text=program.start.text,
            prompt_ids=list(program.start.tokens),
            healed=program.start.healed.decode(errors="replace"),
            text=self._transcript.text,
            token_ids=[step.token.id for step in steps],
            finish_reason=finish,
            steps=steps,
            rewinds=self._transcript.rewinds,
            selections=self._selections,
            captures=self._captures,
            tool_calls=self._calls,
            usage=Usage(len(program.start.tokens), self.evaluated, time.perf_counter() - self._began),
            warnings=list(dict.fromkeys([*self.warnings, *approximations(steps, counted=self._traced)])),
        )
