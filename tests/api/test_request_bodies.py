import asyncio
import json

import pytest
from fastapi import APIRouter
from fastapi.testclient import TestClient
from pydantic import BaseModel

import playground
from playground.api.app import create_api
from playground.api.request_bodies import JsonRoute
from playground.preset import rules
from playground.serving.models import Models
from playground.serving.recent_runs import RecentRuns
from tests.api.served import HELLO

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

    app = create_api(Models(["tiny"], {}), None, RecentRuns(keep=False))
    app.include_router(routes, max_body_size=8 << 20)
    http = TestClient(app, base_url="http://127.0.0.1")
    assert http.post("/upload", json={"text": "a" * 9_000_000}).json() == 9_000_000
    body = json.dumps({"text": "a" * (9 << 20)}).encode()
    for content in (body, iter([body])):
        error = http.post("/upload", content=content).json()["error"]
        assert (error["code"], "9 MB" in error["message"]) == ("body_too_large", True)
