"""The page's history in the user's data folder, in one SQLite file.

An entry has a small heading for the list, lines that are only ever added to, and one whole value that can be replaced.
The page decides what they hold. docs/page.md describes the format.
"""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from playground.errors import PlaygroundError
from playground.preset.fail_fast import FailFastModel
from playground.preset.store import data_folder

HISTORY_VERSION = 2
MAX_BYTES = 512 * 1024 * 1024  # of the file; past it, the page drops traces
MAX_NAME = 200  # characters

Kind = Literal["text", "version", "outlines", "run", "experiment"]
EntryId = Annotated[str, Field(pattern=r"^[0-9a-z]{16,40}$")]

# What leads to each format from the one before it.
_UPGRADES = (
    (
        "CREATE TABLE entries (id TEXT PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL, "
        "name TEXT NOT NULL DEFAULT '', starred INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL DEFAULT 0, "
        "needs TEXT NOT NULL, heading TEXT NOT NULL)",
        "CREATE TABLE parts (number INTEGER PRIMARY KEY, entry TEXT NOT NULL REFERENCES entries ON DELETE CASCADE, "
        "lines BLOB NOT NULL)",
        "CREATE INDEX parts_by_entry ON parts (entry)",
    ),
    (
        "ALTER TABLE entries ADD COLUMN owner TEXT NOT NULL DEFAULT ''",
        "CREATE TABLE wholes (entry TEXT PRIMARY KEY REFERENCES entries ON DELETE CASCADE, whole BLOB NOT NULL)",
        "CREATE TABLE deleted (id TEXT PRIMARY KEY) WITHOUT ROWID",
    ),
)
# Reading changes nothing, so a file in format 1 opens on a disk that is full or read-only.
_READ_FORMAT_1 = """
PRAGMA temp_store = MEMORY;
CREATE TEMP VIEW entries AS SELECT *, '' AS owner FROM main.entries;
CREATE TEMP TABLE wholes (entry, whole);
"""


class Write(FailFastModel):
    """`lines` are added to the entry's. The rest replaces what is there, unless that is newer."""

    id: EntryId
    owner: EntryId  # the text that it is deleted with
    kind: Kind
    time: float  # seconds since 1970
    heading: dict[str, Any] = {}
    name: str | None = Field(default=None, max_length=MAX_NAME)
    starred: bool | None = None
    needs: list[EntryId] | None = None
    lines: list[str] = []
    whole: str | None = None


@dataclass(frozen=True)
class Stored:
    """An entry with what it holds. What is damaged is left out."""

    entry: dict[str, Any]
    lines: str
    whole: str
    is_damaged: bool


class History:
    """Safe across threads and processes. All that it has confirmed is in the one file, which the first write makes."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = data_folder() / "history.sqlite3" if path is None else path
        self._lock = threading.Lock()

    def entries(self, kind: Kind | None = None, owner: str | None = None, limit: int = -1) -> list[dict[str, Any]]:
        """Newest first, without what they hold. Those from format 1 have an empty owner."""
        where = "kind = coalesce(?, kind) AND owner = coalesce(?, owner)"
        with self._reading() as database:
            rows = database.execute(
                f"SELECT * FROM entries WHERE {where} ORDER BY time DESC LIMIT ?", (kind, owner, limit)
            )
            return list(map(_entry, rows))

    def read(self, entry: str) -> Stored | None:
        """None if there is no such entry."""
        with self._reading() as database:
            row = database.execute("SELECT * FROM entries WHERE id = ?", (entry,)).fetchone()
            parts = database.execute("SELECT lines FROM parts WHERE entry = ? ORDER BY number", (entry,)).fetchall()
            wholes = database.execute("SELECT whole FROM wholes WHERE entry = ?", (entry,)).fetchall()
        if row is None:
            return None
        lines, whole = ([_unpacked(packed) for (packed,) in rows] for rows in (parts, wholes))
        return Stored(_entry(row), "".join(filter(None, lines)), "".join(filter(None, whole)), None in lines + whole)

    def size(self) -> int:
        """In bytes."""
        with self._reading() as database:
            return int(
                database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
            )

    def write(self, write: Write) -> Literal["created", "added", "deleted"]:
        """What the user has deleted stays deleted, whichever tab still holds it."""
        lines = zlib.compress("".join(write.lines).encode(), 3) if write.lines else b""
        whole = write.whole and zlib.compress(write.whole.encode(), 1)
        with self._writing() as database:
            if database.execute("SELECT 1 FROM deleted WHERE id IN (?, ?)", (write.id, write.owner)).fetchone():
                database.execute("DELETE FROM entries WHERE id = ?", (write.id,))
                return "deleted"
            old = database.execute("SELECT time FROM entries WHERE id = ?", (write.id,)).fetchone()
            if old is None:
                add = "INSERT INTO entries (id, kind, time, needs, heading) VALUES (?, ?, 0, '[]', '{}')"
                database.execute(add, (write.id, write.kind))
            if old is None or old["time"] <= write.time:
                needs = None if write.needs is None else json.dumps(write.needs)
                change = "UPDATE entries SET owner = ?, time = ?, heading = ?, needs = coalesce(?, needs) WHERE id = ?"
                database.execute(change, (write.owner, write.time, json.dumps(write.heading), needs, write.id))
                if whole:
                    database.execute("REPLACE INTO wholes VALUES (?, ?)", (write.id, whole))
            change = "UPDATE entries SET name = coalesce(?, name), starred = coalesce(?, starred), size = size + ?"
            database.execute(f"{change} WHERE id = ?", (write.name, write.starred, len(lines), write.id))
            if lines:
                database.execute("INSERT INTO parts (entry, lines) VALUES (?, ?)", (write.id, lines))
        return "created" if old is None else "added"

    def delete(self, entry: str) -> None:
        """Removes an entry and all that it owns, for good."""
        self._free(entry, "DELETE FROM entries WHERE :id IN (id, owner)", "INSERT OR IGNORE INTO deleted VALUES (:id)")

    def drop_lines(self, entry: str) -> None:
        """Keeps the entry itself."""
        self._free(entry, "DELETE FROM parts WHERE entry = :id", "UPDATE entries SET size = 0 WHERE id = :id")

    def _free(self, entry: str, *statements: str) -> None:
        """On a full disk there is no room for a journal, and this is how the user makes some."""

        def run(journal: str) -> None:
            with self._writing(journal) as database:
                for statement in statements:
                    database.execute(statement, {"id": entry})

        try:
            run("DELETE")
        except PlaygroundError:
            run("MEMORY")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        # Format 1 kept a write-ahead log, which SQLite would try to create. Nobody can be writing in such a folder.
        is_frozen = not os.access(self.path.parent, os.W_OK) and not os.path.exists(f"{self.path}-wal")
        if os.path.exists(self.path):
            with self._connection(f"{self.path.absolute().as_uri()}?mode=rw&immutable={is_frozen:d}") as database:
                if version := self._version(database):
                    database.executescript(f"{_READ_FORMAT_1 if version == 1 else ''} BEGIN;")
                    yield database
                    return
        with self._connection("file::memory:") as database:
            self._upgrade(database)
            yield database

    @contextmanager
    def _writing(self, journal: str = "DELETE") -> Iterator[sqlite3.Connection]:
        with suppress(OSError):  # connecting then fails, and says so
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600, exist_ok=False)
        with self._connection(self.path.absolute().as_uri()) as database:
            first = "" if self._version(database) else "PRAGMA auto_vacuum = FULL;"
            database.executescript(
                f"{first} PRAGMA journal_mode = {journal}; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; "
                "BEGIN IMMEDIATE;"
            )
            self._upgrade(database)
            yield database

    @contextmanager
    def _connection(self, uri: str) -> Iterator[sqlite3.Connection]:
        """One for each use, so that a file that was moved away is not written to."""
        try:
            with self._lock, closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as database, database:
                database.row_factory = sqlite3.Row
                database.text_factory = lambda data: data.decode(errors="replace")
                yield database
        except sqlite3.Error as error:
            advice = (
                "Delete something from History, or free some disk space."
                if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL
                else "Set LOGIT_PLAYGROUND_DATA to a folder that you can write to, or move a damaged file away."
            )
            raise PlaygroundError(f"History cannot use {self.path}: {error}. {advice}") from error

    def _version(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > HISTORY_VERSION:
            raise PlaygroundError(
                f"{self.path} is in history format {version}, and {HISTORY_VERSION} is the latest here. "
                "Update Logit Playground. The file has not been changed."
            )
        return version

    def _upgrade(self, database: sqlite3.Connection) -> None:
        for version in range(self._version(database), HISTORY_VERSION):
            for statement in (*_UPGRADES[version], f"PRAGMA user_version = {version + 1}"):
                database.execute(statement)


def _entry(row: sqlite3.Row) -> dict[str, Any]:
    entry = dict(row) | {"starred": bool(row["starred"]), "heading": {}, "needs": []}
    for key in ("heading", "needs"):
        with suppress(ValueError):  # damaged
            entry[key] = json.loads(row[key])
    return entry


def _unpacked(packed: bytes) -> str | None:
    """None if it is damaged, which zlib's checksum shows."""
    try:
        return zlib.decompress(packed).decode()
    except zlib.error:
        return None
