"""The plain words for a whole run, and for each of its steps and rules, as the viewer and the command show them."""

import math
from collections.abc import Mapping
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from playground.preset.naming import quote
from playground.runs.drawing import settings_line
from playground.runs.effects import Effects
from playground.runs.field_sentences import alternatives_line, field_name, field_verdict
from playground.runs.names import Names
from playground.runs.record import Record, SideName
from playground.runs.sentences import one_in, percent, sentences, standing
from playground.runs.step import Rewind, Search, Step


def notes_of(sides: Mapping[SideName, Record]) -> list[dict[str, Any]]:
    """The words for a finished run, to go with its saved form."""
    messages: list[dict[str, Any]] = []
    for side, result in sides.items():
        names, rewinds = Names.of(result), standing(result.rewinds)
        notes = [step_note(step, rewinds.get(index, []), names(index)) for index, step in enumerate(result.steps)]
        messages.append({"type": "notes", "side": side, "notes": notes, "words": run_words(result)})
    return messages


def step_note(step: Step, rewinds: list[Rewind], names: Names) -> dict[str, Any]:
    stages = [names(stage.name, step.entry) for stage in step.stages]
    note = {"says": " ".join(sentences(step, rewinds, names)), "stages": stages}
    return note | {"models": step_difference(step)} if step.other_model else note


def run_words(result: Record, effects: Effects | None = None, refused: list[float] | None = None) -> dict[str, Any]:
    """`effects` and `refused` are the result's, if they have been counted already."""
    effects, refused = effects or result.effects, refused or result.refusals()
    at = Names.of(result)
    names = at(len(result.steps))
    options = (option.rule for selection in result.selections for option in selection.options if option.rule)
    entries = (index for index, (one, other) in enumerate(pairwise(result.steps), 1) if one.entry != other.entry)
    starts = {0, *entries, *(each.until for each in result.earlier)}
    rewound = [(at(rewind.position), rewind.rule) for rewind in result.rewinds]
    return {
        "rules": {rule: names(rule) for rule in [*(effect.rule for effect in effects.rules), *options]},
        "rewinds": [named(rule) for named, rule in rewound],
        "styles": {named(rule): style for named, rule in rewound if (style := named.ban_style(rule))},
        "settings": [[start, settings_line(result, start)] for start in sorted(starts)],
        "warnings": [names.within(warning) for warning in result.warnings],
        "acceptance": {"says": acceptance_sentence(result, refused), "step": _hardest(refused)},
        "agreement": run_difference(result),
        "searches": list(map(search_sentence, result.searches)),
        "fields": [
            {"name": field_name(result, each), "says": field_verdict(result, each), "others": alternatives_line(each)}
            for each in result.fields
        ],
    }


def _hardest(refused: list[float]) -> int | None:
    """The step at which the masks refused the most. None if they refused nothing."""
    return refused.index(max(refused)) if any(refused) else None


def acceptance_sentence(result: Record, refused: list[float] | None = None) -> str:
    """It also counts the rewinds, which `acceptance` leaves out. `refused` are the result's `refusals`."""
    refused = refused or result.refusals()
    step, count = _hardest(refused), len(result.rewinds)
    rewinds = f" Apart from that, text was taken back {'once' if count == 1 else f'{count:,} times'}." if count else ""
    if step is None:
        return f"Acceptance is 100%: no mask refused anything on the way to this text.{rewinds}"
    most, token = percent(math.log(-math.expm1(-refused[step]))), quote(result.steps[step].token.text)
    return (
        f"Acceptance is {one_in(-sum(refused))}: that much of the probability got past the masks on the way to this "
        f"text. They refused the most, {most}, at step {step} ({token}).{rewinds}"
    )


def search_sentence(search: Search) -> str:
    """The outcome of one search."""
    if search.method == "exact":
        if search.attempts and search.attempts[-1].refused_by is None:
            return f"Exact conditioning accepted attempt {search.tries:,}."
        return f"Exact conditioning refused all {search.tries:,} attempts."
    for chosen in (each for each in search.particles if each.chosen):
        texts = "one text" if len(search.particles) == 1 else f"{len(search.particles)} different texts"
        weight = percent(math.log(chosen.weight))
        return f"The {search.tries} particles ended as {texts}. This one had {weight} of the weight."
    return f"All {search.tries} particles ran into a rule."


def step_difference(step: Step) -> str:
    """Nothing for a step that no other model has read."""
    if not (other := step.other_model):
        return ""
    top = "the same likeliest token" if other.same_top else f"another likeliest token, {quote(other.top.text)}"
    return (
        f"This model gives {quote(step.token.text)} {percent(step.logprob)}, and the other {percent(other.logprob)}. "
        f"The other has {top}. The KL between them is {other.kl:.3g} nats."
    )


def run_difference(result: Record, text: str = "this text") -> str:
    """Nothing for a run that no other model has read."""
    if not (found := result.agreement):
        return ""
    widest = result.steps[found.widest_at]
    assert widest.other_model
    return (
        f"Reading {text}, {PurePath(found.model).name} has the same likeliest token at {found.same_top:,} of "
        f"{found.compared:,} steps. The KL between the models is {found.mean_kl:.3g} nats on average, and at most "
        f"{widest.other_model.kl:.3g}, at step {found.widest_at} ({quote(widest.token.text)})."
    )
