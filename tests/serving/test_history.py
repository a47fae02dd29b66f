import json
import os
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.errors import PlaygroundError
from playground.serving.history import History, Write

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "history-1.sqlite3"
NOBODY = 65534
TEXT, RUN, OTHER = (letter * 24 for letter in "abc")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder?" / "history.sqlite3"


@pytest.fixture
def history(path):
    return History(path)


def write(history, entry=TEXT, owner=TEXT, time=1, **keys):
    return history.write(Write(id=entry, owner=owner, kind="text" if entry == owner else "run", time=time, **keys))


def everything(history):
    return {entry["id"]: history.read(entry["id"]) for entry in history.entries()}


def connecting_with(monkeypatch, prepare):
    def connect(*arguments, real=sqlite3.connect, **options):
        prepare(database := real(*arguments, **options))
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=4))
def test_lines_are_only_ever_added_to(tmp_path_factory, lines):
    path = tmp_path_factory.mktemp("history") / "history.sqlite3"
    outcomes = [write(History(path), lines=[line]) for line in lines]
    assert History(path).read(TEXT).lines == "".join(lines)
    assert outcomes == ["created"] + ["added"] * (len(lines) - 1)


def test_a_write_that_comes_late_adds_its_lines_and_replaces_nothing(history):
    write(history, time=2, heading={"text": "new"}, whole="new", lines=["2"], name="Mine'; --", starred=True)
    write(history, time=1, heading={"text": "old"}, whole="old", lines=["1"])
    stored = history.read(TEXT)
    assert (stored.lines, stored.whole, stored.entry["heading"]) == ("21", "new", {"text": "new"})
    assert (stored.entry["name"], stored.entry["starred"]) == ("Mine'; --", True)


def test_a_deleted_text_leaves_the_folder_with_all_it_owns_and_cannot_come_back(history, path):
    for entry, owner in [(TEXT, TEXT), (RUN, TEXT), (OTHER, OTHER)]:
        write(history, entry, owner, heading={"text": f"words of {owner}"}, lines=["x"], whole="x")
    history.delete(TEXT)
    assert [write(history, entry, heading={"text": f"words of {TEXT}"}) for entry in (TEXT, RUN)] == ["deleted"] * 2
    left = b"".join(file.read_bytes() for file in path.parent.iterdir()).decode("latin-1")
    assert (f"words of {TEXT}" in left, f"words of {OTHER}" in left) == (False, True)
    assert list(everything(history)) == [OTHER]


def test_dropping_a_trace_gives_its_room_back_and_keeps_its_entry(history):
    write(history, RUN, lines=[os.urandom(100_000).hex()], name="Mine")
    before = history.size()
    history.drop_lines(RUN)
    assert history.size() == history.path.stat().st_size < before - 90_000
    stored = history.read(RUN)
    assert (stored.lines, stored.entry["size"], stored.entry["name"]) == ("", 0, "Mine")


def test_deleting_needs_no_room_for_a_journal(history, path):
    write(history, lines=["x"])
    Path(f"{path}-journal").symlink_to(path.parent / "no folder" / "journal")
    with pytest.raises(PlaygroundError, match="History cannot use"):
        write(history, OTHER, OTHER)
    history.delete(TEXT)
    assert history.entries() == []


def test_a_full_disk_says_what_to_do_and_spoils_nothing(history, monkeypatch):
    write(history, lines=["kept"])
    connecting_with(monkeypatch, lambda database: database.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(PlaygroundError, match="Delete something from History"):
        write(history, lines=[os.urandom(100_000).hex()])
    assert history.read(TEXT).lines == "kept"


def test_the_file_alone_holds_every_confirmed_save_and_a_new_one_follows_it(history, path):
    write(history, lines=["one"])
    moved = path.rename(path.with_name("moved"))
    assert write(history, lines=["two"]) == "created"
    assert [each.read(TEXT).lines for each in (History(moved), history)] == ["one", "two"]


def test_a_damaged_byte_costs_only_its_own_part(history, path):
    for line in ("one\n", "two\n", "three\n"):
        write(history, lines=[line], whole="all", heading={"text": "heading"})
    with closing(sqlite3.connect(path)) as database:
        (part,) = database.execute("SELECT lines FROM parts WHERE number = 2").fetchone()
    data = path.read_bytes().replace(part, part[:4] + bytes([part[4] ^ 1]) + part[5:])
    path.write_bytes(data.replace(b'{"text": "heading"}', b'\xff"text": "heading"}'))
    stored = history.read(TEXT)
    assert (stored.lines, stored.whole, stored.is_damaged, stored.entry["heading"]) == ("one\nthree\n", "all", True, {})


@contextmanager
def read_only(folder):
    """The superuser may write anywhere, and so becomes somebody else for a while."""
    folder.chmod(0o555)
    user = os.getuid()
    os.setresuid(user or NOBODY, user or NOBODY, user)
    try:
        yield
    finally:
        os.setresuid(user, user, user)
        folder.chmod(0o700)


@pytest.mark.skipif(not hasattr(os, "setresuid"), reason="needs Linux's users")
@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_read_only_folder_can_be_read(is_upgraded):
    with tempfile.TemporaryDirectory() as folder:
        history = History(Path(shutil.copy(FORMAT_1, folder)))
        history.path.chmod(0o644)
        if is_upgraded:
            write(history)
        expected = everything(history)
        with read_only(Path(folder)):
            assert (len(expected), everything(history)) == (4 + is_upgraded, expected)
            with pytest.raises(PlaygroundError, match="a folder that you can write to"):
                write(history, lines=["x"])


def test_an_upgrade_that_is_cut_off_at_any_statement_loses_nothing(tmp_path, monkeypatch):
    history = History(Path(shutil.copy(FORMAT_1, tmp_path)))
    expected = everything(history)
    for cut in (sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_SELECT):
        with monkeypatch.context() as patch, pytest.raises(PlaygroundError):
            connecting_with(patch, lambda database, cut=cut: database.set_authorizer(lambda action, *_: action == cut))
            write(history)
        assert everything(history) == expected
    write(history)
    assert everything(history) == expected | {TEXT: history.read(TEXT)}
    assert all(json.loads(stored.lines.partition("\n")[0]) for stored in expected.values())


def test_reading_makes_no_file(history, path):
    assert (history.entries(), history.read(TEXT), path.parent.exists()) == ([], None, False)


def test_two_servers_can_share_the_file(path):
    def write_many(name):
        history = History(path)
        for number in range(10):
            write(history, f"{name}{number:020}")

    writers = [threading.Thread(target=write_many, args=(name,)) for name in "ab"]
    for step in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            step(writer)
    assert len(History(path).entries()) == 20


def test_a_later_format_is_refused_and_left_alone(history, path):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    for use in (History.entries, write, lambda history: history.delete(TEXT)):
        with pytest.raises(PlaygroundError, match="history format 99"):
            use(history)
    assert path.read_bytes() == before
