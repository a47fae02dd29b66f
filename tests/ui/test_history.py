"""The history in the data folder, through reloads, other browsers and killed servers."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

import playground
from playground.serving.history import History
from playground.serving.models import Models
from tests.support.launched import launched
from tests.ui.conftest import assert_bars_hold, table_model

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 5}


@contextmanager
def keeping(history):
    models = Models(["words"], {})
    models.add("words", table_model())
    with launched(models, None, history=history) as address:
        yield address


@pytest.fixture
def address(tmp_path):
    with keeping(History(tmp_path / "history.sqlite3")) as served:
        yield served


class Killable:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.process = folder, None

    def start(self, *flags):
        command = [sys.executable, "-m", "tests.ui.killable_server", str(self.port), *flags]
        environment = os.environ | {"LOGIT_PLAYGROUND_DATA": str(self.folder)}
        self.process = subprocess.Popen(command, env=environment, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE)
        return self.process.stdout.readline().decode().split()[-1] + "/"

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def server(tmp_path):
    killable = Killable(tmp_path)
    yield killable
    killable.kill()


def entries(tab, kind):
    if not tab.page.locator("dialog").count():
        tab.button("History").click()
    return tab.page.locator(f".lp-entry[data-kind={kind}]")


def restore(tab, entry):
    entry.get_by_role("button", name="Restore").click()
    expect(tab.page.locator("dialog")).to_have_count(0)


def test_the_text_its_takes_and_the_settings_are_there_in_another_browser(new_tab, address):
    tab = new_tab(address)
    tab.load(**PRESET, bans=["red"])
    tab.run()
    first = tab.text()
    tab.run("Retry")
    tab.type_at(len(tab.editor.input_value()), " and so")
    text, preset, trace = tab.editor.input_value(), tab.preset(), tab.trace()
    tab.saved()
    other = new_tab(address)
    expect(other.editor).to_have_value(text)
    assert (other.preset(), other.trace()) == (preset, trace)
    other.button("Previous take").click()
    assert other.text() == first
    other.inspect(1)


def test_a_reload_straight_after_typing_loses_nothing(new_tab, address):
    tab = new_tab(address)
    for text in ("one", "two"):
        tab.editor.fill(text)
        tab.reload()
        expect(tab.editor).to_have_value(text)
    expect(entries(tab, "text")).to_have_count(1)


def test_a_run_is_labelled_restored_named_starred_found_and_deleted(new_tab, address):
    tab = new_tab(address)
    tab.load(**PRESET)
    tab.run()
    first, preset = tab.text(), tab.preset()
    tab.field("Ban 1").fill("red")
    tab.field("Temperature").fill("0.5")
    tab.run()
    runs = entries(tab, "run")
    expect(runs).to_contain_text([tab.text().strip(), first.strip()])
    expect(runs.first.locator(".lp-changes")).to_have_text('added ban "red", temperature 0.5')

    runs.last.get_by_role("button", name="Name").click()
    tab.page.keyboard.type("Plain <b>")
    tab.page.keyboard.press("Enter")
    tab.button("Star Plain <b>").click()
    expect(tab.button("Star Plain <b>")).to_have_attribute("aria-pressed", "true")
    tab.reload()
    expect(entries(tab, "run")).to_have_count(2)
    tab.field("Starred").check()
    expect(runs).to_have_count(1)
    tab.field("Starred").uncheck()
    tab.field("Search History").fill("PLAIN")
    expect(runs).to_have_count(1)
    restore(tab, runs)
    assert (tab.text(), tab.preset()) == (first, preset)

    entries(tab, "run").first.get_by_role("button", name="Delete").click()
    tab.button("Delete for good").click()
    expect(runs).to_have_count(1)
    expect(entries(new_tab(address), "run")).to_contain_text(["Plain <b>"])


def test_two_tabs_never_overwrite_each_other(new_tab, address):
    first = new_tab(address)
    first.editor.fill("Both")
    first.saved()
    second = new_tab(address, beside=first)
    expect(second.editor).to_have_value("Both")
    for tab, text in [(second, "Both, then two"), (first, "Both, then one"), (second, "Both, then two again")]:
        tab.editor.fill(text)
        tab.saved()
    first.page.bring_to_front()  # a tab behind another draws no frames
    first.reload()
    expect(first.editor).to_have_value("Both, then one")
    expect(entries(first, "text")).to_contain_text(["Both, then two again", "Both, then one"])
    restore(first, entries(first, "text").first)
    expect(first.editor).to_have_value("Both, then two again")


def test_a_text_that_another_browser_goes_on_with_is_listed_once(new_tab, address):
    for text in ("Once", "Once upon"):
        tab = new_tab(address)
        tab.editor.fill(text)
        tab.saved()
    expect(entries(tab, "text")).to_have_count(1)
    tab.field("Earlier versions").check()
    expect(entries(tab, "text")).to_contain_text(["Once upon", "Once"])


def test_a_history_in_format_1_opens_whole(new_tab, tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "history-1.sqlite3", tmp_path / "history.sqlite3")
    with keeping(History(tmp_path / "history.sqlite3")) as address:
        tab = new_tab(address)
        preset = playground.Preset(**PRESET, bans=["red"])
        second, first = (playground.generate(table_model(), preset, seed=seed) for seed in (4, 3))
        expect(tab.editor).to_have_value(f" the sky is{second.text} and so")
        expect(tab.field("Ban 1")).to_have_value("red")
        tab.button("Previous take").click()
        tab.inspect(0)
        assert_bars_hold(tab, first.to_dict()["steps"][0], ["model", "bans[0]"])
        expect(entries(tab, "run")).to_contain_text(["Kept", first.text.strip()])
        restore(tab, entries(tab, "experiment"))
        expect(tab.page.locator(".lp-experiments h2")).to_contain_text("2 runs")


def test_a_killed_server_loses_at_most_a_runs_last_second(new_tab, server):
    address = server.start()
    tab = new_tab(address)
    tab.load(**PRESET, ignore_eos=True)
    tab.run()
    tab.field("Length").fill("50000")
    tab.button("Continue").click()
    tab.tokens().nth(12).wait_for()
    a_second_before = tab.editor.input_value()
    time.sleep(1)
    server.kill()
    expect(tab.notices).to_contain_text("What it had written is kept")
    assert tab.editor.input_value().startswith(a_second_before)
    tab.context.close()  # the browser goes too, with all that it had not saved

    later = new_tab(server.start())
    assert later.editor.input_value().startswith(a_second_before)
    later.inspect(12)
    text = later.editor.input_value()
    later.field("Length").fill("2")
    later.run("Continue")
    assert later.editor.input_value() == text + "".join(later.tokens().all_text_contents()[-2:])


def test_an_experiment_and_what_is_typed_outlive_a_dead_server(new_tab, server):
    tab = new_tab(server.start())
    tab.load(prompt=" the", max_tokens=1)
    tab.switch_to("Experiments")
    tab.field("Seeds").fill("10000")
    tab.button("Run experiment").click()
    title = tab.page.locator(".lp-experiments h2")
    expect(title).to_contain_text("so far")
    server.kill()
    expect(tab.page.locator(".lp-experiments")).to_contain_text("The server stopped answering")
    expect(title).to_contain_text("Stopped after")
    done = title.text_content()
    tab.field("Ban 1").fill("red")
    expect(tab.page.locator(".lp-saved-status")).to_have_text("Not saved yet")

    address = server.start()
    tab.saved()
    later = new_tab(address)
    expect(later.page.locator(".lp-experiments h2")).to_have_text(done)
    expect(later.field("Ban 1")).to_have_value("red")
    restore(later, entries(later, "experiment"))
    expect(later.field("Ban 1")).to_have_value("")


def test_the_flag_turns_the_history_off(new_tab, server):
    address = server.start("--no-history")
    tab = new_tab(address)
    expect(tab.page.locator(".lp-saved-status")).to_have_text("History is off")
    tab.load(**PRESET)
    tab.run()
    tab.inspect(1)
    text = tab.editor.input_value()
    tab.reload()
    expect(tab.editor).to_have_value(text)
    expect(new_tab(address, beside=tab).page.locator(".lp-recorded")).to_be_visible()
    assert (list(server.folder.iterdir()), tab.page.evaluate("indexedDB.databases()")) == ([], [])
    assert "sky" not in tab.page.evaluate("JSON.stringify(localStorage)")


def test_a_history_that_cannot_be_written_says_so_and_the_page_works(new_tab, tmp_path):
    (tmp_path / "history.sqlite3").write_text("not a database, but long enough to be read as one" * 9)
    with keeping(History(tmp_path / "history.sqlite3")) as address:
        tab = new_tab(address)
        tab.load(**PRESET)
        tab.run()
        status = tab.page.locator(".lp-saved-status")
        expect(status).to_have_text("Not saved yet")
        assert "move that file away" in status.get_attribute("data-tip")
        text = tab.editor.input_value()
        tab.reload()
        expect(tab.editor).to_have_value(text)
