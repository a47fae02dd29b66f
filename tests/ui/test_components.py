"""`PresetEditor` and `RunViewer` in other people's Gradio apps."""

import json
import re
import runpy
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import gradio as gr
import gradio_client
import pytest
from playwright.sync_api import expect

import playground
from playground import Preset
from playground.ui import PresetEditor, RunViewer
from tests.support.browser import TIMEOUT
from tests.ui.conftest import table_model

ROOT = Path(__file__).parents[2]
MODEL = table_model()
SEED = 2**64 - 1
HOSTILE = "${window.ran = 1} {{this}} `</script><img src=x onerror='window.ran = 1'>"
GIVEN = Preset(prompt=f"{HOSTILE} the sky is", bans=["red", HOSTILE], seed=SEED, max_tokens=4)
HOST_CSS = "button, h1, table, .lp-token { color: rgb(1, 2, 3) !important } .gradio-container * { letter-spacing: 5px }"


@contextmanager
def shown(browser, demo, **options):
    """A tab on the app, in which no script may fail and no request may go elsewhere."""
    theme, errors = gr.themes.Default(font=["sans-serif"], font_mono=["monospace"]), []
    url = demo.launch(theme=theme, quiet=True, prevent_thread_lock=True, **options)[1]
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(TIMEOUT)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith((url, "blob:", "data:")) or errors.append(request.url)
        )
        page.goto(url)
        yield page
    demo.close()
    assert errors == []


@pytest.fixture(scope="module")
def app(browser):
    received = []

    def run(preset):
        received.append(preset)
        return playground.compare(MODEL, preset)

    with gr.Blocks(analytics_enabled=False) as demo:
        editor, other = PresetEditor(GIVEN, elem_id="editor"), PresetEditor(elem_id="other")
        viewer = RunViewer(label=HOSTILE, elem_id="viewer")
        gr.HTML('<p class="lp lp-warning" id="own">The host\'s own</p>')
        gr.Button("Run").click(run, editor, viewer, api_name="run", trigger_mode="multiple")
        gr.Button("Copy").click(lambda preset: gr.update(value=preset, label="Copied"), editor, other)
        gr.Button("Reset").click(lambda: GIVEN, None, editor)
        gr.Button("Go on").click(lambda old: playground.resume(MODEL, old, max_tokens=2).guided, viewer, viewer)
        other.input(lambda preset: preset.prompt, other, gr.Textbox(label="Echo"), trigger_mode="always_last")
    with shown(browser, demo, css=HOST_CSS) as page:
        parts = {name: page.locator(f"#{name}") for name in ("editor", "other", "viewer")}

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        def sent():
            """The preset that Run hands to Python."""
            received.clear()
            press("Run")
            for _ in range(TIMEOUT // 20):
                if received:
                    return received[0]
                page.wait_for_timeout(20)
            pytest.fail("Run did not reach Python")

        yield SimpleNamespace(page=page, press=press, sent=sent, url=demo.local_url, **parts)


@pytest.fixture(autouse=True)
def no_analytics(monkeypatch):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")


def reset(app):
    app.editor.get_by_label("Length", exact=True).fill("9")
    app.press("Reset")
    expect(app.editor.get_by_label("Length", exact=True)).to_have_value("4")


def test_the_example_shows_two_runs_that_are_inspected_apart(browser, monkeypatch):
    monkeypatch.setattr(playground, "load_model", lambda name: MODEL)
    example = runpy.run_path(str(ROOT / "examples" / "two_prompts.py"))
    with shown(browser, example["demo"]) as page:
        prompts = [" the sky is", " the cat and"]
        page.get_by_label("First prompt").fill(prompts[0])
        page.get_by_label("Second prompt").fill(prompts[1])
        page.get_by_label("Ban 2", exact=True).press_sequentially("green")
        page.get_by_role("button", name="Run", exact=True).click()
        viewers = page.locator(".lp-viewer")
        for at, prompt in enumerate(prompts):
            both = playground.compare(MODEL, example["rules"], prompt=prompt, bans=["red", "green"])
            for side in ("guided", "unguided"):
                text = viewers.nth(at).locator(f'[data-side="{side}"] .lp-sheet')
                expect(text).to_have_text(prompt + getattr(both, side).text)
        expect(viewers.first.locator(".lp-words")).to_contain_text("but you banned it")
        viewers.last.locator('[data-side="unguided"] .lp-token').nth(3).click()
        expect(viewers.last.locator(".lp-place")).to_have_text("Unguided, step 3")
        expect(viewers.first.locator(".lp-place")).to_have_text("Guided, step 0")
        page.get_by_role("button", name="Save run").last.click()
        with page.expect_download() as saved:
            page.get_by_role("menuitem", name="SVG").click()
        assert "the cat and" in saved.value.path().read_text(encoding="utf-8")


def test_text_stays_text_and_a_large_seed_stays_whole(app):
    assert app.sent() == GIVEN
    expect(app.viewer.locator('[data-side="guided"] .lp-sheet')).to_contain_text(HOSTILE)
    expect(app.viewer.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(app.viewer).to_contain_text(f"seed {SEED}")
    app.editor.get_by_label("Seed", exact=True).fill(str(SEED - 2))
    assert app.sent().seed == SEED - 2
    expect(app.viewer).to_contain_text(f"seed {SEED - 2}")  # or the next test could take the first run for its own
    assert app.page.evaluate("window.ran") is None


def test_a_viewer_hands_its_run_back(app):
    reset(app)
    app.press("Run")
    expect(app.viewer).to_contain_text(f"seed {SEED}")
    app.press("Go on")
    expect(app.viewer.locator(".lp-sheet")).to_have_text(
        [GIVEN.prompt + playground.generate(MODEL, GIVEN, max_tokens=6).text]
    )


def test_two_editors_keep_their_own_presets(app):
    reset(app)
    app.press("Copy")
    expect(app.other.get_by_label("Ban 2", exact=True)).to_have_value(HOSTILE)
    expect(app.other.get_by_role("heading", level=1)).to_have_text("Copied")
    app.other.get_by_role("radio", name="Regex").check()
    app.other.get_by_label("Prompt", exact=True).fill("Another")
    expect(app.page.get_by_label("Echo")).to_have_value("Another")
    expect(app.editor.get_by_role("radio", name="Free")).to_be_checked()
    assert app.sent() == GIVEN


def test_typing_keeps_the_focus_while_the_pointer_is_elsewhere(app):
    reset(app)
    app.page.mouse.move(0, 0)
    app.editor.get_by_label("Bias 1", exact=True).focus()
    app.page.keyboard.type("cat")
    assert [rule.text for rule in app.sent().biases] == ["cat"]


def test_a_bad_value_is_named_at_its_field_and_stops_the_event(app):
    reset(app)
    app.editor.get_by_label("Top-p", exact=True).fill("<i>8")
    expect(app.editor.locator('[data-place="sampling.top_p"]')).to_contain_text("<i>8")
    app.press("Run")
    expect(app.page.locator(".toast-body").first).to_contain_text("Preset: sampling.top_p:")
    expect(app.page.locator(".toast-body").first).to_contain_text("<i>8")
    expect(app.other.locator(".lp-problem p")).to_have_count(0)
    app.page.locator(".toast-close").first.click()  # it covers the controls for ten seconds


def test_python_gets_yaml_as_soon_as_it_is_typed(app):
    reset(app)
    for name in ("Advanced", "YAML"):
        app.editor.get_by_role("button", name=name, exact=True).click()
    box = app.editor.get_by_label("Preset as YAML")
    expect(box).to_have_value(re.compile(f"seed: '?{SEED}"))
    box.fill(f"prompt: ' the'\nbans: [cat]\nmax_tokens: 2\nseed: {SEED}")
    assert app.sent() == Preset(prompt=" the", bans=["cat"], max_tokens=2, seed=SEED)
    expect(app.editor.get_by_label("Ban 1", exact=True)).to_have_value("cat")
    box.fill("bens: [cat]")
    app.press("Run")
    expect(app.page.locator(".toast-body", has_text="bens")).to_be_visible()


def test_styles_stay_on_their_own_side_in_both_themes(app):
    card, heading = app.editor.locator(".lp-component"), app.editor.get_by_role("button", name="Chat and prefill")
    expect(card).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(app.page.get_by_role("button", name="Reset")).to_have_css("color", "rgb(1, 2, 3)")
    expect(heading).not_to_have_css("color", "rgb(1, 2, 3)")
    expect(heading).to_have_css("letter-spacing", "normal")
    assert app.page.locator("#own").evaluate("(own) => getComputedStyle(own).getPropertyValue('--lp-text')") == ""
    expect(app.page.locator("footer")).to_be_visible()
    app.page.evaluate("document.body.classList.add('dark')")
    expect(card).to_have_css("background-color", "rgb(22, 25, 31)")


def test_gradio_client_calls_the_same_event(app):
    keys = {"prompt": " the sky is", "bans": ["red"], "seed": 1, "max_tokens": 3}
    client = gradio_client.Client(app.url, verbose=False, analytics_enabled=False)
    run = json.loads(client.predict(keys, api_name="/run"))["run"]
    client.close()
    assert run["guided"]["text"] == playground.generate(MODEL, **keys).text


def test_every_gallery_preset_comes_back_as_it_went():
    editor = PresetEditor()
    presets = [playground.load_preset(path) for path in (ROOT / "presets").glob("*.yaml")]
    assert len(presets) > 10
    assert [editor.preprocess(editor.postprocess(each)).to_dict() for each in presets] == [
        each.to_dict() for each in presets
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PresetEditor("no-red"), "its value is a Preset, not a str"),
        (lambda: PresetEditor({"bens": []}), "bens"),
        (lambda: PresetEditor().preprocess([1]), "This is not a preset"),
        (lambda: RunViewer(Preset()), "what generate or compare returns, not a Preset"),
        (lambda: RunViewer().preprocess("[]"), "not what a RunViewer gave"),
        (lambda: RunViewer().preprocess('{"run": {}}'), "not a saved run"),
    ],
)
def test_a_wrong_value_gets_a_clear_error(call, message):
    with pytest.raises(gr.Error, match=message):
        call()
