"""What a release's page left in a browser, or saved to a file, opens whole."""

import json

import pytest
from playwright.sync_api import expect

from playground import Preset
from tests.release.conftest import RELEASE, recorded
from tests.ui.test_shared_address import opened, sharing

_WRITE_STORAGE = """async ({ version, saved, current }) => {
    const opening = indexedDB.open("logit-playground", version);
    opening.onupgradeneeded = () => opening.result.createObjectStore("presets").put(saved, "Mine");
    (await new Promise((done) => (opening.onsuccess = () => done(opening.result)))).close();
    sessionStorage.clear();
    localStorage.setItem("preset", current);
}"""


@pytest.fixture(scope="module")
def address():
    with sharing() as served:
        yield served


def test_the_current_settings_and_saved_presets_open(tab):
    storage = recorded("browser.json")
    tab.page.goto(tab.url + "robots.txt")  # the same origin, with none of the page's scripts
    tab.page.evaluate("new Promise((done) => (indexedDB.deleteDatabase('logit-playground').onsuccess = done))")
    tab.page.evaluate(_WRITE_STORAGE, storage)
    tab.page.goto(tab.url)
    tab.ready()
    assert tab.preset() == Preset.from_dict(json.loads(storage["current"]))
    tab.load()
    assert opened(tab, "Mine") == Preset.from_dict(storage["saved"]).replace(name="Mine")


def test_a_branched_run_opens_and_saves_unchanged(tab):
    saved = recorded("page-run.json")
    tab.field("Saved run").set_input_files(RELEASE / "page-run.json")
    expect(tab.tokens()).to_have_count(len(saved["guided"]["steps"]))
    again = tab.trace()
    for side in ("guided", "unguided"):
        for step in again[side]["steps"]:
            assert all(stage.pop("kind") for stage in step["stages"])  # the one key that is added
    assert again == saved
