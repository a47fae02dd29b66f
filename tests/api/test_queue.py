import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest

from playground.api import responses
from playground.serving import jobs, output_buffer
from playground.serving import models as pool
from tests.api.served import HELLO, Held, arriving, events, eventually, posted, sent, served, stop, tiny, wordy

ENDLESS = {"prompt": "a", "max_tokens": 10**6}


def order(preset):
    return {"model": "tiny", "preset": preset}


def test_the_page_and_the_api_share_one_bounded_queue():
    held = Held()
    with served(tiny(held), page=True, queue=2) as server, sent(server, "/api/v1/generate", ENDLESS):
        eventually(lambda: held.prompts)
        with closing(posted(server.http, "run", order({"prompt": "b", "max_tokens": 1}), stream=True)) as page:
            lines = arriving(page.iter_lines())
            assert "number 1 in line" in next(lines)["text"]
            with sent(server, "derive", {"word": "a", "like": ["a"], "unlike": ["b"], "model": "tiny"}):
                eventually(lambda: server.places() == 3)
                with pytest.raises(openai.RateLimitError) as full:
                    server.openai.chat.completions.create(model="tiny", messages=HELLO, stream=True)
                assert (full.value.code, full.value.response.headers["retry-after"]) == ("queue_full", "2")
                assert "queue is full" in posted(server.http, "run", order({})).json()["problems"][0][1]
                assert server.http.post("/api/v1/tokenize", json={"text": "a"}).status_code == 200
            stop(server.http, page)
            assert list(lines) == []
        eventually(lambda: server.places() == 1)
        held.opened.set()


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/v1/generate", ENDLESS),
        ("/api/v1/compare?stream=true", ENDLESS),
        ("/v1/completions", ENDLESS),
        ("/v1/completions", ENDLESS | {"stream": True}),
        ("run", order(ENDLESS)),
    ],
)
def test_a_client_that_goes_away_frees_its_place_waiting_or_running(server, path, body):
    held = Held()
    server.use(tiny(held, context_size=10**6))
    with sent(server, path, body):
        eventually(lambda: held.prompts)
        with sent(server, path, body):
            eventually(lambda: server.places() == 2)
        eventually(lambda: server.places() == 1)
        held.opened.set()
    eventually(lambda: server.places() == 0)
    assert len(held.prompts) == 1 + ("compare" in path)  # the sides of the first run; the second never began


def test_waiting_takes_no_thread_from_the_pool(server):
    held = Held()
    server.use(tiny(held))
    with ThreadPoolExecutor(50) as clients:  # the pool has 40
        body = {"prompt": "a", "max_tokens": 1}
        replies = [clients.submit(server.http.post, "/v1/completions", json=body) for _ in range(50)]
        eventually(lambda: server.places() == 50)
        assert server.http.get("/v1/models").status_code == 200
        held.opened.set()
    assert {reply.result().status_code for reply in replies} == {200}


def test_an_experiment_gives_way_between_batches_and_each_has_its_own_thread(server):
    held, threads = Held(), set()
    server.use(tiny(lambda model, tokens: threads.add(threading.current_thread()) or held(model, tokens)))
    experiment = {"model": "tiny", "preset": {"prompt": "e", "max_tokens": 1}, "seeds": "3"}
    with ThreadPoolExecutor(2) as clients:
        many = clients.submit(posted, server.http, "experiment", experiment)
        eventually(lambda: held.prompts)
        clients.submit(server.http.post, "/v1/completions", json={"prompt": "c", "max_tokens": 1})
        eventually(lambda: server.places() == 2)
        held.opened.set()
    assert "".join(held.prompts) == "ee" + "c" + "ee" * 2  # a run has two sides
    assert len(events(many.result())[-1]["evaluation"]["runs"]) == 3
    assert len(threads) == 4
    eventually(lambda: not any(thread.is_alive() for thread in threads))


def test_a_reader_that_stalls_holds_neither_the_model_nor_memory(server, monkeypatch):
    monkeypatch.setattr(output_buffer, "MAX_UNREAD", 100_000)
    model = server.use(tiny(wordy, context_size=10**6))
    with sent(server, "/api/v1/generate?stream=true", ENDLESS | {"trace_top_k": 100}) as connection:
        eventually(lambda: model.evaluated and not server.places())
        received = b""
        while not received.endswith(b"0\r\n\r\n"):
            received = received[-1000:] + connection.recv(2**20)
    assert b"reader_too_slow" in received


def test_a_reply_that_is_never_read_is_dropped(monkeypatch):
    monkeypatch.setattr(responses, "WRITE_TIMEOUT", 0.01)
    job = jobs.QueuedJob(pool.Models(["tiny"], {}), "tiny", lambda job: job.send("{}") or job.cancel.wait(30))

    async def never(message=None):
        if message is None or message["type"] != "http.response.start":
            await asyncio.Event().wait()

    with ThreadPoolExecutor(1) as fresh:  # the browser's tests leave a loop running on the main thread
        sending = responses.JobResponse(job)({"type": "http", "headers": []}, never, never)
        fresh.submit(asyncio.run, asyncio.wait_for(sending, 20)).result()
    assert job.cancel.is_set()


def test_a_visitor_can_neither_stop_anothers_run_nor_unload_a_model(monkeypatch):
    held = Held()
    monkeypatch.setattr(pool, "load_model", lambda name: tiny())
    with served(tiny(held), page=True, local=False, names=["tiny", "b", "c"]) as server:
        for name in "bc":
            server.models.get(name)
            server.models.switch("tiny", name)
        assert (server.models.default, server.models.peek("tiny").table) == ("tiny", held)
        with closing(posted(server.http, "run", order({"prompt": "a", "max_tokens": 3}), stream=True)) as page:
            eventually(lambda: held.prompts)
            for index in range(20):
                server.http.post("/gradio_api/cancel", json={"event_id": "", "session_hash": "", "fn_index": index})
            held.opened.set()
            page.read()
            assert events(page)[-1]["result"]["finish_reason"] == "length"
