"""Reads a preset from text in any known format, recognised by its content."""

from __future__ import annotations

from playground.preset.importers.notes import Imported, Note
from playground.preset.links import from_link, is_link
from playground.preset.schema import Preset
from playground.preset.syntax import parse

__all__ = ["OWN_FORMAT", "Imported", "Note", "read_preset"]

OWN_FORMAT = "Logit Playground preset"


def read_preset(text: str, name: str = "") -> Imported:
    if is_link(text):
        return Imported(from_link(text), "share link", [])
    return Imported(Preset.from_dict(parse(text)), OWN_FORMAT, [])
