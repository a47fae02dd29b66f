"""The preset editor and the run viewer, as components for anyone's `gr.Blocks`.

Each is a `gr.HTML` with an empty template, as Gradio runs a template as JavaScript. Its `head` holds the page's own
scripts and styles, which the browser takes once however many there are.
"""

from __future__ import annotations

import html
import json
from abc import ABCMeta
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import gradio as gr
from gradio.component_meta import ComponentMeta, updateable

from playground.api.errors import problems
from playground.errors import PlaygroundError
from playground.preset.limits import check_data
from playground.preset.schema import Preset
from playground.preset.syntax import parse
from playground.runs.browser_json import preset_data
from playground.runs.bundling import bundle, styles
from playground.runs.result import Comparison, Result
from playground.runs.saved import read_result
from playground.steering.python_rules import plugin_schemas
from playground.ui.editor_routes import typed_data
from playground.ui.forms import with_notes
from playground.ui.yaml_edits import edited_yaml

_MOUNTS = "globalThis.logitPlayground"


class _WithoutStub(ComponentMeta):
    """Gradio's own metaclass writes a .pyi file beside a subclass's source, which would hide this module's types."""

    def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> type:
        if "__init__" in members:
            members["__init__"] = updateable(members["__init__"])  # type: ignore[no-untyped-call]
        return ABCMeta.__new__(cls, name, bases, members)


class PresetEditor(gr.HTML, metaclass=_WithoutStub):
    """The controls for a `Preset`, as an input or an output. `input` fires on an edit, and `change` on any change.

    Without `show_prompt` it has no inputs for the text, which then comes from the app's own. `options` are Gradio's
    usual ones, such as `label`, `visible` and `scale`.
    """

    def __init__(
        self, value: Preset | Callable[..., Preset] | None = None, *, show_prompt: bool = True, **options: Any
    ) -> None:
        script = _script("preset-editor", {"showPrompt": bool(show_prompt)})
        super().__init__(value, **options, **script, server_functions=[check_preset, read_yaml, write_yaml])

    def preprocess(self, payload: object) -> Preset:  # type: ignore[override]
        """A text is YAML, which the editor sends until it has read what was typed."""
        with _shown_to_the_user(self.label or "Preset"):
            return Preset.from_dict((parse(payload) if isinstance(payload, str) else payload) or {})

    def postprocess(self, value: object) -> dict[str, Any]:  # type: ignore[override]
        with _shown_to_the_user("PresetEditor"):
            if not isinstance(value, Preset | dict | None):
                raise PlaygroundError(
                    f"its value is a Preset, not a {type(value).__name__}. For a file, use load_preset."
                )
            return preset_data(value if isinstance(value, Preset) else Preset.from_dict(value or {}))

    def process_example(self, value: object) -> str:
        """Gradio's list of examples takes this as HTML."""
        data = self.postprocess(value)
        return html.escape(data.get("name") or data.get("prompt", "")[:60] or "A preset")

    def api_info(self) -> dict[str, Any]:
        return {"type": "object", "additionalProperties": {}, "description": "A preset's keys"}

    def example_payload(self) -> dict[str, Any]:
        return {"prompt": "The sky is", "bans": ["blue"]}

    def example_value(self) -> Preset:
        return Preset.from_dict(self.example_payload())


class RunViewer(gr.HTML, metaclass=_WithoutStub):
    """Shows a `Result` or a `Comparison`, with the inspector. `options` are Gradio's usual ones, such as `label`."""

    def __init__(self, value: Result | Comparison | Callable[..., Any] | None = None, **options: Any) -> None:
        super().__init__(value, **options, **_script("run-viewer", {}))

    def preprocess(self, payload: object) -> Result | Comparison | None:  # type: ignore[override]
        """The run that it shows, for a function that goes on with it."""
        if not payload:
            return None
        with _shown_to_the_user(self.label or "Run"):
            try:
                run = json.loads(str(payload))["run"]
            except (ValueError, LookupError, TypeError, RecursionError):
                raise PlaygroundError("it is not what a RunViewer gave.") from None
            return read_result(run)

    def postprocess(self, value: object) -> str:
        """As one text, since Gradio would visit each of a trace's numbers, here and again in the browser."""
        if value is None:
            return ""
        with _shown_to_the_user("RunViewer"):
            if not isinstance(value, Result | Comparison):
                kind = type(value).__name__
                raise PlaygroundError(f"its value is what generate or compare returns, not a {kind}.")
        return json.dumps(with_notes(value), separators=(",", ":"))

    def process_example(self, value: object) -> str:
        """Gradio's list of examples takes this as HTML."""
        return html.escape(getattr(getattr(value, "guided", value), "text", "")[:60])

    def example_payload(self) -> str:
        return ""

    def example_value(self) -> None:
        return None


@contextmanager
def _shown_to_the_user(title: object) -> Iterator[None]:
    """Gradio hides the message of any other error, and takes this one's as HTML."""
    try:
        yield
    except PlaygroundError as error:
        raise gr.Error(html.escape(f"{title}: {error}", quote=False), print_exception=False) from error


def _script(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """The arguments with which a `gr.HTML` runs a script of static/components."""
    call = f'{_MOUNTS}["{name}"]({{ element, props, watch, trigger, server }}, {json.dumps(options)});'
    blank = {"html_template": "", "apply_default_css": False, "css_template": ".html-container:has(> &) { padding: 0 }"}
    return blank | {"head": _head(name), "js_on_load": call}


@cache
def _head(name: str) -> str:
    is_editor = name == "preset-editor"
    sheets = ("layout", "controls") if is_editor else ("text", "inspector")
    parts: dict[str, Any] = {"style": styles(["components", "base", *sheets])}
    if is_editor:
        parts["schema"] = Preset.model_json_schema() | {"plugins": plugin_schemas()}
    given = json.dumps(parts).replace("<", "\\u003c")  # no text can close the script
    return f"""<script>{{
        const {{ mount }} = {bundle(f"components/{name}.js")};
        ({_MOUNTS} ??= {{}})["{name}"] = (host, options) => mount(host, {given}, options);
    }}</script>"""


def _answering(function: Callable[[dict[str, Any]], Any]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """A function for the editor's script, whose errors reach it as the page's routes give them."""

    @wraps(function)
    def answer(sent: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"answer": function(sent)}
        except PlaygroundError as error:
            return {"problems": problems(error)}

    return answer


@_answering
def check_preset(sent: dict[str, Any]) -> dict[str, Any]:
    """The faults that show without a model."""
    try:
        Preset.from_dict(sent["preset"])
    except PlaygroundError as error:
        return {"problems": problems(error), "warnings": []}
    return {"problems": [], "warnings": []}


@_answering
def read_yaml(sent: dict[str, Any]) -> dict[str, Any]:
    return typed_data(sent["text"])


@_answering
def write_yaml(sent: dict[str, Any]) -> str:
    check_data(sent["preset"])
    return edited_yaml(sent["text"], sent["preset"])
