"""A server that is told to stop answers every request that is still open."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from playground.serving import models as pool
from tests.api.served import Held, events, eventually, posted, tiny, wordy
from tests.support.launched import client_for, running


@pytest.fixture
def stoppable(monkeypatch):
    """Its model writes three tokens and then waits, and any other model takes as long to load."""
    held = Held()
    monkeypatch.setattr(pool, "load_model", lambda name: held.opened.wait(30) and tiny())
    models = pool.Models(["tiny"], {})
    models.add("tiny", tiny(lambda model, tokens: (held if len(tokens) > 3 else wordy)(model, tokens)))
    with running(models) as blocks, client_for(blocks.local_url) as http:
        closing = threading.Thread(target=blocks.close)
        yield blocks, closing, http
        held.opened.set()
        closing.join(30)
    assert not blocks.server.thread.is_alive() and not len(models.queue("tiny"))


def test_running_and_waiting_requests_end_with_an_error(stoppable, capfd):
    blocks, closing, http = stoppable
    models = blocks.site.models
    body = {"prompt": "a", "max_tokens": 9}
    waiting = [("/v1/completions", body), ("/v1/completions", body | {"stream": True}), ("/api/v1/generate", body)]
    page = [("run", {"model": "tiny", "preset": body}), ("/page/model", {"name": "slow"})]
    with ThreadPoolExecutor(3) as threads:
        writing, *lines = [
            posted(http, path, data, stream=True)
            for path, data in [("/v1/completions", body | {"stream": True}), *page]
        ]
        refused = [threads.submit(http.post, path, json=data) for path, data in waiting]
        eventually(lambda: len(models.queue("tiny")) == 5)
        closing.start()
        for reply in (each.result() for each in refused):
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "shutting_down")
    writing.read()
    *chunks, last = events(writing)
    assert chunks and {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}
    assert last["error"]["code"] == "shutting_down" and "[DONE]" not in writing.text
    for reply in lines:
        reply.read()
        assert "shutting down" in events(reply)[-1]["problems"][0][1]
    assert "Traceback" not in capfd.readouterr().err


def test_so_does_one_that_is_still_being_sent(stoppable, capfd):
    blocks, closing, http = stoppable
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        eventually(lambda: blocks.server.server_state.tasks)
        closing.start()
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 503") and b"shutting_down" in reply
    assert "Traceback" not in capfd.readouterr().err
