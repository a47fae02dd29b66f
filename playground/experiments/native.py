"""An experiment on what will be shipped: each run is also sent as its exported request, and that answer is scored."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from backends import Backend
from playground.errors import PlaygroundError, PresetError
from playground.experiments.evaluation import Evaluation, NativeDifference
from playground.experiments.expected import expected_values
from playground.experiments.experiment import Experiment
from playground.experiments.labels import json_container, judge
from playground.experiments.measures import (
    ExperimentRun,
    Measures,
    OwnRun,
    closed_answers,
    own_phrases,
    phrases_held,
    repetition,
)
from playground.experiments.rows import name_rows
from playground.exporting import export
from playground.formats.writing.report import Exported
from playground.preset.run_limits import check_runnable
from playground.preset.schema import Preset
from playground.steering.json_schema.validation import InvalidValueError, validated

if TYPE_CHECKING:
    from backends.servers.model import ServerAnswer

_FORMATS = {"llama-server": "llama-server", "vLLM": "vllm"}  # by environment["backend"]
_NAMED = 200  # characters of a list of rules
_OTHER_DICE = "native: the server rolls its own dice, so sampled answers differ by chance. Compare at temperature 0."


class NativeExperiment(Experiment):
    """Its figures are those of the server's own answers. Each run keeps ours beside them."""

    is_native = True

    def batches(self, model: Backend, cancel: threading.Event | None = None) -> Iterator[Iterator[ExperimentRun]]:
        if _server(model) is None:
            raise PresetError(
                "native", "only a server takes an exported request. Give the address of llama-server or vLLM as model."
            )
        if self.rules:
            self._warnings["native: a request cannot hold a rule in Python, so only our own runs have it."] = None
        for batch in super().batches(model, cancel):
            yield (self._on_server(model, run) for run in batch if not (cancel and cancel.is_set()))

    def evaluation(self, model: Backend, runs: Sequence[ExperimentRun]) -> Evaluation:
        evaluation = super().evaluation(model, runs)
        differing = [NativeDifference.of(run, run.ours) for run in evaluation.runs if run.ours and run.ours.differs]
        warnings = evaluation.warnings
        if differing:
            rows = [each.row for each in differing if each.row]
            where = name_rows(rows) if rows else f"{len(differing):,} of {len(runs):,} runs"
            warnings = [f"native: the server's answer differs from ours in {where}.", *warnings]
        return replace(evaluation, warnings=warnings, differences=differing)

    def _on_server(self, model: Backend, ours: ExperimentRun) -> ExperimentRun:
        """The request is sent even if our own run failed: a server has samplers that we cannot apply to it."""
        server, (row_at, _, value_at) = _server(model), self._place(ours.index)
        assert server is not None
        try:
            check_runnable(preset := self._preset(row_at, value_at))
        except PlaygroundError:
            return ours
        seed = self._seed(ours.index, preset)
        own = OwnRun(ours.guided.answer if ours.guided else None, ours.correct, ours.error)
        try:
            exported = export(preset.replace(seed=seed), _FORMATS[model.environment["backend"]], model.vocabulary)
            answer = self._measure(server(exported.route, json.loads(exported.text)), preset, model)
        except PlaygroundError as error:
            failed = self._failed(ours.index, ours.batch, seed, str(error))
            return replace(failed, ours=replace(own, differs=ours.guided is not None))
        run, own = self._blank(ours.index, ours.batch, seed), replace(own, differs=_differ(ours.guided, answer))
        expected = {path: each.label for path, each in run.fields.items()}
        judgement = judge(run.label, expected, answer.answer, answer.parsed, closed_answers(preset))
        warnings = [*judgement.warnings, *_losses(exported, differs=own.differs)]
        warnings += [_OTHER_DICE] * (own.differs and answer.sampled)
        if ours.error:
            cause = ours.error.removeprefix(f"row {ours.row}: ")
            warnings.append(f"native: there is no answer of ours to compare with. {cause}")
        values, enums = expected_values(preset, answer, judgement.fields)
        run = replace(run, correct=judgement.correct, fields=judgement.fields, expected=values, enums=enums)
        return replace(run, guided=answer, ours=own, warnings=warnings)

    def _measure(self, reply: ServerAnswer, preset: Preset, model: Backend) -> Measures:
        """A request asks for no probabilities, so the figures that need them are missing."""
        answer, parsed, finish = reply.text, None, reply.finish_reason
        if reply.calls:
            answer, parsed = reply.calls[0][0], json_container(reply.calls[0][1])
        elif preset.select and preset.select.enabled:
            written = answer.strip().removesuffix(preset.select.end.strip()).strip()
            options = sorted(preset.select.options, key=lambda option: option != answer)
            answer = next((option for option in options if option.strip() == written), answer)
        elif preset.json_schema is not None:
            parsed, finish = _value(preset, reply)
        else:
            parsed = json_container(answer)
        if finish == "eos" and preset.constraints:
            finish = "complete"
        phrases = self._counted or own_phrases(preset, model.vocabulary)
        before = preset.prompt + preset.prefill if preset.prompt_format == "raw" else f"\n{preset.prefill}"
        return Measures(
            text=reply.text,
            finish_reason=finish,
            tokens=reply.tokens,
            mean_logprob=None,
            kl=None,
            repetition=repetition(model.vocabulary.encode(reply.text)),
            rewinds=0,
            holds=phrases_held(before, reply.text, phrases, model.vocabulary, is_json=parsed is not None),
            answer=answer,
            parsed=parsed,
            sampled=bool(preset.sampling.temperature) and not (preset.select and preset.select.enabled),
        )


def _value(preset: Preset, reply: ServerAnswer) -> tuple[Any, str]:
    """A reply's JSON value and its ending. A server need not enforce all of a schema, so the value is checked."""
    assert preset.json_schema is not None
    for text in (reply.text, preset.prefill + reply.text):
        with suppress(ValueError, RecursionError, InvalidValueError):
            value = validated(preset.json_schema, json.loads(text))  # as ours, with a class's defaults and validators
            return to_jsonable_python(value, bytes_mode="base64", serialize_unknown=True), reply.finish_reason
    return None, "invalid" if reply.finish_reason == "eos" else reply.finish_reason


def _differ(ours: Measures | None, theirs: Measures) -> bool:
    """JSON is compared by its value, and text without the white space round it."""
    if ours is None:
        return False
    if ours.parsed is not None and theirs.parsed is not None:
        is_call = theirs.answer != theirs.text
        return bool(ours.parsed != theirs.parsed) or (is_call and ours.answer != theirs.answer)
    return ours.answer.strip() != theirs.answer.strip()


def _losses(exported: Exported, *, differs: bool) -> Iterator[str]:
    """What the request leaves out; and where the answers differ, also what it only approximates."""
    for group in exported.groups:
        parts = group.parts if len(group.parts) <= _NAMED else f"{group.parts[:_NAMED]}…"
        if group.fidelity == "left_out":
            yield f"native: the request leaves out {parts}. {group.note}"
        elif group.fidelity == "approximate" and differs and not group.parts.startswith("seed"):
            yield f"native: the request only approximates {parts}. {group.note}"


def _server(model: Backend) -> Callable[[str, dict[str, Any]], ServerAnswer] | None:
    from backends.servers import server_behind  # importing the package must load no HTTP library

    return server_behind(model)
