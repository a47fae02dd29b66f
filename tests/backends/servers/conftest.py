import contextlib

import pytest

from backends import load_model
from tests.support.servers import PretendVllm, json_server


@pytest.fixture
def serve():
    """Gives the address of a server that answers with a function, until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda answer: stack.enter_context(json_server(answer))


@pytest.fixture
def behind_vllm(serve, monkeypatch):
    """Puts a table model behind vLLM's protocol. Gives the loaded backend and the server's own end."""

    def load(table, *, wrap=lambda server: server, options=None, **settings):
        monkeypatch.setattr("backends.transformers.tokenizer.load_vocabulary", lambda name, template: table.vocabulary)
        server = PretendVllm(table.next_logits, lambda text: table.vocabulary.tokenize(text, True), "table", **settings)
        return load_model(serve(wrap(server)), **options or {}), server

    return load
