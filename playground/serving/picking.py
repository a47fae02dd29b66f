"""What each tab's model picker waits for. A tab waits for one model at a time, so its newer choice wins."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Hashable, Iterator
from concurrent.futures import wait
from pathlib import Path

from huggingface_hub import constants

from playground.errors import PlaygroundError
from playground.serving.memory import Wish
from playground.serving.models import Models


class Picking:
    """A tab that is closed or reloaded leaves its load running. Only a choice or `cancel` gives one up."""

    def __init__(self, models: Models) -> None:
        self._models, self._memory = models, models.memory
        self._wishes: dict[Hashable, Wish] = {}  # by tab
        self._lock = threading.Lock()

    def begin(self, tab: Hashable, wish: Wish) -> None:
        """Does not block. A choice also gives up every other load that nobody waits for."""
        try:
            self._models.check(wish.name)
        except PlaygroundError as error:
            wish.model.set_exception(error)
            return
        with self._lock:
            self._memory.start(wish.name, wish)
            if earlier := self._wishes.get(tab):
                self._memory.withdraw(earlier)
            self._wishes[tab] = wish
            if wish.instead_of:
                self._memory.dismiss(lambda name: name != wish.name and name not in wish.beside)

    def progress(self, wish: Wish) -> Iterator[str]:
        """Lines for a status bar, the last of which describes the model."""
        while wait([wish.model], timeout=0.4).not_done:
            if busy := self._memory.blocked_by(wish.name):
                yield f"Waiting for a run to end: this model does not fit beside {busy}"
            else:
                size = _downloaded(wish.name)
                yield f"Downloading: {size / 1e6:,.0f} MB so far" if size else "Loading…"
        model = wish.model.result()
        facts = [model.environment.get(key) for key in ("backend", "device", "dtype")]
        if (batch := self._models.batch_of(model)) > 1:
            facts.append(f"batches of {batch}")
        yield " · ".join(filter(None, ["Ready", *facts, f"context {model.context_size:,}", *model.warnings]))

    def confirm(self, tab: Hashable, wish: Wish) -> None:
        """Makes a choice that has loaded the default, unless the tab has moved on."""
        if self._wishes.get(tab) is wish:
            self._models.switch("" if wish.instead_of in wish.beside else wish.instead_of, wish.name)

    def end(self, tab: Hashable, wish: Wish) -> None:
        """The tab has its answer, or listens no more."""
        self._memory.withdraw(wish)
        with self._lock:
            if self._wishes.get(tab) is wish:
                del self._wishes[tab]

    def cancel(self, tab: Hashable, name: str) -> None:
        """The load goes on only while another tab or a run waits for it."""
        if wish := self._wishes.get(tab):
            self.end(tab, wish)
        self._memory.dismiss(name.__eq__)


def _downloaded(name: str) -> int:
    """The bytes fetched of a Hub model's unfinished files."""
    blobs = Path(constants.HF_HUB_CACHE, f"models--{name.partition(':')[0].replace('/', '--')}/blobs")
    with contextlib.suppress(OSError, ValueError):  # a file is renamed as it finishes
        return sum(path.stat().st_size for path in blobs.glob("*.incomplete"))
    return 0
