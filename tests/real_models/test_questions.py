import math

import pytest

import playground

KEYS = {"prompt": "The three colours of a traffic light are", "seed": 1, "max_tokens": 12, "ignore_eos": True}


def test_the_answers_are_the_models_own_and_leave_later_runs_as_they_were(each_backend):
    model = each_backend
    result = playground.generate(model, **KEYS)
    again = playground.what_if(model, result, 3, negative_prompts=["I love red."], sampling={"top_k": 5})
    logprobs = dict(zip(result.steps[3].candidates, result.steps[3].stages[0].logprobs, strict=True))
    best = again.candidates[0]
    assert again.stages[0].logprobs[0] == pytest.approx(logprobs[best], abs=model.tolerance)

    answer = playground.why_not(model, result, " red, green, and blue")
    (option,) = playground.generate(model, **KEYS, select={"options": ["red, green, and blue"]}).selections[0].options
    assert answer.logprob == pytest.approx(option.logprob, abs=2 * model.tolerance)
    node = max(playground.explore(model, result).walk(), key=lambda each: len(each.token_ids))
    steps = playground.resume(model, result, at=0, token=node.token_ids, max_tokens=len(node.token_ids)).steps
    assert math.log(node.probability) == pytest.approx(sum(step.logprob for step in steps), abs=2 * model.tolerance)
    assert playground.generate(model, **KEYS).steps == result.steps
