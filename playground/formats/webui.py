"""text-generation-webui: its presets and settings.yaml have the keys of its requests."""

from __future__ import annotations

from typing import Any

from playground.formats import sampler_order
from playground.formats.reading import values
from playground.formats.reading.builder import PresetBuilder

OWN_KEYS = frozenset(
    """
    max_new_tokens auto_max_new_tokens custom_stopping_strings custom_token_bans truncation_length ban_eos_token
    repetition_penalty_range dry_sequence_breakers sampler_priority grammar_string dark_theme
    """.split()  # noqa: SIM905
)


def is_settings(data: dict[str, Any]) -> bool:
    """Whether it has a key that only text-generation-webui uses."""
    return bool(data.keys() & OWN_KEYS)


def take_order(builder: PresetBuilder) -> list[str]:
    """`sampler_priority`, as our keys. It is a list, or a text with commas or a name a line."""
    names = "\n".join(builder.take("sampler_priority", values.texts) or []).replace(",", "\n").split()
    return sampler_order.as_keys(names)
