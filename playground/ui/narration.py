"""A run as the page gets it: the trace, and beside it the plain words for each step and rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias, get_args

from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent
from playground.engine.result import Comparison, FinishReason, Result
from playground.engine.run import Run
from playground.engine.trace import Rewind, Step, to_json
from playground.explain.acceptance import acceptance_sentence, hardest_step, search_sentence
from playground.explain.captions import settings_line
from playground.explain.fields import alternatives_line, field_name, field_verdict
from playground.explain.names import Names
from playground.explain.sentences import sentences, standing
from playground.explain.two_models import run_difference, step_difference
from playground.ui.browser_json import run_data, safe_seed

Message: TypeAlias = dict[str, Any]


def messages_of(run: Result | Comparison) -> Iterator[Message]:
    """The words for a finished run, to go with its saved form."""
    sides = {"guided": run} if isinstance(run, Result) else {"guided": run.guided, "unguided": run.unguided}
    for side, result in sides.items():
        names, rewinds = Names.of(result), standing(result.rewinds)
        notes = [_note(step, rewinds.get(index, []), names(index)) for index, step in enumerate(result.steps)]
        yield {"type": "notes", "side": side, "notes": notes, "words": _words(result)}


class Narrator:
    """Turns a run's events into messages. `text` is what the guided side has added so far."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._names = {side.name: Names(side.program.preset, side.program.vocabulary.label) for side in run.sides}
        self._rewinds = {side.name: list(side.replay.rewinds) for side in run.sides}
        self._written: dict[int, str] = {}

    @property
    def text(self) -> str:
        return "".join([*self._written.values()])

    def messages(self, events: Iterable[Event]) -> Iterator[Message]:
        """A run that is refused before its first event gives none."""
        opening = self._opening()
        for event in events:
            yield from opening
            if isinstance(event, StepEvent):
                yield self._step(event)
            elif isinstance(event, RewindEvent):
                yield self._rewind(event)
            elif isinstance(event, DoneEvent):
                yield _done(event.side, event.result)

    def _opening(self) -> Iterator[Message]:
        """What each side starts from. The numbers of kept steps stay with the run that made them."""
        for side in self._run.sides:
            program, kept = side.program, side.replay.steps[: side.replay.at]
            given = "" if kept else program.start.text[len(program.prompt.given.text) :]
            facts = {"model": program.model.name, "given": given, "end_ids": program.vocabulary.end_ids}
            yield safe_seed(_begin(side.name, kept, side.replay.rewinds) | facts | {"seed": side.seed})
        for name, result in self._run.untouched.items():
            yield _begin(name, result.steps, result.rewinds)
            yield _done(name, result)

    def _step(self, event: StepEvent) -> Message:
        if event.side == "guided":
            self._written[event.position] = event.step.text
        rewinds = self._rewinds[event.side]
        here = standing(rewinds).get(event.position, []) if rewinds and rewinds[-1].position >= event.position else []
        return event.to_dict() | {"note": _note(event.step, here, self._names[event.side])}

    def _rewind(self, event: RewindEvent) -> Message:
        if event.side == "guided":
            self._written = {position: text for position, text in self._written.items() if position < event.position}
        if event.rule not in get_args(FinishReason):  # a script entry's ending is no rule's doing
            self._rewinds[event.side].append(Rewind(event.position, event.rule, event.text))
            return event.to_dict() | {"name": self._names[event.side](event.rule)}
        return event.to_dict()


def _note(step: Step, rewinds: list[Rewind], names: Names) -> Message:
    stages = [names(stage.name, step.entry) for stage in step.stages]
    note = {"says": " ".join(sentences(step, rewinds, names)), "stages": stages}
    return note | {"models": step_difference(step)} if step.other_model else note


def _begin(side: str, kept: Iterable[Step], rewinds: Iterable[Rewind]) -> Message:
    steps = [replace(step, candidates=(), stages=()).to_dict() | {"stages": _bare(step)} for step in kept]
    return {"type": "begin", "side": side, "steps": steps, "rewinds": to_json(list(rewinds))}


def _bare(step: Step) -> list[Message]:
    """The stages' names, from which the rules' totals are counted."""
    return [{"name": stage.name, "rules": stage.rules, "logits": [], "logprobs": []} for stage in step.stages]


def _done(side: str, result: Result) -> Message:
    totals: Message = {"effects": result.effects, "mean_logprob": result.mean_logprob, "acceptance": result.acceptance}
    totals |= {"agreement": result.agreement}
    data = replace(result, steps=[]).to_dict()  # the page has the steps already
    return {"type": "done", "side": side, "result": run_data(data | to_json(totals)), "words": _words(result)}


def _words(result: Result) -> Message:
    at = Names.of(result)
    names = at(len(result.steps))
    options = (option.rule for selection in result.selections for option in selection.options if option.rule)
    entries = (index for index, pair in enumerate(pairwise(result.steps), 1) if pair[0].entry != pair[1].entry)
    starts = {0, *entries, *(each.until for each in result.earlier)}
    return {
        "rules": {rule: names(rule) for rule in [*(effect.rule for effect in result.effects.rules), *options]},
        "rewinds": [at(rewind.position)(rewind.rule) for rewind in result.rewinds],
        "settings": [[start, settings_line(result, start)] for start in sorted(starts)],
        "warnings": [names.within(warning) for warning in result.warnings],
        "acceptance": {"says": acceptance_sentence(result), "step": hardest_step(result)},
        "agreement": run_difference(result),
        "searches": list(map(search_sentence, result.searches)),
        "fields": [
            {"name": field_name(result, each), "says": field_verdict(result, each), "others": alternatives_line(each)}
            for each in result.fields
        ],
    }
