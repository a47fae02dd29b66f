"""How much the runtime really computes, counted where the tokens go into it."""

import numpy as np
import pytest

from backends import Plan, Query
from playground import Preset, compare, generate

GREEDY = {"temperature": 0}
TROLLS = Preset(
    prompt="Once upon a time, ",
    sampling=GREEDY,
    script=[
        {"biases": [{"text": " t", "exact": True, "bias": 100}], "max_tokens": 1},
        {"feed": "rolls lived under the ", "name": "place", "select": {"options": ["bridge", "bed"]}},
        {"feed": ". They", "max_tokens": 30},
    ],
)


def test_with_no_rules_the_sides_are_equal_and_the_model_is_evaluated_once(each_backend, computed):
    work = computed(each_backend)
    both = compare(each_backend, Preset(prompt="It was a dark night, and", max_tokens=10, seed=3))
    tokens = (*both.guided.prompt_ids, *both.guided.token_ids)

    assert (both.diverges_at, both.guided.text) == (None, both.unguided.text)
    assert work == [tokens[:end] for end in range(1, len(tokens))]
    assert both.guided.usage.evaluated_tokens + both.unguided.usage.evaluated_tokens == len(work)


def test_no_step_no_rewind_and_no_later_run_evaluates_the_prompt_again(each_backend, computed):
    work = computed(each_backend)
    preset = Preset(
        prompt="The capital of France is",
        biases=[{"text": " Paris", "exact": True, "bias": 100}],  # so that every step has to be rewound
        bans=["Paris"],
        negative_prompts=["I love Rome."],
        max_tokens=3,
        sampling=GREEDY,
    )
    result = generate(each_backend, preset)
    assert {rewind.position for rewind in result.rewinds} == {0, 1, 2}
    assert len(set(work)) == len(work) == result.usage.evaluated_tokens

    prompt = tuple(result.prompt_ids)
    again = generate(each_backend, preset)
    assert work.count(prompt) == 1
    assert again.steps == result.steps


def test_a_select_evaluates_the_prompt_once_and_each_options_token_at_most_once(each_backend, computed):
    vocabulary = each_backend.vocabulary
    prompt = "The ship sailed on. " * 39 + "At last it reached the"
    kinds = ["harbour", "island", "lighthouse", "archipelago", "coast"]
    words = "old new frozen distant northern southern forgotten rocky windswept golden"
    options = [f"{word} {kind}" for word in words.split() for kind in kinds]
    work = computed(each_backend)
    result = generate(each_backend, Preset(prompt=prompt, select={"options": options}))

    assert (len(result.prompt_ids), len(options)) == (200, 50)
    assert len(set(work)) == len(work) == result.usage.evaluated_tokens
    assert len(work) <= 200 + sum(len(vocabulary.encode(" " + option)) - 1 for option in options)


def test_the_trolls_script_is_written_without_evaluating_a_token_twice(each_backend, computed):
    work = computed(each_backend)
    result = generate(each_backend, TROLLS)
    place = result.captures["place"]

    assert place in ("bridge", "bed")
    assert (TROLLS.prompt + result.text).startswith(f"Once upon a time, trolls lived under the {place}. They ")
    assert result.steps[0].token.text == " t"
    assert len(set(work)) == len(work) == result.usage.evaluated_tokens

    drawn = [step for step in result.steps if step.entry == 2 and step.source == "drawn"]
    assert len(drawn) >= 10
    assert sum(step.logprob for step in drawn) / len(drawn) > -2  # text that the model itself finds likely

    before = [*result.prompt_ids, *result.token_ids[:-4]]
    each_backend.begin(Plan((tuple(before),)))
    rows = each_backend.logits([Query((*before, *result.token_ids[-4:-1]), rows=4)])[0].logits
    tolerance = each_backend.tolerance
    for step, row in zip(result.steps[-4:], rows, strict=True):
        assert step.logprob == pytest.approx(row[step.token.id] - np.logaddexp.reduce(row.astype(float)), abs=tolerance)


def test_fed_selected_and_drawn_steps_have_the_logprobs_of_one_plain_pass(smol, smol_reference):
    result = generate(smol, TROLLS.replace(script=[*TROLLS.script[:2], {"feed": ". They", "max_tokens": 3}]))
    wanted = smol_reference.token_logprobs(result.prompt_ids, result.token_ids)
    assert {step.source for step in result.steps} == {"drawn", "fed", "selected"}
    assert [step.logprob for step in result.steps] == pytest.approx(wanted, abs=0.001)
