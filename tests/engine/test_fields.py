"""The field report. The oracle is the table model's own numbers, summed by hand."""

import json
import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import playground
from playground.cli.terminal import fields_table
from playground.steering.json_values import path_text, scan_json
from tests.chat import templates
from tests.chat.test_call_syntax import tools
from tests.chat.test_call_syntax import written as call_text
from tests.engine.runs import greedy, quick, run
from tests.steering.test_json_schemas import holding
from tests.support.real_templates import model_with, replies
from tests.support.table_model import ASCII, BYTES, TableModel, noise, writes

SPANNING = ['": true', '": false', '": "', '", "', '"}', "red", 'k": nu', "1,"]  # each holds parts of two things
SCHEMA = holding(
    ok={"type": "boolean"},
    colour={"enum": ["red", "reddish", "blue"]},
    sizes={"type": "array", "items": {"enum": [1, 10]}, "minItems": 2, "maxItems": 2},
    link={"type": ["null", "boolean"]},
)


def plain_noise(seed):
    """It has one way to spell a number."""

    def table(model, tokens):
        row = noise(seed)(model, tokens)
        row[model.ids(".", "e", "E")] -= 30 * model.vocabulary.pieces[tokens[-1]].isdigit()
        return row

    return table


def logprob(model, prefix, tokens):
    return sum(model.logprobs([*prefix, *tokens[:at]])[token] for at, token in enumerate(tokens))


@quick(25)
@given(st.integers(0, 10_000))
def test_the_numbers_are_the_models_own(seed):
    model = TableModel([*SPANNING, *ASCII], plain_noise(seed))
    result = run(model, prompt="Q:", json_schema=SCHEMA, max_tokens=200, seed=seed)
    value, owners = result.parsed, [at for at, step in enumerate(result.steps) for _ in step.text]
    leaves = {"ok": value["ok"], "colour": value["colour"], "sizes[0]": value["sizes"][0]}
    leaves |= {"sizes[1]": value["sizes"][1], "link": value["link"]}
    assert {field.path: field.value for field in result.fields} == leaves
    end = 0
    for field, sign in zip(result.fields, [":", ":", "[", ",", ":"], strict=True):
        lead = result.text.index(sign, end) + 1
        end = result.text.index(json.dumps(field.value), lead) + len(json.dumps(field.value))
        own = list(range(owners[lead], owners[end - 1] + 1))
        assert field.steps in (own, [*own, own[-1] + 1] if "sizes" in field.path else own)
        prefix, tokens = result.prompt_ids + result.token_ids[: own[0]], [result.token_ids[at] for at in field.steps]
        assert math.log(field.probability) == pytest.approx(logprob(model, prefix, tokens), abs=1e-4)
        removed = [stage.removed for at in field.steps for stage in result.steps[at].stages if stage.removed]
        assert field.pressure == pytest.approx(-sum(math.log1p(-each) for each in removed), abs=1e-4)
        assert sum(each.share for each in field.alternatives) == pytest.approx(1)


def test_one_token_can_hold_the_end_of_a_key_and_its_value():
    model = TableModel(['{"ok', '": true', '": false', "}", "x", *ASCII], noise(3))
    result = greedy(model, prompt="Q:", json_schema=holding(ok={"type": "boolean"}), biases=[{"ids": [1], "bias": 30}])
    assert [step.text for step in result.steps] == ['{"ok', '": true', "}"]
    (field,), odds = result.fields, np.exp(model.logprobs([*result.prompt_ids, 0]))
    assert (field.steps, field.probability) == ([1], pytest.approx(odds[1], rel=1e-4))
    assert {each.value: each.probability for each in field.alternatives} == pytest.approx(
        {True: odds[1], False: odds[2]}, rel=1e-4
    )


@pytest.mark.parametrize("top_k", [0, 10])
def test_alternatives_are_scored_in_the_written_values_place(top_k):
    model = TableModel(["red", '"}', *ASCII], plain_noise(5))
    schema = holding(a={"enum": ["red", "reddish", "blue"]}, b={"enum": [1, 10]})
    result = greedy(model, prompt="Q:", json_schema=schema, trace_top_k=top_k)
    texts = [{"red": ' "red"', "reddish": ' "reddish"', "blue": ' "blue"'}, {1: " 1}", 10: " 10"}]
    for field, spelt in zip(result.fields, texts, strict=True):
        prefix = result.prompt_ids + result.token_ids[: field.steps[0]]
        odds = {value: math.exp(logprob(model, prefix, model.vocabulary.encode(text))) for value, text in spelt.items()}
        assert {each.value: each.probability for each in field.alternatives} == pytest.approx(odds, rel=1e-4)
        assert field.alternatives[0].share == pytest.approx(max(odds.values()) / sum(odds.values()), rel=1e-4)


def fields(schema, *texts, pieces=()):
    model = TableModel([*pieces, *BYTES], writes(*("Q:" + text for text in texts)))
    return greedy(model, prompt="Q:", json_schema=schema).fields


def test_a_push_before_the_value_is_found():
    schema = holding(id={"type": ["integer", "null"]}, to={"type": "string"})
    forced, free = fields(schema, '{"id": "none"', '{"id": 1, "to": "é"}', pieces=[' "'])
    assert (forced.value, forced.forced, forced.wanted, forced.step) == (1, True, '"', forced.steps[1])
    assert [each.value for each in forced.alternatives] == [1, None]
    assert (free.value, free.forced, free.alternatives, len(free.steps)) == ("é", False, (), 4)


def test_a_push_about_layout_or_what_follows_is_not_called_forced():
    schema = holding(a={"type": "string"}, b={"type": "integer"})
    first, second = fields(schema, '{"a": "x"}', '{"a": "x", "b":\n1}', '{"a": "x", "b": 1}', pieces=['"}', '",'])
    assert min(first.pressure, second.pressure) > math.log(2)
    assert not first.forced and not second.forced


def test_a_number_that_was_cut_short_is_forced():
    (field,) = fields(holding(n={"type": "integer", "maximum": 9}), '{"n": 2.5}', '{"n": 2.0}')
    assert (field.value, field.forced, field.wanted) == (2, True, "5")


@pytest.mark.parametrize(
    ("schema", "text", "listed"),
    [
        (holding(a={}, n={"type": "integer"}), '{"a": true, "n": 1111', [("a", True, False), ("n", "1111", True)]),
        ({"type": "integer"}, "1111", [("", "1111", True)]),
        ({"type": "number"}, "1.", [("", "1.", True)]),
        ({"type": "array"}, '["a", "b\\n\\u00', [("[0]", "a", False), ("[1]", "b\n", True)]),
        ({"type": "object"}, '{"a": {"b": tr', [("a.b", "tr", True)]),
        ({"type": "object"}, '{"a": ', [("a", "", True)]),
        ({"type": "object"}, '{"a": 1, "b', [("a", 1, False)]),
    ],
)
def test_a_value_that_the_length_limit_cuts_off_is_listed_as_unfinished(schema, text, listed):
    result = greedy(TableModel(ASCII, writes(f"Q:{text}1")), prompt="Q:", json_schema=schema, max_tokens=len(text))
    assert [(field.path, field.value, field.unfinished) for field in result.fields] == listed
    assert (result.finish_reason, "unfinished" in fields_table(result)) == ("length", listed[-1][2])


@pytest.mark.parametrize("syntax", templates.CALLS)
@pytest.mark.parametrize(("kind", "value"), [("integer", 77777777), ("string", "77777777")])
def test_so_is_an_argument_in_any_notation(syntax, kind, value):
    model = model_with(templates.template(templates.CALLS[syntax]))
    liked = call_text(model, {"a": True, "n": value})
    keys = {"prompt": "Go", "prompt_format": "chat", "tools": tools(holding(a={"type": "boolean"}, n={"type": kind}))}
    steps = greedy(replies(model, liked), **keys, max_tokens=400).steps
    cut = greedy(replies(model, liked), **keys, max_tokens=[step.text for step in steps].index("7") + 4)
    done, unfinished = cut.fields
    assert (done.path, done.value, done.unfinished, done.call) == ("a", True, False, 0)
    assert (unfinished.path, unfinished.value, unfinished.unfinished) == ("n", "7777", True)


@pytest.mark.parametrize(
    ("prompt", "number", "doubtful"), [("Q", 1500, True), ("1,500", 1500, False), ("Q", 15, False)]
)
def test_a_forced_number_is_doubtful_if_the_prompt_lacks_it(prompt, number, doubtful):
    model = TableModel(table=writes(f'{prompt}["none"]', f"{prompt}[{number}]"))
    (field,) = greedy(model, prompt=prompt, json_schema={"type": "array", "items": {"type": "integer"}}).fields
    assert (field.value, field.forced, field.doubtful) == (number, True, doubtful)


@pytest.mark.parametrize(("allowed", "doubtful"), [([1, 2, 3], False), ([1, 2, 3, 4], True)])
def test_a_value_is_doubtful_if_it_has_under_three_tenths_of_what_is_allowed(allowed, doubtful):
    def table(model, tokens):
        return model.row({"1": 0.1, "2": 0, "3": 0, "4": 0, "null": 5})

    result = greedy(TableModel([*"1234Q", "null"], table), prompt="Q", json_schema={"enum": allowed})
    (field,) = result.fields
    assert (field.path, field.value, field.doubtful, field.forced, field.wanted) == ("", 1, doubtful, True, "null")
    assert not fields({"type": "boolean"}, "true")[0].doubtful


@pytest.mark.parametrize(
    "name", [name for name in vars(templates) if name.isupper() and "tool_calls" in str(vars(templates)[name])]
)
def test_a_calls_arguments_are_fields_in_any_notation(name):
    parameters = holding(unit={"enum": ["c", "f"]}, exact={"type": "boolean"})
    tools = {"functions": [{"name": "heat", "parameters": parameters}], "format": "auto", "choice": "heat"}
    model = model_with(getattr(templates, name), noise(1))
    result = greedy(model, prompt="Hi", prompt_format="chat", tools=tools, max_tokens=400)
    assert {field.path: field.value for field in result.fields} == result.tool_calls[0].arguments
    for field in result.fields:
        assert field.call == 0 and len(field.alternatives) == 2
        assert str(field.value).lower() in "".join(result.steps[at].text for at in field.steps).lower()


def test_the_report_survives_saving_resuming_and_stopping(tmp_path):
    model = TableModel(ASCII, noise(2))
    keys = {"prompt": "Q:", "json_schema": SCHEMA, "seed": 1}
    whole = playground.generate(model, max_tokens=200, **keys)
    playground.save_result(whole, tmp_path / "run.json")
    assert playground.load_result(tmp_path / "run.json").fields == whole.fields
    cut = playground.generate(model, max_tokens=25, **keys)
    assert (cut.parsed, cut.fields[:-1], cut.fields[-1].unfinished) == (None, whole.fields[:1], True)
    assert playground.resume(model, cut, cut.preset.replace(max_tokens=200)).fields == whole.fields
    cancel = threading.Event()
    for event in playground.stream(model, whole.preset, cancel=cancel):
        if event.type == "step" and event.position == len(whole.steps) - 1:
            cancel.set()
    late = event.result
    assert (late.finish_reason, late.parsed) == ("complete", whole.parsed)
    assert sum(bool(each.alternatives) for each in late.fields) < len(whole.fields)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


def leaves(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [leaf for key, each in items for leaf in leaves(each, (*path, key))] or [(path, value)]


@quick(100)
@given(VALUES, st.sampled_from([None, 2]))
def test_every_value_is_found_where_it_stands(value, indent):
    text = json.dumps(value, indent=indent)
    spans = scan_json(text).spans
    assert [(span.path, span.value) for span in spans] == leaves(value)
    assert all(json.loads(text[span.lead : span.end]) == span.value for span in spans)


def test_paths_read_as_in_code():
    assert path_text(["order", "items", 0, "size"]) == "order.items[0].size"
    assert path_text([0, "1.5", ""]) == '[0]["1.5"][""]'
