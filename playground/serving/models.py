"""The loaded models and their queues. Each tab or request names its own; those that name the same one share it."""

from __future__ import annotations

import contextlib
import gc
import hmac
import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import wait
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from huggingface_hub.constants import HF_HUB_CACHE

from backends import Backend, load_model
from backends.loading import options_for
from backends.private import PrivateModel
from backends.servers.connection import origin_of
from playground.errors import PlaygroundError
from playground.serving.batching import BatchedModel, gains_from_batches
from playground.serving.errors import ServingError, as_user_error
from playground.serving.gguf_support import GgufSupport
from playground.serving.queue import DEFAULT_SIZE, Client, FairQueue
from playground.serving.recent_models import RecentModels
from playground.serving.shutdown import Shutdown
from playground.serving.threads import on_own_thread

_KEPT = 2  # so that two tabs can take turns with two models


class Models:
    """Loads models by name on first use, keeps the two used last, and gives each one queue. Safe across threads."""

    def __init__(
        self,
        names: Sequence[str],
        options: dict[str, Any],
        *,
        only_these: bool = False,
        queue: int = DEFAULT_SIZE,
        gguf: GgufSupport | None = None,
        recent: RecentModels | None = None,
        roles: Mapping[str, str] | None = None,
        batch: int = 1,
        share_cache: bool = False,
    ) -> None:
        """`only_these` is for a shared address, where nothing that a visitor does may unload a model.

        `roles` names the second model for a negative prompt's role, where a request names none.
        `batch` is how many jobs may use a model at once.
        `share_cache` lets the visitors of a shared address reuse each other's cached work.
        """
        self.roles = dict(roles or {})
        self.names = list(dict.fromkeys([*names, *self.roles.values()]))
        self.only_these = only_these
        self.default = self.names[0]
        self.gguf = gguf or GgufSupport()
        self.shutdown = Shutdown()
        self._recent = recent
        self.options = options
        self._queue_size, self._batch = queue, batch
        self._salt = secrets.token_bytes() if only_these and not share_cache else None
        self._loaded: OrderedDict[str, Backend] = OrderedDict()  # least recently used first
        self._queues: WeakValueDictionary[str, FairQueue] = WeakValueDictionary()  # each lives as long as its jobs
        self._lock = threading.Lock()
        self._loading = threading.Lock()

    def offered(self) -> list[str]:
        """The models that the operator has named, here or in the page. The default is first."""
        with self._lock:
            return list(dict.fromkeys([self.default, *self.names, *self._loaded]))

    def recent(self) -> list[str]:
        """The models last chosen in the page, in this start or an earlier one. The latest is first."""
        return self._recent.names() if self._recent else []

    def choose(self, name: str) -> str:
        """The model for an API request, which can never cause another file or URL to be opened."""
        if name and name not in self.offered():
            raise self._not_offered(self.offered())
        return name or self.default

    def cast(self, roles: Collection[str] | None, given: Mapping[str, str]) -> dict[str, str]:
        """The model for each of `roles` that has one, or for every role if a job's are not known yet."""
        known = self.roles | {role: name for role, name in given.items() if name}
        return {role: name for role, name in known.items() if roles is None or role in roles}

    def queue(self, name: str) -> FairQueue:
        """The model's one queue. It does not load the model, but raises `model_not_found` if that is not allowed."""
        self._check(name)
        with self._lock:
            queue = self._queues.setdefault(name, FairQueue(self._queue_size, shared=self.only_these))
            queue.widen(self._batch if isinstance(self._loaded.get(name), BatchedModel) else 1)
            return queue

    def peek(self, name: str) -> Backend | None:
        """The model if it is loaded, and otherwise None. It never waits for a load."""
        with self._lock:
            if name in self._loaded:
                self._loaded.move_to_end(name)
            return self._loaded.get(name)

    def get(self, name: str) -> Backend:
        """The model, loaded if need be. A failure raises `model_not_loaded` and leaves the others as they were."""
        self._check(name)
        if model := self.peek(name):
            return model
        for _ in self.wait_for_runtime(name):  # outside the lock, so that other models load meanwhile
            pass
        with self._loading:
            return self.peek(name) or self.add(name, on_own_thread(lambda: self._load(name)).result())

    def for_client(self, model: Backend, client: Client) -> Backend:
        """The model as this client may use it."""
        if self._salt is None:
            return model
        return PrivateModel(model, hmac.digest(self._salt, repr(client).encode(), "sha256").hex())

    def wait_for_runtime(self, name: str) -> Iterator[object]:
        """Yields now and then, for as long as GGUF support is being installed and this model needs it."""
        self._check(name)
        return self.gguf.wait_for(name)

    def add(self, name: str, model: Backend) -> Backend:
        """Keeps a loaded model under `name` and returns it. Idle models beyond the latest two are unloaded."""
        if self._batch > 1 and gains_from_batches(model):
            model = BatchedModel(model, self._batch)
        elif self._batch > 1:
            logging.getLogger(__name__).warning("--batch: not used for %s, whose sequences share no pass.", name)
        with self._lock:
            self._loaded[name] = model
            if (queue := self._queues.get(name)) is not None:
                queue.widen(self._batch if isinstance(model, BatchedModel) else 1)
            for other in list(self._loaded)[:-_KEPT]:
                self._drop_if_idle(other)
        return model

    def switch(self, left: str, chosen: str) -> None:
        """The operator's choice becomes the default, and the model that was left is freed until a tab wants it."""
        with self._lock:
            if not self.only_these:
                self.default = chosen
            if left != chosen:
                self._drop_if_idle(left)
        if self._recent:
            self._recent.add(chosen)

    def load_with_progress(self, name: str) -> Iterator[str]:
        """Lines for a status bar, the last of which describes the model."""
        loading = on_own_thread(lambda: self.get(name))
        while wait([loading], timeout=0.4).not_done:
            size = _downloading(name)
            yield f"Downloading: {size / 1e6:,.0f} MB so far" if size else "Loading…"
        model = loading.result()
        facts = [model.environment.get(key) for key in ("backend", "device", "dtype")]
        facts += [f"batches of {self._batch}"] * isinstance(model, BatchedModel)
        yield " · ".join(filter(None, ["Ready", *facts, f"context {model.context_size:,}", *model.warnings]))

    def _check(self, name: str) -> None:
        if self.only_these and name not in self.names:
            raise self._not_offered(self.names)

    def _not_offered(self, names: list[str]) -> ServingError:
        return ServingError(
            "model_not_found", f"model: this server offers only {', '.join(names)}. Choose one of them."
        )

    def _drop_if_idle(self, name: str) -> None:
        if not self.only_these and not len(self._queues.get(name, ())) and name in self._loaded:
            del self._loaded[name]
            gc.collect()  # a vocabulary and its compiled rules refer to each other, and can hold gigabytes

    def _load(self, name: str) -> Backend:
        try:
            if self.gguf.failure and self.gguf.is_lacking_for(name):
                raise PlaygroundError(f"model: {self.gguf.failure}")
            # The key in the environment is for the servers named at the start, and not for one typed in the page.
            is_stranger = origin_of(name) not in {None, *map(origin_of, self.names)}
            return load_model(name, **options_for(name, self.options) | ({"api_key": ""} if is_stranger else {}))
        except Exception as error:
            message = str(as_user_error(error))
        if name == self.default:  # one from an earlier start may be gone
            self.default = self.names[0]
        if self.only_these:  # the cause may quote the operator's folders, hosts or account
            logging.getLogger(__name__).error("%s", message)
            message = f"model: {name} failed to load. Choose another, or ask the operator, whose terminal says why."
        raise ServingError("model_not_loaded", message)


def _downloading(name: str) -> int:
    """The bytes fetched of a Hub model's unfinished files."""
    repository = name.partition(":")[0].replace("/", "--")
    with contextlib.suppress(OSError, ValueError):  # a file is renamed as it finishes
        return sum(
            path.stat().st_size for path in Path(HF_HUB_CACHE, f"models--{repository}/blobs").glob("*.incomplete")
        )
    return 0
