"""The shapes in which errors and presets reach the page's scripts."""

from __future__ import annotations

from typing import Any

from playground.errors import PlaygroundError, PresetError
from playground.preset.schema import Preset

_SHOWN = 50


def problems(error: PlaygroundError) -> list[tuple[str, str]]:
    """(field, message) pairs. The field is empty for a fault that has no place."""
    return error.problems[:_SHOWN] if isinstance(error, PresetError) else [("", str(error))]


def safe_seed(data: dict[str, Any]) -> dict[str, Any]:
    """JavaScript rounds whole numbers past 2^53, so such a seed travels as text."""
    return {**data, "seed": str(data["seed"])} if data.get("seed", 0) >= 2**53 else data


def preset_data(preset: Preset) -> dict[str, Any]:
    return safe_seed(preset.to_dict())
