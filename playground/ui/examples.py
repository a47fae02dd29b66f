"""A recorded run of each gallery preset, which the page shows without waiting for a model.

`python -m playground.ui.examples MODEL [NAME ...]` records them again.
"""

from __future__ import annotations

import gzip
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from backends import load_model
from playground.library import compare
from playground.preset.gallery import FOLDER, gallery_names, gallery_preset


def recorded_run(name: str) -> dict[str, Any]:
    """As `Comparison.to_dict()` gave it. Raises `PlaygroundError` for a name that is not in the gallery."""
    gallery_preset(name)
    run: dict[str, Any] = json.loads(gzip.decompress(_path(name).read_bytes()))
    return run


@cache
def gallery_cards() -> dict[str, dict[str, str]]:
    """Each example's title and point, with its prompt and what the two sides wrote."""
    cards = {}
    for name in gallery_names():
        preset, run = gallery_preset(name), recorded_run(name)
        texts = {side: run[side]["text"] for side in ("guided", "unguided")}
        cards[name] = {"title": preset.name, "description": preset.description, "prompt": preset.prompt, **texts}
    return cards


def record(model_name: str, *names: str) -> None:
    """Runs the named gallery presets, or all, and replaces their recordings."""
    model = load_model(model_name, dtype="float32")
    for name in names or gallery_names():
        run = json.dumps(compare(model, gallery_preset(name)).to_dict(), separators=(",", ":"))
        _path(name).write_bytes(gzip.compress(run.encode(), mtime=0))


def _path(name: str) -> Path:
    return FOLDER / "runs" / f"{name}.json.gz"


if __name__ == "__main__":
    record(*sys.argv[1:])
