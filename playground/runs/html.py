"""A run as one HTML file that holds its own viewer, and so opens anywhere with no model and no network."""

from __future__ import annotations

import html
import json
import re
import textwrap
from collections.abc import Mapping
from typing import Any

from playground.runs.browser_json import run_data
from playground.runs.bundling import STATIC, bundle, styles
from playground.runs.notes import notes_of
from playground.runs.record import Record, SideName


def run_as_html(run: dict[str, Any], sides: Mapping[SideName, Record]) -> str:
    """A whole HTML document that shows `run`, which is a comparison's or a result's `to_dict()`."""
    preset = sides["guided"].preset
    title = preset.name or textwrap.shorten(preset.prompt, 70, placeholder="…") or "A saved run"
    shown = {"run": run, "notes": notes_of(sides)}
    parts = {
        "title": html.escape(title),
        "style": styles(["base", "text", "inspector"]),
        "viewer": bundle("viewer/standalone.js"),
        "run": json.dumps(shown, separators=(",", ":")).replace("<", "\\u003c"),  # no text can close the script
    }
    template = (STATIC / "saved_run.html").read_text(encoding="utf-8")
    return re.sub(r"/\*(\w+)\*/", lambda slot: parts[slot[1]], template)


def run_in_notebook(run: dict[str, Any], sides: Mapping[SideName, Record]) -> str:
    """A frame for a notebook's cell."""
    document = html.escape(run_as_html(run_data(run), sides))
    style = "width:100%;height:680px;border:0"
    return (
        f'<iframe title="A run" sandbox="allow-scripts allow-downloads" style="{style}" srcdoc="{document}"></iframe>'
    )
