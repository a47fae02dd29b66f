import pytest

import playground
from tests.api.served import HELLO, events, tiny
from tests.api.test_openapi import assert_described
from tests.engine.runs import strict_json

PRESET = {"prompt": " the", "seed": 1, "max_tokens": 4, "bans": ["cat"]}


def post(server, route, **body):
    return server.http.post(f"/api/v1/{route}", json=body)


@pytest.mark.parametrize("route", ["generate", "compare"])
@pytest.mark.parametrize("how", [{"max_tokens": 3}, {"at": 1, "token": 2}, {"at": 2, "preset": {"bans": ["red"]}}])
def test_it_gives_what_the_library_gives(server, route, how):
    body = {"result": post(server, route, **PRESET).json(), **how}
    reply = post(server, "resume", **body)
    assert_described(server.http.get("/openapi.json").json(), "/api/v1/resume", body, reply)
    model, arguments = tiny(), how | ({"preset": playground.Preset(**how["preset"])} if "preset" in how else {})
    expected = strict_json(playground.resume(model, getattr(playground, route)(model, **PRESET), **arguments))
    assert reply.json().keys() == expected.keys()
    assert reply.json().get("guided", reply.json())["steps"] == expected.get("guided", expected)["steps"]


def test_a_stream_has_the_new_steps_and_a_refusal_has_its_status(server):
    first = post(server, "generate", **PRESET).json()
    streamed = events(post(server, "resume?stream=true", result=first, at=3))
    assert {event["position"] for event in streamed if event["type"] == "step"} == {3}
    assert streamed[-1]["result"]["steps"] == first["steps"]
    refused = post(server, "resume?stream=true", result=first, at=2, token=tiny().id(" cat"))
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "bans[0]")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: {}, "result: this is missing"),
        (lambda run: {"result": 3}, "not a saved run"),
        (lambda run: {"result": run, "tokn": 1}, "Did you mean 'token'"),
        (lambda run: {"result": run, "max_tokens": -1}, "max_tokens: "),
        (lambda run: {"result": run | {"seed": -1}}, "seed"),
        (lambda run: {"result": run | {"model": "other"}}, "made with other"),
        (lambda run: {"result": run | {"prompt_ids": [10**9]}}, "has other tokens"),
        (lambda run: {"result": run | {"steps": [run["steps"][0] | {"source": "fed"}]}}, "cannot have written"),
        (lambda run: {"result": run | {"rules": ["rules[0].mine"]}}, "Python rules"),
    ],
)
def test_a_body_that_cannot_be_resumed_is_refused(server, change, message):
    reply = post(server, "resume", **change(post(server, "generate", **PRESET).json()))
    assert reply.status_code == 400
    assert message in reply.json()["error"]["message"]


def test_a_rule_that_fails_leaves_the_text_so_far_in_the_error(server):
    script = [{"feed": " red.", "max_tokens": 0}, {"feed": "a" * 60 + "!", "bans": [{"regex": "(a|aa)+b$x"}]}]
    reply = post(server, "generate", script=script)
    error = reply.json()["error"]
    assert (reply.status_code, error["param"], error["text"][:5]) == (400, "script[1].bans[0]", " red.")
    assert error["result"]["text"] == error["text"]


def test_another_servers_plugins_are_passed_over_and_ours_are_read(server):
    asked = {"messages": HELLO, "max_tokens": 1}
    assert server.http.post("/v1/chat/completions", json=asked | {"plugins": [{"id": "web"}]}).status_code == 200
    ours = server.http.post("/v1/chat/completions", json=asked | {"plugins": [{"name": "missing"}]})
    assert ours.json()["error"]["param"] == "plugins[0]"
