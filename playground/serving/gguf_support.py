"""Installs GGUF support in the background, while the server goes on with other models."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait

from backends.installing import gguf
from backends.loading import needs_llama_cpp
from playground.serving.errors import as_user_error
from playground.serving.threads import on_own_thread

_log = logging.getLogger(__name__)


class GgufSupport:
    """One installation at a time. With `on_demand`, the first model that needs it starts it; otherwise only `start`."""

    def __init__(self, *, on_demand: bool = False) -> None:
        self.progress: gguf.Progress | None = None  # None unless it is being installed
        self.failure = ""
        self.warnings: list[str] = []
        self._on_demand = on_demand
        self._work: Future[None] | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        """Does nothing if it is installed, or on its way."""
        with self._lock:
            if (self._work is None or self._work.done()) and gguf.is_missing():
                self.progress, self.failure = gguf.Progress("starting"), ""
                self._work = on_own_thread(self._install)

    def is_lacking_for(self, name: str) -> bool:
        return needs_llama_cpp(name) and gguf.is_missing()

    def wait_for(self, name: str) -> Iterator[gguf.Progress]:
        """Yields now and then for as long as this model has to wait. After a failure it starts nothing."""
        if self._on_demand and self._work is None and self.is_lacking_for(name):
            self.start()
        if self._work and not self._work.done() and needs_llama_cpp(name):
            while progress := self.progress:
                yield progress
                wait([self._work], timeout=0.4)

    def _install(self) -> None:
        _log.warning("Installing GGUF support in the background. Other models work meanwhile.")
        try:
            self.warnings = gguf.install(lambda progress: setattr(self, "progress", progress))
            _log.warning("%s", " ".join(["GGUF support is installed.", *self.warnings]))
        except Exception as error:
            self.failure = str(as_user_error(error))
            _log.error("%s", self.failure)
        finally:
            self.progress = None
