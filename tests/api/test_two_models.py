"""Requests that take turns on two models."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import playground
from playground.preset.store import PresetStore
from tests.api.served import Held, eventually, posted, sent, served, tiny
from tests.support.table_model import noise

KEYS = {"prompt": "A", "seed": 1, "max_tokens": 4}
CONTRAST = KEYS | {"negative_prompts": [{"model": "small", "mode": "same", "scale": 3}]}


def second(table=None):
    model = tiny(table or noise(seed=9))
    model.name = "other"
    return model


@pytest.fixture(scope="module")
def shared():
    with served(names=("tiny", "other"), local=False, page=True) as server:
        yield server


@pytest.fixture
def both(shared):
    shared.models.add("other", second())
    return shared


def is_idle(server):
    return not any(len(server.models.queue(name)) for name in ("tiny", "other"))


def test_the_routes_give_what_the_library_gives(both):
    compared = both.http.post("/api/v1/compare?baseline_model=other", json=KEYS).json()
    expected = playground.compare(tiny(), baseline_model=second(), **KEYS).to_dict()
    assert [compared[side]["steps"] for side in ("guided", "unguided")] == [
        expected[side]["steps"] for side in ("guided", "unguided")
    ]
    resumed = both.http.post("/api/v1/resume?baseline_model=other", json={"result": compared, "at": 2}).json()
    assert resumed["unguided"]["steps"] == compared["unguided"]["steps"]
    run = both.http.post("/api/v1/generate?with=small=other", json=CONTRAST).json()
    assert run["text"] == playground.generate(tiny(), models={"small": second()}, **CONTRAST).text
    assert both.http.post("/api/v1/what-if?with=small=other", json={"result": run, "step": 1}).json() == run["steps"][1]
    found = both.http.post("/api/v1/evaluate?with=small=other", json={"preset": CONTRAST, "seeds": 3}).json()
    assert found["runs"][0]["guided"]["text"] == run["text"]


def test_requests_that_name_the_models_in_opposite_orders_all_finish(both):
    routes = [
        ("compare?model=tiny&baseline_model=other", KEYS),
        ("compare?model=other&baseline_model=tiny", KEYS),
        ("evaluate?model=other&with=small=tiny", {"preset": CONTRAST, "seeds": 3}),
        ("generate?model=tiny&with=small=other", CONTRAST),
        ("generate?model=other", KEYS),
    ]
    with ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(lambda each: both.http.post(f"/api/v1/{each[0]}", json=each[1]), routes * 8))
    assert [reply.status_code for reply in replies] == [200] * 40
    eventually(lambda: is_idle(both))


def test_a_request_that_is_given_up_while_it_waits_for_the_second_model_frees_the_first(both):
    both.use(tiny(held := Held()))
    with sent(both, "/api/v1/generate", KEYS):
        eventually(lambda: held.prompts)
        with sent(both, "/api/v1/compare?model=other&baseline_model=tiny", KEYS):
            eventually(lambda: both.places() == 2)
        assert both.http.post("/api/v1/generate?model=other", json=KEYS).status_code == 200
        assert both.places() == 1
        held.opened.set()
    eventually(lambda: is_idle(both))
    both.use(tiny())


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/api/v1/compare?baseline_model=/models/secret", KEYS),
        ("/api/v1/generate?with=small=/models/secret", CONTRAST),
        ("run", {"model": "tiny", "preset": KEYS, "baseline_model": "/models/secret"}),
        ("run", {"model": "tiny", "preset": CONTRAST, "models": {"small": "/models/secret"}}),
    ],
)
def test_a_shared_server_uses_only_its_operators_models(both, route, body):
    reply = posted(both.http, route, body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "model_not_found")


def test_the_servers_own_roles_serve_an_openai_client(tmp_path):
    store = PresetStore(tmp_path)
    store.save("contrast", playground.Preset(**CONTRAST))
    with served(store=store, roles={"small": "other"}) as server:
        server.models.add("other", second())
        reply = server.openai.completions.create(model="contrast", prompt="A", max_tokens=4, seed=1)
    assert reply.choices[0].text == playground.generate(tiny(), models={"small": second()}, **CONTRAST).text
