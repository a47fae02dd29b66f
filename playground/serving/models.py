"""The models on offer and their queues. Each tab or request names its own; those that name the same one share it."""

from __future__ import annotations

import hmac
import logging
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import CancelledError, wait
from typing import Any
from weakref import WeakValueDictionary

from backends import Backend, load_model
from backends.loading import options_for
from backends.private import PrivateModel
from backends.servers.connection import origin_of
from playground.errors import PlaygroundError, PresetError
from playground.preset.naming import quote
from playground.serving.batching import BatchedModel, gains_from_batches
from playground.serving.errors import ServingError, as_user_error
from playground.serving.gguf_support import GgufSupport
from playground.serving.memory import Memory, Wish
from playground.serving.queue import DEFAULT_SIZE, Client, FairQueue
from playground.serving.recent_models import RecentModels
from playground.serving.shutdown import Shutdown

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OFFERED_MODELS = (DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2")
MAX_ROLES = 100


class Models:
    """Loads models by name on first use, and gives each one queue. Safe across threads."""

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
        self.memory = Memory(self._load, keeps_all=only_these)
        self._queues: WeakValueDictionary[str, FairQueue] = WeakValueDictionary()  # each lives as long as its jobs
        self._lock = threading.Lock()

    def offered(self) -> list[str]:
        """The models that the operator has named, here or in the page. The default is first."""
        return list(dict.fromkeys([self.default, *self.names, *self.memory.loaded()]))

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
        self.check(name)
        with self._lock:
            queue = self._queues.setdefault(name, FairQueue(self._queue_size, shared=self.only_these))
        queue.widen(self.batch_of(self.memory.loaded().get(name)))
        return queue

    def batch_of(self, model: Backend | None) -> int:
        """How many jobs may use it at once."""
        return self._batch if isinstance(model, BatchedModel) else 1

    def peek(self, name: str) -> Backend | None:
        """The model if it is loaded, and otherwise None. It never waits for a load."""
        return self.memory.peek(name)

    def get(self, name: str, beside: Collection[str] = (), cancel: threading.Event | None = None) -> Backend:
        """The model, loaded if need be. A failure raises `model_not_loaded`, and `cancel` a `CancelledError`.

        The models `beside` it are not freed to make room. Any model may be closed later, outside `memory.using`.
        """
        self.check(name)
        self.memory.start(name, wish := Wish(name, beside))
        while wait([wish.model], timeout=0.1).not_done:
            if cancel and cancel.is_set():
                self.memory.withdraw(wish)
                raise CancelledError
        self.queue(name)  # widens it
        return wish.model.result()

    def for_client(self, model: Backend, client: Client) -> Backend:
        """The model as this client may use it."""
        if self._salt is None:
            return model
        return PrivateModel(model, hmac.digest(self._salt, repr(client).encode(), "sha256").hex())

    def add(self, name: str, model: Backend) -> Backend:
        """Keeps a loaded model under `name`, and returns it as jobs will get it."""
        self.memory.add(name, model := self._batched(name, model))
        self.queue(name)  # widens it
        return model

    def switch(self, left: str, chosen: str) -> None:
        """The operator's choice becomes the default, and the model that was left is freed until a tab wants it."""
        if not self.only_these:
            self.default = chosen
        self.memory.free({left} - {chosen})
        if self._recent:
            self._recent.add(chosen)

    def check(self, name: str) -> None:
        """Raises `model_not_found` for a model that may not be loaded."""
        if self.only_these and name not in self.names:
            raise self._not_offered(self.names)

    def _not_offered(self, names: list[str]) -> ServingError:
        return ServingError(
            "model_not_found", f"model: this server offers only {', '.join(names)}. Choose one of them."
        )

    def _batched(self, name: str, model: Backend) -> Backend:
        if self._batch > 1 and gains_from_batches(model):
            return BatchedModel(model, self._batch)
        if self._batch > 1:
            logging.getLogger(__name__).warning("--batch: not used for %s, whose sequences share no pass.", name)
        return model

    def _load(self, name: str, check_wanted: Callable[[], None]) -> Backend:
        for _ in self.gguf.wait_for(name):
            check_wanted()
        check_wanted()
        try:
            if self.gguf.failure and self.gguf.is_lacking_for(name):
                raise PlaygroundError(f"model: {self.gguf.failure}")
            # The key in the environment is for the servers named at the start, and not for one typed in the page.
            is_stranger = origin_of(name) not in {None, *map(origin_of, self.names)}
            model = load_model(name, **options_for(name, self.options) | ({"api_key": ""} if is_stranger else {}))
            return self._batched(name, model)
        except Exception as error:
            message = str(as_user_error(error))
        check_wanted()
        if name == self.default:  # one from an earlier start may be gone
            self.default = self.names[0]
        if self.only_these:  # the cause may quote the operator's folders, hosts or account
            logging.getLogger(__name__).error("%s", message)
            message = f"model: {name} failed to load. Choose another, or ask the operator, whose terminal says why."
        raise ServingError("model_not_loaded", message)


def read_roles(given: Iterable[str]) -> dict[str, str]:
    """From texts such as `small=distilbert/distilgpt2`."""
    roles: dict[str, str] = {}
    for text in given:
        role, _, name = (part.strip() for part in text.partition("="))
        if not (role and name):
            raise PresetError("with", f"{quote(text)} is not ROLE=MODEL. Write it as in small=distilbert/distilgpt2.")
        if roles.setdefault(role, name) != name:
            raise PresetError("with", f"{quote(role)} is given two models. Keep one of them.")
        if len(roles) > MAX_ROLES:
            raise PresetError("with", f"it is over the limit of {MAX_ROLES} roles. Leave some out.")
    return roles
