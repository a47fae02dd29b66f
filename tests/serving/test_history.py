import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.errors import PlaygroundError
from playground.serving import run_log
from playground.serving.history import SPARED_TEXTS, History
from playground.serving.run_log import RunLog
from tests.api.served import eventually


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "history.sqlite3"


def ids(history):
    return [entry["id"] for entry in history.entries()]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
def test_a_body_is_its_parts_in_order_also_after_a_restart(tmp_path_factory, parts):
    path = tmp_path_factory.mktemp("history") / "history.sqlite3"
    history = History(path)
    history.write("a", "run", {}, [], parts[0])
    for part in parts[1:]:
        history.append("a", {"text": part}, part)
    assert History(path).read("a") == "".join(parts)


def test_writing_again_keeps_the_name_and_the_star(path):
    history = History(path)
    history.write("a", "text", {"text": "old"}, [], "old")
    history.mark("a", name="Mine'; --")
    history.mark("a", starred=True)
    history.write("a", "text", {"text": "new"}, [], "new")
    (entry,) = history.entries("text")
    assert (entry["name"], entry["starred"], entry["heading"]) == ("Mine'; --", True, {"text": "new"})
    assert (history.read("a"), history.entries("run")) == ("new", [])


def test_a_run_that_is_deleted_while_it_goes_on_stays_deleted(path):
    history = History(path)
    history.write("a", "run", {}, [], "one")
    history.delete("a")
    history.append("a", {}, "two")
    assert (ids(history), history.read("a")) == ([], "")


@pytest.mark.parametrize("limit", [{"max_entries": 1}, {"max_bytes": 1}])
def test_the_limit_spares_named_and_starred_work_the_latest_texts_and_their_runs(path, limit):
    roomy = History(path)
    for entry in ("named", "starred", "needed", "plain"):
        roomy.write(entry, "run", {}, [], "x")
    roomy.mark("named", name="Mine")
    roomy.mark("starred", starred=True)
    texts = [f"text {number}" for number in range(SPARED_TEXTS + 1)]
    for entry in texts:
        roomy.write(entry, "text", {}, ["plain" if entry == texts[0] else "needed"], "x")
    History(path, **limit).write("newest", "run", {}, [], "x")
    assert set(ids(roomy)) == {"named", "starred", "needed", "newest", *texts[1:]}


def test_only_as_many_of_the_oldest_go_as_must(path):
    history = History(path, max_entries=3)
    for entry in "abcde":
        history.write(entry, "run", {}, [], "x")
    assert ids(history) == ["e", "d", "c"]


def test_two_servers_can_share_the_file(path):
    def write(name):
        history = History(path)
        for number in range(20):
            history.write(f"{name}{number}", "run", {}, [], "x")

    writers = [threading.Thread(target=write, args=(name,)) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert len(ids(History(path))) == 40


def test_a_later_format_is_refused_and_left_alone(path):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(PlaygroundError, match="history format 99"):
        History(path).write("a", "run", {}, [], "x")
    assert path.read_bytes() == before


def test_a_run_is_stored_while_it_goes_on(path, monkeypatch):
    monkeypatch.setattr(run_log, "INTERVAL", 0.01)
    history = History(path)
    with RunLog(history, "a", "take\n", [], dict, pytest.fail) as log:
        log.add("one\n")
        eventually(lambda: history.read("a") == "take\none\n")
        log.add("two\n")
    assert history.read("a") == "take\none\ntwo\n"


def test_a_run_that_is_refused_is_not_stored_and_one_that_cannot_be_goes_on(path):
    with RunLog(History(path), "a", "take\n", [], dict, pytest.fail):
        pass
    assert ids(History(path)) == []
    failures = []
    with RunLog(History(Path(path, "under a file")), "a", "take\n", [], dict, failures.append) as log:
        log.add("one\n")
    assert ["History cannot use" in str(failure) for failure in failures] == [True]
