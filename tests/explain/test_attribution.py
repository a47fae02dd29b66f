import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import playground
from playground.explain.attribution import MAX_PARTS
from tests.experiments.test_written_fields import holding
from tests.support.table_model import CHATML, CHATML_TOKENS, TableModel, noise, writes

SHORT = {"max_tokens": 3, "seed": 0, "ignore_eos": True}


def chatty(seed=0, template=CHATML, **keys):
    return TableModel(table=noise(seed), chat_template=template, specials=CHATML_TOKENS, **keys)


def logprob(model, prompt, result, steps):
    tokens = model.vocabulary.encode(prompt, special=True) or (model.vocabulary.start_id,)
    written = [step.token.id for step in result.steps]
    return sum(model.logprobs((*tokens, *written[:at]))[written[at]] for at in steps)


def texts(model, unit="word", **keys):
    result = playground.generate(model, **SHORT | keys)
    parts = playground.attribute(model, result, 0, unit)
    assert [result.prompt_text[each.start : each.end] for each in parts] == [each.text for each in parts]
    return [each.text for each in parts]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["a", "user", "né.", "b!\nc"]), min_size=1, max_size=5),
    st.sampled_from(["raw", "chat"]),
    st.sampled_from(["word", "sentence"]),
    st.sampled_from([[0], [2], [0, 2], range(1, 70)]),
    st.sampled_from([1, 3]),
)
def test_an_effect_is_what_the_unsteered_model_loses_without_the_part(words, form, unit, steps, width):
    model = chatty()
    model.batch_size = width
    keys = {"max_tokens": steps[-1] + 1, "biases": [{"text": "x", "bias": 3}], "prompt_format": form}
    result = playground.generate(model, prompt=" ".join(words), **SHORT | keys)
    parts, seen = playground.attribute(model, result, steps, unit), result.prompt_text
    assert " ".join(each.text for each in parts).split() == " ".join(words).split()
    for each in parts:
        before, after = seen[: each.start], seen[each.end :]
        without = before[:-1] + after if before.endswith(" ") else before + after.removeprefix(" ")
        lost = logprob(model, seen, result, steps) - logprob(model, without, result, steps)
        assert each.effect == pytest.approx(lost, abs=1e-3)


def test_a_template_is_never_cut_even_where_a_turn_says_its_words():
    history = [{"role": "user", "content": "user"}, {"role": "assistant", "content": " assistant "}]
    keys = {"prompt_format": "chat", "system": "system", "history": history, "prompt": "<|im_end|> a", "prefill": "b"}
    model = chatty()
    assert texts(model, **keys) == ["system", "user", "assistant", "<|im_end|>", "a", "b"]
    result = playground.generate(model, **SHORT | keys)
    assert all(result.prompt_text[each.start - 1] in " \n" for each in playground.attribute(model, result, 0))
    typed = model.id("<|im_end|>")
    assert {query.tokens.count(typed) for call in model.calls[-7:] for query in call} == {4}
    assert texts(model, prompt="<|im_start|>a b<|im_end|>") == ["a", "b"]


def test_sentences_end_at_a_stop_or_a_line_and_unspaced_scripts_have_words():
    prompt = 'He paid 3.5 "now." Why? \n- no stop \n好。是'
    assert texts(chatty(), "sentence", prompt=prompt) == ['He paid 3.5 "now."', "Why?", "- no stop", "好。", "是"]
    assert texts(chatty(), prompt="ab好是 c") == ["ab", "好", "是", "c"]


def test_healed_text_belongs_to_the_step_that_wrote_it_again():
    model = TableModel(table=noise(1))
    result = playground.generate(model, prompt="a b ", **SHORT)
    _, last = playground.attribute(model, result, 1)
    assert result.healed == " "
    assert last.effect == pytest.approx(logprob(model, "a b", result, [1]) - logprob(model, "a", result, [1]), abs=1e-4)


def test_a_path_stands_for_the_steps_of_all_the_values_in_it():
    model = chatty()
    schema = holding(a=holding(b={"type": "boolean"}, c={"type": "null"}), ab={"type": "boolean"})
    result = playground.generate(model, prompt="x y", json_schema=schema, seed=0, max_tokens=200)
    b, c, _ = result.fields
    assert playground.attribute(model, result, "a.b") == playground.attribute(model, result, b.steps)
    assert playground.attribute(model, result, "a") == playground.attribute(model, result, b.steps + c.steps)


def test_stopping_keeps_the_last_parts():
    model, cancel = chatty(), threading.Event()
    result = playground.generate(model, prompt="a b c d", **SHORT)
    found = playground.attribute(model, result, 0, progress=lambda done, _: done == 2 and cancel.set(), cancel=cancel)
    assert found == playground.attribute(model, result, 0)[2:]


@pytest.mark.parametrize(
    ("prompt", "step", "unit", "says"),
    [
        ("a", 3, "word", "has 3 steps"),
        ("a", range(0), "word", "has 3 steps"),
        ("a", range(10**12), "word", "has 3 steps"),
        ("a", 0.5, "word", "has 3 steps"),
        ("a", "id", "word", "no field 'id'"),
        ("a", 0, "line", "neither"),
        ("a " * (MAX_PARTS + 1), 0, "word", "Go by sentence"),
    ],
)
def test_a_bad_question_is_refused_before_the_model_is_asked(prompt, step, unit, says):
    result, model = playground.generate(chatty(), prompt=prompt, **SHORT), chatty()
    with pytest.raises(playground.PlaygroundError, match=says):
        playground.attribute(model, result, step, unit)
    assert model.evaluated == 0


def test_another_models_run_is_refused():
    result = playground.generate(TableModel(table=writes("ab")), prompt="a")
    with pytest.raises(playground.PlaygroundError, match="not this model's"):
        playground.attribute(TableModel(["b", "a"]), result, 0)
