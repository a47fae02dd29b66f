import re
from contextlib import contextmanager

import gradio_client
import openai
import pytest
from fastapi import Response
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from starlette.routing import Mount
from starlette.websockets import WebSocketDisconnect

from playground import PlaygroundError, Preset
from playground.api.access_control import Access, AccessControl
from playground.serving import models as pool
from tests.api.served import posted, served, tiny
from tests.support.launched import client_for, running

FOLLOWED = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document"}


@contextmanager
def client(**options):
    models = pool.Models(["tiny", "broken"], {}, only_these=not options.get("local", True))
    models.add("tiny", tiny())
    with running(models, **options) as blocks, client_for(blocks.local_url) as http:
        gradio = blocks.server_app
        http.table = {*route_table(gradio), *route_table(gradio.middleware_stack)}
        yield http


@pytest.fixture(scope="module")
def shared():
    with client(local=False, hosts=["play.example"]) as http:
        yield http


def route_table(app, prefix=""):
    """Every (method, path), through mounts, with a value in each parameter."""
    for route in iter_route_contexts(app.routes):
        path = prefix + re.sub(r"\{.*?\}", "x", route.path)
        if isinstance(route.original_route, Mount):
            inner = route.original_route.app
            while not hasattr(inner, "routes") and (wrapped := getattr(inner, "_app", getattr(inner, "app", None))):
                inner = wrapped  # through middleware
            yield from route_table(inner, path) if hasattr(inner, "routes") else [("GET", path + "/x")]
        else:
            yield from ((method, path) for method in route.methods or ["GET"])


def test_every_route_refuses_a_caller_without_the_password():
    with client(auth="ann:sésame") as page:
        assert {"/v1/completions", "/page/static/x", "/gradio_api/upload"} <= {at for _, at in page.table}
        for method, path in page.table - {("GET", "/gradio_api/startup-events")}:
            for wrong in ({}, {"auth": ("ann", "wrong")}, {"headers": {"authorization": "Bearer ann"}}):
                assert page.request(method, path, **wrong).status_code == 401, path
        for path in ["/", "/config", "/page/schema", "/page/static/styles/base.css", "/v1/models", "/openapi.json"]:
            assert page.get(path, auth=("ann", "sésame")).status_code == 200
        assert page.get("/gradio_api/startup-events").json() is False  # it has nothing left to start
    guarded = TestClient(AccessControl(Response(), Access(auth="a:b")))
    with pytest.raises(WebSocketDisconnect) as closed, guarded.websocket_connect("ws://127.0.0.1:7860/"):
        pass
    assert closed.value.code == 1008


def test_gradios_client_signs_in_with_a_form():
    with client(auth="ann:sésame") as page:
        assert page.post("/login", data={"username": "ann", "password": "same"}).status_code == 401
        assert page.post("/login", data={"username": "a" * 5000}).status_code == 413
        signed = page.post("/login", data={"username": "ann", "password": "sésame"})
        cookie = signed.headers["set-cookie"].partition(";")[0]
        for sent, status in [(cookie, 200), (cookie[:-1], 401)]:
            assert page.get("/config", headers={"cookie": sent}).status_code == status
        assert gradio_client.Client(str(page.base_url), auth=("ann", "sésame"), verbose=False).config["title"]


def test_the_password_is_the_api_key():
    with served(auth="ann:se:same") as server:
        for key in ("se:same", "ann:se:same"):
            assert server.openai.with_options(api_key=key).models.retrieve("tiny").id == "tiny"
        with pytest.raises(openai.AuthenticationError) as refusal:
            server.openai.with_options(api_key="same").models.list()
    assert refusal.value.code == "invalid_api_key"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "[::1"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors"}, 403),
        (FOLLOWED | {"sec-fetch-dest": "iframe"}, 403),
        (FOLLOWED, 200),
        ({"host": "localhost:1", "origin": "http://localhost:1", "sec-fetch-site": "same-origin"}, 200),
    ],
)
def test_other_sites_can_link_here_and_do_nothing_else(server, shared, headers, status):
    for each in (server.http, shared):
        assert each.get("/v1/models", headers=headers).status_code == status


@pytest.mark.parametrize("host", ["play.example", "192.0.2.7:7860"])
def test_only_a_shared_server_goes_by_other_names(server, shared, host):
    assert [each.get("/v1/models", headers={"host": host}).status_code for each in (server.http, shared)] == [403, 200]


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"])
def test_a_proxys_visitor_is_never_taken_for_the_owner(server, shared, header):
    private, public = (each.get("/v1/models", headers={header: "192.0.2.7"}) for each in (server.http, shared))
    assert (private.status_code, "--allow-host" in private.text, public.status_code) == (403, True, 200)


@pytest.mark.parametrize("host", ["host.docker.internal:7860", "host.containers.internal"])
def test_a_front_end_in_a_container_gets_the_saved_presets_and_not_the_page(server, store, host):
    store.save("mine", Preset(bans=["red"]))
    named = {"host": host}
    assert "mine" in server.http.get("/v1/models", headers=named).text
    assert server.http.post("/v1/completions", headers=named, json={"model": "mine", "prompt": "a"}).is_success
    for path, headers in [("/", named), ("/page/models", named), ("/v1/models", {"host": "a." + host})]:
        assert server.http.get(path, headers=headers).status_code == 403
    store.delete("mine")


def test_visitors_name_no_model_and_save_no_file(shared):
    named = {"model": "private.gguf", "preset": {}, "query": "a", "word": "a"}
    for route in ("/page/vocabulary", "run", "experiment", "derive"):
        assert "offers only tiny" in posted(shared, route, named | {"like": [], "unlike": []}).text
    for route in ("/api/v1/generate", "/v1/completions"):
        assert "offers only tiny" in shared.post(f"{route}?model=private.gguf", json={"prompt": "a"}).text
    assert "keeps no presets" in shared.post("/page/presets/save", json={"name": "a", "preset": {}}).text
    assert shared.post("/page/presets/open", json={"name": __file__}).status_code == 400


def test_gradios_routes_for_files_are_shut(shared):
    about_files = [each for each in shared.table if re.search("file|upload|proxy|deep_link|vibe", each[1])]
    assert len(about_files) > 5
    for method, path in about_files:
        assert shared.request(method, path).status_code == 404


def test_a_shared_server_keeps_no_runs_and_tells_no_cause_of_a_failed_load(shared, monkeypatch):
    def load(name):
        raise PlaygroundError("model: /home/ann/secret is missing.")

    monkeypatch.setattr(pool, "load_model", load)
    refusal = shared.post("/api/v1/generate?model=broken", json={})
    assert (refusal.status_code, "secret" in refusal.text) == (503, False)
    assert shared.post("/api/v1/generate", json={"max_tokens": 1}).status_code == 200
    assert shared.get("/page/api-runs").json() == []


def test_a_visitors_body_is_bounded_on_the_pages_routes_too(monkeypatch):
    monkeypatch.setattr("playground.ui.server.MAX_BODY", 2048)
    with client(local=False) as shared:
        assert shared.post("/page/parse", json={"text": "#" * 3000}).status_code == 413
