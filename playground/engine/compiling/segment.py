"""A stretch of a run under one set of rules, compiled for a vocabulary: a whole run, or one entry of a script."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from backends import Tokens, Vocabulary
from backends.vocabulary import per_vocabulary
from playground.preset.rules import NegativePrompt, Select, Tools
from playground.preset.schema import CONSTRAINTS, RULE_LISTS, Preset, Steering
from playground.preset.stacking import overlay
from playground.steering import grammar
from playground.steering.ban import Bans
from playground.steering.bias import Biases
from playground.steering.select import Option, cut_options
from playground.steering.tools.grammar import arguments_schema

_Compiled = TypeVar("_Compiled", Biases, Bans)
_UNGUIDED: dict[str, Any] = {
    **{key: [] for key in RULE_LISTS},
    **dict.fromkeys(CONSTRAINTS),
    "ignore_eos": False,
    "guidance_min_p": 0.0,
}
_compiled_lock = threading.Lock()


@dataclass(frozen=True)
class Segment:
    settings: Steering  # the preset's keys, with the entry's on top
    biases: Biases
    bans: Bans
    negatives: Sequence[tuple[str, NegativePrompt]]
    constraint: str = ""  # the constraint's place in the preset
    source: grammar.Source | None = None  # for a regex, a schema or a grammar
    entry: int | None = None
    name: str = ""
    feed: str = ""
    until: str = ""  # text that ends the segment and stays in it
    warnings: Sequence[str] = field(default_factory=tuple)

    @property
    def select(self) -> Select | None:
        return self.settings.select if self.constraint.endswith("select") else None

    @property
    def tools(self) -> Tools | None:
        return self.settings.tools if self.constraint.endswith("tools") else None

    def unconstrained(self, **changes: Any) -> Segment:
        return replace(self, constraint="", source=None, **changes)

    def take_back(self, before: str, given: Tokens, vocabulary: Vocabulary) -> tuple[int, list[Option]]:
        """How many of the tokens just given (as prompt or fed text) this segment writes again, and its options."""
        if self.select:
            return cut_options(self.select, before, given, vocabulary)
        healing = self.settings.token_healing
        if not given or not (before.endswith(" ") if healing == "auto" else healing):
            return 0, []
        whole_characters = before.endswith(vocabulary.label(given[-1]))
        return int(whole_characters and given[-1] not in vocabulary.special_ids), []


def without_steering(preset: Preset) -> Preset:
    script = [entry.model_copy(update=_UNGUIDED) for entry in preset.script]
    return preset.model_copy(update={**_UNGUIDED, "script": script})


def compile_segments(preset: Preset, vocabulary: Vocabulary) -> list[Segment]:
    """Raises for any rule that this model cannot run."""
    entries = [(index, entry) for index, entry in enumerate(preset.script) if entry.enabled]
    if not entries:
        return [_compile([("", preset)], preset, vocabulary)]
    return [
        replace(
            _compile([("", preset), (f"script[{index}].", entry)], overlay(preset, entry), vocabulary),
            entry=index,
            name=entry.name,
            feed=entry.feed,
        )
        for index, entry in entries
    ]


def _compile(parts: list[tuple[str, Steering]], settings: Steering, vocabulary: Vocabulary) -> Segment:
    negatives = [named for prefix, part in parts for named in part.named("negative_prompts", prefix)]
    places = [prefix + key for prefix, part in parts for key in part.constraints]
    place = places[-1] if places else ""
    source, warnings = _constraint(place, settings, vocabulary)
    return Segment(
        settings=settings,
        biases=_reuse(Biases, "biases", parts, vocabulary),
        bans=_reuse(Bans, "bans", parts, vocabulary),
        negatives=[(name, rule) for name, rule in negatives if rule.scale != 1],
        constraint=place,
        source=source,
        warnings=warnings,
    )


def _constraint(place: str, settings: Steering, vocabulary: Vocabulary) -> tuple[grammar.Source | None, list[str]]:
    warnings: list[str] = []
    if settings.regex is not None:
        source = grammar.from_regex(settings.regex)
    elif settings.grammar is not None:
        source = grammar.from_text(place, settings.grammar)
    elif settings.json_schema is not None:
        source, warnings = (
            grammar.from_schema(settings.json_schema),
            grammar.key_order_warnings(place, settings.json_schema),
        )
    else:
        if place.endswith("tools") and settings.tools:
            for index, definition in enumerate(settings.tools.definitions.values()):
                schema = {"json_schema": arguments_schema(definition)}
                warnings += grammar.check(f"{place}.functions[{index}]", schema, vocabulary)
        return None, warnings
    return source, warnings + grammar.check(place, source, vocabulary)


@per_vocabulary
def _compiled(vocabulary: Vocabulary) -> deque[tuple[object, Any]]:
    return deque(maxlen=6)


def _reuse(
    build: Callable[[list[tuple[str, Any]], Vocabulary], _Compiled],
    key: str,
    parts: list[tuple[str, Steering]],
    vocabulary: Vocabulary,
) -> _Compiled:
    """A long list takes a while to compile, so the latest few are kept. Comparing the same rule objects is instant."""
    wanted = (key, [(prefix, list(getattr(part, key))) for prefix, part in parts if getattr(part, key)])
    if not wanted[-1]:
        return build([], vocabulary)
    with _compiled_lock:
        kept = _compiled(vocabulary)
        compiled: _Compiled | None = next((compiled for source, compiled in kept if source == wanted), None)
        if compiled is None:
            compiled = build([named for prefix, part in parts for named in part.named(key, prefix)], vocabulary)
            kept.append((wanted, compiled))
        return compiled
