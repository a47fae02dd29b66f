"""What is on screen is what runs, and nothing that was typed is lost."""

import re
import threading

import pytest
from playwright.sync_api import expect

from playground.formats.importing import read_preset
from playground.serving import models as page_models
from tests.support.launched import launched
from tests.ui.conftest import table_model

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 2}
FAULTY = "prompt: ' the sky is'\nmax_tokens: 2\nbnas: [red]"


def ran(tab):
    tab.run()
    return tab.trace()["guided"]


def test_a_sampler_runs_with_the_value_that_it_shows(tab):
    tab.load(**PRESET, sampling={"temperature": 0.3})
    box = tab.field("Temperature")
    changes = [
        (lambda: box.fill("5"), 5),
        (lambda: box.fill(""), 1),
        (lambda: tab.field("Temperature slider").fill("0.5"), 0.5),
    ]
    for change, expected in changes:
        change()
        assert float(box.input_value() or box.get_attribute("placeholder")) == expected
        assert ran(tab)["preset"].get("sampling", {}).get("temperature", 1) == expected


def test_faulty_yaml_outlives_other_changes_and_a_reload(tab):
    tab.load(**PRESET)
    yaml = tab.yaml()
    expect(yaml).to_have_value(re.compile("seed: 3"))
    typed = yaml.input_value() + "bnas: [red]"
    yaml.fill(typed)
    tab.field("Seed").fill("9")
    tab.reload()
    expect(yaml).to_have_value(typed)
    yaml.fill(typed.replace("bnas", "bans"))
    expect(tab.field("Ban 1")).to_have_value("red")
    expect(tab.field("Seed")).to_have_value("9")


def test_faulty_yaml_stops_a_run_a_save_and_a_link(tab, store):
    tab.load(**PRESET)
    tab.yaml().fill(FAULTY)
    tab.button("Run").click()
    expect(tab.notices).to_contain_text("Did you mean 'bans'")
    expect(tab.tokens()).to_have_count(0)
    tab.button("Share").click()
    expect(tab.page.locator("dialog")).to_contain_text("Did you mean 'bans'")
    tab.button("Close").click()
    tab.press("My presets")
    tab.page.locator("dialog").get_by_label("Name").fill("Faulty")
    tab.button("Save the current settings").click()
    expect(tab.page.locator("dialog")).to_contain_text("Did you mean 'bans'")
    assert "Faulty" not in store.names()
    tab.button("Close").click()
    tab.button("Discard the YAML edits").click()
    assert ran(tab)["preset"]["seed"] == 3


@pytest.mark.parametrize("action", ["Run", "Share"])
def test_an_edit_counts_at_once(tab, action):
    tab.load(**PRESET)
    tab.yaml().evaluate(
        """(area, [text, action]) => {
            area.value = text;
            area.dispatchEvent(new Event("input"));
            [...document.querySelectorAll("button")].find((button) => button.textContent === action).click();
        }""",
        [FAULTY.replace("bnas", "bans"), action],
    )
    if action == "Run":
        tab.page.wait_for_selector("body:not([data-running])")
        assert tab.trace()["guided"]["preset"]["bans"] == ["red"]
    else:
        assert read_preset(tab.field("Share link").input_value()).preset.bans[0].text == "red"


def test_the_model_shown_is_the_model_used(new_tab, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(
        page_models, "load_model", lambda name: (name == "words" or loaded.wait(60)) and table_model(name=name)
    )
    with launched(page_models.Models(["words", "words-large"], {})) as address:
        try:
            tab = new_tab(address)
            tab.load(**PRESET)
            tab.use_model("words-large")
            tab.use_model("words-l")
            tab.button("Run").click()
            expect(tab.page.locator(".lp-status")).to_contain_text("Waiting for the model")
        finally:
            loaded.set()
        tab.page.wait_for_selector("body:not([data-running])")
        assert tab.trace()["guided"]["model"] == tab.field("Model").input_value() == "words-l"


def test_only_a_choice_changes_the_apis_default_model(new_tab, monkeypatch):
    monkeypatch.setattr(page_models, "load_model", lambda name: table_model(name=name))
    with launched(page_models.Models(["one", "two"], {})) as address:
        first = new_tab(address)

        def default():
            reply = first.context.request.post(f"{address}api/v1/generate", data={"max_tokens": 1, "prompt": " the"})
            return reply.json()["model"]

        def ready(tab):
            expect(tab.page.locator(".lp-model-status")).to_have_attribute("data-state", "ready")

        second = new_tab(address)
        first.use_model("two")
        ready(first)
        assert default() == "two"
        second.reload()
        ready(second)
        assert (second.field("Model").input_value(), default()) == ("one", "two")


def test_a_bias_by_token_id_warns_on_another_model(tab):
    tab.load(**PRESET)
    tab.run()
    tab.button("Bias ␣red up").click()
    assert tab.preset().model == "words"
    expect(tab.notices).not_to_contain_text("token ids")
    tab.use_model("slow")
    expect(tab.notices).to_contain_text("token ids")


def test_a_model_that_fails_to_load_leaves_the_last_one_working(tab):
    tab.load(**PRESET)
    expect(tab.page.locator(".lp-model-status")).to_contain_text("Ready")
    tab.use_model("missing.gguf")
    expect(tab.notices.get_by_role("alert")).to_contain_text("missing.gguf")
    expect(tab.field("Model")).to_have_value("words")
    assert ran(tab)["model"] == "/models/words"
