"""Gradio widgets made from the schema's fields, each tied to one key of the tab's preset."""

from __future__ import annotations

import json
from typing import Any, Literal, get_args, get_origin

import gradio as gr
from pydantic.fields import FieldInfo

from playground.preset.sampling import Sampling
from playground.preset.schema import Preset

_MAIN = "import(new URL('page/static/controls/main.js', location.href))"


def call(function: str, *first: object) -> str:
    """JavaScript for an event: calls a function of main.js with `first`, then the event's inputs."""
    return f"async (...inputs) => (await {_MAIN}).{function}(...{json.dumps(first)}, ...inputs)"


def panel(name: str, **layout: Any) -> gr.HTML:
    """A place that the page's scripts fill."""
    mount = f"{_MAIN}.then((main) => main.mount({json.dumps(name)}, element, trigger));"
    return gr.HTML(js_on_load=mount, apply_default_css=False, elem_id=f"lp-{name}", elem_classes="lp", **layout)


class Widgets:
    """Makes the widgets for a preset's plain settings, and keeps them in step with the tab's preset."""

    def __init__(self) -> None:
        self._widgets: dict[str, Any] = {}
        self._defaults: dict[str, object] = {}

    def add(self, path: str, *, plain: bool = False, **options: Any) -> None:
        """Adds the widget for a key such as `sampling.top_p`. `plain` gives a number a text box, which may be empty."""
        group, _, key = path.rpartition(".")
        field = (Sampling if group else Preset).model_fields[key]
        options.setdefault("label", key.replace("_", " ").capitalize())
        options.setdefault("info", " ".join((field.description or "").split()))
        options.setdefault("interactive", True)
        default = ("" if field.default is None else str(field.default)) if plain else field.default
        widget = gr.Textbox(default, max_lines=1, **options) if plain else _widget(field, options)
        # A text box reports `input` only for keys, and so would miss text that is dropped or pasted with the mouse.
        edited = widget.change if isinstance(widget, gr.Textbox) else widget.input
        edited(None, widget, js=call("setFromWidget", path, default, plain), trigger_mode="multiple")
        self._widgets[path], self._defaults[path] = widget, default

    def follow_store(self, announcer: gr.HTML) -> None:
        """Shows the preset's values whenever `announcer` reports that the whole of it was replaced."""
        announcer.change(
            None, None, list(self._widgets.values()), js=call("widgetValues", self._defaults), trigger_mode="multiple"
        )


def _widget(field: FieldInfo, options: dict[str, Any]) -> Any:
    if get_origin(field.annotation) is Literal:
        return gr.Radio(list(get_args(field.annotation)), value=field.default, **options)
    if field.annotation is bool:
        return gr.Checkbox(field.default, **options)
    if field.annotation is str:
        return gr.Textbox(field.default, **options)
    extra: Any = field.json_schema_extra
    low, high, step = extra["slider"]
    return gr.Slider(low, high, field.default, step=step, **options)
