"""The shapes in which presets and runs reach the page's scripts."""

from typing import Any

from playground.preset.schema import Preset


def safe_seed(data: dict[str, Any]) -> dict[str, Any]:
    """JavaScript rounds whole numbers past 2^53, so such a seed travels as text."""
    return {**data, "seed": str(data["seed"])} if isinstance(data.get("seed"), int) and data["seed"] >= 2**53 else data


def preset_data(preset: Preset) -> dict[str, Any]:
    """A preset's `to_dict()`, with a seed that JavaScript will not round."""
    return safe_seed(preset.to_dict())


def run_data(run: dict[str, Any]) -> dict[str, Any]:
    """A result's or a comparison's `to_dict()`, with seeds that JavaScript will not round."""
    if "guided" in run:
        return run | {side: run_data(run[side]) for side in ("guided", "unguided")}
    earlier = {"earlier": list(map(run_data, run["earlier"]))} if "earlier" in run else {}
    return safe_seed(run) | {"preset": safe_seed(run["preset"])} | earlier
