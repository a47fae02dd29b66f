"""What every Plotly figure shares: colours, labels that stay text, and a caption with the run's model and settings."""

from __future__ import annotations

import html
import textwrap
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, TypeAlias

from playground.preset.sampling import Sampling
from playground.preset.schema import RULE_LISTS, Preset, Steering
from playground.preset.stacking import overlay
from playground.runs.names import Names
from playground.runs.record import Record

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Chart: TypeAlias = dict[str, Any]  # Plotly's `data` and `layout`
_COLOURS = ["#98a2b3", "#3b78e7", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd23"]  # the page's
_LINE = 95  # characters of a caption
_SIGNS = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"})
_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}  # such as ␛
_UNPRINTABLE = _PICTURES | dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], 0xFFFD)
_RULES = 4  # that are named
_BEFORE = 90  # characters of the text before a step


def new_figure(chart: Chart | None = None) -> Figure:
    from plotly.graph_objects import Figure  # it takes a while to load, and most programs draw nothing

    return Figure(chart)


def captioned(figure: Figure, title: str, settings: str, height: int = 460) -> Figure:
    lines = textwrap.wrap(settings, _LINE)
    return figure.update_layout(
        template="plotly_white",
        title={"text": as_label(title), "font_size": 17, "subtitle_text": "<br>".join(map(as_label, lines))},
        title_y=1 - 28 / height,
        font_size=14,
        showlegend=True,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        margin={"t": 95 + 20 * len(lines), "r": 60},
        height=height,
    )


def colour_of(index: int) -> str:
    return _COLOURS[index and 1 + (index - 1) % (len(_COLOURS) - 1)]


def as_label(text: str) -> str:
    """Plotly reads tags, entities and TeX between dollars in any label. XML, and so SVG, refuses some characters."""
    escaped = html.escape(text, quote=False).translate(_UNPRINTABLE)
    return escaped.replace("$", "&#36;") if text.count("$") > 1 else escaped


def token_label(text: str) -> str:
    return as_label(text.translate(_SIGNS)[:20])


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
