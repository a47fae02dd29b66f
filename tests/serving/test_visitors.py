"""What the visitors of a shared server can learn from each other, and where the operator's key goes."""

import numpy as np
import pytest

import playground
from backends import Plan, Query, load_model
from backends.private import PrivateModel
from backends.servers.connection import KEY_VARIABLE
from playground import PlaygroundError
from playground.serving.models import Models
from tests.api.served import cached, served, tiny
from tests.api.test_batching import batchable
from tests.support.servers import json_server

SECRET = "My password is swordfish. " * 6


def cost(server, visitor, prompt):
    body = {"prompt": prompt, "max_tokens": 2, "seed": 0, "negative_prompts": [SECRET.upper()]}
    return server.http.post("/api/v1/generate", json=body, headers=visitor).json()["usage"]["evaluated_tokens"]


@pytest.mark.parametrize("header", ["X-Visitor", "User-Agent", "X-Forwarded-For"])
@pytest.mark.parametrize(("model", "batch"), [(lambda: cached(tiny()), 1), (batchable, 4)])
def test_a_guess_at_another_visitors_prompt_costs_what_it_does_on_a_fresh_server(model, batch, header):
    first, second = {header: "192.0.2.1"}, {header: "192.0.2.2"}
    with served(model(), local=False, batch=batch) as server:
        fresh = cost(server, second, SECRET)
        server.use(model())
        assert cost(server, first, SECRET) == fresh
        assert cost(server, second, SECRET) == fresh
        assert cost(server, second, SECRET + "And") < fresh - 100


@pytest.mark.parametrize("options", [{"local": True}, {"local": False, "share_cache": True}])
def test_the_owner_can_let_everyone_share_the_cache(options):
    with served(cached(tiny()), **options) as server:
        assert cost(server, {"X-Visitor": "a"}, SECRET) > 300 > 10 > cost(server, {"X-Visitor": "b"}, SECRET)


def test_a_question_is_answered_from_the_same_visitors_rows_only():
    model = tiny()

    def passes(owner):
        model.calls.clear()
        playground.why_not(PrivateModel(model, owner), playground.Preset(prompt=SECRET), " red sky")
        return len(model.calls)

    assert [bool(passes(owner)) for owner in "aab"] == [True, False, True]


def test_a_real_runtime_gives_each_visitor_the_same_logits_at_the_full_price(each_backend):
    prompt = each_backend.vocabulary.encode_prompt(SECRET)
    each_backend.begin(Plan(()))
    rows, costs = [], []
    for model in (PrivateModel(each_backend, owner) for owner in "aab"):
        costs.append(model.begin(Plan((prompt,))))
        rows.append(model.logits([Query((*prompt, 30))])[0].logits[0])
    each_backend.begin(Plan(()))
    assert costs == [len(prompt), 0, len(prompt)]
    np.testing.assert_array_equal(rows[0], rows[2])


def test_the_key_goes_only_to_the_servers_that_were_named_at_the_start(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sesame")
    keys = []

    def locked(path, body, headers):
        keys.append(headers.get("authorization"))
        return 401, {}

    with json_server(locked) as named, json_server(locked) as typed:
        models = Models([named], {})
        for name in (named, f"{named}/v1", typed, f" {typed.upper()}"):
            with pytest.raises(PlaygroundError, match="API key"):
                models.get(name)
        with pytest.raises(PlaygroundError, match="refused the API key"):
            load_model(typed, api_key="other")
    assert keys == ["Bearer sesame", "Bearer sesame", None, None, "Bearer other"]
