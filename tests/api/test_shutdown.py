"""A server that is told to stop answers every request that is still open."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from playground.api.app import HttpServer
from playground.serving import models as pool
from playground.ui.server import create_app
from tests.api.served import Held, events, eventually, tiny, wordy


@pytest.fixture
def stoppable(monkeypatch):
    """Its model writes three tokens and then waits, and any other model takes as long to load."""
    held = Held()
    monkeypatch.setattr(pool, "load_model", lambda name: held.opened.wait(30) and tiny())
    models = pool.Models(["tiny"], {})
    models.add("tiny", tiny(lambda model, tokens: (held if len(tokens) > 3 else wordy)(model, tokens)))
    server, listener = HttpServer(create_app(models, None), models.shutdown), socket.create_server(("127.0.0.1", 0))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    eventually(lambda: server.started)
    with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=30, trust_env=False) as http:
        yield server, models, http
    server.should_exit = True
    held.opened.set()
    thread.join(30)
    assert not thread.is_alive() and not len(models.queue("tiny"))


def test_running_and_waiting_requests_end_with_an_error(stoppable, capfd):
    server, models, http = stoppable
    body = {"prompt": "a", "max_tokens": 9}
    waiting = [("/v1/completions", body), ("/v1/completions", body | {"stream": True}), ("/api/v1/generate", body)]
    page = [("/page/run", {"model": "tiny", "id": "a", "preset": body}), ("/page/model", {"name": "slow"})]
    with ThreadPoolExecutor(3) as threads:
        running, *lines = [
            http.send(http.build_request("POST", path, json=data), stream=True)
            for path, data in [("/v1/completions", body | {"stream": True}), *page]
        ]
        refused = [threads.submit(http.post, path, json=data) for path, data in waiting]
        eventually(lambda: len(models.queue("tiny")) == 5)
        server.should_exit = True
        for reply in (each.result() for each in refused):
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "shutting_down")
    running.read()
    *chunks, last = events(running)
    assert chunks and {chunk["choices"][0]["finish_reason"] for chunk in chunks} == {None}
    assert last["error"]["code"] == "shutting_down" and "[DONE]" not in running.text
    for reply in lines:
        reply.read()
        assert "shutting down" in events(reply)[-1]["problems"][0][1]
    assert "Traceback" not in capfd.readouterr().err


def test_so_does_one_that_is_still_being_sent(stoppable, capfd):
    server, _, http = stoppable
    with socket.create_connection(("127.0.0.1", http.base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        eventually(lambda: server.server_state.tasks)
        server.should_exit = True
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 503") and b"shutting_down" in reply
    assert "Traceback" not in capfd.readouterr().err
