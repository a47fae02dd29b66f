"""A program written against a release's names, arguments, flags and routes keeps working."""

from inspect import Parameter, signature

import pytest

from playground.cli import main
from tests.api.served import HELLO, events, served
from tests.release.conftest import assert_holds, of_each_release, recorded
from tests.release.interface import members, resolve
from tests.release.seeded import PRESETS, table_model

PRESET = {"prompt": " the sky is", "seed": 7, "max_tokens": 8, "trace_top_k": 2} | PRESETS["rewind"]


@pytest.mark.parametrize(("name", "released"), of_each_release("interface.json"))
def test_a_name_imports_with_its_members_and_takes_its_arguments(name, released):
    value = resolve(name)
    assert set(released["members"]) <= set(members(value))
    if arguments := released["arguments"]:
        named = {key: None for key, kind in arguments if kind in ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")}
        signature(value).bind(**named)
        in_order = [key for key, kind in arguments if kind == "POSITIONAL_OR_KEYWORD"]
        now = [each.name for each in signature(value).parameters.values() if each.kind != Parameter.KEYWORD_ONLY]
        assert now[: len(in_order)] == in_order


@pytest.mark.parametrize(("command", "flags"), of_each_release("flags.json"))
def test_a_command_has_its_flags(command, flags, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    assert set(flags) <= set(capsys.readouterr().out.replace(",", " ").split())


@pytest.fixture(scope="module")
def http():
    with served(table_model()) as server:
        yield server.http


def test_the_native_routes_give_the_released_trace(http):
    released = recorded("traces.json")["rewind"]
    assert_holds(http.post("/api/v1/compare?model=tiny", json=PRESET).json(), released)
    assert_holds(http.post("/api/v1/generate", json=PRESET).json(), released["guided"])
    streamed = events(http.post("/api/v1/generate?stream=true", json=PRESET))
    assert {event["type"] for event in streamed} == {"step", "rewind", "text", "done"}
    assert_holds(streamed[-1]["result"], released["guided"])
    tokens = http.post("/api/v1/tokenize", json={"text": " red<end>", "special": True}).json()
    assert_holds(tokens, {"model": "table", "ids": [0, 106], "tokens": [{"id": 0, "text": " red"}, {"text": "<end>"}]})


def test_the_openai_routes_give_the_released_text(http):
    text = recorded("traces.json")["rewind"]["guided"]["text"]
    assert http.post("/v1/completions", json=PRESET).json()["choices"][0]["text"] == text
    chat = http.post("/v1/chat/completions", json={"messages": HELLO, "model": "no-red", "max_tokens": 2}).json()
    assert_holds(chat, {"object": "chat.completion", "choices": [{"finish_reason": "length"}], "warnings": []})
    assert http.get("/v1/models").json()["data"][0] == http.get("/v1/models/tiny").json()


def test_bodies_and_errors_keep_their_shapes(http):
    as_curl_sends_it = {"Content-Type": "application/x-www-form-urlencoded"}
    assert http.post("/api/v1/generate", content=b'{"max_tokens": 1}', headers=as_curl_sends_it).status_code == 200
    refused = http.post("/api/v1/generate", json={"sampling": {"top_p": 2}})
    assert refused.status_code == 400
    error = {"type": "invalid_request_error", "param": "sampling.top_p", "code": "invalid_request"}
    assert_holds(refused.json()["error"], error)
    assert refused.json()["problems"][0][0] == "sampling.top_p"


@pytest.mark.parametrize(("path", "operations"), of_each_release("routes.json"))
def test_the_description_keeps_its_operations(http, path, operations):
    now = http.get("/openapi.json").json()["paths"][path]
    assert {verb: now[verb]["operationId"] for verb in operations} == operations
