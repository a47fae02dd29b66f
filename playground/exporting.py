"""Exports a preset to another tool's format, with the token ids of a model."""

from __future__ import annotations

from backends import Vocabulary
from playground.preset.exporters import FORMATS, Exported, Mark, Speller, write_export
from playground.preset.schema import Preset
from playground.steering.bias import check_ids, spell
from playground.steering.select import separator

__all__ = ["FORMATS", "Exported", "Mark", "export"]


def export(preset: Preset, key: str, vocabulary: Vocabulary | None = None) -> Exported:
    """The preset in the format `key` of `FORMATS`, with a mark for each part that acts on the text.

    Without a vocabulary, rules that need token ids are left out.
    """
    if vocabulary is None or key == "python":
        return write_export(preset, key, None, separator)
    for name, rule in preset.named("biases"):
        check_ids(name, rule.ids or rule.sequence or [], vocabulary)
    return write_export(preset, key, Speller(vocabulary, spell), separator)
