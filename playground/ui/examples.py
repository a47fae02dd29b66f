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

# Each string is a card: an example, then its variants. The page opens on the very first.
_AIMS = {
    "Keep words out": [
        "no-red whole-words",
        "fiction no-cliches pet-phrases",
        "ban-rewind ban-mask ban-lookahead conditioning",
    ],
    "Steer what it says": [
        "token-bias conditional-bias",
        "positive-phrase phrase-ramp",
        "negative-prompt negative-scale stay-on-topic",
    ],
    "Get output that a program can read": ["select greedy-select", "json-schema forced-field", "tool-call"],
    "See how a token is chosen": ["temperature", "why-not", "trolls"],
}


def recorded_run(name: str) -> dict[str, Any]:
    """As `Comparison.to_dict()` gave it. Raises `PlaygroundError` for a name that is not in the gallery."""
    gallery_preset(name)
    run: dict[str, Any] = json.loads(gzip.decompress(_path(name).read_bytes()))
    return run


@cache
def gallery_groups() -> list[dict[str, Any]]:
    """The cards under each aim. A card has its first example's point and texts, and the titles of its variants."""
    return [{"aim": aim, "cards": [_card(*names.split()) for names in cards]} for aim, cards in _AIMS.items()]


def _card(name: str, *variants: str) -> dict[str, Any]:
    preset, run = gallery_preset(name), recorded_run(name)
    about = {"name": name, "title": preset.name, "description": preset.description, "prompt": preset.prompt}
    texts = {side: run[side]["text"] for side in ("guided", "unguided")}
    return about | texts | {"variants": [{"name": each, "title": gallery_preset(each).name} for each in variants]}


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
