"""A run as the page gets it: the trace, and beside it the plain words for each step and rule."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, get_args

from playground.engine.events import DoneEvent, Event, RewindEvent, StepEvent
from playground.engine.run import Run
from playground.runs.browser_json import run_data, safe_seed
from playground.runs.names import Names
from playground.runs.notes import run_words, step_note
from playground.runs.record import FinishReason, SideName, acceptance_of
from playground.runs.result import Result
from playground.runs.sentences import standing
from playground.runs.step import Rewind, to_json

Message: TypeAlias = dict[str, Any]
Hold: TypeAlias = Callable[[str, Result, int], object]  # as `Holder.hold`
_GROWING = ("prompt_text", "prompt_ids", "text", "reasoning", "answer", "token_ids", "rewinds", "earlier")
_PROMPT = ("system", "memory", "history", "prompt", "prefill", "prefill_ids", "exact_ids")  # of its preset


class Narrator:
    """Turns a run's events into messages. `parent` has the sides of a held run that it resumes, the guided one first.

    What the page has of that run is not sent again: `editor/resumed.js` fills it in.
    """

    def __init__(self, run: Run, parent: Sequence[Result], hold: Hold) -> None:
        self._run, self._hold = run, hold
        self._names = {side.name: Names(side.program.preset, side.program.vocabulary.label) for side in run.sides}
        self._rewinds = {side.name: list(side.replay.rewinds) for side in run.sides}
        self._parents = {"guided": parent[0], "unguided": parent[-1]} if parent else {}
        self._held_steps = {side.name: side.replay.at if parent else 0 for side in run.sides}
        self._held_steps |= {name: len(result.steps) if parent else 0 for name, result in run.untouched.items()}
        self._unsaid = self._opening()

    def messages(self, event: Event) -> Iterator[Message]:
        """The first event also opens each side, so a run that is refused before it gives no message."""
        yield from self._unsaid
        if isinstance(event, StepEvent):
            yield self._step(event)
        elif isinstance(event, RewindEvent):
            self._held_steps[event.side] = min(self._held_steps[event.side], event.position)
            yield self._rewind(event)
        elif isinstance(event, DoneEvent):
            yield self._done(event.side, event.result)

    def _opening(self) -> Iterator[Message]:
        """What each side starts from: how many of the earlier run's steps and rewinds it keeps."""
        for side in self._run.sides:
            program, replay = side.program, side.replay
            given = "" if replay.at else program.start.text[len(program.prompt.given.text) :]
            facts = {"model": program.model.name, "given": given, "end_ids": program.vocabulary.end_ids}
            yield safe_seed(_begin(side.name, replay.at, len(replay.rewinds)) | facts | {"seed": side.seed})
        for name, result in self._run.untouched.items():
            yield _begin(name, len(result.steps), len(result.rewinds))
            yield self._done(name, result)

    def _step(self, event: StepEvent) -> Message:
        rewinds = self._rewinds[event.side]
        here = standing(rewinds).get(event.position, []) if rewinds and rewinds[-1].position >= event.position else []
        return event.to_dict() | {"note": step_note(event.step, here, self._names[event.side])}

    def _rewind(self, event: RewindEvent) -> Message:
        if event.rule not in get_args(FinishReason):  # a script entry's ending is no rule's doing
            self._rewinds[event.side].append(Rewind(event.position, event.rule, event.text))
            names = self._names[event.side]
            return event.to_dict() | {"name": names(event.rule), "style": names.ban_style(event.rule)}
        return event.to_dict()

    def _done(self, side: SideName, result: Result) -> Message:
        effects, refused, key = result.effects, result.refusals(), secrets.token_hex(16)
        self._hold(key, result, self._held_steps[side])
        totals: Message = {"effects": effects, "mean_logprob": result.mean_logprob, "agreement": result.agreement}
        totals["acceptance"] = acceptance_of(refused)
        old = self._parents.get(side)
        added, prompt = _added(old, result, _GROWING), _added(old and old.preset, result.preset, _PROMPT)
        # The page has the steps already.
        shown = replace(result, steps=[], preset=result.preset.model_copy(update=prompt), **added)
        data = run_data(shown.to_dict() | to_json(totals))
        longer = {"result": list(added), "preset": list(prompt)}
        words = run_words(result, effects, refused) | {"key": key}
        return {"type": "done", "side": side, "result": data, "longer": longer, "words": words}


def _begin(side: str, steps: int, rewinds: int) -> Message:
    return {"type": "begin", "side": side, "keeps": {"steps": steps, "rewinds": rewinds}}


def _added(old: object, new: object, keys: Iterable[str]) -> dict[str, Any]:
    """The rest of each text or list that begins with the old one."""
    pairs = ((key, getattr(old, key, None), getattr(new, key)) for key in keys)
    return {
        key: now[len(then) :]
        for key, then, now in pairs
        if then and isinstance(then, str | list) and now[: len(then)] == then
    }
