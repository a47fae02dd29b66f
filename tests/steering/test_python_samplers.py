"""`playground.sampler` puts a Python rule after the built-in samplers."""

from functools import partial

import numpy as np
import pytest
import transformers

import playground
from playground import PlaygroundError, RuleError
from tests.support.table_model import BYTES, TableModel, constant, noise

PIECES = [" a", " b", " c", " d", " e", " f"]
RUN = {"prompt": "a", "max_tokens": 12, "ignore_eos": True, "seed": 3}


def keep_best(context, logits, count=2):
    return np.where(logits >= np.sort(logits)[-count], logits, -np.inf)


@pytest.fixture
def model():
    return TableModel(PIECES, noise(0))


@pytest.mark.parametrize("others", [{}, {"temperature_last": True}, {"order": ["top_p", "temperature"]}])
def test_it_is_the_last_stage_and_sees_what_the_samplers_left(model, others):
    rules = [playground.sampler(keep_best), lambda context, logits: logits * 0.9]
    result = playground.generate(model, **RUN, sampling={"temperature": 2, **others}, rules=rules)
    for step in result.steps:
        assert [(stage.name, stage.kind) for stage in step.stages[1:] if stage.kind != "ignore_eos"] == [
            ("rules[1].<lambda>", "python"),
            ("sampling.temperature", "sampler"),
            ("rules[0].keep_best", "sampler"),
        ]
        assert step.stages[-1].survivors == 2


@pytest.mark.parametrize("seed", range(5))
def test_top_p_from_transformers_writes_what_the_built_in_one_writes(model, seed):
    run, warper = {**RUN, "seed": seed}, transformers.TopPLogitsWarper(0.5)
    given = playground.generate(model, **run, sampling={"temperature": 3}, rules=[playground.sampler(warper)])
    built_in = playground.generate(model, **run, sampling={"temperature": 3, "top_p": 0.5})
    assert [step.stages[-1].survivors for step in given.steps] == [s.stages[-1].survivors for s in built_in.steps]
    assert given.text == built_in.text != playground.generate(model, **run, sampling={"temperature": 3}).text


def test_a_comparison_says_that_it_turned_the_pick(model):
    rule = partial(playground.sampler(keep_best), count=1)
    both = playground.compare(model, **RUN, sampling={"temperature": 5}, rules=[rule])
    assert {stage.name for step in both.unguided.steps for stage in step.stages} == {"model", "sampling.temperature"}
    fork = both.diverges_at
    step = both.guided.steps[fork]
    assert (step.changed_by, step.instead_of) == ("rules[0].keep_best", both.unguided.steps[fork].token)
    assert "but rule keep_best ruled it out" in both.guided.explain(fork)


def test_it_leaves_the_function_a_plain_rule(model):
    playground.sampler(keep_best)
    assert playground.generate(model, **RUN, rules=[keep_best]).steps[0].stages[1].kind == "python"


def test_it_cannot_bring_back_what_a_constraint_ruled_out():
    model = TableModel([*PIECES, *BYTES], noise(0))
    flat = playground.sampler(lambda context, logits: np.zeros_like(logits))
    assert set(playground.generate(model, prompt="a", regex="( a| b){8}", seed=0, rules=[flat]).text) == set(" ab")


def test_temperature_zero_takes_its_place():
    model = TableModel(PIECES, constant({" a": 2, " b": 1}))
    upside_down = playground.sampler(lambda context, logits: np.where(logits > -np.inf, -logits, logits))
    assert playground.generate(model, **RUN, sampling={"temperature": 0}, rules=[upside_down]).text == " a" * 12


def test_adaptive_p_still_follows_its_target(model):
    sampling = {"adaptive_target": 0.3, "min_p": 0.001}
    shift = playground.sampler(lambda context, logits: logits + 1)
    given, plain = (playground.generate(model, **RUN, sampling=sampling, rules=rules) for rules in ([shift], []))
    assert [step.adaptive for step in given.steps] == [step.adaptive for step in plain.steps] != [None] * 12


def test_mistakes_are_named(model):
    with pytest.raises(RuleError, match=r"rules\[0\].<lambda>: the sampler ruled out every token"):
        playground.generate(model, **RUN, rules=[playground.sampler(lambda context, logits: logits - np.inf)])
    with pytest.raises(PlaygroundError, match="sampler: it is not a function"):
        playground.sampler(0.9)
    with pytest.raises(PlaygroundError, match=r"Turn off rules\[0\].keep_best"):
        playground.generate(model, **RUN, bans=["a"], conditioning="exact", rules=[playground.sampler(keep_best)])
