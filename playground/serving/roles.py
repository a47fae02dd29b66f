"""Reads which model plays each role, as `--with` and the API's `with` give it."""

from __future__ import annotations

from collections.abc import Iterable

from playground.errors import PresetError
from playground.preset.naming import quote

MAX_ROLES = 100


def read_roles(given: Iterable[str]) -> dict[str, str]:
    """From texts such as `small=distilbert/distilgpt2`."""
    roles: dict[str, str] = {}
    for text in given:
        role, _, name = (part.strip() for part in text.partition("="))
        if not (role and name):
            raise PresetError("with", f"{quote(text)} is not ROLE=MODEL. Write it as in small=distilbert/distilgpt2.")
        if roles.setdefault(role, name) != name:
            raise PresetError("with", f"{quote(role)} is given two models. Keep one of them.")
        if len(roles) > MAX_ROLES:
            raise PresetError("with", f"it is over the limit of {MAX_ROLES} roles. Leave some out.")
    return roles
