"""Carries a job's output from its thread to a reader on the event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque

from playground.errors import PlaygroundError
from playground.serving.errors import ServingError

MAX_UNREAD = 64 * 1024 * 1024  # bytes


class OutputBuffer:
    """One writer, which never waits, and one reader. Make it on the reader's event loop."""

    def __init__(self) -> None:
        self.closed = False
        self._loop = asyncio.get_running_loop()
        self._unread: deque[bytes] = deque()
        self._written = self._consumed = self._lent = 0  # bytes; one thread changes each, so none needs a lock
        self._error: PlaygroundError | None = None
        self._changed, self._ended = asyncio.Event(), asyncio.Event()

    def write(self, data: bytes) -> None:
        """Raises `reader_too_slow` once the reader is more than `MAX_UNREAD` bytes behind."""
        if self.closed:
            return
        if self._written - self._consumed > MAX_UNREAD:
            raise ServingError("reader_too_slow", f"stream: {MAX_UNREAD >> 20} MB are unread. Read it as it comes.")
        self._written += len(data)
        self._unread.append(data)
        if not self._changed.is_set():
            self._wake(self._changed)

    def close(self, error: PlaygroundError | None = None) -> None:
        """Ends the output. The reader gets `error` after everything that was written, and nothing later."""
        if not self.closed:
            self._error, self.closed = error, True
        self._wake(self._changed)
        self._wake(self._ended)

    async def read(self) -> bytes:
        """Waits for output, and returns all that there is. At the end it returns b"", or raises the writer's error.

        What it returns counts as unread until the next call, since the reader may still be passing it on.
        """
        self._consumed += self._lent
        while True:
            self._changed.clear()
            closed = self.closed  # read first, so that a last write before the close is not missed
            data = b"".join(self._unread.popleft() for _ in range(len(self._unread)))
            self._lent = len(data)
            if closed and not data and self._error:
                raise self._error
            if closed or data:
                return data
            await self._changed.wait()

    async def pause(self, seconds: float) -> None:
        """Waits that long, or until it is closed."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)

    def _wake(self, event: asyncio.Event) -> None:
        with contextlib.suppress(RuntimeError):  # the server has shut down
            self._loop.call_soon_threadsafe(event.set)
