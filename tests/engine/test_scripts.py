"""Scripts: feed text, steer the next tokens, feed more."""

import pytest
from hypothesis import given, note
from hypothesis import strategies as st

import playground
from playground import Preset
from tests.engine.runs import GREEDY, CancelAfter, greedy, names, quick, replay, run
from tests.support.table_model import ASCII, BYTES, END, TableModel, constant, noise, writes

PIECES = [" t", " the", " bridge", " bed", "rolls", ". ", "s.", *BYTES]
TROLLS = [
    {"biases": [{"text": " t", "exact": True, "bias": 100}], "max_tokens": 1},
    {"feed": "rolls lived under the ", "name": "place", "select": {"options": ["bridge", "bed"]}},
    {"feed": ". They", "max_tokens": 30, "name": "rest"},
]


def test_a_script_feeds_steers_and_captures_and_evaluates_no_token_twice():
    model = TableModel(PIECES, writes("Once, a cat", "Once, trolls lived under the bridge. They sang"))
    result = greedy(model, prompt="Once, ", script=TROLLS)
    assert result.text == "trolls lived under the bridge. They sang"
    assert result.captures == {"place": "bridge", "rest": " sang"}
    kinds = [(step.entry, step.source) for step in result.steps]
    assert list(dict.fromkeys(kinds)) == [(0, "drawn"), (1, "fed"), (1, "selected"), (2, "fed"), (2, "drawn")]
    assert model.id(" bridge") in result.token_ids
    assert result.usage.evaluated_tokens == len(result.prompt_ids) + len(result.token_ids) - 1
    assert names(result.steps[0])[1] == "script[0].biases[0]"


def test_an_entrys_keys_stack_on_the_presets_and_its_constraint_replaces_it():
    model = TableModel("abc", constant({"a": 2, "b": 1, "c": 0}))
    script = [
        {},
        {"biases": [{"ids": [2], "bias": 5}], "max_tokens": 1},
        {"regex": "a"},
        {"feed": "b", "enabled": False},
    ]
    assert greedy(model, regex="[bc]+", max_tokens=2, script=script).text == "bbca"


def test_the_end_token_is_kept_only_in_the_last_entry():
    model = TableModel("abx", writes("xa", "xabb"))
    result = greedy(model, prompt="x", script=[{}, {"feed": "b"}])
    assert result.token_ids == model.ids("a", "b", "b", END)
    assert (result.text, result.rewinds) == ("abb", [])


def test_a_stop_string_ends_its_entry_and_stays_out_of_the_next_ones_context():
    model = TableModel(PIECES, writes("x cats. No", "x cats! Yes"))
    result = greedy(model, prompt="x", script=[{"stop": ".", "name": "first"}, {"feed": "!"}])
    assert (result.text, result.captures) == (" cats! Yes", {"first": " cats"})
    assert model.vocabulary.decode(result.token_ids) == b" cats! Yes" + END.encode()


def test_an_entry_heals_text_that_an_earlier_one_only_fed():
    model = TableModel(PIECES, writes("x the bed"))
    result = greedy(model, prompt="x", script=[{"feed": " the ", "max_tokens": 0}, {"name": "word"}])
    assert (result.token_ids, result.captures) == (model.ids(" the", " bed", END), {"word": "bed"})


def test_half_a_character_is_dropped_at_the_end_of_an_entry():
    model = TableModel(BYTES, writes("xa猫"))
    result = greedy(model, prompt="x", script=[{"max_tokens": 2}, {"feed": "!", "max_tokens": 0}])
    assert (result.text, model.vocabulary.decode(result.token_ids)) == ("a!", b"a!")


def test_broken_bytes_at_the_end_of_an_entry_are_in_the_next_ones_context_once():
    model = TableModel(BYTES, constant({b"\xc3": 0}))
    result = greedy(model, prompt="x", script=[{"max_tokens": 3}, {"feed": "!", "max_tokens": 0}])
    assert model.vocabulary.decode(result.token_ids).decode() == result.text == "\ufffd\ufffd!"


def test_a_ban_spares_fed_text_but_not_a_match_that_begins_in_it():
    model = TableModel([" York", " Jersey", *ASCII], writes("New York, New York", "New York, New Jersey"))
    result = greedy(model, prompt="N", bans=["New York"], script=[{"feed": "ew York, New"}])
    assert result.text == "ew York, New Jersey"


def test_the_unguided_side_gets_the_same_fed_text_and_no_more_tokens_than_the_guided_one():
    model = TableModel("abc-", constant({"a": 1, "b": 0, "c": 0}))
    script = [{"regex": "bb"}, {"feed": "-", "select": {"options": ["ccc"]}}, {"feed": "-", "max_tokens": 1}]
    both = playground.compare(model, Preset(script=script, sampling=GREEDY))
    assert (both.guided.text, both.unguided.text, both.diverges_at) == ("bb-ccc-a", "aa-aaa-a", 0)


def test_fed_text_that_overruns_the_context_is_kept_as_far_as_it_fits():
    model = TableModel("abx", constant({"a": 0}), context_size=6)
    result = run(model, prompt="x", script=[{"max_tokens": 2}, {"feed": "b", "max_tokens": 0}, {"feed": "bbbb"}])
    assert (result.text, len(result.steps), result.finish_reason) == ("aabbb", 5, "context")


def test_a_cancel_at_any_moment_leaves_a_beginning_of_the_run_whose_steps_spell_its_text():
    model = TableModel(PIECES, writes("Once, trolls lived under the bridge. They sang" + "!" * 100))
    preset = Preset(prompt="Once, ", script=[*TROLLS[:2], {"feed": "!" * 100, "max_tokens": 1}], sampling=GREEDY)
    whole, lengths = playground.generate(model, preset), set()
    for patience in range(8):
        result = replay(playground.stream(model, preset, compare=True, cancel=CancelAfter(patience)))["guided"]
        assert result.steps == whole.steps[: len(result.steps)]
        assert "".join(step.text for step in result.steps) == result.text.removesuffix(" ")  # which awaits healing
        lengths.add(len(result.steps))
    assert len(lengths) >= 5


ENTRIES = st.fixed_dictionaries(
    {"max_tokens": st.integers(0, 3)},
    optional={
        "feed": st.text("ab é", max_size=3),
        "stop": st.sampled_from(["a", " b"]),
        "token_healing": st.just(True),
        "bans": st.sampled_from([["a"], [{"regex": r"[\s\S]"}]]),
        "negative_prompts": st.just(["b"]),
    },
)
CONSTRAINTS = st.sampled_from([{}, {}, {"regex": "[abé]{1,3}"}, {"select": {"options": ["a", "é b"]}}])


@quick(200)
@given(
    st.lists(st.builds(dict.__or__, ENTRIES, CONSTRAINTS), min_size=1, max_size=4),
    st.sampled_from(["a", "a ", "ab"]),
    st.integers(0, 99),
    st.sampled_from([12, 99]),
)
def test_the_model_sees_exactly_the_text_of_any_script(script, prompt, seed, context_size):
    pieces = ["ab", " a", "a ", "b b", "é", "\ufffd", b"\xc3", b"\xa9", b"a\xc3", *"ab "]
    model = TableModel(pieces, noise(seed, spread=1), context_size=context_size)
    preset = Preset(prompt=prompt, script=script, seed=seed, trace_top_k=1)
    for result in replay(playground.stream(model, preset, compare=True)).values():
        note(f"{[(step.token.text, step.source) for step in result.steps]}, {result.finish_reason}")
        seen = model.vocabulary.decode(result.prompt_ids + result.token_ids).replace(END.encode(), b"")
        seen, text = seen.removesuffix(b"\xc3").decode(errors="replace"), prompt + result.text
        if result.finish_reason == "stop":
            assert seen.startswith(text)
        elif result.finish_reason in ("dead_end", "context", "length"):  # healed text may still wait for its tokens
            assert text.startswith(seen) and len(text) - len(seen) <= 3
        else:
            assert seen == text
        for count, step in enumerate(result.steps):
            expected = model.logprobs(result.prompt_ids + result.token_ids[:count])[step.token.id]
            assert step.logprob == pytest.approx(expected, abs=1e-5)
