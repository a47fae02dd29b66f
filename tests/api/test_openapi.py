"""Replies are checked against the schema that their own route and status name."""

import jsonschema
import pytest

import playground
from tests.api.served import HELLO, events, tiny
from tests.api.test_native import PRESET, failing


@pytest.fixture
def description(server):
    return server.http.get("/openapi.json").json()


def assert_described(description, path, body, reply):
    operation = description["paths"][path]["post"]
    asked = operation["requestBody"]["content"]["application/json"]["schema"]
    jsonschema.validate(body, description | asked)
    kind = reply.headers["content-type"].partition(";")[0]
    answered = operation["responses"][str(reply.status_code)]["content"][kind]["schema"]
    for data in events(reply) if kind == "text/event-stream" else [reply.json()]:
        jsonschema.validate(data, description | answered)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/api/v1/generate", PRESET | {"max_tokens": 2}),
        ("/api/v1/compare?stream=true", PRESET | {"max_tokens": 1}),
        ("/api/v1/tokenize", {"text": " red"}),
        ("/v1/completions", {"prompt": "a", "max_tokens": 1, "logprobs": 1, "bans": ["red"]}),
        ("/v1/chat/completions", {"messages": HELLO, "max_tokens": 1, "stream": True}),
    ],
)
def test_a_request_and_its_reply_fit_their_operation(server, description, route, body):
    reply = server.http.post(route, json=body)
    assert reply.status_code == 200
    assert_described(description, route.partition("?")[0], body, reply)


def test_a_failure_with_its_trace_fits_its_operation(server, description):
    server.use(tiny(failing(playground.PlaygroundError("model: its server died."))))
    reply = server.http.post("/api/v1/generate", json=PRESET)
    assert reply.json()["error"]["result"]["steps"]
    assert_described(description, "/api/v1/generate", PRESET, reply)


def test_the_keys_that_are_described_are_the_keys_that_are_sent(server, description):
    both = server.http.post("/api/v1/compare", json=PRESET).json()
    both = server.http.post("/api/v1/resume", json={"result": both, "at": 0, "token": 1}).json()  # has `chosen`
    for name, sent in [("Comparison", both), ("Result", both["guided"]), ("Step", both["guided"]["steps"][0])]:
        assert (
            description["components"]["schemas"][name]["properties"].keys()
            - {"variation", "adaptive", "set_aside", "thought", "pressure", "wanted"}
            - {"refused", "conditioned", "other_model", "dropped"}
            == sent.keys()
        )


def test_it_lists_neither_the_pages_routes_nor_a_status_that_is_never_sent(server, description):
    assert all(path.startswith(("/api/v1/", "/v1/")) for path in description["paths"])
    assert not any("422" in each["responses"] for methods in description["paths"].values() for each in methods.values())
    assert server.http.get("/openapi.json").json() == description
