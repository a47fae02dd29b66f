"""Totals that are read from a run's trace: what each rule did, and how far two models agree."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from statistics import fmean
from typing import Any

from playground.preset.rules import Ban, Bias, NegativePrompt, Plugin
from playground.preset.schema import RULE_LISTS, Preset, Steering
from playground.runs.step import Rewind, Search, Selection, Step, Unbounded, option_spans, stage_lists

_IDLE_LISTED = 20
_FOLDED_KINDS: dict[type, str] = {Bias: "bias", Ban: "ban"}


@dataclass(frozen=True)
class Effect:
    """How often one rule acted in a run."""

    rule: str
    about: str  # the rule in a few words
    steps_moved: int
    picks_changed: int
    rewinds: int
    options_hit: int


@dataclass(frozen=True)
class Effects:
    """The effects of a preset's rules."""

    rules: list[Effect]  # every rule that did something, and the first few that did not
    idle_unlisted: int
    folded: int  # unlisted rules of a list so long that the trace does not tell whether they moved anything


def measure_effects(
    preset: Preset,
    python_rules: Sequence[str],
    earlier: Sequence[tuple[int, Preset]],
    steps: Sequence[Step],
    rewinds: Sequence[Rewind],
    selections: Sequence[Selection],
    searches: Sequence[Search] = (),
) -> Effects:
    """`earlier` has the presets that wrote the first steps of a resumed run, each with the step at which it ended."""
    ends = [until for until, _ in earlier]
    renamings = [_renaming(old, preset) for _, old in earlier]

    def current(name: str | None, position: int) -> str | None:
        stretch = bisect_right(ends, position)
        return renamings[stretch].get(name, name) if name and stretch < len(ends) else name

    starts = chain((span.start for span in option_spans(steps)), repeat(len(steps)))
    counters: list[Counter[Any]] = [
        Counter(),
        Counter(current(by, at) for at, step in enumerate(steps) if (by := step.changed_by or step.variation)),
        Counter(current(rewind.rule, rewind.position) for rewind in rewinds),
        Counter(
            current(option.rule, at) for each, at in zip(selections, starts, strict=False) for option in each.options
        ),
    ]
    unnamed = set[str]()
    for start, stop in pairwise([0, *ends, len(steps)]):
        for stages, count in stage_lists(steps[start:stop]):
            unnamed.update(stage.kind for stage in stages if stage.rules == ())
            for name in {name for stage in stages for name in stage.rules or [stage.name]}:
                counters[0][current(name, start)] += count
    for search in searches:
        counters[2].update(search.caught)
    # Offsets act on whole options, so a select counts as one step and one pick.
    counters[0].update(f"{each.field}.offsets" for each in selections if any(option.offset for option in each.options))
    counters[1].update(f"{each.field}.offsets" for each in selections if each.instead_of is not None)
    active = set[Any]().union(*counters)
    effects, idle, folded = [], 0, 0
    for name, rule in [*_rules(preset), *((name, None) for name in python_rules)]:
        if name not in active and _FOLDED_KINDS.get(type(rule)) in unnamed:
            folded += 1
            continue
        idle += name not in active
        if name in active or idle <= _IDLE_LISTED:
            effects.append(Effect(name, _describe(rule), *(counter[name] for counter in counters)))
    return Effects(effects, max(0, idle - _IDLE_LISTED), folded)


def _renaming(old: Preset, new: Preset) -> dict[str, str | None]:
    """For each rule of `old`, its place in `new`, or None if it is gone."""
    now = {name: (type(rule), _describe(rule) or name) for name, rule in _rules(new)}
    places = {content: name for name, content in now.items()}
    then = {name: (type(rule), _describe(rule) or name) for name, rule in _rules(old)}
    return {name: places.get(content) for name, content in then.items() if now.get(name) != content}


def _rules(preset: Preset) -> Iterator[tuple[str, object]]:
    parts: list[tuple[str, Steering]] = [("", preset)]
    parts += [(f"script[{index}].", entry) for index, entry in enumerate(preset.script) if entry.enabled]
    for prefix, part in parts:
        for key in RULE_LISTS:
            yield from part.named(key, prefix)
        yield from ((prefix + key, None) for key in part.constraints)
        if part.select and part.select.enabled and part.select.offsets:
            yield f"{prefix}select.offsets", None


def _describe(rule: object) -> str:
    if isinstance(rule, Bias):
        return f"{rule.text or rule.ids or rule.sequence} {rule.bias:+g}"
    if isinstance(rule, Ban):
        return rule.text or rule.regex or f"repeats of {rule.repeat} words"
    if isinstance(rule, NegativePrompt):
        return f"{'last token' if rule.mode == 'last_token' else rule.text} at scale {rule.scale:g}"
    return rule.name if isinstance(rule, Plugin) else ""


@dataclass(frozen=True, slots=True)
class Agreement:
    """The totals of a run's `other_model` steps."""

    model: str  # the other one
    compared: int  # steps
    same_top: int  # steps at which both have the same likeliest token
    mean_kl: float
    widest_at: int  # the step with the highest KL
    mean_logprob: Unbounded  # of the written tokens under the other model, to set beside the result's own


def measure_agreement(steps: Sequence[Step]) -> Agreement | None:
    """If a resumed run has been compared with several models, this is of the last."""
    found = {at: step.other_model for at, step in enumerate(steps) if step.other_model}
    if not found:
        return None
    name = found[max(found)].model
    found = {at: other for at, other in found.items() if other.model == name}
    return Agreement(
        name,
        len(found),
        sum(other.same_top for other in found.values()),
        fmean(other.kl for other in found.values()),
        max(found, key=lambda at: found[at].kl),
        fmean(-math.inf if other.logprob is None else other.logprob for other in found.values()),
    )
