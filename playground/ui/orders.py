"""What the page sends to start a run, and the run that this comes to on a model."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Base64Bytes, Field

from backends import Backend
from playground.api.schemas import Resume
from playground.engine.compiling.exact_ids import Piece, exact_ids
from playground.engine.compiling.lengths import check_fits
from playground.engine.compiling.program import Program
from playground.engine.compiling.prompt import with_date
from playground.engine.compiling.second_models import Roles, in_text
from playground.engine.compiling.segment import without_steering
from playground.engine.kept import PROMPT_KEYS
from playground.engine.resuming import compile_resumed, same_name
from playground.engine.run import Run, Side, generate
from playground.preset.faults import FewFaults
from playground.preset.schema import Preset
from playground.runs.result import Comparison
from playground.serving.roles import MAX_ROLES

EntryId = Annotated[str, Field(pattern=r"^[0-9a-f]{16,32}$")]


def rules_of(data: dict[str, Any]) -> Preset:
    """The page's preset without its text, for a run that has a prompt of its own."""
    return Preset.from_dict({key: value for key, value in data.items() if key not in PROMPT_KEYS})


def with_exact_ids(data: dict[str, Any], pieces: list[Piece], model: Backend) -> Preset:
    """The page's preset, whose prompt ends in the tokens of `pieces`."""
    preset = Preset.from_dict(data)
    check_fits("prompt", ["".join(text for text, _ in pieces)], model)
    ids = None if preset.prefill_ids else exact_ids(pieces, model.vocabulary, preset)
    return preset.replace(exact_ids=ids) if ids else preset


class Order(FewFaults):
    """What every job of the page has. `models` are the second models that the tab has chosen, by role."""

    id: str = Field(max_length=64)
    model: str
    models: dict[str, str] = Field(default={}, max_length=MAX_ROLES)


def roles_in(data: dict[str, Any]) -> set[str]:
    """The roles that a preset names, before it has been checked."""

    def listed(part: dict[str, Any], key: str) -> list[dict[str, Any]]:
        found = part.get(key)
        return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []

    rules = (rule for part in [data, *listed(data, "script")] for rule in listed(part, "negative_prompts"))
    return {str(rule.get("model")) for rule in rules if rule.get("enabled") is not False}


class Kept(FewFaults):
    """What the page wants the history to hold. The server does not read it."""

    heading: dict[str, Any]
    needs: list[EntryId] = []
    body: str


class RunOrder(Order):
    """Asks for more text after the preset's prompt.

    `pieces` are the end of that prompt, with the tokens that wrote it. `resume` is the run in which the text ends, if
    nothing has been edited since. `tokens` are to be written first.
    """

    preset: dict[str, Any]
    compare: bool = False
    baseline_model: str = ""
    pieces: list[Piece] = []
    resume: Resume | None = None
    tokens: list[int] = []
    keep: Kept | None = None

    def compile(self, model: Backend, baseline_model: Backend | None = None, models: Roles | None = None) -> Run:
        """Another model cannot resume a run, so it starts a new one from the same text."""
        if resume := self.resume:
            old = resume.result.guided if isinstance(resume.result, Comparison) else resume.result
            if self.tokens or same_name(old.model, model.name):
                return self._resumed(model, resume, baseline_model, models)
        preset = with_exact_ids(self.preset, self.pieces, model)
        if not self.tokens:
            return Run.compile(model, preset, compare=self.compare, baseline_model=baseline_model, models=models)
        nothing_yet = generate(model, preset.replace(max_tokens=0, script=[]), models=models)
        return self._resumed(model, Resume.model_construct(result=nothing_yet), baseline_model, models)

    def _resumed(self, model: Backend, resume: Resume, baseline: Backend | None, models: Roles | None) -> Run:
        rules = rules_of(self.preset)
        keys = {} if resume.max_tokens is None else {"max_tokens": resume.max_tokens}
        if len(self.tokens) > 1 and not rules.script:  # a phrase that the user chose is no part of the length
            keys = {"max_tokens": rules.max_tokens + len(self.tokens)}
        second: dict[str, Any] = {"baseline_model": baseline, "models": models}
        run = compile_resumed(
            model, resume.result, rules, resume.at, self.tokens, side=resume.side, keys=keys, **second
        )
        if not self.compare or isinstance(resume.result, Comparison):
            return run
        # The run had no unguided side, so that one goes on from the same steps, or on another model from their text.
        if baseline and baseline is not model:
            preset = in_text(with_exact_ids(self.preset | keys, self.pieces, model), model, baseline)
            program = Program(baseline, with_date(preset, baseline.vocabulary), guided=False, other=model)
            return Run([*run.sides, Side("unguided", program, run.sides[0].seed)])
        (twin,) = compile_resumed(model, resume.result, without_steering(rules), resume.at, keys=keys).sides
        return Run([*run.sides, replace(twin, name="unguided")], twins=True)


class ExperimentOrder(Order):
    """The Experiments tab as it was filled in. `seeds` and `sweep` are the text that was typed."""

    preset: dict[str, Any]
    seeds: str = ""
    sweep: str = ""
    count: list[str] = []
    data: Base64Bytes | None = None  # the file as it was saved
    encoding: str = ""  # of `data`; empty leaves it to be guessed
    label: str = ""
    fields: list[str] = []
    replay: tuple[int, tuple[int, int]] | None = None  # a run's index and batch: give its events instead
    replay_seeds: dict[int, int] = {}  # those that the batch's runs were stored with, by index
