"""What the page sends to start a run, and the run that this comes to on a model."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, Field

from backends import Backend
from playground.api.schemas import Resume
from playground.engine.compiling.exact_ids import Piece, exact_ids
from playground.engine.compiling.segment import without_steering
from playground.engine.kept import PROMPT_KEYS
from playground.engine.result import Comparison
from playground.engine.resuming import compile_resumed
from playground.engine.run import Run, generate
from playground.preset.schema import Preset

EntryId = Annotated[str, Field(pattern=r"^[0-9a-f]{16,32}$")]


class Kept(BaseModel):
    """What the page wants the history to hold. The server does not read it."""

    heading: dict[str, Any]
    needs: list[EntryId] = []
    body: str


class RunOrder(BaseModel):
    """Asks for more text after the preset's prompt.

    `pieces` are the end of that prompt, with the tokens that wrote it. `resume` is the run in which the text ends, if
    nothing has been edited since. `token` is the one to write first.
    """

    id: str = Field(max_length=64)
    model: str
    preset: dict[str, Any]
    compare: bool = False
    pieces: list[Piece] = []
    resume: Resume | None = None
    token: int | None = None
    keep: Kept | None = None

    def compile(self, model: Backend) -> Run:
        """Another model cannot resume a run, so it starts a new one from the same text."""
        if resume := self.resume:
            old = resume.result.guided if isinstance(resume.result, Comparison) else resume.result
            if self.token is not None or PurePath(old.model).name == PurePath(model.name).name:
                return self._resumed(model, resume)
        preset = Preset.from_dict(self.preset)
        if not preset.prefill_ids and (ids := exact_ids(self.pieces, model.vocabulary)):
            preset = preset.replace(exact_ids=ids)
        if self.token is None:
            return Run.compile(model, preset, compare=self.compare)
        nothing_yet = generate(model, preset.replace(max_tokens=0, script=[]))
        return self._resumed(model, Resume.model_construct(result=nothing_yet))

    def _resumed(self, model: Backend, resume: Resume) -> Run:
        rules = Preset.from_dict({key: value for key, value in self.preset.items() if key not in PROMPT_KEYS})
        keys = {} if resume.max_tokens is None else {"max_tokens": resume.max_tokens}
        run = compile_resumed(model, resume.result, rules, resume.at, self.token, side=resume.side, keys=keys)
        if not self.compare or isinstance(resume.result, Comparison):
            return run
        # The run had no unguided side, so that one goes on from the same steps.
        (twin,) = compile_resumed(model, resume.result, without_steering(rules), resume.at, keys=keys).sides
        return Run([*run.sides, replace(twin, name="unguided")], twins=True)


class ExperimentOrder(BaseModel):
    """The Experiments tab as it was filled in. `seeds` and `sweep` are the text that was typed."""

    id: str = Field(max_length=64)
    model: str
    preset: dict[str, Any]
    seeds: str = ""
    sweep: str = ""
    count: list[str] = []
    data: Base64Bytes | None = None  # the file as it was saved
    encoding: str = ""  # of `data`; empty leaves it to be guessed
    label: str = ""
    replay: tuple[int, tuple[int, int]] | None = None  # a run's index and batch: give its events instead
