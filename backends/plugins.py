"""Backends from other packages, and the options of their own."""

from __future__ import annotations

import inspect
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from backends import checked
from backends.errors import PlaygroundError, first_line
from backends.protocol import Backend, LoadOptions

ENTRY_POINT_GROUP = "logit_playground.backends"
_KINDS: dict[Any, tuple[str, Callable[[str], Any]]] = {
    bool: ("true or false", lambda text: {"true": True, "false": False}[text.lower()]),
    int: ("a whole number", int),
    float: ("a number", float),
    Path: ("a path", Path),
    str: ("text", str),
}
_WRITTEN = {kind.__name__: kind for kind in _KINDS}  # for annotations that are still text


class BackendPlugin:
    """An entry point. Its parameters after the name and the `LoadOptions` are its own `options`."""

    def __init__(self, scheme: str, load: Callable[..., object]) -> None:
        self.scheme, self._load = scheme, load
        try:
            signature = inspect.signature(load, eval_str=True)
        except NameError:  # an annotation whose import is for type checkers only
            signature = inspect.signature(load)
        signature.bind_partial("name", LoadOptions())
        rest = list(signature.parameters.values())[2:]
        self.options = {each.name: each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}

    @classmethod
    def named_in(cls, name: str) -> BackendPlugin | None:
        """The one whose name comes before the colon."""
        scheme, colon, _ = name.strip().partition(":")
        for found in entry_points(group=ENTRY_POINT_GROUP, name=scheme) if colon else ():
            try:
                load = found.load()
            except Exception as error:
                raise PlaygroundError(
                    f"model: the {scheme} backend failed to import: {first_line(error)}. Reinstall its package."
                ) from error
            try:
                return cls(scheme, load)
            except TypeError as error:
                raise checked.ContractError(
                    f"model: the {scheme} backend is faulty: {found.value} must take a name and a LoadOptions."
                ) from error
        return None

    def load(self, name: str, options: LoadOptions, own: Mapping[str, Any]) -> Backend:
        for key, parameter in self.options.items():
            if key not in own and parameter.default is parameter.empty:
                raise PlaygroundError(
                    f"{key}: the {self.scheme} backend needs this option. "
                    f"Give --backend-option {key}=VALUE, or {key}=... in Python."
                )
        values = {key: _read(self.options[key], value) for key, value in own.items()}
        try:
            model = self._load(name.partition(":")[2], options, **values)
        except PlaygroundError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise PlaygroundError(f"model: the {self.scheme} backend failed to load {name} ({cause}).") from error
        if model is None:
            raise checked.ContractError(f"model: the {self.scheme} backend is faulty: its entry point returned None.")
        return checked.backend(model)


def _read(parameter: inspect.Parameter, value: Any) -> Any:
    """The value as the parameter's type, which text from a command line may spell. Other types are not checked."""
    kind = type(parameter.default) if parameter.annotation is parameter.empty else parameter.annotation
    kind = _WRITTEN.get(kind.removesuffix(" | None"), kind) if isinstance(kind, str) else kind
    kinds = get_args(kind) if get_origin(kind) in (Union, types.UnionType) else (kind,)
    if value is None and (type(None) in kinds or parameter.default is None):
        return None
    kind, *others = [each for each in kinds if each is not type(None)] or [Any]
    if get_origin(kind) is Literal and not others:
        for choice in get_args(kind):
            if value in (choice, str(choice)):
                return choice
        wanted = f"one of {', '.join(map(str, get_args(kind)))}"
    elif kind in _KINDS and not others:
        wanted, parse = _KINDS[kind]
        if isinstance(value, (int, float) if kind is float else kind) and isinstance(value, bool) == (kind is bool):
            return value
        if isinstance(value, str):
            with suppress(ValueError, KeyError):
                return parse(value)
    else:
        return value
    raise PlaygroundError(f"{parameter.name}: expected {wanted}.")  # the value may be a secret
