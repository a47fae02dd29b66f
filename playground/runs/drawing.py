"""What every Plotly figure shares: colours, captions, and labels that stay text."""

from __future__ import annotations

import html
import textwrap
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Chart: TypeAlias = dict[str, Any]  # Plotly's `data` and `layout`
_COLOURS = ["#98a2b3", "#3b78e7", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd23"]  # the page's
_LINE = 95  # characters of a caption
_SIGNS = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥", "\r": "␍"})
_PICTURES = {code: 0x2400 + code for code in range(32) if chr(code) not in "\t\n\r"}  # such as ␛
_UNPRINTABLE = _PICTURES | dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], 0xFFFD)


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
