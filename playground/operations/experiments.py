"""The operations that run a model many times: evaluate, calibrate, derive, find-phrases and try-bans."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from pydantic import Field, PrivateAttr, create_model

from playground.errors import PresetError
from playground.experiments.calibration import Calibration, fit_calibration, offsets_place
from playground.experiments.changes import Changes
from playground.experiments.derive import Derivation, derive_bias
from playground.experiments.evaluation import Evaluation, Gate
from playground.experiments.experiment import Experiment
from playground.experiments.native import NativeExperiment
from playground.experiments.pet_phrases.search import TOP, PetPhrases, PhraseSearch, TextFile
from playground.experiments.pet_phrases.trial import BanTrial, BanTrialPlan
from playground.experiments.template import Template
from playground.operations.request import Answer, Needs, Reports, Request, Resources, or_object
from playground.preset.encoding import Decoded, decode_as
from playground.preset.limits import check_data
from playground.preset.schema import Preset
from playground.progress import SoFar
from playground.steering.python_rules import name_rules

_Share = Annotated[float, Field(ge=0, le=1)]
_Rows = Annotated[str | list[dict[str, Any]], or_object(Decoded)]
_Texts = Annotated[list[Annotated[str | dict[str, str], or_object(TextFile)]], Field(max_length=10_000)]
_VERDICT: dict[str, Any] = {"passed": bool | None, "reasons": list[str], "against": Changes | None}


class ExperimentRequest(Request):
    """A preset, and what to run it over."""

    preset: Annotated[dict[str, Any], or_object(Template)]
    """Its values may hold `{{column}}`, which takes each row's cell."""
    data: _Rows | None = None
    """The rows, or the text of a CSV or JSON Lines file."""
    label: str | None = None
    """The column of right answers."""
    _experiment: Experiment = PrivateAttr()

    @property
    def roles(self) -> Collection[str] | None:
        return self._experiment.roles

    @cached_property
    def template(self) -> Template:
        if isinstance(self.preset, Template):
            return self.preset
        check_data(self.preset)
        check_data(self.data)
        return Template.of(self.preset)

    def _plan(self, kind: type[Experiment] = Experiment, **keys: Any) -> None:
        template = self.template  # it checks the size of the data too
        data = Decoded(decode_as(self.data.encode(), "utf-8")) if isinstance(self.data, str) else self.data
        self._experiment = kind(template, data=data, label=self.label, **keys)

    def experiment(self, resources: Resources) -> Experiment:
        """Ready to run."""
        self._experiment.rules, self._experiment.models = name_rules(resources.rules), resources.models or {}
        return self._experiment


class EvaluateRequest(ExperimentRequest):
    """Runs a preset over seeds, a sweep or rows, and scores it."""

    operation = "evaluate"
    answer = create_model("CheckedEvaluation", **_VERDICT, **get_type_hints(Evaluation))

    fields: list[str] | dict[str, str] = []
    """Paths in a JSON reply, each scored against the column of its name; or the column for each path."""
    seeds: int | None = None
    """Runs of each row and value. Left out, 20 without rows and 1 with them."""
    sweep: dict[str, list[Any]] = {}
    """One key of the preset, with its values."""
    count: list[str] = []
    """Phrases to count, in place of the preset's own."""
    fail_under: _Share | None = None
    """The least accuracy that passes."""
    fields_fail_under: dict[str, _Share] = {}
    """The least accuracy that passes, by a field's path."""
    against: Annotated[dict[str, Any], or_object(Path)] | None = None
    """An earlier answer, to compare with row by row."""
    fail_on_regression: bool = False
    """Do not pass if an accuracy has fallen since `against`, by more than sampling explains."""
    native: bool = False
    """Score what a server answers to each run's exported request, and list the runs where that differs from ours."""
    _gate: Gate = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        if (keys := len(self.sweep)) > 1:
            raise PresetError("sweep", f"a sweep can vary only one key, not {keys}. Run an experiment for each.")
        kind, sweep = NativeExperiment if self.native else Experiment, next(iter(self.sweep.items()), None)
        self._plan(kind, fields=self.fields, seeds=self.seeds, sweep=sweep, count=self.count)
        minimums = dict([(None, self.fail_under), *self.fields_fail_under.items()])
        self._gate = Gate(minimums, self.against, self.fail_on_regression, labelled=bool(self._experiment.labels))

    def run(self, resources: Resources) -> Reports:
        evaluation = yield from self.experiment(resources).run(resources.model, resources.cancel)
        yield Answer(self._gate.check(evaluation))


class CalibrateRequest(ExperimentRequest):
    """Fits an offset for each of a select's options, and tests such offsets on held-out rows."""

    operation, answer = "calibrate", Calibration

    data: _Rows
    label: str

    def model_post_init(self, context: Any) -> None:
        offsets_place(self.template.to_dict())
        self._plan()

    def run(self, resources: Resources) -> Reports:
        evaluation = yield from self.experiment(resources).run(resources.model, resources.cancel)
        yield SoFar(lambda: evaluation)  # it says which rows failed
        yield Answer(fit_calibration(self.template.to_dict(), evaluation))


class DeriveRequest(Request):
    """Writes a bias that acts in some contexts and not in others."""

    operation, answer = "derive", Derivation

    word: str
    like: list[str]
    """Contexts where it should act."""
    unlike: list[str]
    """Contexts where it should not."""
    bias: float = -10
    top_k: int = 40

    def run(self, resources: Resources) -> Reports:
        model, cancel = resources.model, resources.cancel
        yield Answer(derive_bias(model, self.word, self.like, self.unlike, self.bias, self.top_k, cancel))


class SamplesRequest(Request):
    """Has a model write under many prompts."""

    preset: Preset | None = None
    """Its samplers and rules are used."""
    prompts: list[str] | None = None
    """In place of the built-in ones."""
    seeds: int = 1
    """Texts for each prompt."""

    @property
    def roles(self) -> Collection[str]:
        return self.preset.roles if self.preset else ()


class FindPhrasesRequest(SamplesRequest):
    """Finds the words and phrases that a model overuses."""

    operation, answer = "find-phrases", PetPhrases

    texts: _Texts | None = None
    """What a model wrote before, to search instead. Each is a text, or has `text` and `prompt`."""
    writing: _Texts = []
    """Your own, to compare with in place of ordinary language."""
    language: str | None = None
    """The word list's code, such as en or de. Left out, it is recognised."""
    top: int = TOP
    """How many phrases to list."""
    _search: PhraseSearch = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        sources = self.preset, self.prompts, self.texts, self.writing
        self._search = PhraseSearch(*sources, language=self.language, seeds=self.seeds, top=self.top)

    @property
    def needs(self) -> Needs:
        return "model" if self.texts is None else "nothing"

    def run(self, resources: Resources) -> Reports:
        if self.texts is None:
            yield Answer((yield from self._search.in_samples(resources.model, resources.cancel, resources.models)))
        else:
            yield Answer(self._search.in_texts())


class TryBansRequest(SamplesRequest):
    """Compares fresh texts without and with bans on some phrases."""

    operation, answer = "try-bans", BanTrial

    phrases: list[str]
    penalty: float | None = None
    """Makes the bans soft, such as 3."""
    _plan: BanTrialPlan = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._plan = BanTrialPlan(self.phrases, self.preset, self.penalty, self.prompts, self.seeds)

    def run(self, resources: Resources) -> Reports:
        yield Answer((yield from self._plan.run(resources.model, resources.cancel, resources.models)))
