"""A run's model, settings and prompt in a few lines, for a figure that has to stand on its own."""

from __future__ import annotations

from pathlib import PurePath

from playground.engine.kept import stretch_at
from playground.engine.result import Result
from playground.explain.names import Names
from playground.preset.sampling import Sampling
from playground.preset.schema import RULE_LISTS

_RULES = 4  # that are named
_BEFORE = 90  # characters of the text before a step


def settings_line(result: Result, step: int) -> str:
    """The model, and the rules, samplers and seed that wrote a step."""
    stretch = stretch_at(result, step)
    preset, names = stretch.preset, Names.of(result)(step)
    places = [*(name for key in RULE_LISTS for name, _ in preset.named(key)), *preset.constraints, *stretch.rules]
    rules = [names(place) for place in places[:_RULES]]
    rules += [f"{len(places) - _RULES:,} more rules"] * (len(places) > _RULES)
    samplers = []
    for key, field in Sampling.model_fields.items():
        if (value := getattr(preset.sampling, key)) != field.default:
            is_number = not isinstance(value, bool | list)
            listed = f" {', '.join(value)}" if key == "order" else ""
            samplers.append(names(f"sampling.{key}") if is_number else key.replace("_", " ") + listed)
    seed = f"seed {stretch.seed}" if preset.sampling.temperature else ""
    script = "a script" if preset.named("script") else ""
    return " · ".join(filter(None, [PurePath(result.model).name, *rules, script, *samplers, seed]))


def text_before(result: Result, step: int) -> str:
    """The end of the prompt and of what had been written, on one line. A chat shows its last message."""
    preset, written = result.preset, "".join(each.text for each in result.steps[:step])
    if preset.prompt_format == "chat":
        asked = preset.prompt or next((turn.content for turn in reversed(preset.history)), "")
        parts = [asked, preset.prefill + written]
        return " → ".join(_tail(part, 2 * _BEFORE // 3) for part in parts if part)
    return _tail(result.prompt_text + written, _BEFORE)


def _tail(text: str, length: int) -> str:
    return ("…" * (len(text) > length) + text[-length:]).replace("\n", "↵")
