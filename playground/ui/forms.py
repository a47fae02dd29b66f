"""What the page sends for an operation, where that is not the request itself, and the answers as it draws them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import Annotated, Any, Self, TypeAlias

from pydantic import Base64Bytes, ConfigDict, Field, ValidationError

from playground.engine.compiling.exact_ids import Piece
from playground.engine.resuming import TextNeededError, compile_continued
from playground.engine.run import Run, results
from playground.errors import PlaygroundError
from playground.experiments.evaluation import CheckedEvaluation
from playground.experiments.pet_phrases.search import TextFile
from playground.experiments.pet_phrases.text_files import FILES
from playground.experiments.template import read_sweep
from playground.operations.experiments import EvaluateRequest
from playground.operations.request import Answer, Reports, Request, Resources
from playground.operations.runs import ResumeRequest, RunRequest
from playground.preset.base import explain
from playground.preset.encoding import Decoded, decode
from playground.preset.fail_fast import FailFastModel
from playground.preset.limits import check_size
from playground.preset.schema import Preset
from playground.runs.browser_json import run_data
from playground.runs.notes import notes_of
from playground.runs.result import Comparison, Result, sides_of
from playground.runs.saved import read_result
from playground.runs.step import to_json
from playground.serving.errors import ServingError
from playground.serving.models import MAX_ROLES
from playground.ui.experiment_results import evaluation_message
from playground.ui.narration import Message

PAGE_DEFAULTS: dict[str, Any] = {"overflow": "trim"}  # for the page's own text, and not for an experiment's rows
Find: TypeAlias = Callable[[str, Result | None], Result]  # as `Holder.find`


class ModelChoice(FailFastModel):
    """The models of a call. `models` has the second model of each role."""

    model_config = ConfigDict(extra="forbid")

    model: str = ""
    models: dict[str, str] = Field(default={}, max_length=MAX_ROLES)
    baseline_model: str = ""

    @classmethod
    def read(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise explain(error) from None


class Form(ModelChoice):
    """A request's keys, beside the models that the tab has chosen."""

    model_config = ConfigDict(extra="allow")

    def recall(self, find: Find) -> None:
        """Fills in the runs that it names by their keys."""

    def request(self, kind: type[Request], **given: Any) -> Request:
        """`given` are the keys that a form has to translate."""
        return kind.read((self.model_extra or {}) | given)

    def shown(self, answer: Any) -> Message:
        """The message for the answer, also for the answer so far."""
        words = {key: getattr(answer, key) for key in ("summary", "sentences") if hasattr(answer, key)}
        return {"type": "answer", **to_json({"items": answer} if isinstance(answer, list) else answer), **words}


class ContinueRequest(RunRequest):
    """More text after the page's own. The keys are as in `compile_continued`."""

    model_config = ConfigDict(strict=False)
    every_method = True

    preset: dict[str, Any]
    compare: bool = False
    pieces: list[Piece] | None = []
    resume: ResumeRequest | None = None
    tokens: list[int] = []

    @property
    def roles(self) -> Collection[str]:
        return Preset.from_dict(
            {key: self.preset[key] for key in self.preset.keys() & {"negative_prompts", "script"}}
        ).roles

    def compile(self, resources: Resources) -> Run:
        old = self.resume or ResumeRequest.of(result=None)
        try:
            return compile_continued(
                resources.model,
                PAGE_DEFAULTS | self.preset,
                self.pieces,
                old.result,
                old.at,
                self.tokens,
                side=old.side,
                max_tokens=old.max_tokens,
                compare=self.compare,
                baseline_model=resources.baseline_model,
                models=resources.models,
            )
        except TextNeededError:
            raise ServingError("run_not_found", "pieces: this model cannot go on with that run. Send them.") from None


class RunForm(Form):
    """`keys` are those that the server gave the sides of the run to resume, and stand for its `result`."""

    keys: list[Annotated[str, Field(max_length=64)]] = Field(default=[], max_length=2)
    resume: dict[str, Any] | None = None
    _parent: list[Result] = []

    def recall(self, find: Find) -> None:
        if self.keys and self.resume is not None:
            sent = list(sides_of(read_result(self.resume["result"])).values()) if "result" in self.resume else []
            self._parent = [find(key, side) for key, side in zip(self.keys, [*sent, None, None], strict=False)]
            self.resume["result"] = Comparison(*self._parent) if len(self._parent) > 1 else self._parent[0]

    def request(self, kind: type[Request], **given: Any) -> Request:
        return super().request(kind, resume=self.resume)

    @property
    def parent(self) -> list[Result]:
        """The sides that were named. The page has them too."""
        return self._parent


class Upload(FailFastModel):
    """A file as it was saved. An empty `encoding` leaves that to be guessed."""

    name: str = Field(max_length=1000)
    data: Base64Bytes
    encoding: str = ""

    def decoded(self) -> Decoded:
        try:
            return decode(self.data, self.encoding or None, self.name)
        except PlaygroundError as error:
            raise PlaygroundError(f"{self.name}: {error}") from None


class PhrasesForm(Form):
    """A search of what the model writes, of `files`, or of `texts` from the history."""

    files: list[Upload] = Field(default=[], max_length=FILES.most)
    writing: list[Upload] = Field(default=[], max_length=FILES.most)

    def request(self, kind: type[Request], **given: Any) -> Request:
        for uploads in (self.files, self.writing):
            check_size(sum(len(file.data) for file in uploads))
        files, writing = ([TextFile(file.name, file.decoded) for file in each] for each in (self.files, self.writing))
        return super().request(kind, writing=writing, **({"texts": files} if files else {}))


class ReplayRequest(EvaluateRequest):
    """One run of an experiment, with its trace. The keys are as in `Experiment.replay`."""

    replay: tuple[int, tuple[int, int]]
    replay_seeds: dict[int, int]

    def run(self, resources: Resources) -> Reports:
        experiment = self.experiment(resources)
        sides = results(experiment.replay(resources.model, *self.replay, resources.cancel, self.replay_seeds))
        yield Answer(Comparison(**sides) if len(sides) > 1 else sides["guided"])


class ExperimentForm(Form):
    """The Experiments tab as it was filled in, which the history stores. `seeds` and `sweep` are the typed text."""

    preset: dict[str, Any]
    seeds: str = ""
    sweep: str = ""
    data: Base64Bytes | None = None  # the file as it was saved
    encoding: str = ""  # of `data`; empty leaves it to be guessed
    replay: tuple[int, tuple[int, int]] | None = None  # a run's index and batch: give that run instead
    replay_seeds: dict[int, int] = {}

    def request(self, kind: type[Request], **given: Any) -> Request:
        if not re.fullmatch(r"\s*\d{0,9}\s*", self.seeds):
            raise PlaygroundError(f"seeds: {self.seeds!r} is not a whole number. Give one, such as 20.")
        check_size(len(self.data or b""))
        if self.replay:
            kind, given = ReplayRequest, {"replay": self.replay, "replay_seeds": self.replay_seeds}
        return super().request(
            kind,
            preset=self.preset,
            data=None if self.data is None else decode(self.data, self.encoding or None),
            seeds=int(self.seeds) if self.seeds.strip() else None,
            sweep=dict([read_sweep(self.sweep)] if self.sweep else []),
            **given,
        )

    def shown(self, answer: Any) -> Message:
        if self.replay:
            return {"type": "run", **with_notes(answer)}
        if isinstance(answer, CheckedEvaluation):
            return evaluation_message(answer.evaluation, self.preset, is_final=True)
        return evaluation_message(answer, self.preset, is_final=False)


def with_notes(run: Result | Comparison) -> Message:
    """A run as the inspector opens it."""
    return {"run": run_data(run.to_dict()), "notes": notes_of(sides_of(run))}
