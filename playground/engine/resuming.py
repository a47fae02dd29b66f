"""Continues or branches a finished run, with its own rules or with new ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import PurePath
from typing import Any

from backends import Backend, Tokens, checked
from playground.engine.compiling.exact_ids import Piece, exact_ids
from playground.engine.compiling.lengths import check_fits
from playground.engine.compiling.program import Program
from playground.engine.compiling.prompt import with_date
from playground.engine.compiling.second_models import Roles, in_text
from playground.engine.compiling.segment import without_steering
from playground.engine.decoders.replay import ResumeError
from playground.engine.generation import Side
from playground.engine.resume_plan import (
    PROMPT_KEYS,
    first_preset,
    is_finished,
    plan_replay,
    settings_from_here,
    steering_of,
    written_by_entry,
)
from playground.engine.run import Run, results, with_keys
from playground.preset.schema import Preset
from playground.runs.record import SideName
from playground.runs.result import Comparison, Result, sides_of
from playground.steering.bias.spelling import check_ids
from playground.steering.python_rules import NamedRule, Rule, name_rules

_FINISHED = "the reply is finished, and its format allows nothing after it"


class TextNeededError(Exception):
    """A side cannot go on from the earlier run, and has to begin from the text."""


def compile_resumed(
    model: Backend,
    result: Result | Comparison,
    preset: Preset | None = None,
    at: int | None = None,
    token: int | Sequence[int] | None = None,
    *,
    rules: Iterable[Rule] | None = None,
    side: SideName | None = None,
    baseline_model: Backend | None = None,
    models: Roles | None = None,
    keys: Mapping[str, Any] | None = None,
    compiled_before: Program | None = None,
) -> Run:
    """The arguments are those of `playground.resume`.

    `compiled_before` is from a call with the same run, models and rules. It is used again if its preset is the same.
    """
    checked.backend(model)
    sides, keys = sides_of(result), dict(keys or {})
    given: Sequence[Any] = () if token is None else token if isinstance(token, list | tuple) else [token]
    if isinstance(preset, Integral):
        raise ResumeError("preset", f"expected a preset, not a number. To keep that many steps, give at={preset}.")
    wanted = [side] if side is not None else list(sides)[: 1 if given else None]
    if wanted[0] not in list(sides):
        raise ResumeError("side", f"this run has no side called {side!r}. Choose {' or '.join(sides)}.")
    if baseline_model is not None:
        checked.backend(baseline_model, "baseline_model")
    second = baseline_model or model
    casts = {"guided": _Cast(model, second, models, compiled_before), "unguided": _Cast(second, model, models)}
    if "unguided" in wanted and baseline_model is None and _had_baseline_model(sides, model):
        remedy = 'Give it as baseline_model, or go on with side="guided".'
        raise ResumeError("baseline_model", f"the other side was written by {sides['unguided'].model}. {remedy}")
    warnings = {name: _check_model(casts[name].own, sides[name]) for name in wanted}
    _check_place(casts[wanted[0]].own, sides[wanted[0]], at, given)
    guided, named = sides["guided"], name_rules(rules)
    if rules is None and "guided" in wanted and guided.rules:
        remedy = "Pass them as rules=[...], or pass rules=[] to go on without them."
        raise ResumeError("rules", f"this run was written with Python rules: {', '.join(guided.rules)}. {remedy}")

    twins = "unguided" in sides and _is_twin(sides["unguided"], guided)
    changed = with_keys(guided.preset if preset is None else preset, keys) if preset or keys else None
    tokens = tuple(map(int, given))  # perhaps NumPy's numbers
    cut = _Cut(at, tokens, changed.max_tokens if changed and "max_tokens" in keys else None, counts_anew=bool(preset))
    compiled = []
    for name in wanted:
        old, new = sides[name], changed
        if changed and name == "unguided" and twins:
            new = without_steering(changed)
        elif changed and name == "unguided":  # a baseline keeps its own rules
            new = old.preset.replace(seed=changed.seed, max_tokens=changed.max_tokens)
        compiled.append(_compile_side(casts[name], name, old, new, named if name == "guided" else [], cut))
        compiled[-1].program.warnings += warnings[name]
    if wanted == ["unguided"] and twins and cut.new_tokens is None and not cut.counts_anew:
        compiled[0].replay.limits = written_by_entry(guided)
    return Run(compiled, twins, {name: old for name, old in sides.items() if name not in wanted})


def compile_continued(
    model: Backend,
    data: dict[str, Any],
    pieces: list[Piece] | None,
    result: Result | Comparison | None,
    at: int | None = None,
    tokens: Sequence[int] = (),
    *,
    side: SideName | None = None,
    max_tokens: int | None = None,
    compare: bool = False,
    baseline_model: Backend | None = None,
    models: Roles | None = None,
) -> Run:
    """More text after an editor's text, which is the prompt of the preset `data` and ends in `pieces`.

    `result` is the run in which the text ends, if nothing has been edited since. Another model cannot resume it, and
    starts a new run from the same text. `tokens` are written first. `pieces` is None if the text has been left out.
    """

    def with_text(data: dict[str, Any]) -> Preset:
        if pieces is None:
            raise TextNeededError
        return with_exact_ids(data, pieces, model)

    if result and at is None and not tokens and is_finished(sides_of(result)["guided"], without_text(data)):
        raise ResumeError("", f"{_FINISHED.capitalize()}. For a new one, ask for another take.")
    second: dict[str, Any] = {"baseline_model": baseline_model, "models": models}
    if result is None or not (tokens or same_name(sides_of(result)["guided"].model, model.name)):
        preset = with_text(data)
        if not tokens:
            return Run.compile(model, preset, compare=compare, **second)
        nothing_yet = Run.compile(model, preset.replace(max_tokens=0, script=[]), models=models)
        result = results(nothing_yet.events())["guided"]
    rules, keys = without_text(data), {} if max_tokens is None else {"max_tokens": max_tokens}
    if len(tokens) > 1 and not rules.script:  # a phrase that the user chose is no part of the length
        keys = {"max_tokens": rules.max_tokens + len(tokens)}
    run = compile_resumed(model, result, rules, at, tokens, side=side, keys=keys, **second)
    if not compare or isinstance(result, Comparison):
        return run
    # The run had no unguided side, so that one goes on from the same steps, or on another model from their text.
    if baseline_model and baseline_model is not model:
        preset = in_text(with_text(data | keys), model, baseline_model)
        program = Program(baseline_model, with_date(preset, baseline_model.vocabulary), guided=False, other=model)
        return Run([*run.sides, Side("unguided", program, run.sides[0].seed)])
    (twin,) = compile_resumed(model, result, without_steering(rules), at, keys=keys).sides
    return Run([*run.sides, replace(twin, name="unguided")], twins=True)


def without_text(data: dict[str, Any]) -> Preset:
    """The preset without its text, for a run that has a prompt of its own."""
    return Preset.from_dict({key: value for key, value in data.items() if key not in PROMPT_KEYS})


def with_exact_ids(data: dict[str, Any], pieces: list[Piece], model: Backend) -> Preset:
    """The preset, whose prompt ends in the tokens of `pieces`."""
    preset = Preset.from_dict(data)
    check_fits("prompt", ["".join(text for text, _ in pieces)], model, preset)
    ids = None if preset.prefill_ids else exact_ids(pieces, model.vocabulary, preset)
    return preset.replace(exact_ids=ids) if ids else preset


@dataclass(frozen=True)
class _Cut:
    at: int | None
    tokens: Tokens
    new_tokens: int | None
    counts_anew: bool  # the preset's own limits count from the cut


@dataclass(frozen=True)
class _Cast:
    own: Backend
    other: Backend
    roles: Roles | None
    compiled: Program | None = None


def _compile_side(
    models: _Cast, name: SideName, old: Result, new: Preset | None, rules: list[NamedRule], cut: _Cut
) -> Side:
    model = models.own
    at = len(old.steps) if cut.at is None else min(int(cut.at), len(old.steps))
    names = [rule.name for rule in rules]
    if at == len(old.steps) and (new or cut.tokens or names != old.rules) and at and _is_end(model, old):
        at -= 1  # the end token is drawn again, under the new rules
    preset, notes = settings_from_here(old, new, at, cut.new_tokens, counts_anew=cut.counts_anew)
    if names != old.rules and new is None and at == len(old.steps) and old.finish_reason == "length":
        notes.append("rules: the run is at its limit, so the new rules wrote nothing. Give max_tokens, or at.")
    if cut.at is None and at == len(old.steps) and not cut.tokens and is_finished(old, preset):
        notes.append(f"resume: {_FINISHED}. Give at, or a preset without that constraint.")
    seed = old.seed if preset.seed is None else preset.seed
    replay = plan_replay(old, preset, seed, names, at, cut.tokens)
    free = len(replay.rewinds) if new else 0
    replay = replace(replay, warnings=[*replay.warnings, *notes], free_rewinds=free)
    tokens = [step.token.id for step in old.steps[:at]]
    if (program := models.compiled) and not replay.script_start and not preset.script and program.preset == preset:
        program.check_length("at", [*old.prompt_ids, *tokens, *cut.tokens])
        return Side(name, program, seed, replay)
    program = Program(
        model,
        preset,
        rules,
        resumed=old,
        before_script=tokens[: replay.script_start],
        models=models.roles,
        other=models.other,
    )
    for role in (role for role, then in old.models.items() if program.models.get(role, then) != then):
        program.warnings.append(f"models: in the earlier steps, {role} was {old.models[role]}.")
    if list(program.start.tokens) != old.prompt_ids:
        raise _another_model(model, old)
    program.check_length("at", [*old.prompt_ids, *tokens, *cut.tokens])
    return Side(name, program, seed, replay)


def _is_end(model: Backend, old: Result) -> bool:
    return old.steps[-1].source != "fed" and old.steps[-1].token.id in model.vocabulary.end_ids


def _is_twin(unguided: Result, guided: Result) -> bool:
    return steering_of(first_preset(unguided)) == steering_of(without_steering(first_preset(guided)))


def _check_place(model: Backend, old: Result, at: object, tokens: Sequence[Any]) -> None:
    count = len(old.steps)
    if at is not None and not (isinstance(at, Integral) and 0 <= int(at) <= count):
        raise ResumeError("at", f"this run has {count} steps. Give the number of them to keep, from 0 to {count}.")
    if not tokens:
        return
    if not all(isinstance(token, Integral) and int(token) >= 0 for token in tokens):
        raise ResumeError(
            "token", "it is not a token id. Give a candidate's id, or one from model.vocabulary.encode(text)."
        )
    check_ids("token", list(map(int, tokens)), model.vocabulary)
    if isinstance(at, Integral) and int(at) < count and old.steps[int(at)].source == "fed":
        raise ResumeError("at", f"step {at} is text that the script feeds. Branch at a step that the model wrote.")


def same_name(one: str, other: str) -> bool:
    """Whether two models' names are the same but for the folder or the owner."""
    return PurePath(one).name.lower() == PurePath(other).name.lower()


def _had_baseline_model(sides: Mapping[SideName, Result], model: Backend) -> bool:
    """Whether `model` did not write the unguided side. Two models may share a name, as one with a hook does."""
    if same_name(sides["unguided"].model, sides["guided"].model):
        return any(step.other_model for side in sides.values() for step in side.steps)
    return not same_name(sides["unguided"].model, model.name)


def _check_model(model: Backend, old: Result) -> list[str]:
    """A model may have moved to another folder or owner, which earns a warning."""
    vocabulary = model.vocabulary
    size, tokens = len(vocabulary), {id(step.token): step.token for step in old.steps}  # held runs share them
    alike = all(0 <= token.id < size and vocabulary.label(token.id) == token.text for token in tokens.values())
    alike = alike and 0 <= min(old.prompt_ids, default=0) <= max(old.prompt_ids, default=0) < size
    if not alike or not same_name(old.model, model.name):
        raise _another_model(model, old)
    return [] if old.model == model.name else [f"model: the earlier steps were written by {old.model}."]


def _another_model(model: Backend, old: Result) -> ResumeError:
    other = "this model of that name has other tokens" if old.model == model.name else f"this is {model.name}"
    return ResumeError(
        "model", f"this run was made with {old.model}, and {other}. Load that model, or start a new run from its text."
    )
