"""What only a browser shows of the history: reloads, tabs, its dialog, and a server that goes away."""

import socket
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from playground.serving.history import History
from playground.serving.models import Models
from tests.support.launched import launched
from tests.ui.conftest import slow, table_model

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 5}


@contextmanager
def keeping(history, port=0, model=None):
    models = Models(["words"], {})
    models.add("words", model or table_model())
    with launched(models, None, history=history, port=port) as address:
        yield address


def entries(tab, kind):
    """The dialog's rows. A text's runs show once it is unfolded, or if they are marked or searched for."""
    if not tab.page.locator("dialog").count():
        tab.button("History").click()
    return tab.page.locator(f".lp-entry[data-kind={kind}]")


def press(entry, name):
    entry.get_by_role("button", name=name).click()


def restore(tab, entry):
    press(entry, "Restore")
    expect(tab.page.locator("dialog")).to_have_count(0)


@pytest.mark.parametrize("place", ["disk", "browser"])
def test_a_named_version_outlasts_rewriting_and_a_deleted_text_leaves_every_tab(new_tab, tmp_path, place):
    path = tmp_path / "history.sqlite3"
    with keeping(History(path) if place == "disk" else place) as address:
        tab = new_tab(address)
        tab.load(**PRESET, bans=["red"])
        tab.run()
        named, preset, trace = tab.editor.input_value(), tab.preset(), tab.trace()
        press(entries(tab, "text"), "Name")
        tab.page.keyboard.type("Plain <b>")
        tab.page.keyboard.press("Enter")
        tab.button("Star Plain <b>").click()
        expect(tab.button("Star Plain <b>")).to_have_attribute("aria-pressed", "true")
        tab.button("Close").click()
        tab.field("Ban 1").fill("blue")
        tab.editor.fill("Something secret")
        tab.reload()  # before it has been saved
        expect(tab.editor).to_have_value("Something secret")

        other = new_tab(address, beside=tab)
        other.page.set_viewport_size({"width": 390, "height": 800})
        expect(other.editor).to_have_value("Something secret")
        expect(entries(other, "text")).to_contain_text(["Something secret"])
        assert other.field("Search History").bounding_box()["width"] > 200
        assert other.page.locator(".lp-history").evaluate("(list) => list.scrollWidth <= list.clientWidth")
        other.page.set_viewport_size({"width": 1440, "height": 900})
        other.field("Search History").fill("PLAIN")
        restore(other, entries(other, "version"))
        assert (other.editor.input_value(), other.preset(), other.trace()) == (named, preset, trace)

        press(entries(other, "text"), "Versions")
        expect(entries(other, "version")).to_contain_text(["Something secret", "Plain <b>"])
        expect(entries(other, "run").locator(".lp-changes")).to_contain_text('added ban "red"')
        press(entries(other, "text"), "Delete")
        other.button("Delete for good").click()
        expect(other.page.locator(".lp-history")).not_to_contain_text("sky")
        tab.page.bring_to_front()  # a tab behind another draws no frames
        expect(tab.editor).to_have_value("")
        tab.reload()
        expect(tab.editor).not_to_have_value("Something secret")
        assert "secret" not in tab.page.evaluate("JSON.stringify([localStorage, sessionStorage])")
        assert place != "disk" or b"secret" not in path.read_bytes()


def test_what_was_written_while_the_server_went_is_there_in_another_browser(new_tab, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    history, model = History(tmp_path / "history.sqlite3"), table_model(slow)
    with keeping(history, port, model) as address:
        tab = new_tab(address)
        tab.load(**PRESET | {"max_tokens": 50_000}, ignore_eos=True)
        tab.button("Run").click()
        tab.tokens().nth(12).wait_for()
    tab.page.wait_for_selector("body:not([data-running])")
    tab.field("Ban 1").fill("red")
    expect(tab.page.locator(".lp-saved-status")).to_have_text("Not saved yet")
    text = tab.editor.input_value()

    with keeping(history, port, model):
        tab.saved()
        later = new_tab(address)
        expect(later.editor).to_have_value(text)
        expect(later.field("Ban 1")).to_have_value("red")
        later.inspect(12)
        later.field("Length").fill("2")
        later.run("Continue")
        assert later.editor.input_value() == text + "".join(later.tokens().all_text_contents()[-2:])


def test_with_the_history_off_a_text_outlives_only_a_reload(new_tab):
    with keeping("off") as address:
        tab = new_tab(address)
        expect(tab.page.locator(".lp-saved-status")).to_have_text("History is off")
        tab.editor.fill("the sky is mine")
        tab.reload()
        expect(tab.editor).to_have_value("the sky is mine")
        assert tab.page.evaluate("indexedDB.databases()") == []
        assert "sky" not in tab.page.evaluate("JSON.stringify(localStorage)")
