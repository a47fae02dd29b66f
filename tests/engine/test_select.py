"""Select, against a plain walk over each option's tokens."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import PlaygroundError, Preset
from tests.engine.runs import CancelAfter, names, quick, replay, run
from tests.support.table_model import ASCII, CHATML, CHATML_TOKENS, END, TableModel, noise, writes

PIECES = ["ab", "bc", "xa", *"abcx. "]
OPTIONS = st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=7, unique=True)


def cut(model, prompt, options, end):
    """The prompt's tokens that every option keeps, and each option's tokens after them."""
    own = model.vocabulary.encode(prompt)
    whole = {option: model.vocabulary.encode(prompt + option + end) for option in options}
    kept = max(count for count in range(len(own) + 1) if all(each[:count] == own[:count] for each in whole.values()))
    return own[:kept], {option: tokens[kept:] for option, tokens in whole.items()}


def probability(model, before, tokens):
    return math.exp(sum(model.logprobs(before + tokens[:at])[token] for at, token in enumerate(tokens)))


def likelihoods(model, before, tokens):
    """An option gives up the probability of the nearest ones that it begins."""

    def begins(one, other):
        return one != other and other[: len(one)] == one

    scores = {}
    for option, own in tokens.items():
        longer = [other for other in tokens.values() if begins(own, other)]
        nearest = [other for other in longer if not any(begins(between, other) for between in longer)]
        scores[option] = math.log(probability(model, before, own) - sum(probability(model, before, x) for x in nearest))
    return scores


def beam_search(model, before, tokens, width):
    paths = [((), False)]  # with whether it has stopped

    def onward(path):
        return {own[: len(path) + 1] for own in tokens.values() if own[: len(path)] == path and own != path}

    def weight(item):
        path, stopped = item
        return probability(model, before, path) - stopped * sum(probability(model, before, x) for x in onward(path))

    while not all(stopped for _, stopped in paths):
        grown = [(path, True) for path, stopped in paths if stopped or path in tokens.values()]
        grown += [(step, not onward(step)) for path, stopped in paths if not stopped for step in onward(path)]
        paths = sorted(grown, key=weight, reverse=True)[:width]
    return {option for option, own in tokens.items() if (own, True) in paths}


def select(model, prompt, options, **keys):
    steering = {key: keys.pop(key) for key in ("bans", "biases", "negative_prompts", "sampling") if key in keys}
    result = run(model, prompt=prompt, select={"options": options, "separator": "", **keys}, **steering)
    return result, {option.text: option.score for option in result.selections[0].options if option.status == "scored"}


@quick(60)
@given(st.integers(0, 999), st.sampled_from(["c.", "cx"]), OPTIONS, st.sampled_from(["", "."]))
def test_every_method_equals_brute_force(seed, prompt, options, end):
    model = TableModel(PIECES, noise(seed, spread=1))
    before, tokens = cut(model, prompt, options, end)
    likelihood = likelihoods(model, before, tokens)
    overlapping = {key: sum(model.vocabulary.label(token) not in "x." for token in own) for key, own in tokens.items()}
    domain = model.vocabulary.encode(" " + prompt[1:])[: len(before)]
    expected = {
        "likelihood": likelihood,
        "beam": likelihood,
        "mean": {key: score / overlapping[key] for key, score in likelihood.items()},
        "pmi": {key: score - math.log(probability(model, domain, tokens[key])) for key, score in likelihood.items()},
    }
    for method, wanted in expected.items():
        result, scores = select(model, prompt, options, method=method, end=end, beams=50, domain=" " + prompt[1:])
        best = max(wanted, key=wanted.get)
        assert scores == pytest.approx(wanted, abs=1e-4)
        assert (result.text, result.finish_reason) == (best + end, "complete")
        assert (tuple(result.prompt_ids), tuple(result.token_ids)) == (before, tokens[best])
        softmax = np.exp(list(wanted.values())) / np.exp(list(wanted.values())).sum()
        assert [option.probability for option in result.selections[0].options] == pytest.approx(softmax, abs=1e-4)
    for method, width in [("greedy", 1), ("beam", 2)]:
        result, scores = select(model, prompt, options, method=method, end=end, beams=2)
        assert scores.keys() == beam_search(model, before, tokens, width)
        assert result.selections[0].chosen == max(scores, key=scores.get)


def test_every_method_reports_the_winners_that_each_would_choose_alone():
    options, differ = ["a", "ab", "bca", "cc", "cab"], False
    for seed in range(8):
        model = TableModel(PIECES, noise(seed))
        preset = Preset(prompt="c.", select={"options": options, "separator": "", "method": "greedy", "beams": 2})
        winners = replay(playground.stream(model, preset, every_method=True))["guided"].selections[0].winners
        assert len(winners) == 5
        assert winners == {method: select(model, "c.", options, method=method, beams=2)[0].text for method in winners}
        differ |= len(set(winners.values())) > 1
    assert differ


@pytest.mark.parametrize("method", ["likelihood", "mean", "greedy", "beam"])
@pytest.mark.parametrize("end", ["", ".", END])
@pytest.mark.parametrize("wanted", ["New", "New York", "New Yorker"])
def test_an_option_that_begins_others_can_win_and_lose(method, end, wanted):
    model = TableModel([" New", " York", "er", "x", "."], writes(f"x {wanted}{end.removesuffix(END)}"))
    result = run(model, prompt="x", select={"options": ["New", "New York", "New Yorker"], "method": method, "end": end})
    assert result.text == f" {wanted}{end.removesuffix(END)}"
    assert (result.token_ids[-1] == model.id(END)) == (end == END)


def test_one_option_is_chosen_duplicates_merge_and_order_does_not_matter():
    model = TableModel(PIECES)
    assert select(model, "x", ["b"])[0].selections[0].options[0].probability == 1
    result, scores = select(model, "x", ["b", "ca", "b", "a"])
    assert [option.text for option in result.selections[0].options] == ["b", "ca", "a"]
    assert "twice" in result.warnings[0]
    assert select(model, "x", ["a", "ca", "b"])[1] == scores
    with pytest.raises(PlaygroundError, match=r"select\.options: option 2 is empty"):
        select(model, "x", ["a", ""])


@pytest.mark.parametrize("method", ["likelihood", "greedy"])
def test_a_tie_goes_by_text(method):
    model = TableModel("cbax", lambda model, tokens: np.zeros(model.size))
    assert select(model, "x", ["c", "a", "b"], method=method)[0].text == "a"


def test_a_near_tie_carries_a_warning():
    assert "rounding" in select(TableModel("abx", lambda model, tokens: [0] * 4), "x", ["a", "b"])[0].warnings[0]


@pytest.mark.parametrize(
    ("prompt", "option", "text"),
    [
        ("It is", "red", " red"),
        ("It is ", "red", "red"),
        ("It is ", " red", "red"),
        ("It is", " red", " red"),
        ('It is "', "red", "red"),
        ('It is "so"', "red", " red"),
        ("It is (", "red", "red"),
        ("It is\n", "red", "red"),
        ("It is", ", red", ", red"),
        ("", "red", "red"),
    ],
)
def test_the_separator_puts_a_space_where_a_person_would(prompt, option, text):
    model = TableModel([" red", *ASCII])
    result = run(model, prompt=prompt, select={"options": [option]})
    assert result.text == result.selections[0].options[0].scored_text == text
    assert model.vocabulary.decode(result.prompt_ids + result.token_ids).decode().endswith(prompt + text)
    assert (model.id(" red") in result.token_ids) == (prompt + text).endswith(" red")


def test_scores_follow_biases_and_negative_prompts_but_not_sampling():
    model = TableModel(PIECES)
    own, negative = model.logprobs(model.ids("c", ".")), model.logprobs(model.ids("b"))
    steered = own + (own - negative) + 2 * (np.arange(model.size) == model.id("a"))
    steered -= np.logaddexp.reduce(steered)
    result, scores = select(
        model,
        "c.",
        ["a", "c"],
        biases=[{"ids": model.ids("a"), "bias": 2}],
        negative_prompts=[{"text": "b", "mode": "replace", "scale": 2}],
        sampling={"temperature": 0.1, "top_k": 1, "repetition_penalty": 5},
    )
    assert scores == pytest.approx({text: steered[model.id(text)] for text in "ac"}, abs=1e-5)
    assert names(result.steps[0]) == ["model", "negative_prompts[0]", "biases[0]", "select"]
    assert result.selections[0].total_probability == pytest.approx(sum(map(math.exp, scores.values())))


@pytest.mark.parametrize("method", ["likelihood", "pmi", "greedy"])
def test_a_banned_option_is_out_and_with_all_out_the_run_is_a_dead_end(method):
    model = TableModel(PIECES, writes("c a b"))
    result, _ = select(model, "c ", ["a b", "b"], method=method, bans=["c a"])
    assert [(each.status, each.rule) for each in result.selections[0].options] == [
        ("banned", "bans[0]"),
        ("scored", None),
    ]
    for keys in ({"bans": ["b"]}, {"biases": [{"ids": model.ids("b"), "bias": "-inf"}]}):
        result, _ = select(model, "c ", ["a b", "b"], method=method, **keys)
        assert (result.finish_reason, result.text) == ("dead_end", "")
        assert next(iter(keys)) in result.warnings[0]


def test_a_soft_ban_lowers_an_options_score():
    model = TableModel(PIECES)
    plain, soft = (select(model, "c ", ["a", "b"], bans=bans)[1] for bans in ([], [{"text": "a", "penalty": 2}]))
    assert soft == pytest.approx({"a": plain["a"] - 2, "b": plain["b"]})


def test_shared_beginnings_are_asked_for_once_and_in_batches():
    model, options = TableModel("abcx"), [a + b + c + d for a in "abc" for b in "abc" for c in "abc" for d in "abc"]
    result, _ = select(model, "x" * 200, options)
    assert sum(query.rows for call in model.calls for query in call) == 1 + 3 + 9 + 27
    assert result.usage.evaluated_tokens == 200 + 3 + 9 + 27
    assert len(model.calls) <= 4
    assert select(model, "x" * 200, options, method="greedy")[0].usage.evaluated_tokens == 203


def test_each_token_of_an_option_has_its_log_probability():
    model = TableModel("abcx")
    option = select(model, "x", ["abc"])[0].selections[0].options[0]
    totals = [math.log(probability(model, (3,), (0, 1, 2)[:count])) for count in range(4)]
    assert [token.logprob for token in option.tokens] == pytest.approx([b - a for a, b in pairwise(totals)], abs=1e-5)


def test_both_sides_see_the_options_that_the_prompt_lists():
    model = TableModel(ASCII, chat_template=CHATML, specials=CHATML_TOKENS)
    preset = Preset(prompt="Pick.", prompt_format="chat", select={"options": ["a", "b"], "list_in_prompt": True})
    both = playground.compare(model, preset.replace(max_tokens=1))
    assert "Pick.\n\nOptions: a, b<|im_end|>" in both.guided.prompt_text == both.unguided.prompt_text


def test_an_option_too_long_for_the_context_is_refused_and_a_cancel_chooses_nothing():
    model = TableModel("abx", context_size=4)
    with pytest.raises(PlaygroundError, match=r"select: .*4 tokens.* 3"):
        select(model, "x", ["a", "abab"])
    preset = Preset(prompt="x", select={"options": ["ab", "ba"], "separator": ""})
    result = replay(playground.stream(model, preset, cancel=CancelAfter(1)))["guided"]
    assert (result.finish_reason, result.text, result.selections) == ("cancelled", "", [])


@pytest.mark.parametrize("method", ["likelihood", "mean", "pmi"])
def test_an_offset_is_added_to_its_options_score_and_traced(method, tmp_path):
    model, options = TableModel("abcx"), ["ab", "b", "ca"]
    (plain,) = select(model, "x", options, method=method)[0].selections
    loser = min(plain.options, key=lambda option: option.score).text
    result = select(model, "x", options, method=method, offsets={loser: 50})[0]
    (moved,) = result.selections
    assert [option.score for option in moved.options] == pytest.approx(
        [option.score + 50 * (option.text == loser) for option in plain.options]
    )
    assert [option.logprob for option in moved.options] == [option.logprob for option in plain.options]
    assert {option.text: option.offset for option in moved.options if option.offset} == {loser: 50}
    assert (result.text, moved.instead_of, plain.instead_of) == (loser, plain.chosen, None)
    assert f'offsets, "{plain.chosen}" would have won' in result.explain(0)
    assert {each.rule: each.picks_changed for each in result.effects.rules}["select.offsets"] == 1
    playground.save_result(result, tmp_path / "run.json")
    assert playground.load_result(tmp_path / "run.json").selections == result.selections


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"offsets": {"A": 1}}, "'A' is none of the options"),
        ({"offsets": {"a": 1}, "method": "greedy"}, "greedy drops options before their offsets"),
    ],
)
def test_an_offset_that_cannot_act_carries_a_warning(keys, warning):
    assert warning in " ".join(select(TableModel("abx"), "x", ["a", "b"], **keys)[0].warnings)
