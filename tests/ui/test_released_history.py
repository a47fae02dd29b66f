"""A release's history opens whole, on disk and in a browser."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from playground.runs.saved import read_result
from playground.serving.history import History
from tests.release.conftest import assert_holds, recorded
from tests.ui.test_history import entries, keeping, press, restore
from tests.ui.test_shared_address import sharing

_WRITE_DATABASE = """async ({ version, entries, parts }) => {
    const opening = indexedDB.open("logit-playground-history", version);
    opening.onupgradeneeded = () => {
        const listed = opening.result.createObjectStore("entries", { keyPath: "id" });
        listed.createIndex("byKind", ["kind", "time"]);
        entries.forEach((entry) => listed.put(entry));
        const bodies = opening.result.createObjectStore("parts");
        parts.forEach(([key, lines]) => bodies.put(lines, key));
    };
    (await new Promise((done) => (opening.onsuccess = () => done(opening.result)))).close();
}"""


def kinds_in(run):
    return [stage["kind"] for step in run.get("guided", run)["steps"] for stage in step["stages"]]


def assert_shows(tab, then):
    story = then["story"]
    expect(tab.editor).to_have_value(story["text"])
    assert tab.preset().to_dict() == story["preset"]
    assert_holds(trace := tab.trace(), story["trace"])
    assert kinds_in(trace) == kinds_in(read_result(story["trace"]).to_dict())
    tab.button("Previous take").click()
    assert tab.text() == then["first take"]
    tab.inspect(1)
    expect(entries(tab, "text")).to_have_count(2)
    for text in entries(tab, "text").all():
        press(text, "Versions")
    expect(entries(tab, "run")).to_have_count(4)
    tab.field("Search History").fill("Sky story")
    expect(tab.button("Star Sky story")).to_have_attribute("aria-pressed", "true")
    tab.field("Search History").fill("And then?")
    restore(tab, entries(tab, "text").first)
    assert tab.preset().to_dict() == then["chat"]
    restore(tab, entries(tab, "experiment"))
    expect(tab.page.locator(".lp-experiments h2")).to_contain_text("2 runs")


def test_a_history_on_disk_opens_whole(new_tab, tmp_path):
    then = recorded("history-on-disk.json", "v2")
    with closing(sqlite3.connect(tmp_path / "history.sqlite3")) as database:
        database.executescript("\n".join(then["stored"]))
    with keeping(History(tmp_path / "history.sqlite3")) as address:
        assert_shows(new_tab(address), then)


def test_a_history_in_a_browser_opens_whole(new_tab):
    then = recorded("history-in-browser.json", "v2")
    with sharing() as address:
        tab = new_tab(address)
        tab.page.goto(address + "robots.txt")  # the same origin, with none of the page's scripts
        tab.page.evaluate(
            "new Promise((done) => (indexedDB.deleteDatabase('logit-playground-history').onsuccess = done))"
        )
        tab.page.evaluate(f"(stored) => (sessionStorage.clear(), ({_WRITE_DATABASE})(stored))", then["stored"])
        tab.page.goto(address)
        tab.ready()
        assert_shows(tab, then)
