"""Servers on loopback with tiny models, for the API's tests and the soak."""

import json
import socket
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

import httpx
import openai

from backends.cached import CachedBackend
from playground.api.access_control import Access
from playground.api.app import create_api
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from tests.backends.test_cached import ListCache
from tests.support.browser import serving
from tests.support.launched import launched
from tests.support.table_model import BYTES, CHATML, CHATML_TOKENS, END, TableModel, noise, writes

WORDS = [" red", " blue", " green", " sky", " is", " the", " and", " cat", "."]
HELLO = [{"role": "user", "content": "Hello"}]


def wordy(model, tokens):
    """Random words, with no end."""
    logits = noise(seed=1, spread=1.0)(model, tokens)
    logits[len(WORDS) :] -= 20
    return logits


def says(*replies):
    """Gives the first of the replies that the rules allow, to any chat."""

    def table(model, tokens):
        so_far = model.vocabulary.decode(tokens).decode(errors="ignore")
        prompt = "".join(so_far.rpartition("<|im_start|>assistant\n")[:2])
        return writes(*(prompt + reply for reply in replies))(model, tokens)

    return table


def tiny(table=wordy, template=CHATML, context_size=2048):
    return TableModel(
        [*WORDS, *BYTES], table, ends=[END], chat_template=template, specials=CHATML_TOKENS, context_size=context_size
    )


class _TableCache(ListCache):
    """Its logits come from what the slot really holds, so a wrong reuse changes the text."""

    def __init__(self, model):
        super().__init__(slots=16)
        self._model = model

    def evaluate(self, jobs):
        rows = []
        self.passes.append(jobs)
        del self.passes[:-2000]  # a soak's memory must stay flat
        for job in jobs:
            assert job.start == len(self.held.get(job.slot, ()))
            held = self.held[job.slot] = self.held.get(job.slot, ()) + job.tokens
            rows += [self._model.next_logits(held[:end]) for end in range(len(held) - job.rows + 1, len(held) + 1)]
        return rows


def cached(model):
    return CachedBackend("tiny", model.vocabulary, model.context_size, 1e-6, {}, _TableCache(model), chunk=8)


class Held:
    """A table that waits until it is opened, and notes the prompt of each run that it meets."""

    def __init__(self):
        self.opened = threading.Event()
        self.prompts = []

    def __call__(self, model, tokens):
        if len(tokens) == 1:
            self.prompts.append(model.vocabulary.decode(tokens).decode())
        assert self.opened.wait(30)
        return wordy(model, tokens)


@dataclass
class Server:
    url: str
    models: Models
    http: httpx.Client
    openai: openai.OpenAI

    def use(self, model):
        return self.models.add("tiny", model)

    def places(self):
        return len(self.models.queue("tiny"))


@contextmanager
def served(model=None, *, page=False, store=None, local=True, auth=None, names=("tiny",), **options):
    models = Models(names, {}, only_these=not local, **options)
    models.add("tiny", model or tiny())
    guard = {"local": local, "auth": auth}
    api = partial(create_api, models, store, RecentRuns(keep=local), Access(**guard))
    with (
        launched(models, store, **guard) if page else serving(api()) as url,
        httpx.Client(base_url=url, timeout=30, trust_env=False) as http,
        openai.OpenAI(base_url=url + "v1", api_key="unused", max_retries=0) as client,
    ):
        yield Server(url, models, http, client)


def posted(http, path, body, *, stream=False):
    """A bare name is an endpoint, which is called as the page does. The reply is then its refusal, or its events."""
    if "/" in path:
        return http.send(http.build_request("POST", path, json=body), stream=stream)
    started = http.post(f"/gradio_api/call/{path}", json={"data": [body, "page"]})
    if started.is_error:
        return started
    return http.send(http.build_request("GET", f"{started.url}/{started.json()['event_id']}"), stream=stream)


def stop(http, reading):
    """Stops the call whose events these are."""
    http.post("/gradio_api/cancel", json={"event_id": reading.url.path.rpartition("/")[2]}).raise_for_status()


def sent(server, path, body):
    """A connection whose request is sent and whose reply is never read."""
    method, data = "POST", json.dumps(body).encode()
    if "/" not in path:
        started = server.http.post(f"/gradio_api/call/{path}", json={"data": [body, "page"]})
        method, path, data = "GET", f"{started.url.path}/{started.json()['event_id']}", b""
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port))
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}"
    connection.sendall(head.encode() + b"\r\nContent-Type: application/json\r\n\r\n" + data)
    return closing(connection)


def arriving(lines):
    """Of the API's stream, or of Gradio's, which has a list of them, or that list's JSON, as its one output."""
    for data in (json.loads(line[6:]) for line in lines if line.startswith("data: ") and line != "data: [DONE]"):
        if isinstance(data, list):
            yield from json.loads(data[0]) if isinstance(data[0], str) else data[0] or []
        elif data:
            yield data


def events(response):
    return list(arriving(response.text.split("\n")))


def eventually(condition):
    deadline = time.monotonic() + 30  # only a failure waits this long
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
