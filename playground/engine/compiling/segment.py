"""A stretch of a run under one set of rules, compiled for a vocabulary: a whole run, or one entry of a script."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from backends import Backend, Tokens, Vocabulary
from playground.chat.samples import Samples, samples_for
from playground.engine.partial_rows import lists_top
from playground.errors import PresetError
from playground.preset.rules import NegativePrompt, Select, Tools
from playground.preset.schema import Preset, Steering
from playground.preset.stacking import overlay
from playground.steering import grammar
from playground.steering.ban import Bans
from playground.steering.json_schema.rules import from_schema
from playground.steering.pipeline import Pipeline
from playground.steering.python_rules import NamedRule, with_offered
from playground.steering.samplers import GREEDY
from playground.steering.select import Option, cut_options
from playground.steering.stage import Setup
from playground.steering.tools.choosing import compile_tools
from playground.steering.tools.syntax import Syntax

# Both sides of a comparison share these keys. Any other is steering, so a new rule is off on the unguided side.
_SHARED = {"max_tokens", "stop", "token_healing", "sampling", "ban_strategy", "lookahead"}
_UNGUIDED = {key: field.default for key, field in Steering.model_fields.items() if key not in _SHARED}
_UNCUT = (
    "sampling.adaptive_target: without a cut, thousands of unlikely tokens together outweigh the likely ones, "
    "which makes the text nonsense. Set min_p to about 0.05."
)
_OR_LOCAL = "or set conditioning to local."


@dataclass(frozen=True)
class Segment:
    """It feeds its text, then draws or selects."""

    setup: Setup
    pipeline: Pipeline
    bans: Bans
    negatives: Sequence[tuple[str, NegativePrompt]]
    source: grammar.Source | None = None  # for a regex, a schema or a grammar
    syntax: Syntax | None = None  # for tools
    schema_place: str = ""  # of a JSON Schema, which may also be for an answer beside tools
    entry: int | None = None
    name: str = ""
    feed: str = ""
    until: str = ""  # text that ends the segment and stays in it
    warnings: Sequence[str] = field(default_factory=tuple)

    @property
    def settings(self) -> Steering:
        """The preset's keys, with the entry's on top."""
        return self.setup.settings

    @property
    def constraint(self) -> str:
        """The constraint's place in the preset, or nothing."""
        return self.setup.constraint

    @property
    def select(self) -> Select | None:
        return self.settings.select if self.constraint.endswith("select") else None

    @property
    def tools(self) -> Tools | None:
        return self.settings.tools if self.constraint.endswith("tools") else None

    @property
    def searches(self) -> bool:
        """Whether its text is found by `conditioning`. Without a rule to meet, a plain draw is exact already."""
        return self.settings.conditioning != "local" and not self.select and bool(self.constraint or self.bans.names)

    @property
    def width(self) -> int:
        """How many sequences may grow at the same time."""
        if self.select:
            return 2 * len(self.select.options)
        if self.searches and self.settings.conditioning == "particles":
            return self.settings.particles
        return self.settings.lookahead.branches + 1 if self.settings.ban_strategy == "lookahead" else 1

    def unconstrained(self, **changes: Any) -> Segment:
        """The same rules without the constraint."""
        setup = replace(self.setup, constraint="")
        return replace(
            self, setup=setup, pipeline=Pipeline(setup), source=None, syntax=None, schema_place="", **changes
        )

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
    """What the unguided side runs."""
    script = [entry.model_copy(update=_UNGUIDED) for entry in preset.script]
    return preset.model_copy(update={**_UNGUIDED, "script": script})


def compile_segments(preset: Preset, rules: Sequence[NamedRule], vocabulary: Vocabulary) -> list[Segment]:
    """Raises for any rule that this model cannot run."""
    entries = [(index, entry) for index, entry in enumerate(preset.script) if entry.enabled]
    samples = samples_for(vocabulary, preset.template_variables)
    if not entries:
        return [_compile([("", preset)], preset, rules, samples)]
    return [
        replace(
            _compile([("", preset), (f"script[{index}].", entry)], overlay(preset, entry), rules, samples),
            entry=index,
            name=entry.name,
            feed=entry.feed,
        )
        for index, entry in entries
    ]


def _compile(
    parts: list[tuple[str, Steering]], settings: Steering, rules: Sequence[NamedRule], samples: Samples
) -> Segment:
    vocabulary, syntax = samples.vocabulary, None
    if settings.conditioning != "local":  # a mask also refuses texts that the ban allows
        settings = settings.model_copy(update={"ban_strategy": "rewind"})
    places = [prefix + key for prefix, part in parts for key in part.constraints]
    setup = with_offered(Setup(settings, vocabulary, parts, places[-1] if places else "", rules))
    schema_place = setup.constraint.replace("tools", "json_schema") if settings.json_schema is not None else ""
    source, warnings = _constraint(schema_place or setup.constraint, settings, vocabulary)
    if setup.constraint.endswith("tools") and settings.tools:
        syntax, notes = compile_tools(setup.constraint, settings.tools, samples)
        if schema_place and settings.tools.choice != "auto":
            warnings = [f"{schema_place}: not used, as the tools demand a call. Set their choice to auto."]
            source, schema_place = None, ""
        warnings += notes
    sampling = settings.sampling
    is_cut = sampling.top_k or sampling.min_p or sampling.top_n_sigma or min(sampling.top_p, sampling.typical_p) < 1
    if sampling.adaptive_target and sampling.temperature and not is_cut:
        warnings.append(_UNCUT)
    bans = setup.compiled(Bans, "bans")
    return Segment(setup, Pipeline(setup), bans, setup.negatives, source, syntax, schema_place, warnings=warnings)


def _constraint(place: str, settings: Steering, vocabulary: Vocabulary) -> tuple[grammar.Source | None, list[str]]:
    warnings: list[str] = []
    if settings.regex is not None:
        source = grammar.from_regex(settings.regex)
    elif settings.grammar is not None:
        source, warnings = grammar.from_text(place, settings.grammar, vocabulary)
    elif settings.json_schema is not None:
        return from_schema(place, settings.json_schema, vocabulary)
    else:
        return None, warnings
    return source, warnings + grammar.check(place, source, vocabulary)


def check_conditioning(model: Backend, segment: Segment) -> list[str]:
    """Raises for settings that `conditioning` cannot sample under. Returns warnings."""
    settings, method = segment.settings, segment.settings.conditioning
    if method == "local" or not settings.max_tokens:
        return []
    if segment.select:
        return [f"conditioning: {method} is not used for a select, which already weighs whole options."]
    if lists_top(model):
        raise PresetError(
            "conditioning",
            f"{method} needs all tokens' probabilities, and a server lists only some. Use a local model, {_OR_LOCAL}",
        )
    if settings.sampling.temperature < GREEDY:
        raise PresetError(
            "conditioning", f"{method} needs random sampling, which temperature 0 turns off. Raise it, {_OR_LOCAL}"
        )
    on = [key for key in segment.pipeline.sampler_keys if key != "temperature"]
    on += ["guidance_min_p"] if settings.guidance_min_p and segment.negatives else []
    if on:
        raise PresetError(
            "conditioning",
            f"{method} cannot be used with samplers other than temperature. Turn off {', '.join(on)}, {_OR_LOCAL}",
        )
    for name, penalty in zip(segment.bans.names, segment.bans.penalties, strict=True):
        if penalty is not None:
            raise PresetError(
                name, f"a ban with a penalty cannot be used with {method}. Make it a negative bias, {_OR_LOCAL}"
            )
    if not segment.searches and segment.entry is None and not segment.until:
        return [f"conditioning: {method} changes nothing here, as there is no ban and no constraint."]
    return []
