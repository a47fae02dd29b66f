"""Rules written in Python: given as `rules=[...]`, or offered to presets by an installed package.

A preset can name an installed rule, and never code to import. An entry point in the group `logit_playground.rules`
gives a pydantic model. Its fields are the rule's settings, and its instances are called like any Python rule.
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import wraps
from importlib.metadata import EntryPoint, entry_points
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from pydantic import BaseModel, ValidationError

from backends import Logits, Vocabulary
from backends.errors import first_line
from backends.loading import load_processor
from playground.errors import PresetError
from playground.preset.base import explain, suggest
from playground.preset.limits import MAX_PYTHON_RULES
from playground.preset.rules import Plugin
from playground.steering.layers import Layers
from playground.steering.stage import Apply, Setup, StepState

_LARGEST = 1e30  # leaves room in float32 to divide by the lowest temperature
_SAMPLER_MARK = "_is_playground_sampler"

Rule: TypeAlias = Callable[..., Any]  # (context, logits) -> logits, or a transformers LogitsProcessor
ENTRY_POINT_GROUP = "logit_playground.rules"
OFFERED: ContextVar[Mapping[str, Rule]] = ContextVar("offered")  # by the server that is answering, as plugins


@dataclass(frozen=True)
class RuleContext:
    """What a Python rule is told. The model has read `prompt_ids + tokens`."""

    prompt_ids: list[int]  # with the template and the prefill, as in the result
    tokens: list[int]  # written since then
    text: str  # what those tokens add to the prompt, in whole characters
    vocabulary: Vocabulary


class NamedRule(NamedTuple):
    """A function of (context, logits), with the name of its stage."""

    name: str
    function: Callable[[RuleContext, Logits], Any]


def name_rules(rules: Iterable[Rule] | Rule | None) -> list[NamedRule]:
    """Checks a `rules` argument, and adapts the transformers processors in it."""
    if rules is None:
        return []
    listed = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    if len(listed) > MAX_PYTHON_RULES:
        raise PresetError("rules", f"{len(listed):,} are over the limit of {MAX_PYTHON_RULES}. Combine some.")
    return [
        NamedRule(f"rules[{index}].{_name_of(rule)}", _as_function(f"rules[{index}]", rule))
        for index, rule in enumerate(listed)
    ]


def sampler(function: Rule) -> Rule:
    """A rule that does the same as `function`, but after the built-in samplers, and only where a token is drawn."""
    rule = _as_function("sampler", function)

    @wraps(function, updated=())
    def marked(*arguments: Any, **settings: Any) -> Any:
        return rule(*arguments, **settings)

    marked.__name__ = _name_of(function)
    vars(marked)[_SAMPLER_MARK] = True
    return marked


def is_sampler(rule: Rule) -> bool:
    """Whether `sampler` has marked it, or the function that it is a `partial` of."""
    return getattr(getattr(rule, "func", rule), _SAMPLER_MARK, False) is True


def _name_of(rule: Rule) -> str:
    inner = getattr(rule, "func", rule)  # functools.partial
    return str(getattr(inner, "__name__", type(inner).__name__))


def _as_function(place: str, rule: Rule) -> Rule:
    if isinstance(rule, type):
        raise PresetError(place, f"it is a class. Give an instance, such as {rule.__name__}(...).")
    if isinstance(rule, str):
        remedy = f"To use an installed rule, give plugins=[{{'name': {rule[:60]!r}}}]."
        raise PresetError(place, f"it is a name, not a function. {remedy}")
    if not callable(rule):
        raise PresetError(place, "it is not a function. Give one of (context, logits), or a LogitsProcessor.")
    return _adapted(rule) if is_processor(rule) else rule


def given_rules(setup: Setup) -> Apply | None:
    """The stages of `rules=[...]`, but for the samplers."""
    return _as_stage([(name, rule) for name, rule in setup.rules if not is_sampler(rule)], setup.vocabulary)


def given_samplers(setup: Setup) -> Apply | None:
    """The stages of those `rules` that `sampler` has marked."""
    return _as_stage([(name, rule) for name, rule in setup.rules if is_sampler(rule)], setup.vocabulary)


def _as_stage(rules: Sequence[tuple[str, Rule]], vocabulary: Vocabulary) -> Apply | None:
    """Each rule gets a context and an array of its own, so it can change them freely."""

    def apply(layers: Layers, step: StepState) -> None:
        tokens, start = step.context.tokens, len(step.prompt.tokens)
        text = step.context.text[len(step.prompt.text) :]
        for name, function in rules:
            if layers.current.empty:
                return
            context = RuleContext(list(tokens[:start]), list(tokens[start:]), text, vocabulary)
            try:
                returned = function(context, layers.current.logits.copy())
            except Exception as error:
                raise PresetError(name, f"the rule raised {type(error).__name__}: {first_line(error)}.") from error
            logits = _checked(name, returned, len(vocabulary))
            # The lowest float32 is a common way to write -inf. A token that the model cannot write stays out.
            # So does one that was out before a sampler, as no ban or constraint comes after it.
            before = layers.current if layers.kind == "sampler" else layers.model
            logits[(logits < -_LARGEST) | (before.logits == -np.inf)] = -np.inf
            if layers.kind == "sampler" and logits.max() == -np.inf:
                raise PresetError(name, "the sampler ruled out every token. Keep at least one, such as the likeliest.")
            layers.replace(name, logits)

    return apply if rules else None


def _checked(name: str, returned: object, size: int) -> Logits:
    wanted = f"Return the logits: an array of {size:,} numbers"
    if returned is None:
        raise PresetError(name, f"the rule returned nothing. {wanted}.")
    try:
        array = np.asarray(returned)
        with np.errstate(over="ignore"):
            logits = array.astype(np.float32, casting="same_kind")
    except (TypeError, ValueError, RuntimeError):
        raise PresetError(name, f"the rule returned a {type(returned).__name__}, not numbers. {wanted}.") from None
    if array.dtype == bool:
        raise PresetError(name, f"the rule returned booleans. {wanted}, with -inf for a token that is ruled out.")
    if logits.shape != (size,):
        raise PresetError(name, f"the rule returned an array of shape {logits.shape}. {wanted}, of shape ({size},).")
    if not logits.max() <= _LARGEST:
        token = int(np.argmin(logits <= _LARGEST))
        value = "NaN" if np.isnan(logits[token]) else f"{logits[token]:g}"
        remedy = f"A logit is a number up to {_LARGEST:g}, or -inf to rule the token out."
        raise PresetError(name, f"the rule returned {value} for token {token}. {remedy}")
    return logits


def is_processor(rule: object) -> bool:
    """By its bases' names, so that nobody waits for torch who does not use it."""
    names = {kind.__name__ for kind in type(rule).__mro__ if kind.__module__.startswith("transformers.")}
    return not names.isdisjoint({"LogitsProcessor", "LogitsProcessorList"})


def _adapted(processor: Any) -> Callable[[RuleContext, Logits], Any]:
    process = load_processor(processor)
    return lambda context, logits: process(context.prompt_ids, context.tokens, logits)


def plugins(setup: Setup) -> Apply | None:
    """The stages of a preset's `plugins` that packages offer."""
    named = setup.named("plugins")
    others = [(place, rule) for place, rule in named if rule.name not in OFFERED.get({})]
    if len(others) < len(named):  # what is kept for a list must hold on any server
        return _as_stage(_instantiate(others, setup.vocabulary, None), setup.vocabulary)
    return _as_stage(setup.compiled(_instantiate, "plugins"), setup.vocabulary)


def with_offered(setup: Setup) -> Setup:
    """Those of its `plugins` that the server offers join the rules given in Python."""
    offered = OFFERED.get({})
    named = [(place, rule) for place, rule in setup.named("plugins") if rule.name in offered]
    for place in (place for place, rule in named if rule.settings):
        raise PresetError(f"{place}.settings", "this rule has no settings. Remove them.")
    return replace(setup, rules=[*((place, offered[rule.name]) for place, rule in named), *setup.rules])


def plugin_schemas() -> dict[str, dict[str, Any]]:
    """The JSON Schema of each installed rule's settings, by the rule's name. One that fails to load is left out.

    References lead to `#/plugins/NAME/$defs`, which is where the page puts them in the preset's own schema.
    """
    schemas = {}
    for name, entry in _installed().items():
        try:
            schemas[name] = _load(name, entry).model_json_schema(ref_template=f"#/plugins/{name}/$defs/{{model}}")
        except Exception as error:  # one broken package must not cost the page its editors
            logging.getLogger(__name__).warning("The rule %s cannot be offered: %s", name, error)
    for name, rule in OFFERED.get({}).items():
        said = inspect.getdoc(rule) if inspect.isfunction(rule) else ""
        schemas[name] = {"properties": {}, "offered": True, "description": (said or "").partition("\n")[0]}
    return schemas


def _installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)}


def _instantiate(
    rules: Sequence[tuple[str, Plugin]], vocabulary: Vocabulary, base: list[NamedRule] | None
) -> list[NamedRule]:
    installed = _installed() if rules else {}
    named = list(base or ())
    for place, rule in rules:
        if rule.name not in installed:
            offered = f"The installed ones are {', '.join(installed)}" if installed else "None is installed"
            remedy = "Install it, start the server with it in --rules, or remove it."
            raise PresetError(
                place,
                f"no installed package offers a rule called {rule.name[:60]!r}. {offered}. {remedy}",
            )
        named.append(NamedRule(place, _configured(place, _load(place, installed[rule.name]), rule.settings)))
    return named


def _load(place: str, entry: EntryPoint) -> type[BaseModel]:
    try:
        kind = entry.load()
    except Exception as error:
        raise PresetError(place, f"the rule {entry.name!r} failed to load: {first_line(error)}.") from error
    if not (isinstance(kind, type) and issubclass(kind, BaseModel) and "__call__" in dir(kind)):
        raise PresetError(place, f"the rule {entry.name!r} is not a pydantic model with a __call__ method.")
    return kind


def _configured(place: str, kind: type[BaseModel], settings: dict[str, Any]) -> Any:
    known = [field.alias or name for name, field in kind.model_fields.items()]
    unknown = [key for key in settings if key not in known and key not in kind.model_fields]
    if unknown and kind.model_config.get("extra") != "allow":  # pydantic would drop a typo in silence
        hint = suggest(unknown[0], known) if known else "This rule has no settings."
        raise PresetError(f"{place}.settings", f"unknown key {unknown[0][:60]!r}. {hint}")
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problems = [(f"{place}.settings.{field}".rstrip("."), message) for field, message in explain(error).problems]
        raise PresetError(*problems[0], problems[1:]) from None
    except Exception as error:
        raise PresetError(place, f"the rule raised {type(error).__name__}: {first_line(error)}.") from error
