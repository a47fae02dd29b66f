"""The plain words for each step and rule of a run, which the viewer shows beside its numbers."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from playground.runs.captions import settings_line
from playground.runs.field_sentences import alternatives_line, field_name, field_verdict
from playground.runs.names import Names
from playground.runs.record import Record, SideName
from playground.runs.run_sentences import (
    acceptance_sentence,
    hardest_step,
    run_difference,
    search_sentence,
    step_difference,
)
from playground.runs.sentences import sentences, standing
from playground.runs.step import Rewind, Step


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


def run_words(result: Record) -> dict[str, Any]:
    at = Names.of(result)
    names = at(len(result.steps))
    options = (option.rule for selection in result.selections for option in selection.options if option.rule)
    entries = (index for index, pair in enumerate(pairwise(result.steps), 1) if pair[0].entry != pair[1].entry)
    starts = {0, *entries, *(each.until for each in result.earlier)}
    rewound = [(at(rewind.position), rewind.rule) for rewind in result.rewinds]
    return {
        "rules": {rule: names(rule) for rule in [*(effect.rule for effect in result.effects.rules), *options]},
        "rewinds": [named(rule) for named, rule in rewound],
        "styles": {named(rule): style for named, rule in rewound if (style := named.ban_style(rule))},
        "settings": [[start, settings_line(result, start)] for start in sorted(starts)],
        "warnings": [names.within(warning) for warning in result.warnings],
        "acceptance": {"says": acceptance_sentence(result), "step": hardest_step(result)},
        "agreement": run_difference(result),
        "searches": list(map(search_sentence, result.searches)),
        "fields": [
            {"name": field_name(result, each), "says": field_verdict(result, each), "others": alternatives_line(each)}
            for each in result.fields
        ],
    }
