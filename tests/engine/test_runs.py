"""Prompts, endings, healing, dice and comparison."""

import math
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

import playground
from playground import PlaygroundError, Preset
from playground.engine.run import results
from tests.engine.runs import GREEDY, CancelAfter, greedy, names, replay, run
from tests.support.table_model import ASCII, BYTES, CHATML, CHATML_TOKENS, END, TableModel, constant, noise, writes

PIECES = [" a", " b", "ab", " ab", "://", ": ", "ba", "a ", "é", *ASCII]
LONG = {"ignore_eos": True, "max_tokens": 10}


def chatty(table=None, **options):
    return TableModel(PIECES, table, **{"chat_template": CHATML, "specials": CHATML_TOKENS, **options})


def test_a_character_that_spans_tokens_is_streamed_whole():
    model = TableModel(BYTES, writes("x🦜 鸚鵡"))
    result = greedy(model, prompt="x")
    assert result.text == "🦜 鸚鵡"
    assert [(step.token.text, step.text) for step in result.steps[2:4]] == [("\\xa6", ""), ("\\x9c", "🦜")]
    assert greedy(model, prompt="x", max_tokens=6).text == "🦜 "


def test_a_template_that_writes_bos_gets_no_second_one_and_rules_get_none():
    model = chatty(chat_template="<s>" + CHATML, bos="<s>")
    result = run(model, prompt="a", prompt_format="chat", select={"options": ["<s>", END]})
    assert result.prompt_ids.count(model.id("<s>")) == 1
    assert model.vocabulary.special_ids.isdisjoint(result.token_ids)
    assert result.text.strip() in ("<s>", END)
    assert run(model, prompt="a").prompt_ids == model.ids("<s>", "a")


def test_a_special_tokens_name_in_a_bias_is_that_token():
    model = chatty()
    result = greedy(
        model, prompt="a", biases=[{"text": END, "exact": True, "bias": 99, "shape": "first"}], max_tokens=1
    )
    assert result.token_ids == model.ids(END)


@pytest.mark.parametrize("end", ["<one>", "<two>"])
def test_every_end_token_ends_the_run_and_ignore_eos_forbids_them_all(end):
    model = TableModel("ab", constant({"<one>": 5, "<two>": 5, "a": 0} | {end: 9}), ends=["<one>", "<two>"])
    result = greedy(model)
    assert (result.text, result.token_ids, result.finish_reason) == ("", model.ids(end), "eos")
    assert greedy(model, ignore_eos=True, max_tokens=3).text == "aaa"


def test_padding_is_never_drawn_or_shown():
    model = TableModel("ab", lambda model, tokens: [0, 0, -99, 50, 50], padding=2)
    result = run(model, max_tokens=20, biases=[{"ids": [4], "bias": 5}], negative_prompts=["b"])
    assert max(token.id for step in result.steps for token in step.candidates) == 2
    assert result.steps[0].logprob == pytest.approx(math.log(0.5))


def test_the_context_size_refuses_a_long_prompt_and_ends_a_long_run():
    model = TableModel("ab ", context_size=8)
    with pytest.raises(PlaygroundError, match=r"prompt: .*9 tokens.* 8"):
        playground.stream(model, Preset(prompt="a" * 9))
    with pytest.raises(PlaygroundError, match=r"negative_prompts\[0\]: .*10 tokens.* 8"):
        playground.stream(model, Preset(prompt="aaaa", negative_prompts=["bbbbb"]))
    assert model.evaluated == 0
    for keys, room in [({}, 4), ({"negative_prompts": ["b"]}, 2)]:
        result = run(model, prompt="aaaa", **LONG, **keys)
        assert (result.finish_reason, len(result.text)) == ("context", room)


@pytest.mark.parametrize(("bos", "start"), [(None, END), ("<s>", "<s>")])
def test_an_empty_prompt_starts_as_a_document_does(bos, start):
    model = TableModel(bos=bos)
    assert run(model, max_tokens=1).prompt_ids == model.ids(start)


def test_healing_lets_the_last_token_grow():
    model = TableModel(PIECES, constant({"://": 1, " a": 0, "a": 5, "/": 2}))
    result = greedy(model, prompt="http:", token_healing=True, max_tokens=1)
    assert (result.healed, result.token_ids, result.text) == (":", model.ids("://"), "//")
    assert greedy(model, prompt="http:", max_tokens=1).healed == ""
    assert greedy(model, prompt="b ", max_tokens=1).text == "a"
    assert greedy(model, prompt=" ", max_tokens=1).prompt_ids == model.ids(END)
    assert greedy(model, prompt="b ", token_healing=False, max_tokens=1).prompt_ids == model.ids("b", " ")
    assert greedy(model, prompt="b" + END, token_healing=True, max_tokens=1).healed == ""


@pytest.mark.parametrize(("stop", "text"), [("b ab", " a "), (" a b a", ""), ("a", " "), ("ab!", " a b ab")])
def test_the_text_ends_exactly_before_a_stop_string(stop, text):
    result = greedy(TableModel([" a", " b", " ab", "x"], writes("x a b ab")), prompt="x", stop=[stop])
    assert (result.text, result.finish_reason) == (text, "eos" if "!" in stop else "stop")


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"biases": [{"text": "a", "bias": 1}, {"ids": [999], "bias": 1}]}, "biases[1]"),
        ({"biases": [{"sequence": [1, 999], "bias": 1}]}, "biases[0]"),
        ({"script": [{}, {"biases": [{"ids": [999], "bias": 1}]}]}, "script[1].biases[0]"),
        ({"biases": [{"text": "a", "bias": math.nan}]}, "biases[0]"),
        ({"biases": [{"text": "a", "bias": math.inf}]}, "biases[0]"),
        ({"bans": [" "]}, "bans[0]"),
        ({"bans": [{"regex": "^$"}]}, "bans[0]"),
        ({"prefill_ids": [999]}, "prefill_ids"),
        ({"prompt_format": "chat"}, "prompt_format"),
    ],
)
def test_a_bad_rule_is_named_before_any_model_work(keys, field):
    model = TableModel()
    with pytest.raises(PlaygroundError) as caught:
        playground.stream(model, Preset(**keys))
    assert str(caught.value).startswith(field)
    assert model.evaluated == 0


def test_logits_that_are_not_numbers_are_an_error_and_not_token_zero():
    with pytest.raises(PlaygroundError, match="not numbers"):
        run(TableModel("ab", lambda model, tokens: [math.nan, 0, 0]))


def test_when_the_model_fails_the_text_so_far_comes_before_the_error():
    def table(model, tokens):
        if len(tokens) > 3:
            raise PlaygroundError("model: out of memory.")
        return model.row({"a": 0})

    events = []
    with pytest.raises(PlaygroundError, match="out of memory"):
        events.extend(playground.stream(TableModel("ab", table), Preset(prompt="b")))
    assert replay(events)["guided"].text == "aaa"


def test_without_rules_both_sides_are_one_run():
    model = TableModel(PIECES)
    both = playground.compare(model, Preset(prompt="hello", max_tokens=12, seed=1))
    assert both.diverges_at is None
    assert both.guided.steps == both.unguided.steps
    assert (both.guided.usage.evaluated_tokens, both.unguided.usage.evaluated_tokens) == (5 + 11, 0)


def test_the_sides_agree_until_a_rule_changes_a_pick():
    model, places = TableModel("abc ", noise(spread=1)), set()
    for seed in range(20):
        keys = {"prompt": "a", "seed": seed, "max_tokens": 8, "sampling": {"top_k": 4}}
        both = playground.compare(model, Preset(**keys, biases=[{"ids": [1], "bias": 0.7}]))
        changed = [index for index, step in enumerate(both.guided.steps) if step.changed_by]
        assert both.diverges_at == min(changed, default=None)
        assert both.unguided.steps == run(model, **keys).steps
        if changed:
            assert both.guided.steps[changed[0]].instead_of == both.unguided.steps[changed[0]].token
        places.add(both.diverges_at)
    assert len(places) > 2


def test_a_drawn_seed_is_reported_and_repeats_the_run():
    model, preset = TableModel(), Preset(max_tokens=5)
    result = playground.generate(model, preset)
    assert 0 <= result.seed < 2**32
    assert playground.generate(model, preset.replace(seed=result.seed)).steps == result.steps


RUNS = {
    "plain": {"prompt": "ab"},
    "empty": {"prefill": "ab", "negative_prompts": ["b"]},
    "healed": {"prompt": "x ", "sampling": {"frequency_penalty": 1, "xtc_probability": 0.5, "top_k": 9}},
    "prefill": {"prompt": "a", "prefill": "b:", "token_healing": True, "sampling": {"repetition_penalty": 2}},
    "chat": {"prompt": "a", "prompt_format": "chat", "system": "b", "prefill": "So "},
    "negative": {"prompt": "x ", "negative_prompts": [{"text": "b", "scale": 3}, {"mode": "last_token"}]},
    "biases": {"prompt": "x", "biases": [{"text": "ab ba", "bias": 9, "times": 1}]},
    "bans": {"prompt": "x", "bans": [{"regex": "[A-Z]"}]},
    "stop": {"prompt": "x", "regex": "[ab]{3}xyz", "stop": ["xy"]},
    "regex": {"prompt": "x ", "regex": "[ab]{2} or [0-9]{3}"},
    "split healing": {
        "prompt": "x ab",
        "token_healing": True,
        "regex": "[0-9]{3}",
        "biases": [{"ids": [0], "bias": 30}],
    },
    "schema": {"prompt": "x", "json_schema": {"type": "array", "items": {"enum": ["ab", 1]}, "minItems": 3}},
    "tools": {"prompt": "x", "prompt_format": "chat", "tools": {"functions": [{"name": "f"}, {"name": "g"}]}},
}


@pytest.mark.parametrize("keys", RUNS.values(), ids=RUNS)
def test_continuing_from_any_step_reproduces_the_rest_of_a_run(keys):
    model = chatty()
    whole = run(model, **LONG | keys | {"max_tokens": 14})
    assert len(whole.steps) > 3
    for cut in range(1, len(whole.steps)):
        rest = run(model, **LONG | keys | {"max_tokens": 14 - cut}, prefill_ids=whole.token_ids[:cut])
        assert rest.prompt_ids == whole.prompt_ids + whole.token_ids[:cut]
        assert rest.steps == whole.steps[cut:]
        assert rest.finish_reason == whole.finish_reason
        assert "stop" in keys or rest.prompt_text + rest.text == whole.prompt_text + whole.text


def test_continuing_after_a_select_does_not_double_the_text_that_it_took_back():
    model, keys = TableModel(PIECES), {"prompt": "x a", "select": {"options": ["b"], "separator": ""}}
    whole = run(model, **keys)
    assert whole.healed == " a"
    assert run(model, **keys, prefill_ids=whole.token_ids, max_tokens=0).prompt_text == "x ab"


@pytest.mark.parametrize("one", ["healed", "chat", "negative", "regex", "select", "script"])
@pytest.mark.parametrize("other", ["plain", "negative", "select", "script"])
def test_beside_a_baseline_each_side_is_its_own_run(one, other):
    presets = RUNS | {
        "select": {"prompt": "x", "select": {"options": ["a", "b b"], "method": "pmi"}},
        "script": {"script": [{"feed": "a ", "max_tokens": 2}, {"feed": "b"}]},
    }
    model, first, second = chatty(), LONG | presets[one], LONG | presets[other]
    sides = replay(playground.stream(model, Preset(**first, seed=5), baseline=Preset(**second, seed=6)))
    assert sides["guided"].steps == run(model, **first, seed=5).steps
    assert sides["unguided"].steps == run(model, **second, seed=5).steps


def test_a_cancel_ends_both_sides_with_the_text_so_far():
    model, preset = TableModel(PIECES), Preset(prompt="x", seed=0, sampling=GREEDY, **LONG)
    whole = results(playground.stream(model, preset, compare=True))
    for side, result in replay(playground.stream(model, preset, compare=True, cancel=CancelAfter(3))).items():
        assert (result.finish_reason, result.steps) == ("cancelled", whole[side].steps[:3])


@pytest.mark.parametrize("size", [6, 6000])  # a large vocabulary takes the draw's short cut
def test_draws_follow_the_last_stage(size):
    logits = np.concatenate([[3, 2.5, 2, 1, 0], np.linspace(2.5, 2, size - 5) - math.log(size - 5) * 0.8, [-np.inf]])
    model = TableModel([f"<{index}>" for index in range(size)], lambda model, tokens: logits)
    keys = {"biases": [{"ids": [3], "bias": 1}], "sampling": {"temperature": 0.8}, "trace_top_k": 5, "prompt": "<0>"}
    result = run(model, **keys, max_tokens=1200)
    first = result.steps[0]
    assert names(first)[-1] == "sampling.temperature"
    odds = {token.id: math.exp(each) for token, each in zip(first.candidates, first.stages[-1].logprobs, strict=True)}
    expected = 1200 * np.array([*(odds[token] for token in range(4)), 1 - sum(odds[token] for token in range(4))])
    counts = np.bincount(np.minimum(result.token_ids, 4))
    assert ((counts - expected) ** 2 / expected).sum() < 18.5  # chi-squared with 4 degrees of freedom, at 0.001


def test_the_date_that_a_template_reads_is_recorded_and_can_be_set():
    model = chatty(chat_template="{{ strftime_now('%d %b %Y %H:%M:%S') }}" + CHATML)
    keys = {"prompt": "a", "prompt_format": "chat", "max_tokens": 3, "seed": 0}
    both = playground.compare(model, baseline=Preset(**keys), **keys)
    recorded = datetime.fromisoformat(both.guided.preset.template_date)
    assert both.guided.prompt_text == both.unguided.prompt_text
    assert both.guided.prompt_text.startswith(recorded.strftime("%d %b %Y %H:%M:%S"))
    then = playground.generate(model, template_date="2024-02-29", **keys)
    assert then.prompt_text.startswith("29 Feb 2024 00:00:00")
    undated = replace(then, preset=Preset(**keys))  # as a run that was saved without one
    assert playground.resume(model, undated, at=1).steps == playground.generate(model, then.preset).steps == then.steps
    assert run(chatty(), **keys).preset.template_date == ""
    with pytest.raises(PlaygroundError, match=r"template_date: .*year first"):
        Preset(template_date="01/02/2024")
