"""What one server offers, to its owner or to visitors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from backends import Backend
from backends.installing import gguf
from backends.loading import needs_llama_cpp
from backends.on_disk import find_models
from playground.api.access_control import Access
from playground.errors import PlaygroundError
from playground.preset.store import PresetStore
from playground.serving.batching import MAX_BATCH
from playground.serving.gguf_support import GgufSupport
from playground.serving.history import History
from playground.serving.models import OFFERED_MODELS, Models
from playground.serving.queue import DEFAULT_SIZE
from playground.serving.recent_models import RecentModels, holds_secret
from playground.serving.recent_runs import RecentRuns
from playground.steering.python_rules import Rule


@dataclass(frozen=True)
class Site:
    """The parts of a running server. With `folders`, the picker lists the models on disk, in those too."""

    models: Models
    store: PresetStore | None = None
    access: Access = field(default_factory=Access)
    history: History | Literal["browser", "off"] = "browser"  # where the page keeps its work
    folders: Sequence[Path] | None = None
    rules: Mapping[str, Rule] = field(default_factory=dict)

    @cached_property
    def recent(self) -> RecentRuns:
        """The API's latest runs, which only a local server keeps."""
        return RecentRuns(keep=self.access.local)


@dataclass(frozen=True)
class Offer:
    """The operator's choices, which are the command's flags. Nothing is opened before it is known who may come."""

    models: Sequence[str | Backend] = ()  # with none, the usual ones, after the one that was last chosen in the page
    options: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    rules: Mapping[str, Rule] = field(default_factory=dict)
    queue: int = DEFAULT_SIZE
    batch: int = 1
    share_cache: bool = False
    keeps_history: bool = True
    folders: Sequence[Path] = ()
    hosts: Sequence[str] = ()
    origins: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.queue < 1:
            raise PlaygroundError(f"--queue: {self.queue} is too small. The queue needs room for at least 1 request.")
        if not 1 <= self.batch <= MAX_BATCH:
            raise PlaygroundError(f"--batch: {self.batch} is out of range. Give a number from 1 to {MAX_BATCH}.")

    def site(self, access: Access) -> Site:
        """A shared one has nothing of the owner's, and only the models that were named."""
        local, given = access.local, self.models or OFFERED_MODELS
        names = [*(each if isinstance(each, str) else each.name for each in given), *self.roles.values()]
        if not local and any(map(holds_secret, names)):
            raise PlaygroundError(
                "--model: visitors see each name, and a URL holds a password or a query. Take that out."
            )
        if not local and self.folders:
            raise PlaygroundError(
                "--models-dir: a shared server offers only the models that you name. Use --model for each."
            )
        support = GgufSupport(on_demand=local and gguf.is_automatic())
        models = Models(
            names,
            dict(self.options),
            only_these=not local,
            queue=self.queue,
            gguf=support,
            recent=RecentModels() if local and self.keeps_history else None,
            roles=self.roles,
            batch=self.batch,
            share_cache=self.share_cache,
        )
        for loaded in (each for each in given if not isinstance(each, str)):
            models.add(loaded.name, loaded)
            models.memory.lent.add(loaded.name)
        if not self.models:
            models.default = [*models.recent(), *names][0]
        folders = self.folders if local else None
        if gguf.is_automatic() and gguf.is_missing() and _expects_gguf(names, folders):
            support.start()
        history: History | Literal["browser", "off"]
        history = "off" if not self.keeps_history else History() if local else "browser"
        return Site(models, PresetStore() if local else None, access, history, folders, self.rules)


def _expects_gguf(names: Sequence[str], folders: Sequence[Path] | None) -> bool:
    """Whether a GGUF model is named, or there to be picked. For the second, a failed installation is not repeated."""
    if any(map(needs_llama_cpp, names)):
        return True
    if folders is None or gguf.failed_before():
        return False
    return any(model["format"] == "gguf" for model in find_models(folders).models)
