"""Writes a run into the history while it goes on, so that it outlives a closed tab or a killed server."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

from playground.errors import PlaygroundError
from playground.serving.history import History

INTERVAL = 0.5  # seconds between writes


class RunLog:
    """A context in which `add` never waits for the disk. Nothing is stored for a run that adds no line."""

    def __init__(
        self,
        history: History,
        entry: str,
        first_line: str,
        needs: Sequence[str],
        heading: Callable[[], dict[str, Any]],
        on_failure: Callable[[PlaygroundError], object],
    ) -> None:
        """`heading` gives the entry's heading as it stands. `on_failure` is told once if writing fails."""
        self._history, self._entry, self._needs, self._heading = history, entry, needs, heading
        self._first_line: str | None = first_line
        self._on_failure = on_failure
        self._lines: list[str] = []
        self._over = threading.Event()
        self._writer = threading.Thread(target=self._keep_writing, daemon=True)

    def __enter__(self) -> Self:
        self._writer.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._over.set()
        self._writer.join()

    def add(self, line: str) -> None:
        """Adds a line, with its line break."""
        self._lines.append(line)

    def _keep_writing(self) -> None:
        try:
            while not self._over.wait(INTERVAL):
                self._write()
            self._write()
        except PlaygroundError as error:
            self._on_failure(error)

    def _write(self) -> None:
        if not (lines := self._lines[:]):
            return
        del self._lines[: len(lines)]
        if self._first_line is None:
            self._history.append(self._entry, self._heading(), "".join(lines))
        else:
            self._history.write(self._entry, "run", self._heading(), self._needs, "".join([self._first_line, *lines]))
            self._first_line = None
