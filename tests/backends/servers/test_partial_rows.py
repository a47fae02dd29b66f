"""A server that lists few tokens gives the text that the whole vocabulary would, and shows only real numbers."""

import math

import numpy as np
import pytest

from playground import PlaygroundError, Preset, bias_to_win, compare, derive, explore, generate, what_if, why_not
from playground.steering.distribution import Levelled
from tests.support.table_model import BYTES, TableModel, noise

WORDS = [f" w{number}" for number in range(3000)]
RULES = {
    "none": {},
    "greedy": {"sampling": {"temperature": 0}},
    "hot": {"sampling": {"temperature": 1.8}},
    "top_k": {"sampling": {"top_k": 60}},
    "top_p": {"sampling": {"top_p": 0.97}},
    "min_p": {"sampling": {"min_p": 0.001, "temperature": 1.3}},
    "xtc": {"sampling": {"xtc_probability": 1, "xtc_threshold": 0.05, "presence_penalty": -4}},
    "typical_p": {"sampling": {"typical_p": 0.5}},
    "top_p when hot": {"sampling": {"top_p": 0.3, "temperature": 1.6}},
    "dynamic": {"sampling": {"dynamic_temperature": 0.7, "smoothing_factor": 0.2}},
    "adaptive": {"sampling": {"adaptive_target": 0.2, "min_p": 0.01}},
    "order": {"sampling": {"temperature": 2, "top_k": 90, "top_p": 0.9, "order": ["top_k", "temperature", "top_p"]}},
    "top_n_sigma": {"sampling": {"top_n_sigma": 2}},
    "bias": {"biases": [{"text": " w7 w8", "exact": True, "bias": 14}, {"ids": [5], "bias": -2}]},
    "a word of two tokens": {"biases": [{"text": " w7x", "exact": True, "bias": 30, "times": 2}]},
    "the best ruled out": {"biases": [{"ids": list(range(2900)), "bias": "-inf"}], "sampling": {"temperature": 0}},
    "condition": {"biases": [{"text": "w9", "bias": 30, "when": {"candidates": ["w1", "w2", "w3"], "top_k": 900}}]},
    "ban": {"bans": [{"regex": "w[12]"}]},
    "lookahead": {"bans": [{"regex": "w2"}], "ban_strategy": "lookahead", "lookahead": {"branches": 3, "tokens": 1}},
    "regex": {"regex": r"[a-c]{3} w1\d and (yes|no)"},
    "schema": {"json_schema": {"type": "object", "properties": {"n": {"type": "boolean"}}, "required": ["n"]}},
    "select": {"select": {"options": ["w5", "w5 w6", "w2999", "cat"], "method": "pmi"}},
    "script": {"script": [{"feed": " w1 w2", "max_tokens": 2}, {"feed": " w3 ", "max_tokens": 2}]},
}


@pytest.fixture(scope="module")
def table():
    return TableModel([*WORDS, *BYTES], noise(seed=4, spread=3.0), padding=3)


def assert_real(result, table):
    for place, step in enumerate(result.steps):
        real = table.next_logits((*result.prompt_ids, *result.token_ids[:place])).astype(np.float64)
        if step.seen is None:  # a whole row is normalised without its padding, as a local one is
            real[table.vocabulary.padding_ids] = -np.inf
        real -= np.logaddexp.reduce(real)
        assert step.logprob == pytest.approx(real[step.token.id], abs=0.01)
        for stage in step.stages[:1]:
            assert stage.logprobs == pytest.approx(real[[token.id for token in step.candidates]], abs=0.01)


@pytest.mark.parametrize("rules", RULES)
def test_the_text_is_that_of_the_whole_vocabulary(behind_vllm, table, rules):
    model, _ = behind_vllm(table, max_logprobs=-1, options={"top_logprobs": 12})
    first = list(RULES).index(rules)  # seeds of its own, or many rules would repeat one unguided side
    for seed in (first, first + len(RULES)):
        preset = Preset(prompt=" w1", max_tokens=8, seed=seed, watch=["w77"], **RULES[rules])
        served, local = compare(model, preset), compare(table, preset)
        assert (served.guided.text, served.unguided.text) == (local.guided.text, local.unguided.text)
        assert [step.instead_of for step in served.guided.steps] == [step.instead_of for step in local.guided.steps]
        assert_real(served.guided, table)


@pytest.mark.parametrize("rules", RULES)
def test_with_only_twenty_tokens_listed_every_number_shown_is_still_real(behind_vllm, table, rules):
    model, _ = behind_vllm(table)
    preset = Preset(prompt=" w1", max_tokens=6, seed=1, trace_top_k=20, **RULES[rules])
    if rules in ("top_n_sigma", "condition"):
        with pytest.raises(PlaygroundError, match=r"(top_n_sigma|when\.top_k).*--max-logprobs"):
            generate(model, preset)
    else:
        assert_real(generate(model, preset), table)


@pytest.mark.parametrize("cut", [{"top_k": 40, "temperature": 3}, {"top_p": 0.9}, {"min_p": 0.001}], ids=str)
def test_a_cut_that_reaches_past_the_list_lets_no_token_through_that_it_should_not(behind_vllm, table, cut):
    model, _ = behind_vllm(table)
    for seed in range(12):
        preset = Preset(prompt=" w1", max_tokens=1, seed=seed, sampling=cut)
        result = generate(model, preset)
        (step,) = generate(table, preset.replace(watch=[result.text])).steps
        assert step.stages[-1].logits[step.candidates.index(result.steps[0].token)] is not None
        is_marked = any(stage.kind == "unseen" for stage in result.steps[0].stages)
        assert is_marked == any(warning.startswith("unseen: on 1 steps") for warning in result.warnings)
        assert is_marked or result.text == generate(table, preset).text


@pytest.mark.parametrize(
    "cut",
    [{"top_k": 30, "temperature": 2}, {"top_k": 50, "top_p": 0.95}, {"min_p": 0.002, "temperature": 1.2}, {}],
    ids=str,
)
def test_a_draw_reaches_past_a_list_of_twenty(behind_vllm, table, cut):
    model, _ = behind_vllm(table)
    preset = Preset(prompt=" w1", max_tokens=20, ignore_eos=True, seed=0, sampling=cut)
    result = generate(model, preset)
    assert result.token_ids == generate(table, preset).token_ids
    rows = (table.next_logits((*result.prompt_ids, *result.token_ids[:at])) for at in range(20))
    assert max(np.count_nonzero(row > row[token]) for row, token in zip(rows, result.token_ids, strict=True)) >= 20


def test_a_greedy_grammar_gets_its_best_token_from_beyond_the_list(behind_vllm):
    def rows(model, tokens):
        row = np.random.default_rng(len(tokens)).normal(0, 1, model.size)
        row[[model.id(f" w{number}") for number in range(30, 100)]] += 20  # the grammar allows none of these
        row[[model.id(word) for word in WORDS[2000:]]] += 5
        return row

    table = TableModel([*WORDS, *BYTES], rows)
    preset = Preset(prompt=" w1", regex=r"( w[12]\d\d\d){3}", token_healing=False, sampling={"temperature": 0})
    result = generate(behind_vllm(table)[0], preset)
    assert result.token_ids == generate(table, preset).token_ids
    assert [step.token.text[:3] for step in result.steps] == [" w2"] * 3


@pytest.mark.parametrize(
    ("keys", "listed"),
    [
        ({"sampling": {"temperature": 0}}, 48),
        ({"sampling": {"top_k": 40, "top_p": 0.9}, "bans": ["w1 w2"], "ban_strategy": "mask"}, 56),
        ({"sampling": {"top_k": 5}, "trace_top_k": 70}, 86),
    ],
)
def test_a_cut_draw_takes_one_short_list_and_no_pass_over_the_vocabulary(behind_vllm, table, monkeypatch, keys, listed):
    model, server = behind_vllm(table, max_logprobs=-1)
    preset = Preset(prompt=" w1", max_tokens=6, seed=0, ignore_eos=True, **keys)
    expected = generate(table, preset).text
    server.completions.clear()
    monkeypatch.setattr(Levelled, "logits", property(lambda self: pytest.fail("the whole array was made")))
    assert generate(model, preset).text == expected
    assert [body["logprobs"] for body in server.completions] == [listed] * 6


def test_the_entropy_of_a_tail_that_falls_as_a_power_is_estimated_closely(behind_vllm):
    table = TableModel([*WORDS, *BYTES], lambda model, tokens: -1.2 * np.log(np.arange(1, model.size + 1)))
    preset = Preset(prompt=" w1", max_tokens=1, sampling={"temperature": 0})
    (served,), (local,) = (generate(each, preset).steps for each in (behind_vllm(table)[0], table))
    assert served.seen < 0.7
    assert served.entropy == pytest.approx(local.entropy, abs=0.03)


def test_more_candidates_than_the_server_lists_are_refused(behind_vllm, table):
    with pytest.raises(PlaygroundError, match="trace_top_k: it asks for the best 21"):
        generate(behind_vllm(table)[0], Preset(trace_top_k=21))


def test_a_negative_prompt_is_asked_about_the_other_side_s_likely_tokens(behind_vllm, table):
    model, _ = behind_vllm(table)
    preset = Preset(prompt=" w1", max_tokens=4, seed=0, negative_prompts=[{"text": " w2", "mode": "replace"}])
    result = generate(model, preset)
    for place, step in enumerate(result.steps):
        ids, written = [token.id for token in step.candidates], result.token_ids[:place]
        own, negative = (table.logprobs((table.id(word), *written))[ids] for word in (" w1", " w2"))
        assert step.stages[1].logits == pytest.approx(own + 0.5 * (own - negative), abs=0.01)


def test_a_step_says_how_much_was_seen(behind_vllm, table):
    model, _ = behind_vllm(table)
    result = generate(model, Preset(prompt=" w1", max_tokens=1, sampling={"temperature": 0}))
    best = np.sort(table.logprobs(result.prompt_ids))[-20:]
    assert result.to_dict()["steps"][0]["seen"] == pytest.approx(np.exp(best).sum(), abs=0.002)
    assert f"{math.floor(result.steps[0].seen * 1e4) / 100:.2f}%" in result.warnings[0]


def test_nothing_is_marked_when_everything_was_seen(behind_vllm, table):
    model, _ = behind_vllm(table, max_logprobs=-1, options={"top_logprobs": 10**6})
    preset = Preset(prompt=" w1", max_tokens=3, seed=0, negative_prompts=[{"text": " w2", "scale": 4}])
    result, local = generate(model, preset), generate(table, preset)
    assert ([step.seen for step in result.steps], result.warnings) == ([None] * 3, [])
    assert [step.entropy for step in result.steps] == pytest.approx([step.entropy for step in local.steps], abs=1e-4)


def test_a_step_that_the_list_settles_costs_one_request(behind_vllm, table):
    model, server = behind_vllm(table)
    server.completions.clear()
    compare(model, Preset(prompt=" w1", max_tokens=5, ignore_eos=False, seed=0, sampling={"top_k": 5}))
    assert len(server.completions) == 5


def test_a_select_scores_more_options_than_one_request_can_name(behind_vllm, table):
    model, _ = behind_vllm(table)
    preset = Preset(prompt=" w1", select={"options": [word.strip() for word in WORDS[1500:]]})
    served, local = ([each.logprob for each in generate(one, preset).selections[0].options] for one in (model, table))
    assert served == pytest.approx(local, abs=0.01)


def test_a_rule_is_derived_from_as_many_tokens_as_it_asks_for(behind_vllm, table):
    contexts = ("w5", [" w1"], [" w2"])
    wide, _ = behind_vllm(table, max_logprobs=-1, options={"top_logprobs": 5})
    assert derive(wide, *contexts).rule == derive(table, *contexts).rule
    with pytest.raises(PlaygroundError, match="top_k: the server lists only 20"):
        derive(behind_vllm(table)[0], *contexts)


def test_a_penalty_that_needs_raw_logits_is_refused_by_name(behind_vllm, table):
    model, _ = behind_vllm(table)
    with pytest.raises(PlaygroundError, match=r"sampling\.repetition_penalty"):
        generate(model, Preset(script=[{"sampling": {"repetition_penalty": 1.1}}]))


def test_questions_have_the_models_own_numbers_and_mark_what_rests_on_an_estimate(behind_vllm, table):
    model, _ = behind_vllm(table)
    preset = Preset(prompt=" w1", seed=2, max_tokens=3, sampling={"top_k": 5}, biases=[{"ids": [7], "bias": 1}])
    served, local = generate(model, preset), generate(table, preset)
    step, whole = (what_if(*each, 1, sampling={"top_k": 2}) for each in ((model, served), (table, local)))
    assert (step.token, step.seen < 1, whole.seen) == (whole.token, True, None)
    assert bias_to_win(model, served, 1, 2999) == pytest.approx(bias_to_win(table, local, 1, 2999), abs=0.01)
    answer, whole = (why_not(*each, " w2999 w17") for each in ((model, served), (table, local)))
    assert (answer.logprob, answer.cause) == (pytest.approx(whole.logprob, abs=0.01), whole.cause)
    assert (answer.approximate, whole.approximate) == (True, False)
    nodes, whole = (list(explore(each, preset).walk()) for each in (model, table))
    assert [node.probability for node in nodes] == pytest.approx([node.probability for node in whole], abs=1e-3)
    assert {node.approximate for node in nodes} == {True}
