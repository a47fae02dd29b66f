"""Inference servers, asked for one token's log-probabilities at a time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from backends.private import PrivateModel
from backends.protocol import Backend, LoadOptions
from backends.servers.connection import Connection
from backends.servers.llama_server import LlamaServer
from backends.servers.model import ServerAnswer, ServerBackend
from backends.servers.vllm import Vllm
from backends.wrapper import Wrapper

_KINDS: dict[object, type[LlamaServer | Vllm]] = {"llamacpp": LlamaServer, "vllm": Vllm}  # by a model's `owned_by`


def server_behind(model: Backend) -> Callable[[str, dict[str, Any]], ServerAnswer] | None:
    """What has a model's server write by itself, given a route and a request. None if it is not on a server."""
    owner = ""
    while isinstance(model, Wrapper):
        owner, model = model.owner if isinstance(model, PrivateModel) else owner, model.inner
    return partial(model.complete, owner=owner) if isinstance(model, ServerBackend) else None


def load_server(name: str, options: LoadOptions) -> Backend:
    """Connect to llama-server or vLLM at the address `name`. Any other server is refused."""
    connection = Connection(name, options.timeout, options.api_key)
    try:
        with connection.understood():
            card = connection.model_card()
            if kind := _KINDS.get(card.get("owned_by")):
                return kind(name, connection, card, options)
        raise connection.failure(
            "is neither llama-server nor vLLM. Other servers report too few log-probabilities to steer."
        )
    except BaseException:
        connection.close()
        raise
