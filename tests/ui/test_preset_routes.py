"""What the page asks about presets, without a browser."""

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import Preset
from playground.api.access_control import Access
from playground.preset.gallery import gallery_names
from playground.preset.store import PresetStore
from playground.serving.models import Models
from playground.ui.editor_routes import editor_routes
from playground.ui.examples import gallery_groups
from playground.ui.preset_routes import preset_routes


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    app, models = FastAPI(), Models(["words"], {})
    app.include_router(editor_routes(models))
    app.include_router(preset_routes(models, PresetStore(tmp_path_factory.mktemp("presets")), Access()))
    with TestClient(app) as running:
        yield running


def ask(client, route, **body):
    return client.post(f"/{route}", json=body).raise_for_status().json()


def imported(client, text):
    return client.post("/import", content=text).raise_for_status().json()


def in_a_folder(client, preset):
    ask(client, "presets/save", name="Mine", preset=preset, overwrite=True)
    return ask(client, "presets/open", name="Mine")


WAYS = {
    "folder": in_a_folder,
    "browser": lambda client, preset: ask(client, "presets/validate", preset=preset),
    "yaml": lambda client, preset: ask(client, "parse", text=ask(client, "yaml", preset=preset)),
    "link": lambda client, preset: imported(client, ask(client, "link", preset=preset, base="http://a/"))["preset"],
    "file": lambda client, preset: imported(
        client, ask(client, "export", preset=preset, format="yaml", model="words")["text"]
    )["preset"],
    "added": lambda client, preset: ask(client, "presets/stack", preset=preset, added={"watch": []}),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_value_that_was_set_to_its_default_is_applied_when_the_preset_is_added(client, way):
    added = WAYS[way](client, {"max_tokens": 64, "sampling": {"temperature": 1}})
    own = {"max_tokens": 5, "sampling": {"temperature": 0.2, "min_p": 0.1}}
    assert Preset.from_dict(ask(client, "presets/stack", preset=own, added=added)) == Preset(sampling={"min_p": 0.1})


TEXT = st.text(st.sampled_from(list(" \n\tab0:#'\"\\<*🦜é")), min_size=1, max_size=8)
BIAS = st.fixed_dictionaries({"text": TEXT, "bias": st.sampled_from(["-inf", 0.1, -3, 1e-7]), "exact": st.booleans()})
PRESETS = st.fixed_dictionaries(
    {
        "prompt": TEXT,
        "stop": st.lists(TEXT, max_size=2),
        "biases": st.lists(BIAS, min_size=1, max_size=2),
        "bans": st.lists(TEXT.filter(str.strip) | st.sampled_from(["No", "010", "null"]), min_size=1, max_size=3),
        "script": st.lists(st.fixed_dictionaries({"feed": TEXT, "max_tokens": st.sampled_from([0, 64])}), max_size=1),
        "sampling": st.fixed_dictionaries({"top_k": st.integers(0, 5000), "min_p": st.floats(0, 1)}),
    }
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(PRESETS, st.sampled_from(list(WAYS)))
def test_any_preset_comes_back_unchanged(client, keys, way):
    assert Preset.from_dict(WAYS[way](client, keys)) == Preset(**keys)


def test_every_example_is_on_exactly_one_card():
    cards = [card for group in gallery_groups() for card in group["cards"]]
    assert sorted(each["name"] for card in cards for each in (card, *card["variants"])) == sorted(gallery_names())
