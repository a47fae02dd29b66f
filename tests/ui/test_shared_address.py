"""Visitors: plain http under a name that is not loopback, and a server with no preset folder."""

import re
import secrets
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import playground
from playground.serving.models import Models
from tests.support.browser import SHARED_HOST, Tab
from tests.support.launched import launched
from tests.ui.conftest import table_model

MINE = {"prompt": " <b> 🦜\n", "seed": 2**60 + 1, "bans": ["No"], "biases": [{"text": " cat", "bias": "-inf"}]}


@contextmanager
def sharing():
    models = Models(["first", "second"], {}, only_these=True)
    for name in models.offered():
        models.add(name, table_model(name=name))
    with launched(models, None, local=False, hosts=[SHARED_HOST]) as served:
        yield served.replace("127.0.0.1", SHARED_HOST)


@pytest.fixture(scope="module")
def address():
    with sharing() as served:
        yield served


@pytest.fixture
def visitor(tab):
    tab.page.evaluate("new Promise((done) => (indexedDB.deleteDatabase('logit-playground').onsuccess = done))")
    return tab


def dialog(tab):
    return tab.page.locator("dialog")


def names(tab):
    return tab.page.locator(".lp-own td:first-child")


def row_button(tab, name, button):
    row = tab.page.locator(".lp-own tr", has=tab.page.get_by_role("cell", name=name, exact=True))
    return row.get_by_role("button", name=button)


def save(tab, name, answer="Saved"):
    if not dialog(tab).count():
        tab.press("My presets")
    tab.field("Name").fill(name)
    tab.button("Save the current settings").click()
    expect(dialog(tab)).to_contain_text(f"Saved “{name}”" if answer == "Saved" else answer)


def opened(tab, name):
    tab.load()  # or the preset's text would only be offered
    if not dialog(tab).count():
        tab.press("My presets")
    row_button(tab, name, "Replace my settings").click()
    expect(dialog(tab)).to_have_count(0)
    return tab.preset()


def close(tab):
    tab.button("Close").click()
    expect(dialog(tab)).to_have_count(0)


def test_a_visitor_runs_and_shares_without_https(tab, words):
    assert tab.page.evaluate("isSecureContext") is False
    preset = {"prompt": " the sky is", "seed": 2, "max_tokens": 5, "bans": ["red"]}
    tab.load(**preset)
    with tab.page.expect_request("**/call/run") as sent:
        tab.run()
    assert re.fullmatch("[0-9a-f]{24}", sent.value.headers["x-visitor"])
    assert tab.text() == playground.generate(words, playground.Preset(**preset)).text
    tab.inspect(1)
    expect(tab.button("Open run")).to_be_visible()
    tab.button("More").click()
    expect(tab.page.get_by_role("menu")).not_to_contain_text("API runs")
    tab.page.keyboard.press("Escape")
    tab.button("Share").click()
    tab.button("Copy").click()
    expect(tab.button("Copied")).to_be_visible()


def test_the_picker_offers_only_the_operators_models(tab):
    expect(tab.field("Model").locator("option")).to_have_text(["first", "second"])
    tab.load(prompt=" the", max_tokens=1)
    tab.run()
    assert tab.trace()["guided"]["model"] == "first"


def test_a_browsers_presets_are_replaced_only_after_asking(visitor):
    visitor.load(prompt="old")
    save(visitor, "Mine")
    expect(dialog(visitor)).to_contain_text("Kept in this browser only")
    close(visitor)
    visitor.load(**MINE)
    save(visitor, " Mine ", "exists already")
    assert opened(visitor, "Mine").prompt == "old"
    visitor.load(**MINE)
    save(visitor, "Mine", "exists already")
    visitor.button("Save over it").click()
    expect(dialog(visitor)).to_contain_text("Saved")
    close(visitor)
    assert opened(visitor, "Mine") == playground.Preset(name="Mine", overflow="trim", **MINE)


def test_any_text_is_a_name_and_a_rename_replaces_nothing(visitor):
    visitor.load(prompt="kept")
    awkward = ["../x", "<b>&amp;", "__proto__", "constructor"]
    for name in awkward:
        save(visitor, name)
    save(visitor, "  ", "name: it is empty")
    expect(names(visitor)).to_have_count(4)
    assert sorted(names(visitor).all_text_contents()) == awkward
    for to, answer in [("constructor", "already saved"), ("toString", "toString")]:
        row_button(visitor, "__proto__", "Rename").click()
        visitor.field("New name").fill(to)
        visitor.button("Rename it").click()
        expect(dialog(visitor)).to_contain_text(answer)
    row_button(visitor, "../x", "Delete").click()
    visitor.button("Delete it").click()
    expect(names(visitor)).to_have_text(["<b>&amp;", "constructor", "toString"])
    close(visitor)
    assert opened(visitor, "toString").prompt == "kept"


def test_a_stored_preset_has_its_version_and_is_validated_when_opened(visitor):
    visitor.load(prompt="kept")
    save(visitor, "Mine")
    stored = visitor.page.evaluate(
        """() => new Promise((done) => {
            indexedDB.open("logit-playground").onsuccess = ({ target: { result: database } }) => {
                const presets = database.transaction("presets", "readwrite").objectStore("presets");
                const old = presets.get("Mine");
                presets.put({ version: 99, prompt: "later" }, "Mine");
                presets.transaction.oncomplete = () => (database.close(), done(old.result));
            };
        })"""
    )
    assert stored == {"version": 1, "name": "Mine", "prompt": "kept", "overflow": "trim"}
    row_button(visitor, "Mine", "Replace my settings").click()
    expect(dialog(visitor)).to_contain_text("this preset is format 99")
    expect(visitor.editor).to_have_value("kept")


def test_a_full_storage_says_so_and_loses_nothing(new_tab, address):
    tab = new_tab(address)
    quota = {"origin": address.rstrip("/"), "quotaSize": 200_000}
    tab.context.new_cdp_session(tab.page).send("Storage.overrideQuotaForOrigin", quota)
    tab.load(prompt="small")
    save(tab, "Mine")
    close(tab)
    tab.load(prompt="big", bans=[secrets.token_hex(400) for _ in range(600)])
    save(tab, "Mine", "exists already")
    tab.button("Save over it").click()
    expect(dialog(tab)).to_contain_text("storage is full, so nothing was changed")
    expect(tab.editor).to_have_value("big")
    assert opened(tab, "Mine").prompt == "small"


def test_a_browsers_tabs_share_presets_and_history_and_another_browser_sees_neither(visitor, new_tab, address):
    visitor.load(prompt=" the sky is", seed=2, max_tokens=5)
    visitor.run()
    text = visitor.editor.input_value()
    save(visitor, "A")
    expect(visitor.page.locator(".lp-saved-status")).to_have_text("Saved in this browser")

    stranger = new_tab(address)
    expect(stranger.page.locator(".lp-recorded")).to_be_visible()
    stranger.press("My presets")
    expect(dialog(stranger)).to_contain_text("Nothing is saved")
    assert stranger.page.evaluate("fetch('page/history').then((reply) => reply.status)") == 404

    visitor.context.add_init_script("sessionStorage.model = 'one that has been withdrawn'")
    later = Tab(None, address, beside=visitor)
    expect(later.editor).to_have_value(text)
    expect(later.field("Model")).to_have_value("first")
    later.inspect(3)
    later.load(**MINE)
    save(later, "B")
    save(later, "A", "exists already")
    later.page.close()
    assert later.errors == []
    close(visitor)
    assert opened(visitor, "B") == playground.Preset(name="B", overflow="trim", **MINE)
    assert opened(visitor, "A").prompt == " the sky is"
