"""The page's layout.

The preset lives in the browser tab (static/controls/store.js), so tabs share nothing and a reload loses nothing.
Gradio's widgets edit its plain settings; lists of rules and the viewer are scripts mounted in `gr.HTML` panels.
"""

from __future__ import annotations

import html
from collections.abc import Iterator
from typing import Any

import gradio as gr

from playground.errors import PlaygroundError
from playground.preset.sampling import Sampling
from playground.serving.models import Models
from playground.ui.widgets import Widgets, call, panel

_SYSTEM_FONTS = ["system-ui", "-apple-system", "Segoe UI", "Roboto", "sans-serif"]  # so that no web font is fetched
THEME = gr.themes.Default(
    primary_hue="blue", spacing_size="sm", font=_SYSTEM_FONTS, font_mono=["ui-monospace", "Consolas", "monospace"]
).set(block_info_text_color="var(--lp-faint)", block_title_text_color="var(--lp-text)", input_padding="6px 8px")
_NEGATIVE_HELP = (
    "The model also reads each negative prompt, and whatever that text makes likelier is pushed down. It takes away "
    'the text\'s effect, not its words: "I hate the colour red." makes red less likely, so taking that away promotes '
    'red. For less red, write "I love the colour red."'
)


def build_page(models: Models) -> gr.Blocks:
    """The Gradio layout. Its only call to Python loads a model; the scripts use the routes under /page for the rest."""
    widgets = Widgets()
    page = gr.Blocks(title="Logit Playground", analytics_enabled=False, fill_width=True)
    with page:
        with gr.Row(elem_id="lp-header"):
            gr.HTML("<h1>Logit Playground</h1>", elem_id="lp-title", js_on_load=None, scale=0, min_width=170)
            _model_picker(page, models)
            toolbar = panel("toolbar", scale=0, min_width=360)
        with gr.Row(elem_id="lp-main"):
            with gr.Column(elem_id="lp-controls", scale=0, min_width=340):
                _prompt(widgets)
                _rules(widgets)
            with gr.Column(elem_id="lp-output", min_width=340), gr.Tabs():
                with gr.Tab("One run", elem_id="lp-tab-run"):
                    panel("viewer")
                with gr.Tab("Experiments"):
                    panel("experiments")
        widgets.follow_store(toolbar)
    return page


def _model_picker(page: gr.Blocks, models: Models) -> None:
    picker = gr.Dropdown(
        models.names,
        value=models.names[0],
        label="Model",
        container=False,
        allow_custom_value=not models.only_these,
        elem_id="lp-model",
        scale=0,
        min_width=340,
    )
    status = gr.HTML(elem_id="lp-status", js_on_load=None, scale=1, min_width=200)
    in_use = gr.Textbox(models.names[0], visible="hidden")

    def load(name: str, previous: str) -> Iterator[tuple[Any, ...]]:
        try:
            for line in models.load_with_progress(name):
                yield html.escape(line), gr.skip(), gr.skip()
            if previous != name:
                models.release(previous)
            yield gr.skip(), name, name
        except PlaygroundError as error:
            yield f'<span role="alert">{html.escape(str(error))}</span>', previous, previous

    offered = {"names": models.names, "onlyThese": models.only_these}
    options: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "concurrency_limit": None}
    flow = [picker, in_use], [status, picker, in_use]
    first = page.load(None, None, [picker, in_use], js=call("recallModel", offered)).then(load, *flow, **options)
    for loading in (first, picker.input(load, *flow, trigger_mode="always_last", **options)):
        loading.then(None, in_use, js=call("useModel"))
    page.load(None, js=call("start", offered))


def _prompt(widgets: Widgets) -> None:
    panel("about")
    widgets.add("prompt", lines=3, max_lines=10, info=None)
    with gr.Row(elem_id="lp-run-row"):
        gr.Button("Run", variant="primary", elem_id="lp-run", min_width=80, scale=2).click(None, js=call("run"))
        gr.Button("Stop", elem_id="lp-stop", min_width=60).click(None, js=call("stop"))
        gr.Button("One token", elem_id="lp-one", min_width=100).click(None, js=call("oneToken"))
    with gr.Row(elem_id="lp-numbers"):
        widgets.add("max_tokens", plain=True, info=None, min_width=100)
        widgets.add("seed", plain=True, info=None, placeholder="random", min_width=100)
    panel("problems")


def _rules(widgets: Widgets) -> None:
    with _section("Biases", "biases"):
        panel("biases")
    with _section("Bans", "bans"):
        panel("bans")
        widgets.add("ban_strategy")
        panel("ban-settings")
    with _section("Select", "select"):
        panel("select")
    with _section("Negative prompts", "negative_prompts"):
        gr.HTML(f'<p class="lp-help">{html.escape(_NEGATIVE_HELP)}</p>', js_on_load=None)
        panel("negative_prompts")
        widgets.add("guidance_min_p")
    with _section("Grammar and tools", "grammar"):
        panel("grammar")
    with _section("Plugins", "plugins"):
        panel("plugins")
    with _section("Script", "script"):
        panel("script")
    with _section("Chat and output", "chat"):
        for key in ("prompt_format", "system", "prefill", "thinking", "ignore_eos"):
            widgets.add(key)
        panel("chat")
    with _section("Sampling", "sampling"):
        for key in Sampling.model_fields:
            if key != "dry_breakers":
                widgets.add(f"sampling.{key}")
        panel("sampling")
    with _section("Watch list and vocabulary", "watch"):
        panel("watch")
        widgets.add("trace_top_k")
    with _section("YAML", "yaml"):
        panel("yaml")


def _section(title: str, key: str) -> gr.Accordion:
    return gr.Accordion(title, open=key == "bans", elem_id=f"lp-section-{key}", elem_classes="lp-section")
