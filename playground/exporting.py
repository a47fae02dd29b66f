"""Exports a preset to another tool's format, with the token ids of a model."""

from __future__ import annotations

from backends import Vocabulary
from playground.errors import PlaygroundError
from playground.preset.exporters import FORMATS, Exported, Mark
from playground.preset.schema import Preset

__all__ = ["FORMATS", "Exported", "Mark", "export"]


def export(preset: Preset, key: str, vocabulary: Vocabulary | None = None) -> Exported:
    raise PlaygroundError(f"format: {key} cannot be written yet.")
