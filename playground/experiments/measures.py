"""What is kept of each run in an experiment: a few numbers and its text, and never its trace."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from itertools import islice
from statistics import fmean
from typing import Any, TypeVar

import regex
from pydantic_core import to_jsonable_python

from backends import Vocabulary
from playground.experiments.labels import MAX_FIELDS, Verdict, json_container
from playground.preset.base import Rule
from playground.preset.rules import Ban
from playground.preset.schema import Preset
from playground.preset.stacking import overlay
from playground.runs.field import Field
from playground.runs.result import Result
from playground.steering.ban import Bans
from playground.steering.context import Context

OPTIONS_KEPT = 200  # of a select, the likeliest
_COUNTED = 20  # of a preset's own phrases
_RUN = 3  # tokens in the runs that `repetition` counts
_Rule = TypeVar("_Rule", bound=Rule)
_INDEX = re.compile(r"\[\d+\]")
_PART_ENDS = re.compile(r"[.\[]|\Z")


@dataclass(frozen=True)
class WrittenField:
    """How a field came to be written. One that holds several values has the figures of them all together."""

    probability: float
    pressure: float
    forced: bool
    doubtful: bool
    wanted: str | None  # where it was forced


def written_fields(fields: Sequence[Field], labelled: Collection[str]) -> dict[str, WrittenField]:
    """A value counts for each `labelled` path that holds it. The others of one list share a path: `items[].size`."""
    spelled = {path.casefold(): path for path in labelled}
    groups: dict[str, list[Field]] = defaultdict(list, {path: [] for path in labelled})
    for each in fields:
        if each.call:  # only the first call is scored
            continue
        outer = (each.path[: end.start()] for end in _PART_ENDS.finditer(each.path))
        holders = [path if path in labelled else spelled.get(path.casefold()) for path in outer]
        for path in list(filter(None, holders)) or [_INDEX.sub("[]", each.path)]:
            groups[path].append(each)
    kept = islice(groups.items(), len(labelled) + MAX_FIELDS)
    return {path: _together(own) for path, own in kept if own}


def _together(fields: Sequence[Field]) -> WrittenField:
    forced = [field for field in fields if field.forced]
    return WrittenField(
        probability=math.prod(field.probability for field in fields),
        pressure=sum(field.pressure for field in fields),
        forced=bool(forced),
        doubtful=any(field.doubtful for field in fields),
        wanted=max(forced, key=lambda field: field.pressure).wanted if forced else None,
    )


@dataclass(frozen=True)
class Measures:
    """One side of one run."""

    text: str
    finish_reason: str
    tokens: int
    mean_logprob: float | None  # under the unsteered model
    kl: float | None  # mean over the steps
    repetition: float  # the share of three-token runs that came earlier in the text too
    rewinds: int
    holds: dict[str, bool]  # by counted phrase
    answer: str  # the selected option, the called function or the text
    options: dict[str, float] = field(default_factory=dict)  # the probability of each, in the last select
    offsets: dict[str, float] = field(default_factory=dict)  # those that went into these probabilities
    parsed: Any = None  # the JSON reply, or the first call's arguments
    sampled: bool = False  # another seed could have written another text


@dataclass(frozen=True)
class OwnRun:
    """Ours, beside the answer that a server wrote by itself."""

    answer: str | None  # None if it failed
    correct: bool | None
    error: str | None
    differs: bool = False


@dataclass(frozen=True)
class ExperimentRun:
    """One row, with one seed, at one value of the sweep."""

    index: int
    batch: tuple[int, int]  # the indexes that ran together, which it takes to repeat this run exactly
    value: Any  # of the sweep
    row: int | None
    seed: int | None = None  # with which `generate` writes the same text
    guided: Measures | None = None
    unguided: Measures | None = None
    label: str | None = None
    correct: bool | None = None  # the label and every labelled field; False if it failed, and None without labels
    error: str | None = None
    input: dict[str, Any] = field(default_factory=dict)  # the row's cells that the preset uses
    fields: dict[str, Verdict] = field(default_factory=dict)  # the labelled ones, by path
    written: dict[str, WrittenField] = field(default_factory=dict)  # those that a schema or tools shaped, by path
    warnings: list[str] = field(default_factory=list)
    expected: dict[str, Any] = field(default_factory=dict)  # each label as JSON, for the fields that the reply has
    enums: list[str] = field(default_factory=list)  # those of them whose schema lists every value
    ours: OwnRun | None = None  # in a native experiment, where all the rest is about the server's answer


def clusters(runs: Sequence[ExperimentRun]) -> dict[int, Hashable]:
    """For each run's index, what it shares with the runs that tend to agree with it: its input.

    If there is only one input, the figures are about that one, and its runs are independent.
    """
    inputs: dict[int, Hashable] = {run.index: cluster_of(run.row, run.input) for run in runs}
    return inputs if len(set(inputs.values())) > 1 else {index: index for index in inputs}


def cluster_of(row: int | None, cells: Mapping[str, Any]) -> Hashable:
    """The same for rows that are copies of each other. One that lacks a cell is a copy of none."""
    return json.dumps(cells, sort_keys=True, default=str) if cells and None not in cells.values() else row


def own_phrases(preset: Preset, vocabulary: Vocabulary) -> dict[str, Ban]:
    """What the preset biases or bans, each as the ban that would find it."""
    found: dict[str, Ban] = {}
    for part in (preset, *(entry for entry in preset.script if entry.enabled)):
        for bias in _switched_on(part.biases):
            if bias.text and bias.text.strip() and not bias.exact:
                found[bias.text] = Ban(text=bias.text)
                continue
            spelled = [bias.sequence] if bias.sequence else [[token] for token in bias.ids or ()][:_COUNTED]
            texts = [bias.text] if bias.text else [vocabulary.decode(ids).decode(errors="ignore") for ids in spelled]
            found |= {text: Ban(regex=regex.escape(text)) for text in texts if text}
        found |= {name: ban for ban in _switched_on(part.bans) if (name := ban.text or ban.regex)}
    return dict(list(found.items())[:_COUNTED])


def measure(result: Result, phrases: dict[str, Ban], vocabulary: Vocabulary) -> Measures:
    """`phrases` are those to count, each as the ban that would find it."""
    kls = [step.kl for step in result.steps if step.source != "fed"]
    answers = [each.chosen or "" for each in result.selections[-1:]] + [call.name for call in result.tool_calls]
    options = [option for each in result.selections[-1:] for option in each.options]
    if len(options) > OPTIONS_KEPT:
        options = nlargest(OPTIONS_KEPT, options, key=lambda option: option.probability)
    steered = result.answer if result.preset.answer_only else result.text
    is_json = bool(result.fields) and not result.reasoning
    return Measures(
        text=result.text,
        finish_reason=result.finish_reason,
        tokens=len(result.steps),
        mean_logprob=result.mean_logprob,
        kl=fmean(kls) if kls else None,
        repetition=repetition(result.token_ids),
        rewinds=len(result.rewinds),
        holds=phrases_held(result.prompt_text, steered, phrases, vocabulary, is_json=is_json),
        answer=answers[0] if answers else result.answer,
        options={option.text: option.probability for option in options},
        offsets={option.text: option.offset for option in options if option.offset},
        parsed=_parsed(result),
        sampled=_is_sampled(result),
    )


def possible_answers(result: Result) -> list[str]:
    """The last select's options, or else the names of the tools. Nothing where any text could be the answer."""
    if result.selections:
        return [option.text for option in result.selections[-1].options]
    return _tool_names(result.preset)


def closed_answers(preset: Preset) -> list[str]:
    """`possible_answers`, for a preset without a script."""
    return list(preset.select.options) if preset.select and preset.select.enabled else _tool_names(preset)


def _tool_names(preset: Preset) -> list[str]:
    tools = preset.tools
    return list(tools.definitions) if tools and tools.enabled and tools.choice != "auto" else []


def _is_sampled(result: Result) -> bool:
    preset, entries = result.preset, {step.entry for step in result.steps if step.source == "drawn"}
    settings = (preset if entry is None else overlay(preset, preset.script[entry]) for entry in entries)
    return any(each.sampling.temperature for each in settings)


def _parsed(result: Result) -> Any:
    """JSON that no schema asked for counts too, but never a value that broke its schema."""
    if result.finish_reason == "invalid":
        return None
    if result.tool_calls:
        return result.tool_calls[0].arguments
    if result.parsed is not None:
        return to_jsonable_python(result.parsed, bytes_mode="base64", serialize_unknown=True)
    return None if result.selections else json_container(result.answer)


def _switched_on(rules: Sequence[_Rule]) -> Iterator[_Rule]:
    return islice((rule for rule in rules if rule.enabled), _COUNTED)


def phrases_held(
    prompt: str, text: str, phrases: dict[str, Ban], vocabulary: Vocabulary, *, is_json: bool
) -> dict[str, bool]:
    """Whether the text that follows `prompt` holds each."""
    bans = Bans(list(phrases.items()), vocabulary)
    scan = bans.decoding(bans.start(Context((), prompt, 0, len(prompt))), certain=is_json)
    found = {match.rule for match in scan.advance(prompt + text).matches(at_end=True)}
    return {phrase: index in found for index, phrase in enumerate(phrases)}


def repetition(tokens: Sequence[int]) -> float:
    """The share of three-token runs that came earlier too."""
    runs = [tuple(tokens[start : start + _RUN]) for start in range(len(tokens) - _RUN + 1)]
    return 1 - len(set(runs)) / len(runs) if runs else 0.0
