import pytest

import playground
from tests.api.served import tiny
from tests.api.test_openapi import assert_described
from tests.engine.runs import strict_json

KEYS = {"prompt": " the", "seed": 1, "max_tokens": 4, "bans": ["red"], "ignore_eos": True}
OTHER = {"biases": [{"ids": [3], "bias": 9}], "sampling": {"top_k": 3}}


@pytest.fixture
def ask(server):
    description = server.http.get("/openapi.json").json()

    def post(route, **body):
        reply = server.http.post(f"/api/v1/{route}", json=body)
        assert_described(description, f"/api/v1/{route}", body, reply)
        return reply.json()

    return post


def test_each_question_has_the_librarys_answer(ask):
    model, other, result = tiny(), playground.Preset(**OTHER), ask("compare", **KEYS)
    own = playground.generate(model, **KEYS)
    assert ask("explain", result=result, step=1) == {"text": own.explain(1)}
    assert ask("what-if", result=result, step=1, preset=OTHER) == strict_json(playground.what_if(model, own, 1, other))
    assert ask("first-change", result=result, preset=OTHER) == {"step": playground.first_change(model, own, other)}
    bias = playground.bias_to_win(model, own, 2, 3)
    assert ask("bias-to-win", result=result, step=2, token_id=3) == {"bias": bias, "least": True, "approximate": False}
    assert ask("why-not", result=result, text=" red", at=1) == strict_json(playground.why_not(model, own, " red", 1))
    tree = playground.explore(model, playground.Preset(**KEYS), 0.1)
    assert ask("explore", preset=KEYS, min_probability=0.1) == strict_json(tree)


def test_a_question_without_an_answer_names_its_field(ask):
    result = ask("generate", **KEYS)
    assert ask("what-if", result=result, step=4)["error"]["param"] == "step"
    assert ask("why-not", text="a")["error"]["param"] == "result"
    assert ask("explore", result=result, max_nodes=10**9)["error"]["param"] == "max_nodes"
