"""The models that the page has loaded. Each tab names its own; tabs that name the same one share it."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from backends import Backend, load_model
from playground.errors import PlaygroundError

_KEPT = 2  # so that two tabs can take turns with two models


@dataclass(frozen=True)
class Loaded:
    backend: Backend
    turn: threading.Lock = field(default_factory=threading.Lock)  # one run at a time, so that each is reproducible


class Models:
    def __init__(self, names: Sequence[str], options: dict[str, Any], *, only_these: bool = False) -> None:
        self.names = list(names)
        self.only_these = only_these
        self._options = options
        self._loaded: OrderedDict[str, Loaded] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()
        self._loading = threading.Lock()

    def peek(self, name: str) -> Loaded | None:
        """The model, if it needs no loading."""
        with self._lock:
            if name in self._loaded:
                self._loaded.move_to_end(name)
            return self._loaded.get(name)

    def get(self, name: str) -> Loaded:
        """A failure leaves the loaded models as they were. One that is dropped is freed when its last run ends."""
        if self.only_these and name not in self.names:
            raise PlaygroundError(f"model: this server offers only {', '.join(self.names)}. Choose one of them.")
        if loaded := self.peek(name):
            return loaded
        with self._loading:
            return self.peek(name) or self.add(name, load_model(name, **self._options))

    def add(self, name: str, backend: Backend) -> Loaded:
        with self._lock:
            self._loaded[name] = loaded = Loaded(backend)
            while len(self._loaded) > _KEPT:
                self._loaded.popitem(last=False)
        return loaded

    def release(self, name: str) -> None:
        """Frees a model that a tab has left. Another tab that wants it loads it again."""
        with self._lock:
            if name in self._loaded and not self._loaded[name].turn.locked():
                del self._loaded[name]

    def load_with_progress(self, name: str) -> Iterator[str]:
        """Lines for a status bar, the last of which describes the model."""
        with ThreadPoolExecutor(1) as pool:
            loading = pool.submit(self.get, name)
            while wait([loading], timeout=0.4).not_done:
                size = _downloading(name)
                yield f"Downloading: {size / 1e6:,.0f} MB so far" if size else "Loading…"
        model = loading.result().backend
        facts = [model.environment.get(key) for key in ("backend", "device", "dtype")]
        yield " · ".join(filter(None, ["Ready", *facts, f"context {model.context_size:,}", *model.warnings]))


def _downloading(name: str) -> int:
    """The bytes fetched of a Hub model's unfinished files."""
    repository = name.partition(":")[0].replace("/", "--")
    with contextlib.suppress(OSError, ValueError):  # a file is renamed as it finishes
        return sum(
            path.stat().st_size for path in Path(HF_HUB_CACHE, f"models--{repository}/blobs").glob("*.incomplete")
        )
    return 0
