"""What a model beside a run's own must be like: one that guides it, or one that it is compared with."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import TypeAlias

from backends import Backend, checked
from playground.engine.partial_rows import lists_top
from playground.errors import PresetError
from playground.preset.schema import Preset

Roles: TypeAlias = Mapping[str, Backend]  # by the name that a negative prompt's `model` gives


def first_difference(one: Backend, other: Backend) -> int | None:
    """The first id that spells other bytes in each. Sizes of one family differ in padding, which does not count."""
    pairs = zip_longest(one.vocabulary.pieces, other.vocabulary.pieces, fillvalue=b"")
    return next((token for token, (ours, theirs) in enumerate(pairs) if ours != theirs), None)


def guiding_model(place: str, role: str, model: Backend, models: Roles | None) -> Backend:
    """The model on which the negative prompt at `place` runs."""
    if not role:
        return model
    field = f"{place}.model"
    if not isinstance(models, Mapping) or role not in models:
        raise PresetError(
            field,
            f"no model has been chosen for {role!r}. Choose one under Negative prompts in the page, "
            f"or give --with {role}=NAME, or models={{{role!r}: ...}} in Python.",
        )
    guide = checked.backend(models[role], f"models[{role!r}]")
    if lists_top(guide) and guide is not model:
        raise PresetError(
            field,
            f"it needs the probabilities of unlikely tokens, which {guide.name} does not list. Choose a local model.",
        )
    if (token := first_difference(model, guide)) is not None:
        raise PresetError(
            field,
            f"{guide.name} has a different vocabulary from {model.name}, from token {token:,} on. "
            "Choose a model with the same tokenizer, such as a smaller one of the same family.",
        )
    return guide


def why_odds_differ(model: Backend, other: Backend) -> str:
    """Why the two cannot be compared step by step, or nothing if they can."""
    if lists_top(model) or lists_top(other):
        return "a server lists only its likeliest tokens"
    return "" if first_difference(model, other) is None else "they have different vocabularies"


def in_text(preset: Preset, model: Backend, other: Backend) -> Preset:
    """The preset for `other`. Where the token ids of `model` mean nothing to it, its prompt has their text."""
    if not (preset.prefill_ids or preset.exact_ids) or first_difference(model, other) is None:
        return preset
    given = model.vocabulary.decode(preset.prefill_ids).decode(errors="ignore")  # it may end inside a character
    return preset.replace(prefill=preset.prefill + given, prefill_ids=[], exact_ids=[])
