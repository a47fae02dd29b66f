"""The trace records the real computation, in little space."""

import json
import math

import numpy as np
import pytest

import playground
from playground import Preset
from tests.engine.runs import greedy, names, run, stage, strict_json
from tests.support.table_model import ASCII, TableModel, constant, noise


def numbered(size, table=None):
    return TableModel([f"<{index}>" for index in range(size)], table)


def test_stages_come_in_their_fixed_order_under_their_place_in_the_preset():
    model = TableModel([" " + char for char in ASCII] + ASCII, noise(spread=0.5))
    sampling = {"repetition_penalty": 1.2, "frequency_penalty": 1, "presence_penalty": 1, "temperature": 0.7}
    sampling |= {"top_n_sigma": 4, "top_k": 70, "top_p": 0.95, "min_p": 0.1, "typical_p": 0.7}
    sampling |= {"xtc_probability": 1, "xtc_threshold": 0.01, "dry_multiplier": 1, "dry_allowed_length": 1}
    keys = {"negative_prompts": ["n"], "biases": [{"text": "q", "bias": -1}], "ignore_eos": True, "sampling": sampling}
    step = run(model, prefill="aba ", bans=["x"], ban_strategy="mask", prompt="aba", **keys).steps[0]
    penalties = ["repetition_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier"]
    cuts = ["temperature", "top_n_sigma", "top_k", "top_p", "min_p", "typical_p", "xtc_probability"]
    expected = ["model", "negative_prompts[0]", "biases[0]", *(f"sampling.{key}" for key in penalties)]
    expected += ["token_healing", "bans[0]", *(f"sampling.{key}" for key in cuts)]
    assert names(step) == expected


def test_a_stage_appears_only_where_it_changed_something():
    biases = [{"ids": [0], "bias": 0}, {"sequence": [1, 1], "bias": 1, "shape": "last"}, {"ids": [2], "bias": 1}]
    model = TableModel("abc", constant({"a": 0, "b": 0}))
    keys = {"biases": biases, "bans": ["c"], "ignore_eos": True, "sampling": {"top_k": 2, "min_p": 0.01}}
    assert names(run(model, prompt="a", **keys).steps[0]) == ["model"]
    assert names(run(model, prompt="b", **keys).steps[0]) == ["model", "biases[1]"]


@pytest.mark.parametrize("bias", [2, 1000])
def test_the_figures_are_over_the_whole_vocabulary(bias):
    model = numbered(5000)
    result = run(model, biases=[{"ids": [7, 8], "bias": bias}], sampling={"top_k": 50}, max_tokens=3, trace_top_k=3)
    for count, step in enumerate(result.steps):
        own = model.logprobs(result.prompt_ids + result.token_ids[:count])
        steered = own + bias * np.isin(np.arange(model.size), [7, 8])
        steered -= np.logaddexp.reduce(steered)
        ids = [token.id for token in step.candidates]
        assert {*np.argsort(-own)[:3], *np.argsort(-steered)[:3], 7, 8, step.token.id} <= set(ids)
        np.testing.assert_allclose(step.stages[0].logprobs, own[ids], atol=1e-4)
        np.testing.assert_allclose(step.stages[1].logprobs, steered[ids], atol=1e-3)
        assert step.logprob == pytest.approx(own[step.token.id], abs=1e-4)
        assert step.entropy == pytest.approx(-(np.exp(own) * own).sum(), abs=1e-4)
        assert step.kl == pytest.approx((np.exp(steered) * (steered - own)).sum(), abs=1e-3)
        assert step.stages[2].removed == pytest.approx(1 - np.sort(np.exp(steered))[-50:].sum(), abs=1e-4)


def test_a_watched_word_is_a_candidate_at_every_step():
    result = run(TableModel([" cat", *ASCII]), watch=["cat"], trace_top_k=0, max_tokens=5)
    assert all(" cat" in stage(step, "model") for step in result.steps)


def test_rules_that_moved_no_candidate_are_folded_into_one_stage():
    model = numbered(400, lambda model, tokens: -np.arange(model.size) / 10)
    step = greedy(model, biases=[{"ids": [token], "bias": -0.01} for token in range(400)], max_tokens=1).steps[0]
    assert names(step) == ["model", *(f"biases[{index}]" for index in range(10)), "biases", "sampling.temperature"]
    assert step.stages[10].logits == step.stages[11].logits


def test_a_steps_size_grows_neither_with_the_vocabulary_nor_with_a_rules_reach():
    def size(vocabulary):
        keys = {"biases": [{"ids": list(range(0, vocabulary, 2)), "bias": 1}], "sampling": {"top_p": 0.9}}
        return len(json.dumps(strict_json(run(numbered(vocabulary), **keys, max_tokens=5))["steps"]))

    assert size(10_000) < 1.5 * size(300)


def test_changed_by_names_the_rule_that_turned_the_pick():
    model = TableModel("abc", constant({"a": 3, "b": 0, "c": -9}))
    biases = [{"ids": [1], "bias": 1}, {"ids": [1], "bias": 4}, {"ids": [2], "bias": 1}, {"ids": [3], "bias": 1}]
    result = greedy(model, biases=biases, bans=["zebra"], max_tokens=2)
    assert [(step.changed_by, step.instead_of.text) for step in result.steps] == [("biases[1]", "a")] * 2
    assert [(each.rule, each.steps_moved, each.picks_changed, each.rewinds) for each in result.effects.rules] == [
        ("biases[0]", 2, 0, 0),
        ("biases[1]", 2, 2, 0),
        ("biases[2]", 2, 0, 0),
        ("biases[3]", 0, 0, 0),
        ("bans[0]", 0, 0, 0),
    ]


def test_effects_list_every_ban_that_acted_and_count_the_idle_rest():
    model = TableModel([" a", " b"], constant({" a": 1, " b": 0}))
    effects = greedy(model, bans=[f"w{index}" for index in range(100)] + ["a"], max_tokens=2).effects
    assert (effects.rules[-1].rule, effects.rules[-1].rewinds) == ("bans[100]", 2)
    assert len(effects.rules) + effects.idle_unlisted == 101


def test_a_rule_that_moved_only_unshown_tokens_is_not_called_idle():
    model = numbered(400, lambda model, tokens: -np.arange(model.size) / 10)

    def effects(count):
        never = {"sequence": [399, 399], "bias": 1, "shape": "last"}
        biases = [never, *({"ids": [token], "bias": -0.01} for token in range(count))]
        return greedy(model, biases=biases, max_tokens=1).effects

    assert [each.steps_moved for each in effects(30).rules] == [0] + [1] * 30
    long = effects(300)
    assert ([each.steps_moved for each in long.rules], long.idle_unlisted, long.folded) == ([1] * 10, 0, 291)


def test_results_and_events_are_strict_json_with_the_fixed_keys():
    model = TableModel("abc ", constant({"a": 0, "b": 1, " ": 0}))
    script = [{"feed": "c", "select": {"options": ["a", "c", "b"]}, "name": "pick"}, {"max_tokens": 9}]
    preset = Preset(
        script=script, biases=[{"ids": [0], "bias": -math.inf}], bans=[{"regex": "bb"}], negative_prompts=["a"], seed=0
    )
    assert {strict_json(event)["type"] for event in playground.stream(model, preset)} == {
        "step",
        "rewind",
        "text",
        "done",
    }
    both = strict_json(playground.compare(model, preset))
    result = both["guided"]
    assert both.keys() == {"guided", "unguided", "diverges_at"}
    keys = "version model seed preset environment prompt_ids healed text token_ids finish_reason steps rewinds"
    assert result.keys() >= {*keys.split(), "selections", "captures", "tool_calls", "usage", "warnings"}
    assert Preset(**result["preset"]) == preset
    fed, *_, drawn = result["steps"]
    assert (fed["source"], fed["logprob"], fed["stages"]) == ("fed", None, [])
    assert drawn.keys() >= {"token", "source", "entry", "label", "logprob", "entropy", "kl", "candidates", "stages"}
    assert all(len(each["logits"]) == len(each["logprobs"]) == len(drawn["candidates"]) for each in drawn["stages"])
    assert result["rewinds"][0].keys() == {"position", "rule", "text"}
    assert result["selections"][0]["options"][0].keys() >= {
        "text",
        "tokens",
        "logprob",
        "score",
        "probability",
        "status",
    }
