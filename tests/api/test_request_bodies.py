import asyncio
import json

import pytest
from fastapi import APIRouter
from fastapi.testclient import TestClient
from pydantic import BaseModel

import playground
from playground.api.access_control import Access
from playground.api.app import create_api
from playground.api.request_bodies import JsonRoute
from playground.preset import rules
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from tests.api.served import HELLO, posted

BODIES = {
    "/api/v1/generate": {"max_tokens": 1},
    "/api/v1/tokenize": {"text": "a", "special": None},
    "/v1/completions": {"prompt": "a", "max_tokens": "1"},
    "/v1/chat/completions": {"messages": HELLO, "max_tokens": 1},
}


class Upload(BaseModel):
    text: str


@pytest.mark.parametrize("route", BODIES)
@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded", "multipart/form-data"])
def test_json_is_read_whatever_its_content_type(server, route, kind):
    content = json.dumps(BODIES[route]).encode("utf-8-sig")
    assert server.http.post(route, content=content, headers={"content-type": kind} if kind else {}).status_code == 200


@pytest.mark.parametrize("route", BODIES)
def test_every_route_refuses_half_a_character_and_deep_nesting(server, route):
    for value, said in [(["\ud800"], "half of a character"), (json.loads("[" * 64 + "]" * 64), "64 levels")]:
        reply = server.http.post(route, content=json.dumps(BODIES[route] | {"metadata": value}))
        assert (reply.status_code, said in reply.text) == (400, True)


def test_a_preset_is_refused_as_python_refuses_it(server):
    keys = {"bans": [{"txt": "a"}], "sampling": {"top_p": 3}}
    with pytest.raises(playground.PlaygroundError) as refusal:
        playground.Preset(**keys)
    assert server.http.post("/api/v1/generate", json=keys).json()["problems"] == list(map(list, refusal.value.problems))


def test_a_preset_is_validated_once_and_off_the_event_loop(server, monkeypatch):
    loops = []
    monkeypatch.setattr(rules, "matches_only_empty", lambda pattern: loops.append(asyncio._get_running_loop()))
    assert server.http.post("/api/v1/generate", json={"bans": [{"regex": "x"}], "max_tokens": 1}).status_code == 200
    assert loops == [None]


def test_a_route_can_raise_its_own_limit_and_is_refused_in_the_apis_shape():
    routes = APIRouter(route_class=JsonRoute)

    @routes.post("/upload", max_body_size=9 << 20)
    def upload(body: Upload) -> int:
        return len(body.text)

    app = create_api(Models(["tiny"], {}), None, RecentRuns(keep=False), Access())
    app.include_router(routes, max_body_size=8 << 20)
    http = TestClient(app, base_url="http://127.0.0.1")
    assert http.post("/upload", json={"text": "a" * 9_000_000}).json() == 9_000_000
    body = json.dumps({"text": "a" * (9 << 20)}).encode()
    for content in (body, iter([body])):
        error = http.post("/upload", content=content).json()["error"]
        assert (error["code"], "9 MB" in error["message"]) == ("body_too_large", True)


PAGE_BODIES = {
    "parse": {"text": "\ud800"},
    "phrases": {"text": "\ud800"},
    "yaml": {"preset": {"prompt": "\ud800"}},
    "tokens": {"kind": "bans", "rule": {"text": "\ud800"}, "model": "tiny"},
    "model": {"name": "\ud800"},
    "presets/open": {"name": "\ud800"},
    "link": {"preset": {}, "base": "\ud800"},
    "notes": {"run": {"text": "\ud800"}},
}


@pytest.mark.parametrize("route", PAGE_BODIES)
def test_the_pages_routes_refuse_half_a_character(server, route):
    reply = server.http.post(f"/page/{route}", content=json.dumps(PAGE_BODIES[route]))
    assert (reply.status_code, "half of a character" in reply.text) == (400, True)


@pytest.mark.parametrize(
    ("route", "body", "limit"),
    [
        ("/api/v1/tokenize", {"text": "a" * 1_000_001}, "1,000,000 characters"),
        ("/api/v1/generate", {"stop": [[]] * 1_000_000}, "1,000,000 lists"),
        ("/api/v1/evaluate", {"preset": {}, "sweep": {"seed": [1] * 10_001}}, "10,000 values"),
        ("/api/v1/evaluate", {"preset": {}, "count": ["a" * 1001]}, "1,000 characters"),
        ("/api/v1/evaluate", {"preset": {"prompt": "{{a}}"}, "data": "a\n" * 1_000_001}, "1,000,000 lines"),
        ("/api/v1/evaluate", {"preset": {"prompt": "{{a}}" * 20_000}, "data": [{"a": "a" * 10**6}]}, "8 MB"),
        (
            "/page/export",
            {"preset": {"biases": [{"text": "a" * 1001, "bias": 1}]}, "format": "openai", "model": "tiny"},
            "1,000 characters",
        ),
        ("/page/phrases", {"text": "a" * 1_000_001}, "1,000,000 characters"),
        ("derive", {"word": "a", "like": ["a"] * 201, "unlike": ["b"], "model": "tiny"}, "200 contexts"),
        ("run", {"model": "tiny", "preset": {"overflow": "refuse"}, "pieces": [["a" * 200_000, None]]}, "context of"),
        ("run", {"model": "tiny", "preset": {"prompt": "a" * 250_001}}, "250,000"),
        ("/gradio_api/cancel", {"event_id": "a" * 70_000}, "64 kB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_route_names_its_limit(server, route, body, limit):
    assert limit in posted(server.http, route, body).text


def test_the_page_can_open_and_save_a_preset_that_is_too_large_to_run(server):
    preset = {"version": 1, "negative_prompts": [{"text": "a"}] * 200}
    assert server.http.post("/page/presets/validate", json={"preset": preset}).json() == preset
    problems = server.http.post("/page/check", json={"preset": preset, "model": "tiny"}).json()["problems"]
    assert [place for place, _ in problems] == ["negative_prompts[100]"]
