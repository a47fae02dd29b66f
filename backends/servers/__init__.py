"""Inference servers, asked for one token's log-probabilities at a time."""

from __future__ import annotations

from backends.protocol import Backend, LoadOptions
from backends.servers.connection import Connection
from backends.servers.llama_server import LlamaServer
from backends.servers.vllm import Vllm

_KINDS: dict[object, type[LlamaServer | Vllm]] = {"llamacpp": LlamaServer, "vllm": Vllm}  # by a model's `owned_by`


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
