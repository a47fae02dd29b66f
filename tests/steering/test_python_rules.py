"""Rules written in Python are stages like any other."""

import copy
import math
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground import PlaygroundError, Preset, RunError
from tests.engine.runs import GREEDY, names, quick, replay, stage
from tests.support.table_model import BYTES, TableModel, constant, noise, writes

PIECES = [" a", " b", " e", "ab", "be", " ", "a", "b", "e"]
SITUATIONS = {
    "plain": {},
    "healing": {"prompt": "a "},
    "rewind": {"bans": ["a b", {"text": "bb", "match": "substring"}]},
    "lookahead": {"bans": ["a", "b"], "ban_strategy": "lookahead", "lookahead": {"branches": 3, "tokens": 2}},
    "grammar": {"regex": "[ab]{2} be [abe]{2}"},
    "select": {"select": {"options": ["a b", "a e", "be"], "method": "mean"}},
    "script": {"script": [{"feed": " a ", "max_tokens": 3}, {"feed": " b", "select": {"options": ["a", "e e"]}}]},
}


def no_e(context, logits):
    logits[[token for token, piece in enumerate(context.vocabulary.pieces) if b"e" in piece]] = -np.inf
    return logits


def nudge(prompt, tokens, size):
    """Depends on every token so far, so a stale or a wrong context shows."""
    return np.random.default_rng([len(prompt), *prompt, *tokens]).normal(0, 1, size).astype(np.float32)


def nudging(context, logits):
    return logits + nudge(context.prompt_ids, context.tokens, len(logits))


def assert_nudged(result, model):
    for index, step in enumerate(result.steps):
        if step.source != "fed":
            before = result.token_ids[:index]
            expected = model.next_logits(result.prompt_ids + before) + nudge(result.prompt_ids, before, model.size)
            logits = list(stage(step, "rules[0].nudging").values())
            assert logits == pytest.approx([expected[token.id] for token in step.candidates])


def test_a_function_is_a_traced_stage_after_the_biases_on_the_guided_side():
    model = TableModel(PIECES, constant({" e": 2, " a": 1, " b": 0}))
    keys = {"prompt": "a", "max_tokens": 2, "biases": [{"text": "b", "bias": 0.5}], "sampling": GREEDY}
    both = playground.compare(model, rules=[no_e], **keys)
    assert (both.guided.text, both.unguided.text) == (" a a", " e e")
    step = both.guided.steps[0]
    assert names(step) == ["model", "biases[0]", "rules[0].no_e", "sampling.temperature"]
    assert stage(step, "rules[0].no_e") == {" e": None, " a": 1, " b": 0.5}
    assert step.stages[2].removed == pytest.approx(math.e**2 / (math.e**2 + math.e + math.e**0.5))
    assert (step.changed_by, step.instead_of.text) == ("rules[0].no_e", " e")
    assert [(each.rule, each.picks_changed) for each in both.guided.effects.rules][-1] == ("rules[0].no_e", 2)
    assert (both.guided.rules, both.unguided.rules) == (["rules[0].no_e"], [])


def test_the_context_matches_the_result_and_is_the_rules_own():
    seen = []

    def spy(context, logits):
        seen.append((list(context.prompt_ids), list(context.tokens), context.text, logits.dtype))
        context.tokens.append(0)
        returned, logits[:] = logits.copy(), 0
        return returned

    model = TableModel(BYTES, writes("x: é!"))
    result = playground.generate(model, prompt="x", prefill=": ", sampling=GREEDY, rules=[spy])
    texts = ["", "", "", "é", "é!"]  # the healed space, then a character in two tokens
    assert seen == [(result.prompt_ids, result.token_ids[:at], text, np.float32) for at, text in enumerate(texts)]
    assert not any("rules[0].spy" in names(step) for step in result.steps)


@pytest.mark.parametrize("keys", SITUATIONS.values(), ids=SITUATIONS)
@quick(10)
@given(st.integers(0, 999))
def test_a_rule_sees_the_tokens_that_really_come_before_each_step(keys, seed):
    model = TableModel(PIECES, noise(seed, spread=1))
    keys = {"prompt": "a", "max_tokens": 10, "ignore_eos": True, "seed": seed} | keys
    assert_nudged(replay(playground.stream(model, rules=[nudging], **keys))["guided"], model)


def test_a_rule_decides_a_select():
    model, select = TableModel(PIECES, constant({" e": 2, " a": 1})), {"options": ["e", "a"]}
    (selection,) = playground.generate(model, prompt="a", select=select, rules=[no_e]).selections
    assert (selection.chosen, [option.probability for option in selection.options]) == ("a", [0, 1])


def test_a_rule_acts_in_an_experiment():
    found = playground.evaluate(TableModel(PIECES), Preset(prompt="a", max_tokens=9), seeds=4, rules=[no_e])
    assert not any("e" in run.guided.text for run in found.runs)
    assert any("e" in run.unguided.text for run in found.runs)


def test_a_rule_that_leaves_nothing_is_named_in_the_dead_end():
    result = playground.generate(TableModel(PIECES), rules=[lambda context, logits: logits - np.inf, no_e])
    assert result.finish_reason == "dead_end"
    assert "rules[0].<lambda>" in result.warnings[0]


def test_a_rule_cannot_bring_back_padding_and_may_mask_with_the_lowest_float():
    def flat(context, logits):
        return np.array([np.finfo(np.float32).min, 0, -np.inf, 9])

    result = playground.generate(TableModel("ab", padding=1), max_tokens=3, sampling={"temperature": 0.5}, rules=[flat])
    assert result.text == "bbb"
    assert stage(result.steps[0], "rules[0].flat")["a"] is None


def fails(how, context, logits):
    return how(logits) if len(context.tokens) == 3 else logits


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        (lambda logits: 1 / 0, "raised ZeroDivisionError: division by zero"),
        (lambda logits: None, "returned nothing"),
        (lambda logits: logits > 0, "returned booleans"),
        (lambda logits: "text", "a str, not numbers"),
        (lambda logits: logits[:-1], r"shape \(9,\).*\(10,\)"),
        (lambda logits: logits[None], r"shape \(1, 10\)"),
        (lambda logits: np.where(np.arange(10) == 4, np.nan, logits), "NaN for token 4"),
        (lambda logits: np.full(10, np.inf), "inf for token 0"),
    ],
)
def test_a_rule_that_fails_is_named_and_the_text_so_far_is_kept(how, cause):
    model = TableModel(PIECES, constant({" a": 0}))
    with pytest.raises(RunError, match=rf"^rules\[1\]\.fails: .*{cause}") as caught:
        playground.compare(model, prompt="b", rules=[no_e, partial(fails, how)])
    assert pickle.loads(pickle.dumps(caught.value)).results["guided"].text == " a a a"


def test_a_rule_that_fails_during_a_lookahead_leaves_no_match():
    calls = []

    def tiring(context, logits):
        calls.append(context.tokens)
        return logits if len(calls) < 3 else None

    model = TableModel(PIECES, writes("a b e"))
    with pytest.raises(RunError) as caught:
        ban = {"text": "e", "match": "substring"}
        playground.generate(model, prompt="a", bans=[ban], ban_strategy="lookahead", sampling=GREEDY, rules=[tiring])
    assert caught.value.results["guided"].text == " b"


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ([7], "not a function"),
        (["no_e"], "plugins="),
        ([transformers.TopKLogitsWarper], "it is a class"),
        ([no_e] * 101, "limit of 100"),
    ],
)
def test_what_is_no_rule_is_refused_before_any_work(rules, cause):
    with pytest.raises(PlaygroundError, match=cause):
        playground.stream(TableModel(), rules=rules)


@pytest.mark.parametrize("situation", ["rewind", "lookahead", "select", "script"])
def test_a_processor_with_a_state_gives_the_numbers_of_a_straight_run(situation):
    model = TableModel(PIECES, noise(spread=1))
    marker = transformers.SynthIDTextWatermarkLogitsProcessor(3, [5, 7, 9], 512, 0, 64, torch.device("cpu"))
    keys = {"prompt": "a", "max_tokens": 12, "ignore_eos": True, "seed": 1, "trace_top_k": 20} | SITUATIONS[situation]
    result = playground.generate(model, rules=[transformers.LogitsProcessorList([marker])], **keys)
    assert result.rewinds or result.selections
    straight = copy.deepcopy(marker)
    for index, step in enumerate(result.steps):
        ids = result.prompt_ids + result.token_ids[:index]
        expected = straight(torch.tensor([ids]), torch.tensor(model.next_logits(ids))[None])[0].log_softmax(0).tolist()
        for marked in [each for each in step.stages if each.name in ("model", *result.rules)][-1:]:
            assert marked.logprobs == pytest.approx([expected[token.id] for token in step.candidates], abs=1e-5)
    assert result.effects.rules[-1].steps_moved


def test_a_function_does_not_load_torch():
    program = (
        "import sys, playground; from tests.support.table_model import TableModel;"
        "playground.generate(TableModel(), max_tokens=1, rules=[lambda context, logits: logits * 2]);"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", program], cwd=playground.__path__[0] + "/..") == 0
