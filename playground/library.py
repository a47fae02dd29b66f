"""The Python front: a function for each operation, which turns its arguments into that operation's request."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from backends import Backend
from playground.engine.compiling.second_models import Roles
from playground.engine.events import Event
from playground.engine.run import with_keys
from playground.errors import PresetError
from playground.experiments.calibration import Calibration
from playground.experiments.derive import Derivation
from playground.experiments.evaluation import CheckedEvaluation, Evaluation
from playground.experiments.pet_phrases.ranking import Phrase
from playground.experiments.pet_phrases.search import TOP, PetPhrases, TextSource, with_files_opened
from playground.experiments.pet_phrases.trial import BanTrial
from playground.experiments.template import Source, Template
from playground.explain.attribution import PromptPart, Unit
from playground.explain.tree import NODES, Tree
from playground.explain.why_not import WhyNot
from playground.operations.experiments import (
    CalibrateRequest,
    DeriveRequest,
    EvaluateRequest,
    FindPhrasesRequest,
    TryBansRequest,
)
from playground.operations.questions import (
    AttributeRequest,
    BiasToWinRequest,
    ExploreRequest,
    FirstChange,
    FirstChangeRequest,
    WhatIfRequest,
    WhyNotRequest,
)
from playground.operations.request import Report, Resources
from playground.operations.runs import CompareRequest, GenerateRequest, ResumeRequest
from playground.operations.table import operations
from playground.preset.base import suggest
from playground.preset.files import read_text
from playground.preset.schema import Preset
from playground.progress import RunProgress
from playground.runs.record import SideName
from playground.runs.result import Comparison, Result, sides_of
from playground.runs.step import Step, to_json
from playground.steering.python_rules import Rule

_Outcome = TypeVar("_Outcome", bound=Result | Comparison)


def perform(operation: str, model: Backend, body: Mapping[str, Any], *, models: Roles | None = None) -> Any:
    """Any operation by its name, with the body that its HTTP route takes. It returns that route's JSON data."""
    if operation not in (table := operations()):
        raise PresetError("operation", f"there is none called {operation!r}. {suggest(operation, table)}")
    return to_json(table[operation].read_body(body).ask(Resources(model, models, name=model.name)))


def stream(
    model: Backend,
    preset: Preset | None = None,
    *,
    compare: bool = False,
    baseline: Preset | None = None,
    cancel: threading.Event | None = None,
    every_method: bool = False,
    rules: Iterable[Rule] = (),
    baseline_model: Backend | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> Generator[Event, None, None]:
    """The events of a run. A preset that this model cannot run raises here, before the first event.

    `compare` adds the unguided side, and `baseline` runs another preset in its place, with the same seed. Setting
    `cancel` ends the run as `cancelled`, with clean text. `every_method` makes a select report each method's winner.
    The other arguments are as in `generate` and `compare`.
    """
    resources = Resources(model, models, baseline_model, cancel, rules)
    preset = with_keys(preset, keys)
    request = (
        CompareRequest.of(preset=preset, baseline=baseline)
        if compare or baseline
        else GenerateRequest.of(preset=preset)
    )
    return request.compile(resources).events(cancel, every_method=every_method)


def generate(
    model: Backend,
    preset: Preset | None = None,
    *,
    rules: Iterable[Rule] = (),
    models: Roles | None = None,
    **keys: Any,
) -> Result:
    """Runs a preset, in which `keys` replace those of the same name: `generate(model, prompt="Hi", bans=["there"])`.

    Each of `rules` is a function of (context, logits) that returns logits, or a transformers `LogitsProcessor`.
    `models` has the second model for each role that a negative prompt names.
    If the model or a rule fails on the way, the `RunError` holds the text so far.
    """
    request = GenerateRequest.of(preset=with_keys(preset, keys))
    return cast(Result, request.ask(Resources(model, models, rules=rules)))


def compare(
    model: Backend,
    preset: Preset | None = None,
    baseline: Preset | None = None,
    *,
    rules: Iterable[Rule] = (),
    baseline_model: Backend | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> Comparison:
    """The preset beside itself without steering, or beside `baseline`. Both sides roll the same dice.

    `baseline_model` writes the second side. If the vocabularies agree, each step has the `other_model`'s odds too.
    `rules`, `models` and `keys` are as in `generate`. The rules act on the guided side only.
    """
    request = CompareRequest.of(preset=with_keys(preset, keys), baseline=baseline)
    return cast(Comparison, request.ask(Resources(model, models, baseline_model, rules=rules)))


def resume(
    model: Backend,
    result: _Outcome,
    preset: Preset | None = None,
    at: int | None = None,
    token: int | Sequence[int] | None = None,
    *,
    rules: Iterable[Rule] | None = None,
    side: SideName | None = None,
    baseline_model: Backend | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> _Outcome:
    """Goes on with a run, and returns it with its earlier steps and the new ones.

    `at` keeps only that many steps, and `token` is the id to write next, or a list of them. `preset` gives the rules
    from there on, and `keys` replace its keys; their `max_tokens` counts new tokens. Otherwise the run keeps its preset
    and its limit.
    A run that had Python `rules` must be given them again, or others, or `[]`. Likewise its second `models`,
    and the `baseline_model` of a side that goes on.

    Both sides of a comparison go on, unless `side` names one. A `token` is for one side: by default the guided one.
    """
    request = ResumeRequest.of(result=result, preset=preset, at=at, token=token, side=side, changes=keys)
    return cast(_Outcome, request.ask(Resources(model, models, baseline_model, rules=rules)))


def what_if(
    model: Backend,
    result: Result | Comparison,
    step: int,
    preset: Preset | None = None,
    *,
    rules: Iterable[Rule] | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> Step:
    """The step that other settings give at one place, after the same tokens and with the same dice.

    `keys` replace those of `preset`, which by default is the one that wrote the step. `rules` and `models` are as in
    `resume`.
    The step's logits are kept for a while, so asking again costs no pass of the model.
    """
    request = WhatIfRequest.of(result=result, step=step, preset=preset, changes=keys)
    return cast(Step, request.ask(Resources(model, models, rules=rules)))


def first_change(
    model: Backend,
    result: Result | Comparison,
    preset: Preset | None = None,
    *,
    since: int = 0,
    rules: Iterable[Rule] | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> int | None:
    """The first step from `since` on at which `what_if` picks another token, or None. Length limits do not count."""
    request = FirstChangeRequest.of(result=result, preset=preset, at=since, changes=keys)
    return cast(FirstChange, request.ask(Resources(model, models, rules=rules))).step


def bias_to_win(
    model: Backend,
    result: Result | Comparison,
    step: int,
    token_id: int,
    preset: Preset | None = None,
    *,
    rules: Iterable[Rule] | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> float | None:
    """The least bias from 0 up, to four decimals, that makes a token this step's pick. None if no bias can.

    It is for one more rule, `{"ids": [token_id], "bias": ...}`. Under a sampler that can turn against a token as its
    logit rises, the bias is sure to win but may not be the least. The other arguments are as in `what_if`.
    """
    request = BiasToWinRequest.of(result=result, step=step, token_id=token_id, preset=preset, changes=keys)
    return cast(float | None, request.ask(Resources(model, models, rules=rules)).bias)


def why_not(
    model: Backend,
    result: Result | Comparison | Preset,
    text: str,
    at: int = 0,
    preset: Preset | None = None,
    *,
    exact: bool = True,
    field: str | None = None,
    rules: Iterable[Rule] | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> WhyNot:
    """Why `text` was not written from step `at` on. A preset in place of `result` asks about the start of its run.

    Give the text with its leading space, or `exact=False` to have one added between words. With a `field`'s path in
    place of `at`, the text is a value for that field. The other arguments are as in `what_if`.
    """
    request = WhyNotRequest.of(**_place(result, preset), text=text, at=at, exact=exact, field=field, changes=keys)
    return cast(WhyNot, request.ask(Resources(model, models, rules=rules)))


def explore(
    model: Backend,
    preset: Result | Comparison | Preset,
    min_probability: float = 0.02,
    *,
    at: int = 0,
    max_nodes: int = NODES,
    cancel: threading.Event | None = None,
    rules: Iterable[Rule] | None = None,
    models: Roles | None = None,
    **keys: Any,
) -> Tree:
    """Every continuation with at least `min_probability`, by the model's own odds or after the rules.

    A run in place of `preset` gives the tree from its step `at`. `keys` replace the preset's, and `max_tokens` is the
    depth. After `max_nodes`, or once `cancel` is set, the tree so far is returned.
    """
    limits = {"min_probability": min_probability, "max_nodes": max_nodes}
    request = ExploreRequest.of(**_place(preset, None), at=at, changes=keys, **limits)
    return cast(Tree, request.ask(Resources(model, models, cancel=cancel, rules=rules)))


def attribute(
    model: Backend,
    result: Result | Comparison,
    step: int | Sequence[int] | str,
    unit: Unit = "word",
    *,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
) -> list[PromptPart]:
    """Each word or sentence of the prompt, with how many nats less likely the unsteered model finds a step without it.

    `step` may also be a range, or a field's path. `progress(done, planned)` counts parts. They are measured from the
    last to the first, and setting `cancel` returns those that are done.
    """
    request = AttributeRequest.of(result=result, step=step, unit=unit)
    return cast(list[PromptPart], request.ask(Resources(model, cancel=cancel), _telling(progress)))


def evaluate(
    model: Backend,
    preset: Source | Template,
    *,
    seeds: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    data: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None = None,
    label: str | None = None,
    count: Sequence[str] = (),
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    rules: Iterable[Rule] = (),
    encoding: str | None = None,
    fields: Mapping[str, str] | Sequence[str] = (),
    models: Roles | None = None,
    native: bool = False,
) -> Evaluation:
    """Run a preset over seeds, the values of one key, and rows whose cells fill its `{{column}}`s.

    `label` is the column of right answers. `fields` are paths in a JSON reply, each scored against the column of its
    name, or a mapping from path to column.
    With `native`, a server's own answers to the exported requests are scored, and `differences` has those unlike ours.
    `progress(done, planned)` is called after each run. Setting `cancel`, or Ctrl-C, returns the runs that are done.
    `rules` are Python rules for the guided side, and `models` are second models, as in `generate`.
    `encoding` is used for files that are not Unicode. Without it one is guessed, and a warning names it.
    """
    request = EvaluateRequest.of(
        **_preset_and_rows(preset, data, encoding),
        label=label,
        fields=fields,
        seeds=seeds,
        sweep=sweep or {},
        native=native,
        count=[count] if isinstance(count, str) else count,
    )
    checked = request.ask(Resources(model, models, cancel=cancel, rules=rules), _telling(progress))
    return cast(CheckedEvaluation, checked).evaluation


def calibrate(
    model: Backend,
    preset: Source,
    *,
    data: str | os.PathLike[str] | Sequence[Mapping[str, Any]],
    label: str,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    rules: Iterable[Rule] = (),
    encoding: str | None = None,
    models: Roles | None = None,
) -> Calibration:
    """Run a preset's select once on each row, and fit its offsets. The arguments are those of `evaluate`."""
    request = CalibrateRequest.of(**_preset_and_rows(preset, data, encoding), label=label)
    return cast(Calibration, request.ask(Resources(model, models, cancel=cancel, rules=rules), _telling(progress)))


def derive(
    model: Backend,
    word: str,
    like: Sequence[str],
    unlike: Sequence[str],
    *,
    bias: float = -10,
    top_k: int = 40,
    cancel: threading.Event | None = None,
) -> Derivation:
    """A bias on `word` that acts after texts like those in `like`, and not after texts like those in `unlike`.

    Each context ends just before the place where the word could come. A word with a leading space is taken exactly.
    """
    request = DeriveRequest.of(word=word, like=like, unlike=unlike, bias=bias, top_k=top_k)
    return cast(Derivation, request.ask(Resources(model, cancel=cancel)))


def find_phrases(
    model: Backend | None = None,
    preset: Preset | None = None,
    *,
    prompts: Sequence[str] | None = None,
    texts: Sequence[TextSource] | None = None,
    writing: Sequence[TextSource] = (),
    language: str | None = None,
    seeds: int = 1,
    top: int = TOP,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    encoding: str | None = None,
    models: Roles | None = None,
) -> PetPhrases:
    """The words and phrases that a model uses far more often than ordinary language does, or than `writing` does.

    The model writes `seeds` texts for each of `prompts`, or of the built-in ones, under the preset's samplers and
    rules. Given `texts`, those are searched instead, and no model is needed. One of `texts` or `writing` is a string,
    a mapping with `text` and `prompt`, or a file's `Path`.
    `progress(done, planned)` counts texts. Setting `cancel`, or Ctrl-C, returns what has been found.
    `encoding` is as in `evaluate`, and `models` as in `generate`.
    """
    if model is None and texts is None:
        raise PresetError("model", "give a model to sample, or texts that one wrote.")
    request = FindPhrasesRequest.of(
        preset=preset,
        prompts=prompts,
        texts=None if texts is None else with_files_opened(texts, encoding),
        writing=with_files_opened(writing, encoding),
        language=language,
        seeds=seeds,
        top=top,
    )
    return cast(PetPhrases, request.ask(Resources(cast(Backend, model), models, cancel=cancel), _telling(progress)))


def try_bans(
    model: Backend,
    phrases: Sequence[str | Phrase],
    preset: Preset | None = None,
    *,
    penalty: float | None = None,
    prompts: Sequence[str] | None = None,
    seeds: int = 1,
    progress: Callable[[int, int], object] | None = None,
    cancel: threading.Event | None = None,
    models: Roles | None = None,
) -> BanTrial:
    """Writes under each prompt without the bans, with them, and without them again under another seed.

    `penalty` makes the bans soft. Without `prompts` it uses built-in ones that `find_phrases` never searches under.
    The other arguments are as in `find_phrases`.
    """
    request = TryBansRequest.of(phrases=phrases, preset=preset, penalty=penalty, prompts=prompts, seeds=seeds)
    return cast(BanTrial, request.ask(Resources(model, models, cancel=cancel), _telling(progress)))


def _telling(progress: Callable[[int, int], object] | None) -> Callable[[Report], object]:
    return lambda report: progress and isinstance(report, RunProgress) and progress(report.done, report.planned)


def _place(source: Result | Comparison | Preset, preset: Preset | None) -> dict[str, Any]:
    if isinstance(source, Preset):
        return {"preset": preset or source}
    return {"result": sides_of(source)["guided"], "preset": preset}


def _preset_and_rows(preset: Source | Template, data: object, encoding: str | None) -> dict[str, Any]:
    """Only here is a text the name of a file."""
    return {
        "preset": preset if isinstance(preset, Template) else Template.of(preset, encoding=encoding),
        "data": read_text(Path(data), encoding) if isinstance(data, str | os.PathLike) else data,
    }
