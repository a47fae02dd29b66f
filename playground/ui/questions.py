"""What the inspector asks about a step, and the answers in the shape that it draws."""

from __future__ import annotations

import json
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from pydantic import Field

from playground.engine.compiling.exact_ids import Piece
from playground.engine.compiling.segment import without_steering
from playground.engine.probing.probe import Probe
from playground.engine.resuming import with_exact_ids, without_text
from playground.errors import PresetError
from playground.explain.why_not import WhyNot
from playground.operations.questions import ProbeRequest
from playground.operations.request import Answer, Needs, Reports, Request, Resources, RunData
from playground.preset.base import TokenId
from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.runs.names import Names
from playground.runs.result import sides_of
from playground.runs.sentences import preview
from playground.runs.step import Step, Token
from playground.steering.bias.spelling import check_ids
from playground.ui.forms import PAGE_DEFAULTS, ContinueRequest, Find, Form
from playground.ui.narration import Message


class QuestionForm(Form):
    """About step `at` of a run. The page sends the `result` only if the server does not hold it under that `key`.

    Without a key it is about the end of the text, which `preset` and `pieces` give as they do for a run.
    """

    key: str = Field(default="", max_length=64)
    result: RunData | None = None
    at: int = 0
    preset: dict[str, Any] | None = None  # what Run would send, with its seed, unless the run's own are meant
    same_bans: bool = False  # it leaves out its bans, which are the run's own
    unguided: bool = False
    pieces: list[Piece] = []

    def recall(self, find: Find) -> None:
        if self.key:
            self.result = find(self.key, sides_of(self.result)["guided"] if self.result else None)

    def request(self, kind: type[Request], **given: Any) -> Request:
        given = {"step" if "step" in kind.model_fields else "at": self.at, "result": self.result}
        if self.result is None:
            given["preset"] = PAGE_DEFAULTS | (self.preset or {})
        elif self.preset is not None:
            own = sides_of(self.result)["guided"].preset.bans
            bans = own if self.same_bans else _bans(json.dumps(self.preset.get("bans")))
            settings = _settings(PAGE_DEFAULTS | self.preset, bans)
            given["preset"] = without_steering(settings) if self.unguided else settings
            given["changes"] = {} if settings.seed is None else {"seed": settings.seed}
        return _Inspection.of(question=super().request(kind, **given), form=self)


class _Inspection(Request):
    """A question whose steps come with their stages' plain names."""

    question: ProbeRequest
    form: QuestionForm

    @property
    def needs(self) -> Needs:
        return self.question.needs

    @property
    def roles(self) -> Collection[str] | None:
        return self.question.roles

    def run(self, resources: Resources) -> Reports:
        question, form = self.question, self.form
        if question.result is None:
            question.preset = with_exact_ids(PAGE_DEFAULTS | (form.preset or {}), form.pieces, resources.model)
        for report in question.run(resources):
            yield Answer(self._named(report.value, question.probe(resources))) if isinstance(report, Answer) else report

    def _named(self, found: object, probe: Probe) -> object:
        at = self.form.at
        names = Names(probe.settings_at(at), probe.model.vocabulary.label)
        if isinstance(found, Step):
            return _previewed(found, probe.steps[at].token, names) | {"length": probe.length_from(at)}
        if isinstance(found, WhyNot):
            return found.to_dict() | {"steps": [_shown(step, names) for step in found.steps]}
        return found


class ForecastRequest(ContinueRequest):
    """Where the run that this order starts would first differ from the tokens that are `written` now."""

    written: list[TokenId]
    unguided: bool = False

    def run(self, resources: Resources) -> Reports:
        run, side, written = self.compile(resources), int(self.unguided), tuple(self.written)
        if side >= len(run.sides):
            raise PresetError("compare", "it is off, so Run writes no unguided text.")
        program = run.programs[side]
        check_ids("written", self.written, program.vocabulary)
        rerun = Probe(program.model, program.preset, cancel=resources.cancel).start(run, side, written)
        change = rerun.first_change(len(written))
        step = rerun.step(len(written) if change is None else change)
        answer: Message = {"change": change, "ends": step is None}
        if step and change is not None:
            label = program.vocabulary.label
            answer |= _previewed(step, Token(written[change], label(written[change])), Names(program.preset, label))
        yield Answer(answer)


def _settings(data: dict[str, Any], bans: list[Ban]) -> Preset:
    """A slider changes one key, so a long list of bans is not checked again at each move."""
    preset = without_text(data | {"bans": []}).model_copy(update={"bans": bans})
    return preset.replace()  # checks the limit on the whole


@lru_cache(maxsize=2)
def _bans(listed: str) -> list[Ban]:
    return Preset.from_dict({"bans": json.loads(listed)}).bans


def _previewed(step: Step, written: Token, names: Names) -> Message:
    return _shown(step, names) | {"says": preview(step, written, names)}


def _shown(step: Step, names: Names) -> Message:
    return {"step": step, "stages": [names(stage.name, step.entry) for stage in step.stages]}
