import math

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from playground import PlaygroundError, Preset, resume, why_not
from playground.runs.sentences import one_in
from tests.engine.runs import GREEDY, quick, run, strict_json
from tests.explain.questions import BANS, BASE, SEEDS, SHAPES, WORDS, steering, words
from tests.support.table_model import TableModel, constant, writes

ODDS = {" red": 0.5, " blue": 0.25, " cat": 0.15, " the": 0.06, ".": 0.04}
MODEL = TableModel([*WORDS, " "], constant({word: math.log(share) for word, share in ODDS.items()}))


@quick(100)
@given(SEEDS, SHAPES, steering(), BANS, st.lists(st.sampled_from(WORDS), min_size=1, max_size=5), st.integers(0, 99))
def test_the_sum_is_the_models_own_whatever_stops_the_phrase(seed, shape, keys, bans, pieces, index):
    model = words(seed)
    result = run(model, **BASE | shape | keys, bans=bans, seed=seed)
    assume(result.steps and result.steps[(at := index % len(result.steps))].source != "fed")
    answer = why_not(model, result, "".join(pieces), at)
    before, tokens = [*result.prompt_ids, *result.token_ids[:at]], [step.token.id for step in answer.steps]
    assert "".join(step.text for step in answer.steps) == "".join(pieces)
    expected = sum(model.logprobs(before + tokens[:count])[token] for count, token in enumerate(tokens))
    assert strict_json(answer)["logprob"] == pytest.approx(expected, abs=1e-4)


@quick(100)
@given(SEEDS, steering(), st.integers(0, 6), st.integers(0, 4), st.sampled_from(WORDS))
def test_it_fails_where_the_phrase_leaves_what_was_written(seed, keys, at, shared, piece):
    model = words(seed)
    result = run(model, **BASE | keys | {"max_tokens": 12}, ignore_eos=True, seed=seed)
    answer = why_not(model, result, "".join(step.text for step in result.steps[at : at + shared]) + piece, at)
    pairs = enumerate(zip(answer.steps, result.steps[at:], strict=False))
    assert answer.fails_at == next((count for count, (one, other) in pairs if one.token != other.token), None)
    assert (answer.cause is None) == (answer.fails_at is None)


@quick(100)
@given(SEEDS, SHAPES, steering(), BANS)
def test_nothing_stops_what_the_run_wrote(seed, shape, keys, bans):
    model = words(seed)
    result = run(model, **BASE | shape | keys, bans=bans, seed=seed)
    assume(result.text and "script" not in shape)
    assert why_not(model, result, result.text).fails_at is None


@pytest.mark.parametrize(
    ("keys", "text", "fails_at", "cause", "reason"),
    [
        ({"bans": ["red"]}, " red", 0, "banned", 'The model gave "red" 50%, but it is banned by ban "red".'),
        ({"bans": ["red cat"]}, " red red cat", 1, "banned", 'at "red", its token 2 of 3, which the model gave 50%'),
        ({"bans": ["red cat"], "ban_strategy": "mask"}, " red cat.", 1, "banned", 'banned by ban "red cat"'),
        ({"bans": ["cat"]}, " blue cat", 0, "outdrawn", 'Further on, "cat" would be banned by ban "cat".'),
        ({"regex": " red( blue)?"}, " red cat.", 1, "refused", "refused by the grammar of your regex"),
        ({"grammar": 'root ::= " red"'}, " red.", 1, "refused", "refused by the grammar, which is complete before it"),
        ({"sampling": {"top_p": 0.7}}, " cat", 0, "cut", "it is cut by top-p 0.7, which keeps 2 tokens."),
        ({}, " blue", 0, "outdrawn", 'outdrawn by "red", as temperature 0 always takes the likeliest token'),
        ({"sampling": {"temperature": 1}}, ".", 0, "outdrawn", "with this seed. Its chance in the draw was 4%."),
        ({"biases": [{"ids": [0], "bias": "-inf"}]}, " red", 0, "ruled_out", 'ruled out by bias "red" −∞'),
        ({"stop": ["d r"]}, " red red cat", 1, "ended", "part of a stop string"),
        ({"bans": ["red red"]}, " red cat", 0, "ruled_out", 'here it led to text that ban "red red" took back'),
        ({"select": {"options": ["red", "blue"]}}, "blue", 0, "outdrawn", 'outscored by the option "red"'),
        ({"select": {"options": ["red", "blue"]}, "bans": ["red"]}, "red", 0, "banned", 'banned by ban "red"'),
        ({"select": {"options": ["red", "blue"]}}, " cat", 0, "refused", "no option goes on that way"),
        ({}, " red red", None, None, 'Nothing stops "red red"'),
    ],
)
def test_the_reason_names_what_stopped_it(keys, text, fails_at, cause, reason):
    result = run(MODEL, **{"prompt": " the", "max_tokens": 4, "sampling": GREEDY} | keys)
    answer = why_not(MODEL, result, text)
    assert (answer.fails_at, answer.cause) == (fails_at, cause)
    assert reason in answer.reason


def test_a_text_is_scored_with_the_rules_and_without_before_any_run():
    answer = why_not(MODEL, Preset(prompt=" the", biases=[{"ids": [2], "bias": 1}]), "cat cat.", exact=False)
    total = 0.85 + 0.15 * math.e
    assert (answer.text, answer.logprob) == (" cat cat.", pytest.approx(math.log(0.15 * 0.15 * 0.04)))
    assert answer.guided_logprob == pytest.approx(answer.logprob + 2 - 3 * math.log(total))
    assert (
        answer.odds == "The model's own chance of writing all of it is 1 in 1,100, and after your rules it is 1 in 300."
    )


@pytest.mark.parametrize(
    ("keys", "at", "typed", "tried"),
    [
        ({}, 1, "was", " was"),
        ({}, 1, "s", "s"),
        ({}, 0, "cat", " cat"),
        ({}, 2, ".", "."),
        ({"regex": " cat[a-z,]+"}, 1, "was", "was"),
    ],
)
def test_a_typed_phrase_gets_a_space_where_it_is_a_new_word(keys, at, typed, tried):
    model = TableModel([*WORDS, ",", " was", "was", " "], writes(" the cat, the", " the cat was", " the cats"))
    result = run(model, prompt=" the", sampling=GREEDY, bans=["was"], max_tokens=4, **keys)
    answer = why_not(model, result, typed, at, exact=False)
    assert (answer.text, answer.cause == "banned") == (tried, tried == " was")


def test_a_phrase_is_not_promised_if_a_new_ban_would_take_it_back_later():
    model = TableModel(WORDS, writes(" the red cat.", " the blue sky.", " the red sky."))
    result = run(model, prompt=" the", sampling=GREEDY, biases=[{"text": "cat", "bias": -9}])
    assert why_not(model, result, " red", biases=[], bans=["red cat"]).cause == "ruled_out"
    assert why_not(model, result, " blue", biases=[], bans=["red cat"]).fails_at is None


def test_the_end_of_a_run_is_before_its_end_token():
    model = TableModel(WORDS, writes(" the cat"))
    result = run(model, prompt=" the", sampling=GREEDY)
    answer = why_not(model, result, "s", at=len(result.steps))
    assert (answer.at, answer.cause, answer.seed) == (1, "outdrawn", 0)


def test_a_tiny_chance_is_given_as_odds():
    assert [one_in(each) for each in (-0.1, -18.9, -100, -math.inf)] == ["90%", "1 in 160,000,000", "1 in 10^43", "0%"]


def test_the_phrase_can_then_be_written():
    result = run(MODEL, prompt=" the", max_tokens=5, sampling=GREEDY)
    tokens = [step.token.id for step in why_not(MODEL, result, " blue cat.", 1).steps]
    written = resume(MODEL, result, at=1, token=tokens)
    assert (written.text, [step.chosen for step in written.steps]) == (" red blue cat. red", [0, 1, 1, 1, 0])
    assert 'you chose "blue"' in why_not(MODEL, written, " red", 1).reason


@pytest.mark.parametrize(
    ("text", "at", "said"),
    [("", 0, "no phrase"), ("s" * 10_001, 0, "limit"), ("s" * 5000, 0, "context"), ("s", 9, "at: this run has 2")],
    ids=["empty", "long", "context", "step"],
)
def test_a_phrase_that_cannot_be_tried_says_why(text, at, said):
    with pytest.raises(PlaygroundError, match=said):
        why_not(MODEL, run(MODEL, prompt=" the", max_tokens=2), text, at)
