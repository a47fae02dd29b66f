"""Makes a history as a user would, and notes what the page showed, which a later release must show again."""

import sqlite3
from contextlib import closing

from playground.serving.history import History
from tests.support.browser import Tab
from tests.ui.test_experiments import conduct, ended
from tests.ui.test_history import entries, keeping
from tests.ui.test_shared_address import sharing

_READ_DATABASE = """async () => {
    const outcome = (request) => new Promise((done) => (request.onsuccess = () => done(request.result)));
    const database = await outcome(indexedDB.open("logit-playground-history"));
    const all = (name, what) => outcome(database.transaction(name).objectStore(name)[what]());
    const [keys, parts] = [await all("parts", "getAllKeys"), await all("parts", "getAll")];
    const entries = await all("entries", "getAll");
    const [owners, values] = [await all("wholes", "getAllKeys"), await all("wholes", "getAll")];
    const wholes = Object.fromEntries(owners.map((id, at) => [id, values[at]]));
    return { version: database.version, entries, wholes, parts: keys.map((key, at) => [key, parts[at]]) };
}"""


def work(tab):
    """A chat with a system message, an experiment, and a starred story with two takes and some typing."""
    tab.load(prompt_format="chat", system="Be 🦜 brief", seed=5, max_tokens=3, trace_top_k=2)
    for message in ("Hello <b>", "And then?"):
        tab.send(message)
    chat = tab.preset().to_dict()
    tab.saved()
    tab.load(prompt=" the sky is", seed=3, max_tokens=4, trace_top_k=2, bans=["red"])
    conduct(tab, "2 runs", seeds="2")
    ended(tab)
    tab.switch_to("Text")
    tab.run()
    first_take = tab.text()
    tab.run("Another take")
    tab.type_at(len(tab.editor.input_value()), " and so")
    story = {"text": tab.editor.input_value(), "preset": tab.preset().to_dict(), "trace": tab.trace()}
    tab.saved()
    entries(tab, "text").first.get_by_role("button", name="Name").click()
    tab.page.keyboard.type("Sky story\n")
    with_star = tab.button("Star Sky story")
    with_star.click()
    with_star.and_(tab.page.locator("[aria-pressed=true]")).wait_for()
    return {"chat": chat, "story": story, "first take": first_take}


def on_disk(browser, scratch):
    """The file as SQL, which a diff can show."""
    with keeping(History(scratch / "history.sqlite3")) as address:
        shown = work(Tab(browser, address))
    with closing(sqlite3.connect(scratch / "history.sqlite3")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        return shown | {"stored": [*database.iterdump(), f"PRAGMA user_version = {version};"]}


def in_browser(browser):
    with sharing() as address:
        tab = Tab(browser, address)
        return work(tab) | {"stored": tab.page.evaluate(_READ_DATABASE)}
