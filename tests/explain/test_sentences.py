import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import playground
from playground.runs.names import Names
from playground.runs.sentences import endings, explain_step, percent
from tests.support.table_model import TableModel, constant, noise

ODDS = {" red": 0.5, " blue": 0.3, " green": 0.15, " sky": 0.05}
WORDS = [word.strip() for word in ODDS]


def said(index=0, **keys):
    model = TableModel(list(ODDS), constant({word: math.log(share) for word, share in ODDS.items()}))
    keys = {"prompt": " sky", "seed": 0, "max_tokens": 2, "sampling": {"temperature": 0}} | keys
    return " ".join(explain_step(playground.generate(model, **keys), index))


@pytest.mark.parametrize(
    ("keys", "opening"),
    [
        ({"bans": ["red"]}, 'The model preferred "red" (50%), but you banned it. "blue" was the likeliest token after'),
        ({"bans": ["blue", "red"]}, 'The model preferred "red" (50%), but you banned it. "green" was'),
        ({"biases": [{"text": "red", "bias": -3}]}, 'The model preferred "red" (50%), but bias "red" −3 lowered it.'),
        ({"biases": [{"text": "sky", "bias": 3}]}, 'The model preferred "red" (50%), but bias "sky" +3 raised "sky".'),
        ({"regex": " green"}, 'The model preferred "red" (50%), but the regex ruled it out.'),
        ({}, '"red" was the likeliest token, which temperature 0 always takes. The model gave it 50%.'),
    ],
)
def test_the_rule_that_changed_the_pick_is_the_one_named(keys, opening):
    assert said(**keys).startswith(opening)


def test_a_penalty_or_a_sampler_alone_is_not_called_nothing():
    assert "but frequency penalty 2 lowered it" in said(1, sampling={"temperature": 0, "frequency_penalty": 2})
    assert "After temperature 0.5, its chance was" in said(sampling={"temperature": 0.5})
    assert said(sampling={}).endswith("No rule or sampler changed the odds here.")


def test_lookahead_is_named_and_counted_where_it_chose():
    model = TableModel(list(ODDS), noise(seed=2, spread=1.0), ends=["<end>"])
    keys = {"prompt": " sky", "max_tokens": 12, "ignore_eos": True, "bans": ["red blue"], "ban_strategy": "lookahead"}
    results = [playground.generate(model, **keys, seed=seed) for seed in range(10)]
    chosen = [(result, at) for result in results for at, step in enumerate(result.steps) if step.variation]
    assert chosen
    for result, at in chosen:
        assert "lookahead chose the variation" in " ".join(explain_step(result, at))
        assert result.effects.rules[0].picks_changed > 0


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    bans=st.lists(st.sampled_from(WORDS), max_size=2, unique=True),
    biases=st.dictionaries(st.sampled_from(WORDS), st.sampled_from([-3, 2]), max_size=2),
    sampling=st.sampled_from([{}, {"temperature": 0}, {"top_k": 2}, {"repetition_penalty": 2}]),
)
def test_every_sentence_is_true_of_the_trace(seed, bans, biases, sampling):
    model = TableModel(list(ODDS), noise(seed, spread=1.0))
    biases = [{"text": text, "bias": bias} for text, bias in biases.items()]
    result = playground.generate(
        model, prompt=" sky", seed=seed, max_tokens=5, ignore_eos=True, bans=bans, biases=biases, sampling=sampling
    )
    names = Names(result.preset)
    for index, step in enumerate(result.steps):
        text = " ".join(explain_step(result, index))
        logprobs = model.logprobs([*result.prompt_ids, *result.token_ids[:index]])
        assert f"The model gave it {percent(logprobs[step.token.id])}" in text
        acted = {names(stage.name) for stage in step.stages} | {names(each.rule) for each in result.rewinds}
        assert {name[0].lower() + name[1:] for name in re.findall(r'[Bb](?:an|ias) "\w+"(?: [+−]\d)?', text)} <= acted
        assert ("No rule or sampler" in text) <= (len(step.stages) == 1)
        if preferred := re.match(r'The model preferred "(.+?)"', text):
            assert model.vocabulary.label(int(logprobs.argmax())).strip() == preferred[1]
            assert ("you banned it" in text) <= (preferred[1] in bans)


def test_no_chance_is_rounded_to_nothing_or_to_certainty():
    shares = [1e-9, 0.004, 0.5, 0.996, 0.99999, 1]
    assert [percent(math.log(each)) for each in shares] == ["under 0.01%", "0.4%", "50%", "99.6%", "over 99.9%", "100%"]


def test_endings_are_counted_in_words():
    assert endings({"length": 16}) == "All 16 reached the length limit"
    assert endings({"eos": 1, "length": 2}) == "1 came to an end, 2 reached the length limit"
