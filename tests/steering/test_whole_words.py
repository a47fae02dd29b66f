"""A bias multiplies the odds of its word, however many tokens that takes, and leaves other text alone."""

import math
from collections import Counter

import numpy as np
import pytest

import playground
from playground import Preset
from playground.engine import peeking
from playground.engine.run import Run, results
from tests.engine.runs import GREEDY, greedy, names, run, stage
from tests.support.real_vocabularies import FILES, real_vocabulary, writer
from tests.support.table_model import BYTES, TableModel, constant, noise, writes

BYTEWISE = TableModel(BYTES).vocabulary
# Each word comes with text that begins with the same bytes.
KIN = {
    "猫": ["狗"],
    "😊": ["🦊", "😀"],
    " 1984": [" 1985", " 12"],
    " tapestry": [" tap", " taxidermy"],
    " New York City": [" New York State"],
}


def chances_of(word):
    return {word: 0.5, **dict.fromkeys(KIN[word], 0.3 / len(KIN[word])), ".": 0.2}


def odds_after(model, biases, texts):
    """The log-probability, after the rules, of each text and then the end."""
    preset, end = Preset(prompt="Say", biases=biases, seed=0), model.vocabulary.end_ids[0]
    options = {"options": list(texts), "separator": "", "end": model.vocabulary.label(end)}
    (selection,) = playground.generate(model, preset, select=options).selections
    return np.array([option.logprob for option in selection.options])


def expected_odds(chances, amounts):
    logits = np.array([math.log(chance) + amounts.get(text, 0) for text, chance in chances.items()])
    return logits - np.logaddexp.reduce(logits)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_bias_moves_its_word_and_no_other_text_in_a_real_vocabulary(name):
    for word, bias in [*((word, -100) for word in KIN), *((word, 5) for word in list(KIN)[:-1])]:
        model, rules = writer(real_vocabulary(name), "Say", chances_of(word)), [{"text": word.strip(), "bias": bias}]
        found, expected = odds_after(model, rules, chances_of(word)), expected_odds(chances_of(word), {word: bias})
        np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=f"{word} {bias}")
        written = greedy(model, prompt="Say", biases=rules).text
        assert written == word if bias > 0 else written in [*KIN[word], "."]


@pytest.mark.parametrize(
    ("amounts", "keys"),
    [
        ({"猫": -100}, {}),
        ({"猫": 1.5, "狗": -1}, {}),
        ({"狐": 5}, {}),
        ({"猫": -2}, {"conditioning": "exact", "bans": ["x"]}),
    ],
)
def test_draws_follow_the_biased_odds(amounts, keys):
    chances = {"猫": 0.5, "狗": 0.2, "狐": 0.001, "独": 0.099, ".": 0.2}
    model = writer(BYTEWISE, "Say", chances)
    preset = Preset(prompt="Say", biases=[{"text": text, "bias": bias} for text, bias in amounts.items()], **keys)
    runs = (results(Run.compile(model, preset, seed=seed).events(traced=False))["guided"] for seed in range(150))
    counts, expected = Counter(each.text for each in runs), 150 * np.exp(expected_odds(chances, amounts))
    assert counts.keys() <= chances.keys()
    assert all(abs(counts[text] - mean) <= 3 * math.sqrt(mean) for text, mean in zip(chances, expected, strict=True))


def test_a_word_that_is_too_unlikely_to_peek_at_is_avoided_once_it_is_drawn():
    chances = {f"{letter}x": 0.01 for letter in "0123456789"} | {".": 0.9}
    model = writer(BYTEWISE, "Say ", chances)
    keys = {"prompt": "Say ", "token_healing": False, "sampling": {"temperature": 3}}
    biases = [{"text": text, "bias": -100} for text in chances if text != "."]
    assert {run(model, **keys, biases=biases, seed=seed).text for seed in range(10)} == {"."}


@pytest.mark.parametrize("bias", [-100, "-inf"])
def test_words_that_share_their_first_bytes_are_all_avoided(bias):
    model = writer(BYTEWISE, "Say", {"猫": 0.5, "狗": 0.499, ".": 0.001})
    result = greedy(model, prompt="Say", biases=[{"text": "猫", "bias": bias}, {"text": "狗", "bias": bias}])
    assert result.text == "."
    assert names(result.steps[0])[:3] == ["model", "biases[0]", "biases[1]"]
    first = [stage(result.steps[0], name)[r"\xe7"] for name in ("model", "biases[0]")]
    assert first[1] - first[0] == pytest.approx(math.log(0.499 / 0.999), abs=1e-4)


@pytest.mark.parametrize("prefill", [[], [0xF0], [0xF0, 0x9F, 0x98]])
def test_a_character_is_finished_though_the_model_knows_no_other(prefill):
    model = TableModel(BYTES, writes("Say😊"))
    result = greedy(model, prompt="Say", prefill_ids=prefill, biases=[{"text": "😊", "bias": -100}])
    assert "😊" not in model.vocabulary.decode([*prefill, *result.token_ids]).decode("utf-8", errors="strict")


@pytest.mark.parametrize("bias", [-100, "-inf"])
def test_a_grammar_does_not_force_the_rest_of_a_word_on_the_run(bias):
    model = writer(BYTEWISE, "Say", {" tea": 0.8, " rug": 0.2})
    keys = {"prompt": "Say", "regex": " (tapestry|rug)"}
    assert greedy(model, **keys).text == " tapestry"
    assert greedy(model, **keys, biases=[{"text": "tapestry", "bias": bias}]).text == " rug"


@pytest.mark.parametrize("method", ["likelihood", "greedy", "beam"])
def test_a_select_turns_away_from_a_biased_option_in_time(method):
    model = writer(BYTEWISE, "Say", {" tea": 0.7, " tapestry": 0.2, " rug": 0.1})
    keys = {"prompt": "Say", "select": {"options": ["tapestry", "rug"], "method": method, "beams": 1}}
    assert run(model, **keys).text == " tapestry"
    assert run(model, **keys, biases=[{"text": "tapestry", "bias": -5}]).text == " rug"


def test_a_positive_bias_gives_each_word_of_a_phrase_its_amount_in_turn():
    chances = {" up high": 0.1, " up here": 0.3, " us": 0.6}
    odds = odds_after(writer(BYTEWISE, "Say", chances), [{"text": "up high", "bias": 2}], chances)
    assert odds[0] - odds[1] == pytest.approx(math.log(0.1 / 0.3) + 2, abs=1e-4)
    assert np.logaddexp(*odds[:2]) - odds[2] == pytest.approx(math.log(0.4 / 0.6) + 2, abs=1e-4)


@pytest.mark.parametrize(
    ("when", "holds"),
    [({"after": "Say$"}, True), ({"after": "1$"}, False), ({"candidates": ["."], "top_k": 2}, True)],
)
def test_a_condition_is_judged_where_the_word_begins(when, holds):
    chances = {" 1984": 0.5, " 1985": 0.3, ".": 0.2}
    odds = odds_after(writer(BYTEWISE, "Say", chances), [{"text": "1984", "bias": -3, "when": when}], chances)
    np.testing.assert_allclose(odds, expected_odds(chances, {" 1984": -3 * holds}), atol=1e-4)


def test_a_word_that_cannot_win_costs_no_pass():
    model = TableModel(["a", *BYTES], constant({"a": 0}, rest=-15))
    greedy(model, prompt="a", biases=[{"text": "猫", "bias": 5}, {"text": "1984", "bias": -100}], max_tokens=9)
    assert len(model.calls) == 9


def test_a_step_makes_a_limited_number_of_peeks():
    model = TableModel(BYTES, noise())
    run(model, prompt=".", biases=[{"text": str(number), "bias": 100} for number in range(1000, 9999, 7)], max_tokens=1)
    assert peeking.PER_STEP <= sum(query.aside for call in model.calls for query in call) < peeking.PER_STEP + 4


def test_a_peek_stays_within_the_context():
    model = TableModel(BYTES, writes("Say 1984"), context_size=6)
    assert greedy(model, prompt="Say", biases=[{"text": "1984", "bias": 1}]).finish_reason == "context"


def test_questions_about_a_step_see_the_whole_word():
    model = writer(BYTEWISE, "Say", chances_of("猫"))
    keys = {"prompt": "Say", "sampling": GREEDY, "biases": [{"text": "猫", "bias": -100}]}
    result, stop = run(model, **keys), model.vocabulary.encode(".")[0]
    assert result.text == "狗"
    assert playground.bias_to_win(model, result, 0, stop) == pytest.approx(math.log(0.3 / 0.2), abs=2e-4)
    assert playground.why_not(model, result, "猫").guided_logprob == pytest.approx(-100, abs=1e-3)
    assert playground.first_change(model, result) is None
    assert playground.first_change(model, result, biases=[]) == 1
    assert playground.resume(model, result, at=1).text == "狗"


def test_a_watched_word_shows_its_bias_however_unlikely_it_is():
    model = writer(BYTEWISE, "Say", {"猫": 1e-4, "狗": 1e-4, ".": 1})
    (step, _) = greedy(model, prompt="Say", watch=["猫"], biases=[{"text": "猫", "bias": -100}]).steps
    assert stage(step, "biases[0]")[r"\xe7"] == pytest.approx(math.log(1e-4), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"), [("Llama 2", "</s>"), ("Llama 3", "<|eot_id|>"), ("Qwen", "<|im_end|>"), ("Gemma", "<eos>")]
)
@pytest.mark.parametrize("keys", [{}, {"exact": True, "shape": "flat"}])
def test_a_special_tokens_name_means_that_token(name, text, keys):
    model = writer(real_vocabulary(name), "Say", {".": 1})
    result = greedy(model, prompt="Say", biases=[{"text": text, "bias": 100, **keys}], max_tokens=1)
    (step,) = result.steps
    moved = [token.id for token, weight in zip(step.candidates, step.stages[1].weights, strict=True) if weight]
    assert moved == result.token_ids == model.vocabulary.tokenize(text, True)[-1:]
    assert result.token_ids[0] in model.vocabulary.special_ids


def test_a_special_tokens_name_can_end_a_phrase():
    model = writer(BYTEWISE, "Say", {" no.": 0.6, " no way": 0.4})
    assert greedy(model, prompt="Say").text == " no."
    assert greedy(model, prompt="Say", biases=[{"text": ".<end>", "bias": -100}]).text == " no way"
