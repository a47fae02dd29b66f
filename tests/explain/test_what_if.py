import gc
import weakref
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from playground import (
    PlaygroundError,
    Preset,
    bias_to_win,
    compare,
    explore,
    first_change,
    generate,
    resume,
    what_if,
    why_not,
)
from playground.engine.probing import row_cache
from playground.runs.names import Names
from playground.runs.saved import read_result
from playground.runs.sentences import preview
from tests.api.served import cached
from tests.engine.runs import GREEDY, quick, run, stage, strict_json
from tests.explain.questions import BANS, BASE, SEEDS, SHAPES, SIMPLE, WORDS, steering, words
from tests.support.table_model import TableModel, constant, noise, writes

INDEXES = st.integers(0, 99)


def some_step(result, index):
    written = [at for at, step in enumerate(result.steps) if step.source != "fed"]
    assume(written)
    return written[index % len(written)]


@quick(100)
@given(SEEDS, SHAPES, steering(), steering(), INDEXES)
def test_what_if_is_a_real_rerun_of_that_step(seed, shape, old, new, index):
    model = words(seed)
    result = run(model, **BASE | shape | old, seed=seed)
    at = some_step(result, index)
    rerun = resume(model, result, at=at, **new).steps[at]
    assume(rerun.source != "fed")  # a script's entry has ended there, and keeps no step for its end token
    assert what_if(model, result, at, **new) == rerun


@quick(100)
@given(SEEDS, SHAPES, steering(), BANS, st.sampled_from(["rewind", "mask"]))
def test_the_runs_own_settings_give_its_own_steps_rewinds_included(seed, shape, keys, bans, strategy):
    model = words(seed)
    result = read_result(strict_json(run(model, **BASE | shape | keys, bans=bans, ban_strategy=strategy, seed=seed)))
    assert [what_if(model, result, at) for at in range(len(result.steps))] == result.steps
    assert first_change(model, result, result.preset) is None


@quick(100)
@given(SEEDS, SHAPES, steering(), steering())
def test_the_first_change_is_where_a_real_rerun_differs(seed, shape, old, new):
    model = words(seed)
    before, after = (run(model, **BASE | shape | keys, seed=seed) for keys in (old, new))
    assume(before.steps[0].source != "fed")
    pairs = enumerate(
        zip(*([(step.token, step.entry) for step in each.steps] for each in (before, after)), strict=False)
    )
    assert first_change(model, before, **new) == next((at for at, (one, other) in pairs if one != other), None)


def story():
    return TableModel([*WORDS, "uce"], writes(" the red cat.", " the blue sky.", " the cat."))


def test_a_steps_rewinds_stay_for_as_long_as_their_ban_does():
    model = story()
    result = run(model, prompt=" the", bans=["red cat"], sampling=GREEDY)
    older = replace(result, steps=[replace(step, set_aside=()) for step in result.steps])  # as a release saved it
    for each in (result, older):
        assert stage(what_if(model, each, 0, bans=["sky", "red cat"]), "bans[1]")[" red"] is None
        assert what_if(model, each, 0, bans=[]).token.text == " red"
        assert what_if(model, each, 0, bans=[{"text": "red cat", "penalty": 1}]).token.text == " red"


def test_a_new_ban_acts_where_its_phrase_begins():
    model = story()
    result = run(model, prompt=" the", sampling=GREEDY)
    assert (first_change(model, result, bans=["red cat"]), first_change(model, result, bans=["cat"])) == (0, 1)
    assert what_if(model, result, 0, bans=["red cat", "blue"]).token.text == " cat"
    assert first_change(model, result, bans=["red sky"]) is None


def test_a_token_that_only_begins_a_banned_phrase_is_not_promised():
    model = story()
    keys = {"prompt": " the", "sampling": GREEDY, "bans": ["blue sky"]}
    result, blue = run(model, **keys), model.id(" blue")
    bias = [{"ids": [blue], "bias": 5}]
    assert bias_to_win(model, result, 0, blue) is None
    assert (what_if(model, result, 0, biases=bias).token.text, first_change(model, result, biases=bias)) == (
        " red",
        None,
    )
    assert bias_to_win(model, result, 0, blue, max_tokens=1) == pytest.approx(2.95, abs=1e-3)
    assert bias_to_win(model, result, 0, blue, bans=[{"text": "blue sky", "penalty": 2}]) == pytest.approx(
        4.95, abs=1e-3
    )


def test_a_banned_word_that_goes_on_into_another_is_allowed():
    model = TableModel(WORDS, writes(" the cats.", " the sky."))
    result = run(model, prompt=" the", sampling=GREEDY, bans=["cat"], biases=[{"text": "sky", "bias": 5}])
    assert (first_change(model, result, biases=[]), what_if(model, result, 0, biases=[]).token.text) == (0, " cat")
    assert bias_to_win(model, result, 0, model.id(" cat")) == pytest.approx(2, abs=1e-3)
    assert why_not(model, result, " cats.", biases=[]).fails_at is None
    assert [node.ruled_out_by for node in explore(model, result).children] == [None, None]


def test_the_first_change_heeds_stop_strings_the_context_and_each_stretchs_own_settings():
    model = story()
    stopped = run(model, prompt=" the", sampling=GREEDY, stop=["."])
    assert (first_change(model, stopped), first_change(model, stopped, stop=[])) == (None, 2)
    model = TableModel(list("abc"), context_size=20)
    full = run(model, prompt="a", ignore_eos=True)
    assert first_change(model, resume(model, full, at=4, seed=2, biases=[{"ids": [0], "bias": 2}])) is None
    assert first_change(model, full, negative_prompts=[{"text": "bbbbbb", "scale": 1.000001, "mode": "replace"}]) == 14
    model = TableModel(table=writes("abcé"))
    assert (
        first_change(model, run(model, prompt="a", script=[{"max_tokens": 3}, {"feed": "x", "max_tokens": 0}])) is None
    )


def test_a_token_that_the_user_chose_is_no_change():
    model = story()
    branched = resume(model, run(model, prompt=" the", sampling=GREEDY), at=0, token=model.id(" blue"))
    assert first_change(model, branched, biases=[{"text": "sky", "bias": 1}]) is None


@quick(100)
@given(SEEDS, SHAPES, steering(SIMPLE), INDEXES, st.integers(0, 8))
def test_with_the_bias_to_win_a_token_wins_and_just_below_it_loses(seed, shape, keys, index, token):
    model = words(seed)
    result = run(model, **BASE | shape | keys, seed=seed)
    at = some_step(result, index)

    def wins(bias):
        biases = [*keys["biases"], {"ids": [token], "bias": bias}]
        return resume(model, result, at=at, biases=biases).steps[at].token.id == token

    bias = bias_to_win(model, result, at, token)
    assert not wins(1000) if bias is None else wins(bias)
    assert (bias == 0) == (result.token_ids[at] == token)
    if bias:
        assert not any(wins(less) for less in (bias - 1e-4, bias / 2))


@quick(100)
@given(SEEDS, steering(), BANS, INDEXES, st.integers(0, 8))
def test_under_any_sampler_and_ban_a_bias_that_is_given_wins(seed, keys, bans, index, token):
    model = words(seed)
    result = run(model, **BASE | keys, bans=bans, seed=seed)
    at = some_step(result, index)
    bias = bias_to_win(model, result, at, token)
    assume(bias is not None)
    assert what_if(model, result, at, biases=[*keys["biases"], {"ids": [token], "bias": bias}]).token.id == token


def test_at_temperature_0_the_bias_is_the_gap_and_no_bias_lifts_a_ban():
    model = TableModel(WORDS, constant({" red": 3, " blue": 2, " cat": 0.75, " sky": 0}))
    result = compare(model, prompt=" the", bans=["red", "sky"], sampling=GREEDY, max_tokens=2)
    found = [bias_to_win(model, result, 0, token) for token in model.ids(" red", " blue", " cat", " sky", ".")]
    assert found == [None, 0, 1.2501, None, None]


def test_asking_again_costs_no_pass_and_an_old_step_or_a_negative_prompt_costs_one(monkeypatch):
    model = cached(words())
    result = run(model, prompt=" the", max_tokens=100, ignore_eos=True)
    passes, evaluate = [], model.cache.evaluate
    monkeypatch.setattr(model.cache, "evaluate", lambda jobs: passes.append(jobs) or evaluate(jobs))

    def cost(step, **keys):
        passes.clear()
        what_if(model, result, step, **keys)
        return len(passes)

    assert [cost(99), cost(5), cost(5, sampling={"top_p": 0.5}), cost(5, biases=[{"ids": [0], "bias": 3}])] == [
        0,
        1,
        0,
        0,
    ]
    assert [cost(5, negative_prompts=[{"text": " sky", "scale": scale}]) for scale in (1.5, 2)] == [1, 0]


def test_kept_rows_are_bounded_and_go_with_their_model(monkeypatch):
    monkeypatch.setattr(row_cache, "MAX_BYTES", 3000)
    model = words()
    result = run(model, prompt=" the", max_tokens=60, ignore_eos=True)
    assert first_change(model, result, max_tokens=5) is None
    rows = weakref.ref(row_cache.row_cache(model))
    assert 0 < rows().size <= 3000
    del model
    gc.collect()
    assert rows() is None


def test_a_runs_python_rules_must_be_given_again():
    def no_red(context, logits):
        logits[0] = -99
        return logits

    model = story()
    result = compare(model, prompt=" the", sampling=GREEDY, rules=[no_red])
    assert [what_if(model, result, 0, rules=rules).token.text for rules in ([no_red], [])] == [" blue", " red"]
    assert why_not(model, result, " red", rules=[]).fails_at is None
    with pytest.raises(PlaygroundError, match="no_red"):
        what_if(model, result, 0)


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda model, result: what_if(model, result, 99), "step: this run has 4 steps"),
        (lambda model, result: what_if(model, result, "0"), "step: this run has 4 steps"),
        (lambda model, result: what_if(model, result.steps, 0), "result: it is not a run"),
        (lambda model, result: what_if(words(), result, 3), "model: this run was made with"),
        (lambda model, result: what_if(model, result, 0, regex=" red", bans=["red"]), "no token at step 0"),
        (lambda model, result: bias_to_win(model, result, 0, " red"), "token_id: it is not a token id"),
        (lambda model, result: bias_to_win(model, result, 0, 999), "token_id"),
    ],
)
def test_a_question_that_has_no_answer_says_why(ask, said):
    model = TableModel([*WORDS[::-1], "uce"], writes(" the red cat."))
    with pytest.raises(PlaygroundError, match=said):
        ask(model, run(model, prompt=" the", sampling=GREEDY))


def test_a_bias_can_get_a_token_past_a_python_rule_that_goes_by_the_logits():
    def best_only(context, logits):
        logits[logits < logits.max()] = -float("inf")
        return logits

    model = TableModel(WORDS, constant({" red": 3, " blue": 2}))
    result = compare(model, prompt=" the", sampling=GREEDY, max_tokens=1, rules=[best_only])
    assert bias_to_win(model, result, 0, model.id(" blue"), rules=[best_only]) == 1.0001


def test_under_a_new_script_the_step_is_the_first_draw_after_its_text():
    model = TableModel([" a", " b", " c"], noise(1, spread=1))
    run = generate(model, prompt=" a", seed=1, max_tokens=4, ignore_eos=True)
    rules = Preset(bans=["c"], script=[{"feed": " a b", "max_tokens": 4}], ignore_eos=True)
    for step in range(4):
        drawn = resume(model, run, rules, step).steps[step + 2]
        assert what_if(model, run, step, rules).token == drawn.token
        assert bias_to_win(model, run, step, drawn.token.id, rules) == 0


def test_a_preview_shows_that_its_pick_would_join_the_word_before():
    model = TableModel([" red", "blue", "sky"], constant({" red": 1, "blue": 0}))
    run = generate(model, prompt="sky", max_tokens=1, sampling={"temperature": 0})
    step = what_if(model, run, 0, biases=[{"ids": [1], "bias": 5}])
    said = preview(step, run.steps[0].token, Names(run.preset, model.vocabulary.label))
    assert said == 'These settings would pick "blue" instead of "␣red".'
