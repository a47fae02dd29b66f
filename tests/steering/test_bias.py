"""Which tokens a bias moves, and by how much."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers.generation.logits_process import SequenceBiasLogitsProcessor

from tests.engine.runs import greedy, names, quick, run, stage
from tests.support.table_model import ASCII, BYTES, TableModel, constant, writes

# Merged pieces come from common to rare, as in a real tokenizer.
PIECES = [
    " the",
    " a",
    " cat",
    " Cat",
    "cat",
    "Cat",
    " ha",
    " ho",
    " qu",
    "ick",
    " fox",
    " zebra",
    "s",
    *ASCII[:2],
    ".",
]


def moved(prompt, *biases, logits=None, **keys):
    """What the biases add at the first step, by token."""
    model = TableModel(PIECES + ASCII, constant(logits or {}, rest=0))
    step = run(model, prompt=prompt, biases=biases, max_tokens=1, trace_top_k=100, **keys).steps[0]
    last = [each for each in step.stages if each.name == "model" or each.name.startswith("biases")][-1]
    pairs = zip(step.candidates, step.stages[0].logits, last.logits, strict=True)
    return {token.text: -np.inf if new is None else round(new - old, 4) for token, old, new in pairs if new != old}


def test_text_stands_for_its_spellings_and_those_without_a_space_need_a_word_boundary():
    assert moved("the.", {"text": "cat", "bias": 2}) == dict.fromkeys([" cat", " Cat", "cat", "Cat"], 2)
    assert moved("bob", {"text": "cat", "bias": 2}) == {" cat": 2, " Cat": 2}
    assert moved("bob", {"text": "cat", "bias": 2, "exact": True}) == {"cat": 2}


@pytest.mark.parametrize(
    ("shape", "bias", "expected"),
    [
        ("flat", 6, [6, 6, 6, 6]),
        ("ramp", -6, [0, -3, 0, -6]),
        ("flat", -6, [-6, -6, -6, -6]),
        ("first", 6, [6, 0, 0, 0]),
        ("last", 6, [0, 0, 0, 6]),
        ("ramp", "-inf", [0, -np.inf, 0, -np.inf]),
    ],
)
def test_a_shape_shares_the_bias_among_a_phrases_tokens(shape, bias, expected):
    tokens, rule = (
        [" the", " qu", "ick", " fox"],
        {"text": " the quick fox", "exact": True, "bias": bias, "shape": shape},
    )
    assert [moved("x" + "".join(tokens[:at]), rule).get(token, 0) for at, token in enumerate(tokens)] == expected
    assert " fox" not in moved("x quick", rule)


@pytest.mark.parametrize(("bias", "expected"), [(6, [6, 6, 6, 6]), (-6, [0, -3, 0, -6])])
def test_a_sequence_is_flat_or_a_ramp_by_its_sign(bias, expected):
    tokens = [" the", " qu", "ick", " fox"]
    rule = {"sequence": list(map(PIECES.index, tokens)), "bias": bias}
    assert [moved("x" + "".join(tokens[:at]), rule).get(token, 0) for at, token in enumerate(tokens)] == expected


def test_a_ramp_on_one_word_acts_on_its_first_token_only():
    rule = {"text": " quick", "exact": True, "bias": -5, "shape": "ramp"}
    assert moved("x", rule) == moved("x qu", rule) == {" qu": -5}


def test_rarity_climbs_faster_after_a_rare_word():
    def second(first, middle):
        rule = {"text": f"{first}{middle} fox", "exact": True, "bias": -8, "shape": "rarity"}
        assert moved(f"x{first}{middle}", rule) == {" fox": -8}
        return moved("x" + first, rule)[middle]

    assert second(" zebra", " the") < -4 < second(" the", " zebra") < 0


def test_a_phrase_that_overlaps_itself_is_followed_and_moves_a_token_once():
    assert moved("x ha ha ha", {"text": " ha ha ho", "exact": True, "bias": 2}) == {" ha": 2, " ho": 2}
    assert moved("x ha ha", {"text": " ha ha ha", "exact": True, "bias": -4}) == {" ha": -4}
    assert moved("x", {"ids": [0, 0, 1], "bias": 1}) == {" the": 1, " a": 1}


def test_separate_rules_add_and_each_has_a_stage():
    rules = [{"ids": [0], "bias": 2}, {"ids": [0], "bias": 9, "enabled": False}, {"ids": [0], "bias": 3}]
    step = run(TableModel("ab", constant({}, rest=0)), biases=rules).steps[0]
    assert names(step) == ["model", "biases[0]", "biases[2]"]
    assert [stage(step, name)["a"] for name in names(step)] == [0, 2, 5]


IDS = st.lists(st.integers(0, 2), min_size=1, max_size=3).map(tuple)


@quick(60)
@given(st.dictionaries(IDS, st.sampled_from([-2.0, 1.0, 3.5]), min_size=1), st.text("abc", min_size=3, max_size=5))
def test_last_is_the_sequence_bias_of_transformers(rules, prompt):
    model = TableModel("abc")
    biases = [{"sequence": list(ids), "bias": bias, "shape": "last"} for ids, bias in rules.items()]
    step = run(model, prompt=prompt, biases=biases, max_tokens=1).steps[0]
    tokens = model.ids(*prompt)
    expected = SequenceBiasLogitsProcessor(rules)(torch.tensor([tokens]), torch.tensor(model.next_logits(tokens))[None])
    np.testing.assert_allclose(step.stages[-1].logits, expected[0, [token.id for token in step.candidates]], atol=1e-5)


@pytest.mark.parametrize("what", [{"text": "cat"}, {"text": " cat", "exact": True}, {"ids": [2]}, {"sequence": [2]}])
def test_times_counts_the_reply_and_not_the_prompt(what):
    model = TableModel(PIECES, constant({" cat": 0, " a": 1}))
    assert greedy(model, prompt=" cat", biases=[{**what, "bias": 2, "times": 2}], max_tokens=4).text == " cat cat a a"


def test_times_is_not_thrown_by_a_prompt_word_that_the_reply_lengthens():
    assert moved("a cat", {"text": "cat", "bias": 2, "times": 1}, prefill="s cat") == {}


def test_times_forgets_what_was_rewound():
    model = TableModel(PIECES, constant({" cat": 0, " a": 1, " the": 0.5}))
    result = greedy(model, prompt=".", biases=[{"text": "cat", "bias": 2, "times": 1}], bans=[". cat a"], max_tokens=3)
    assert result.text == " a cat a"


def test_after_is_a_regex_on_the_text_so_far():
    rule = {"ids": [2], "bias": 5, "when": {"after": "Answer:$"}}
    assert moved("Answer:", rule) == moved("Answer: ", rule) == {" cat": 5}
    assert moved("Answer: a", rule) == {}


def test_after_works_while_options_rewrite_a_character_byte_by_byte():
    model = TableModel([*BYTES, b"\xa9s"])
    keys = {"select": {"options": ["s"], "separator": ""}, "biases": [{"ids": [0], "bias": 1, "when": {"after": "x"}}]}
    assert run(model, prompt="xé", **keys).text == "s"


@pytest.mark.parametrize(
    ("top", "strength"),
    [([" a", " fox"], 1), ([" a", " ho"], 0.5), ([" a", " fox", " ha"], 0.75), ([" a", " ha", " the", " zebra"], 0)],
)
def test_a_conditional_bias_follows_the_evidence_in_the_models_own_top_k(top, strength):
    when = {"candidates": ["a", "fox"], "unless": ["ha", "the", "zebra", "quick"], "top_k": len(top)}
    rules = [{"ids": [0, 6], "bias": 50}, {"ids": [2], "bias": -8, "when": when}]  # the first is no evidence
    assert moved("x", *rules, logits=dict.fromkeys(top, 1)).get(" cat", 0) == -8 * strength


def test_the_trace_shows_the_weight_and_the_evidence():
    model = TableModel(PIECES, constant({" a": 2, " cat": 1}, rest=0))
    step = run(model, biases=[{"ids": [2], "bias": -8, "when": {"candidates": ["a", "fox"], "top_k": 2}}]).steps[0]
    assert (step.stages[1].evidence.strength, step.stages[1].evidence.found) == (0.5, ("a",))
    assert step.stages[1].weights == tuple(0.5 * (token.id == 2) for token in step.candidates)


@pytest.mark.parametrize("title", ["The Quick Brown Fox", "Don't Look Back", "Well-Known Fact"])
def test_a_bias_covers_its_phrase_in_title_case(title):
    pieces = [" " + word for word in title.split()]
    model = TableModel([*pieces, *BYTES], writes(f"> {title}"))
    begun, biases = "> " + title.rpartition(" ")[0], [{"text": title.lower(), "bias": -8}]
    (last,) = greedy(model, prompt=begun, biases=biases, max_tokens=1).steps
    assert stage(last, "biases[0]")[pieces[-1]] == pytest.approx(stage(last, "model")[pieces[-1]] - 8)
