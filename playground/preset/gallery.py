"""The presets that ship with the product."""

from pathlib import Path

from playground.errors import PlaygroundError
from playground.preset.files import read_utf8
from playground.preset.schema import Preset
from playground.preset.syntax import parse

# The `presets` package lies beside `playground`, in a clone and in a wheel. Importing it by name would find, and
# run, a presets.py or presets/ in the user's own folder first.
FOLDER = Path(__file__).resolve().parents[2] / "presets"
_TEACHING_ORDER = (
    "no-red",
    "token-bias",
    "temperature",
    "why-not",
    "positive-phrase",
    "whole-words",
    "phrase-ramp",
    "conditional-bias",
    "ban-mask",
    "ban-rewind",
    "ban-lookahead",
    "conditioning",
    "no-cliches",
    "fiction",
    "pet-phrases",
    "negative-prompt",
    "negative-scale",
    "stay-on-topic",
    "select",
    "greedy-select",
    "json-schema",
    "forced-field",
    "tool-call",
    "trolls",
)


def gallery_names() -> list[str]:
    """In teaching order."""
    return list(_TEACHING_ORDER)


def gallery_preset(name: str) -> Preset:
    """Raises `PlaygroundError` for a name that is not in `gallery_names`."""
    if name not in _TEACHING_ORDER:
        raise PlaygroundError(f"{name}: the gallery has no such preset. Choose one of {', '.join(_TEACHING_ORDER)}.")
    return Preset.from_dict(parse(read_utf8(FOLDER / f"{name}.yaml")))
