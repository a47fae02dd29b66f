"""Runs a user's function as a stage, and checks what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from backends import Logits, Vocabulary
from backends.errors import first_line
from backends.loading import load_processor
from playground.errors import PresetError
from playground.preset.limits import MAX_PYTHON_RULES
from playground.steering.layers import Layers
from playground.steering.stage import Apply, NamedRule, RuleContext, Setup, StepState

_LARGEST = 1e30  # leaves room in float32 to divide by the lowest temperature

Rule: TypeAlias = Callable[..., Any]  # (context, logits) -> logits, or a transformers LogitsProcessor


def name_rules(rules: Iterable[Rule] | Rule | None) -> list[NamedRule]:
    """Checks a `rules` argument, and adapts the transformers processors in it."""
    if rules is None:
        return []
    listed = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    if len(listed) > MAX_PYTHON_RULES:
        raise PresetError("rules", f"{len(listed):,} are over the limit of {MAX_PYTHON_RULES}. Combine some.")
    named = []
    for index, rule in enumerate(listed):
        if isinstance(rule, type):
            raise PresetError(f"rules[{index}]", f"it is a class. Give an instance, such as {rule.__name__}(...).")
        if isinstance(rule, str):
            remedy = f"To use an installed rule, give plugins=[{{'name': {rule[:60]!r}}}]."
            raise PresetError(f"rules[{index}]", f"it is a name, not a function. {remedy}")
        if not callable(rule):
            raise PresetError(
                f"rules[{index}]", "it is not a function. Give one of (context, logits), or a LogitsProcessor."
            )
        inner = getattr(rule, "func", rule)  # functools.partial
        name = f"rules[{index}].{getattr(inner, '__name__', type(inner).__name__)}"
        named.append(NamedRule(name, _adapted(rule) if _is_processor(rule) else rule))
    return named


def given_rules(setup: Setup) -> Apply | None:
    """The stages of `rules=[...]`."""
    return as_stage(setup.rules, setup.vocabulary)


def as_stage(rules: Sequence[NamedRule], vocabulary: Vocabulary) -> Apply | None:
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
            logits[(logits < -_LARGEST) | (layers.model.logits == -np.inf)] = -np.inf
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


def _is_processor(rule: object) -> bool:
    """By its bases' names, so that nobody waits for torch who does not use it."""
    names = {kind.__name__ for kind in type(rule).__mro__ if kind.__module__.startswith("transformers.")}
    return not names.isdisjoint({"LogitsProcessor", "LogitsProcessorList"})


def _adapted(processor: Any) -> Callable[[RuleContext, Logits], Any]:
    process = load_processor(processor)
    return lambda context, logits: process(context.prompt_ids, context.tokens, logits)
