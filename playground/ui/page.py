"""The page's theme and layout.

Gradio lays out three panels, which the scripts in static/ fill. Every input is drawn from the preset's schema and reads
the tab's one state. A Gradio input would hold a second copy of its value, and lists of rules cannot be made of them.
"""

from __future__ import annotations

import json
from typing import Any

import gradio as gr

_SYSTEM_FONTS = ["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"]  # so that no web font is fetched
THEME = gr.themes.Default(
    primary_hue="blue", spacing_size="sm", font=_SYSTEM_FONTS, font_mono=["ui-monospace", "Consolas", "monospace"]
).set(body_background_fill="var(--lp-card)", body_background_fill_dark="var(--lp-card)")
_MAIN = "import(new URL('page/static/main.js', location.href))"


def lay_out() -> None:
    """Inside a `gr.Blocks`."""
    _panel("header")
    with gr.Row(elem_id="lp-main"):
        _panel("controls", scale=0)
        _panel("workspace", scale=1)


def _panel(name: str, **layout: Any) -> None:
    mount = f"{_MAIN}.then((main) => main.mount({json.dumps(name)}, element));"
    gr.HTML(js_on_load=mount, apply_default_css=False, elem_id=f"lp-{name}", elem_classes="lp", **layout)
