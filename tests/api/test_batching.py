"""Requests that share a model's passes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import playground
from backends.cached import CachedBackend
from playground import PlaygroundError
from playground.serving import batching
from tests.api.served import _TableCache, eventually, sent, served, tiny, wordy

PRESETS = [
    {"bans": ["red", "the cat"]},
    {"biases": [{"text": "sky", "bias": 2}], "max_tokens": 5},
    {"negative_prompts": ["blue"]},
    {"select": {"options": ["red sky", "red cat", "blue"]}},
    {"regex": "( red| blue)+ and the cat"},
    {"bans": ["green"], "ban_strategy": "lookahead"},
]
ENDLESS = {"prompt": "Z", "max_tokens": 10**6, "trace_top_k": 0}


def batchable(table=wordy, context_size=2048):
    model = tiny(table)
    cache = _TableCache(model)
    cache.slots = 128
    return CachedBackend("tiny", model.vocabulary, context_size, 1e-6, {}, cache, chunk=64)


@pytest.fixture(scope="module")
def server():
    with served(batchable(), batch=4) as running:
        yield running


def post(server, body, route="generate"):
    return server.http.post(f"/api/v1/{route}", json=body)


def alone(body):
    return playground.generate(tiny(), **body).to_dict()["steps"]


def test_each_request_gets_what_it_would_alone_and_says_that_it_was_batched(server, monkeypatch):
    monkeypatch.setattr(batching, "_LEAST_PATIENCE", 0.05)
    server.use(model := batchable())
    bodies = [{"prompt": f"{seed}", "seed": seed, "max_tokens": 20} | PRESETS[seed % 6] for seed in range(18)]
    with ThreadPoolExecutor(7) as pool:
        replies = [reply.json() for reply in pool.map(lambda body: post(server, body), bodies)]
    assert [reply["steps"] for reply in replies] == list(map(alone, bodies))
    assert {reply["environment"]["batch"] for reply in replies} == {"4"}
    assert sum(len(jobs) for jobs in model.cache.passes) > 1.5 * len(model.cache.passes)
    paid = sum(reply["usage"]["evaluated_tokens"] for reply in replies)
    assert paid == sum(len(job.tokens) for jobs in model.cache.passes for job in jobs)


def test_long_work_blocks_nobody_until_the_batch_is_full_and_leaving_harms_nobody(server):
    server.use(model := batchable(context_size=10**6))
    body = {"prompt": "A", "seed": 1, "max_tokens": 6}
    experiment = {"preset": ENDLESS, "seeds": 100}
    with sent(server, "/api/v1/evaluate", experiment), sent(server, "/api/v1/generate", ENDLESS | {"prompt": "Y"}):
        eventually(lambda: any(len(jobs) > 1 for jobs in model.cache.passes[-3:]) and server.places() == 2)
        assert post(server, body).json()["steps"] == alone(body)
        with ThreadPoolExecutor(1) as pool:
            with sent(server, "/api/v1/generate", ENDLESS), sent(server, "/api/v1/generate", ENDLESS):
                eventually(lambda: server.places() == 4)
                fifth = pool.submit(post, server, body)
                eventually(lambda: server.places() == 5)
                assert not fifth.done()
            assert fifth.result().json()["steps"] == alone(body)
    eventually(lambda: server.places() == 0)


def test_a_request_that_breaks_a_pass_fails_alone(monkeypatch):
    for name in ("_LEAST_PATIENCE", "_MOST_PATIENCE"):
        monkeypatch.setattr(batching, name, 1.0)
    together = threading.Barrier(3)

    def table(model, tokens):
        if tokens[0] == model.id("X") and len(tokens) > 4:
            raise PlaygroundError("model: it cannot.")
        return wordy(model, tokens)

    def in_step(context, logits):
        if len(context.tokens) < 3:
            together.wait(30)
        return logits

    shared, keys = batching.BatchedModel(batchable(table), 4), {"seed": 1, "max_tokens": 8}
    with ThreadPoolExecutor(3) as pool:
        runs = {each: pool.submit(playground.generate, shared, prompt=each, rules=[in_step], **keys) for each in "AXB"}
    assert len(runs.pop("X").exception().results["guided"].steps) == 4
    for prompt, run in runs.items():
        assert run.result().text == playground.generate(tiny(), prompt=prompt, **keys).text


def test_a_model_that_gains_nothing_still_takes_one_request_at_a_time(server, caplog):
    server.use(tiny(context_size=10**6))
    assert "--batch: not used for tiny" in caplog.text
    assert "batch" not in post(server, {"prompt": "A", "max_tokens": 1}).json()["environment"]
    with sent(server, "/api/v1/generate", ENDLESS), sent(server, "/api/v1/generate", ENDLESS):
        eventually(lambda: server.places() == 2)
        assert len(server.models.queue("tiny")._waiting) == 1
    eventually(lambda: server.places() == 0)
