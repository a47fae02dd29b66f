"""A run's model, settings and prompt in a few lines, for a figure that has to stand on its own."""

from __future__ import annotations

from pathlib import PurePath

from playground.preset.sampling import Sampling
from playground.preset.schema import RULE_LISTS, Preset, Steering
from playground.preset.stacking import overlay
from playground.runs.names import Names
from playground.runs.record import Record

_RULES = 4  # that are named
_BEFORE = 90  # characters of the text before a step


def settings_line(result: Record, step: int) -> str:
    """The model, and the rules, samplers and seed that wrote a step."""
    stretch, entry = result.stretch_at(step), result.steps[step].entry if step < len(result.steps) else None
    return describe(result.model, stretch.preset, entry, stretch.rules, stretch.seed, Names.of(result)(step))


def describe(
    model: str, preset: Preset, entry: int | None, python_rules: list[str], seed: int | None, names: Names
) -> str:
    """`entry` is the script's entry that applies. Without a `seed` nothing is drawn, and the samplers are left out."""
    own = preset.script[entry : entry + 1] if entry is not None else []
    parts: list[tuple[str, Steering]] = [("", preset), *((f"script[{entry}].", part) for part in own)]
    settings = overlay(preset, own[0]) if own else preset
    places = [name for prefix, part in parts for key in RULE_LISTS for name, _ in part.named(key, prefix)]
    places += [*settings.constraints, *python_rules]
    said = [PurePath(model).name, *(names(place) for place in places[:_RULES])]
    said += [f"{more:,} more rule{'s' * (more > 1)}"] if (more := len(places) - _RULES) > 0 else []
    for key, field in Sampling.model_fields.items() if seed is not None else ():
        if (value := getattr(settings.sampling, key)) != field.default:
            listed = f" {', '.join(value)}" if key == "order" else ""
            said.append(
                key.replace("_", " ") + listed if isinstance(value, bool | list) else names(f"sampling.{key}", entry)
            )
    return " · ".join(said + [f"seed {seed}"] * bool(seed is not None and settings.sampling.temperature))


def text_before(preset: Preset, prompt: str, written: str) -> str:
    """The end of the prompt and of what had been written, on one line. A chat shows its last message."""
    if preset.prompt_format == "chat":
        asked = preset.prompt or next((turn.content for turn in reversed(preset.history)), "")
        return " → ".join(_tail(part, 2 * _BEFORE // 3) for part in (asked, preset.prefill + written) if part)
    return _tail(prompt + written, _BEFORE)


def _tail(text: str, length: int) -> str:
    return ("…" * (len(text) > length) + text[-length:]).replace("\n", "↵")
