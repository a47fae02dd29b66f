"""Rules that installed packages offer. A preset names one of them, and can never name code to import.

An entry point in the group `logit_playground.rules` gives a pydantic model. Its fields are the rule's settings, and
its instances are called like any Python rule.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import BaseModel, ValidationError

from backends import Vocabulary
from backends.errors import first_line
from playground.errors import PresetError
from playground.preset.base import explain, suggest
from playground.preset.rules import Plugin
from playground.steering.python_rules.functions import as_stage
from playground.steering.stage import Apply, NamedRule, Setup

ENTRY_POINT_GROUP = "logit_playground.rules"


def plugins(setup: Setup) -> Apply | None:
    """The stages of a preset's `plugins`."""
    return as_stage(setup.compiled(_instantiate, "plugins"), setup.vocabulary)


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
            raise PresetError(
                place,
                f"no installed package offers a rule called {rule.name[:60]!r}. {offered}. Install it, or remove it.",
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
