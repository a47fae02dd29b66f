import json
import re

import jsonschema
import pytest

import playground
from playground.preset.gallery import gallery_names, gallery_preset
from playground.serving import models as pool
from tests.api.served import HELLO, cached, events, served, tiny, wordy

PRESET = {"prompt": " the sky is", "seed": 3, "max_tokens": 12, "bans": ["red", "blue sky"]}


def timeless(data):
    return json.loads(re.sub(r'"seconds": [\d.e-]+', '"seconds": 0', json.dumps(data)))


def failing(error, after=4):
    def table(model, tokens):
        if len(tokens) >= after:
            raise error
        return wordy(model, tokens)

    return table


@pytest.mark.parametrize("route", ["generate", "compare"])
def test_a_route_gives_what_python_gives_whole_or_as_events(server, route):
    preset = playground.Preset(**PRESET)
    whole = server.http.post(f"/api/v1/{route}", json=PRESET).json()
    assert timeless(whole) == timeless(getattr(playground, route)(tiny(), preset).to_dict())
    streamed = server.http.post(f"/api/v1/{route}?stream=true", json=PRESET)
    expected = [event.to_dict() for event in playground.stream(tiny(), preset, compare=route == "compare")]
    assert streamed.headers["content-type"].startswith("text/event-stream")
    assert timeless(events(streamed)) == timeless(expected)
    assert "rewind" in [event["type"] for event in expected]


def test_tokenize_reads_special_tokens_only_when_asked(server):
    model = tiny()
    special = server.http.post("/api/v1/tokenize", json={"text": " red<|im_end|>", "special": True}).json()
    assert special["ids"] == model.ids(" red", "<|im_end|>")
    assert special["tokens"][0] == {"id": model.id(" red"), "text": " red"}
    assert len(server.http.post("/api/v1/tokenize", json={"text": " red<|im_end|>"}).json()["ids"]) == 11
    assert server.http.post("/api/v1/tokenize", json={"txt": "a"}).json()["error"]["param"] == "txt"


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_driving_token_by_token_pays_only_for_new_tokens(server, request, real):
    model = server.use(request.getfixturevalue("smol_gguf") if real else cached(tiny()))
    wanted = list(model.vocabulary.encode(" cat and the green sky is red."))
    written, paid = [], []
    for token in wanted:
        step = {"prompt": " the sky is the", "max_tokens": 1, "biases": [{"ids": [token], "bias": 100}]}
        result = server.http.post("/api/v1/generate", json=step | {"prefill_ids": written}).json()
        written += result["token_ids"]
        paid.append(result["usage"]["evaluated_tokens"])
    assert written == wanted
    assert paid == [4] + [1] * (len(wanted) - 1)


@pytest.mark.parametrize("query", ["", "?stream=true"])
@pytest.mark.parametrize(
    ("preset", "field"),
    [
        ({"sampling": {"top_p": 3}}, "sampling.top_p"),
        ({"biases": [{"ids": [99999], "bias": 1}]}, "biases[0]"),
        ({"regex": "("}, "regex"),
        ({"prompt": "a" * 3000}, "prompt"),
    ],
)
def test_a_bad_preset_is_a_400_that_names_the_field(server, query, preset, field):
    reply = server.http.post("/api/v1/generate" + query, json=preset)
    assert reply.status_code == 400
    assert reply.json()["error"]["param"].startswith(field)


@pytest.mark.parametrize(
    "route", ["api/v1/generate", "api/v1/tokenize", "v1/completions", "v1/chat/completions", "gradio_api/call/run"]
)
def test_no_malformed_body_is_the_servers_fault(server, route):
    bodies = [b"", b"{", b"[]", b"\xff\xfe", b"[" * 100_000, b'{"a":' * 70 + b"1" + b"}" * 70, b'{"seed":1,"seed":2}']
    bodies += [b'{"prompt": "\\ud800", "text": "\\ud800"}', b'{"\\udc00": 1}', b'{"seed": ' + b"9" * 5000 + b"}"]
    bodies += [b'{"prompt": "a", "max_tokens": NaN}', b'{"prompt": "a", "json_schema": {"default": NaN}}']
    for body in bodies:
        reply = server.http.post(route, content=body, headers={"content-type": "application/json"})
        assert (reply.status_code, bool(reply.json()["error"]["message"])) == (400, True), body[:40]


def test_a_body_over_8_mb_is_refused_with_or_without_a_length(server):
    body = json.dumps({"description": "a" * 2**23}).encode()
    for content in (body, iter([body[:100], body[100:]])):
        reply = server.http.post("/api/v1/generate", content=content)
        assert (reply.status_code, "8 MB" in reply.text) == (413, True)


def test_a_model_that_fails_gives_503_with_the_text_so_far(server):
    preset = {"prompt": " the", "seed": 1}
    so_far = playground.generate(tiny(), playground.Preset(**preset, max_tokens=3)).text
    server.use(tiny(failing(playground.PlaygroundError("model: its server died."))))
    reply = server.http.post("/api/v1/generate", json=preset)
    error = reply.json()["error"]
    assert (reply.status_code, error["text"], error["result"]["text"]) == (503, so_far, so_far)
    *_, done, last = events(server.http.post("/api/v1/generate?stream=true", json=preset))
    assert (done["result"]["text"], last["type"], last["error"]["code"]) == (so_far, "error", "model_failed")
    assert server.http.post("/v1/completions", json=preset).json()["error"]["text"] == so_far


@pytest.mark.parametrize(("error", "status"), [(MemoryError("secret"), 503), (KeyError("secret"), 500)])
def test_a_crash_in_a_run_tells_no_details_and_leaves_the_server_working(server, error, status):
    server.use(cached(tiny(failing(error))))
    reply = server.http.post("/api/v1/generate", json={"prompt": " the"})
    assert (reply.status_code, "secret" in reply.text) == (status, False)
    assert server.http.post("/api/v1/generate", json={"prompt": " the", "max_tokens": 2}).status_code == 200


def test_the_api_loads_only_what_the_operator_named_and_follows_the_page(monkeypatch):
    loaded = []

    def load(name):
        loaded.append(name)
        if name == "broken":
            raise MemoryError
        model = tiny()
        model.name = name
        return model

    monkeypatch.setattr(pool, "load_model", load)
    with served(names=["tiny", "second", "broken"]) as server:

        def run(query=""):
            return server.http.post("/api/v1/generate" + query, json={"model": "hint.gguf", "max_tokens": 1})

        assert run("?model=private.gguf").status_code == 404
        assert run("?model=broken").json()["error"]["code"] == "model_not_loaded"
        assert [run().json()["model"], run("?model=second").json()["model"]] == ["table", "second"]
        server.models.get("typed")
        assert run().json()["model"] == "tiny"  # still the default, and loaded again
        server.models.switch("second", "typed")
        assert run().json()["model"] == "typed"
    assert loaded == ["broken", "second", "typed", "tiny"]


def test_the_description_fits_what_the_routes_take_and_give(server):
    description = server.http.get("/openapi.json").json()

    def check(data, name):
        jsonschema.validate(data, {**description, "$ref": f"#/components/schemas/{name}"})

    referred = set(re.findall(r'"\$ref": "(.*?)"', json.dumps(description)))
    assert referred <= {f"#/components/schemas/{name}" for name in description["components"]["schemas"]}
    for name in gallery_names():
        check(gallery_preset(name).to_dict(), "Preset")
    with pytest.raises(jsonschema.ValidationError):
        check({"sampling": {"top_p": 3}}, "Preset")
    short = PRESET | {"max_tokens": 2}
    check(server.http.post("/api/v1/compare", json=short).json(), "Comparison")
    for event in events(server.http.post("/api/v1/generate?stream=true", json=short)):
        check(event, "Event")
    check(server.http.post("/v1/chat/completions", json={"messages": HELLO, "max_tokens": 1}).json(), "OpenAIReply")
    check(server.http.get("/v1/models").json(), "OpenAIModels")
    check(server.http.get("/v1/nothing").json(), "Error")
    for path, methods in description["paths"].items():
        (method,) = methods
        assert server.http.request(method, path.replace("{id}", "tiny")).status_code in (200, 400)


def test_the_operator_can_open_recent_runs_newest_first(server):
    compared = server.http.post("/api/v1/compare", json=PRESET | {"seed": 2**60}).json()
    chat = server.openai.chat.completions.create(model="no-red", messages=HELLO, max_tokens=40)
    newest, older = server.http.get("/page/api-runs").json()[:2]
    assert (newest["route"], newest["model"]) == ("/v1/chat/completions", "no-red")
    assert newest["summary"] == chat.choices[0].message.content[:80]
    assert server.http.get(f"/page/api-runs/{newest['id']}").json()["run"]["steps"][0]["stages"]
    opened = server.http.get(f"/page/api-runs/{older['id']}").json()["run"]["unguided"]
    assert (opened["text"], opened["seed"], opened["preset"]["seed"]) == (
        compared["unguided"]["text"],
        *[str(2**60)] * 2,
    )
