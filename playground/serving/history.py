"""The page's history in the user's data folder: texts, runs and experiments, in one SQLite file.

An entry has a small heading for the list, and a body of JSON Lines that is stored in compressed parts. A run adds a
part as it goes, so a crash costs only the last one. docs/history.md describes the format.
"""

from __future__ import annotations

import json
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import FailFast

from playground.errors import PlaygroundError
from playground.preset.store import data_folder

HISTORY_VERSION = 1
MAX_BYTES = 512 * 1024 * 1024  # compressed
MAX_ENTRIES = 5000
MAX_NAME = 200  # characters
SPARED_TEXTS = 10  # the latest ones, which may be open in a tab

Kind = Literal["text", "run", "experiment"]

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL, name TEXT NOT NULL DEFAULT '',
    starred INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL DEFAULT 0, needs TEXT NOT NULL, heading TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS parts (
    number INTEGER PRIMARY KEY, entry TEXT NOT NULL REFERENCES entries ON DELETE CASCADE, lines BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS parts_by_entry ON parts (entry);
PRAGMA user_version = {HISTORY_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class Footprint:
    """All that the limits need to know of an entry. It holds none of the user's words."""

    id: str
    kind: Kind
    size: int
    needs: Annotated[list[str], FailFast()]
    pinned: bool  # it has a name or a star, or has just been written


def to_evict(entries: Sequence[Footprint], max_bytes: int, max_entries: int) -> Iterator[str]:
    """The oldest, which come first, but not pinned ones, the latest texts, or the runs that those need."""
    texts = [entry for entry in entries if entry.kind == "text"][-SPARED_TEXTS:]
    kept = [*texts, *(entry for entry in entries if entry.pinned)]
    spared = {each for entry in kept for each in (entry.id, *entry.needs)}
    count, size = len(entries), sum(entry.size for entry in entries)
    for entry in entries:
        if entry.id not in spared and (count > max_entries or size > max_bytes):
            yield entry.id
            count, size = count - 1, size - entry.size


class History:
    """Safe across threads and processes. The file is made when it is first used."""

    def __init__(self, path: Path | None = None, *, max_bytes: int = MAX_BYTES, max_entries: int = MAX_ENTRIES) -> None:
        self.path = data_folder() / "history.sqlite3" if path is None else path
        self._max_bytes, self._max_entries = max_bytes, max_entries
        self._database: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def entries(self, kind: Kind | None = None, limit: int = -1) -> list[dict[str, Any]]:
        """Newest first, without their bodies."""
        query = "SELECT id, kind, time, name, starred, size, heading FROM entries WHERE kind = coalesce(?, kind)"
        with self._transaction() as database:
            rows = database.execute(f"{query} ORDER BY time DESC LIMIT ?", (kind, limit)).fetchall()
        return [dict(row) | {"starred": bool(row["starred"]), "heading": json.loads(row["heading"])} for row in rows]

    def read(self, entry: str) -> str:
        """The body. It is empty if there is no such entry."""
        with self._transaction() as database:
            parts = database.execute("SELECT lines FROM parts WHERE entry = ? ORDER BY number", (entry,)).fetchall()
        return b"".join(zlib.decompress(part["lines"]) for part in parts).decode()

    def write(self, entry: str, kind: Kind, heading: dict[str, Any], needs: Sequence[str], body: str) -> None:
        """Adds an entry, or replaces all but its name and star. `needs` are the runs that hold its tokens' traces."""
        lines = zlib.compress(body.encode(), 1)
        with self._transaction() as database:
            database.execute(
                "INSERT INTO entries (id, kind, time, needs, heading) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO "
                "UPDATE SET time = excluded.time, needs = excluded.needs, heading = excluded.heading, size = 0",
                (entry, kind, time.time(), json.dumps(needs), json.dumps(heading)),
            )
            database.execute("DELETE FROM parts WHERE entry = ?", (entry,))
            _add_part(database, entry, heading, lines)
            self._trim(database, entry)

    def append(self, entry: str, heading: dict[str, Any], body: str) -> None:
        """Adds to the body, and replaces the heading. An entry that has been deleted stays deleted."""
        lines = zlib.compress(body.encode(), 1)
        with self._transaction() as database:
            _add_part(database, entry, heading, lines)

    def mark(self, entry: str, *, name: str | None = None, starred: bool | None = None) -> None:
        """Names or stars an entry. Either keeps it from being dropped to make room."""
        if len(name or "") > MAX_NAME:
            raise PlaygroundError(f"The name is over the limit of {MAX_NAME} characters. Shorten it.")
        with self._transaction() as database:
            change = "UPDATE entries SET name = coalesce(?, name), starred = coalesce(?, starred) WHERE id = ?"
            database.execute(change, (name, starred, entry))

    def delete(self, entry: str) -> None:
        """Removes an entry for good."""
        with self._transaction() as database:
            database.execute("DELETE FROM entries WHERE id = ?", (entry,))

    def _trim(self, database: sqlite3.Connection, newest: str) -> None:
        count, size = database.execute("SELECT count(*), total(size) FROM entries").fetchone()
        if count <= self._max_entries and size <= self._max_bytes:
            return
        query = "SELECT id, kind, size, needs, name != '' OR starred OR id = ? FROM entries ORDER BY time"
        entries = [
            Footprint(entry, kind, length, json.loads(needs), bool(pinned))
            for entry, kind, length, needs, pinned in database.execute(query, (newest,))
        ]
        for entry in to_evict(entries, self._max_bytes, self._max_entries):
            database.execute("DELETE FROM entries WHERE id = ?", (entry,))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._database = self._database or self._open()
                with self._database:
                    yield self._database
        except (sqlite3.Error, OSError) as error:
            raise PlaygroundError(
                f"History cannot use {self.path}: {error}. Free some disk space, move that file away, "
                "or set LOGIT_PLAYGROUND_DATA to a folder that you can write to."
            ) from error

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(0o600)
        with closing(sqlite3.connect(self.path)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > HISTORY_VERSION:
                raise PlaygroundError(
                    f"{self.path} is in history format {version}, and {HISTORY_VERSION} is the latest here. "
                    "Update Logit Playground. The file has not been changed."
                )
            if not version:
                database.executescript(_SCHEMA)
        database = sqlite3.connect(self.path, check_same_thread=False)
        database.row_factory = sqlite3.Row
        database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;")
        return database


def _add_part(database: sqlite3.Connection, entry: str, heading: dict[str, Any], lines: bytes) -> None:
    change = "UPDATE entries SET heading = ?, size = size + ? WHERE id = ?"
    if database.execute(change, (json.dumps(heading), len(lines), entry)).rowcount:
        database.execute("INSERT INTO parts (entry, lines) VALUES (?, ?)", (entry, lines))
