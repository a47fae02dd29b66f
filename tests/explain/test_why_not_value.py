import math

import pytest

import playground
from tests.experiments.test_written_fields import holding
from tests.support.table_model import BYTES, TableModel, writes

SCHEMA = holding(kind={"enum": ["tea", "ale", "rum"]}, id={"type": ["integer", "null"]}, to={"type": "string"})
REPLIES = ['q{"kind": "tea", "id": 123, "to": "Bo"}', 'q{"kind": "ale", "id": 123, "to": "Bo"}']


def asked(text, field, pieces=(), **keys):
    model = TableModel([*pieces, *BYTES], writes(*REPLIES))
    result = playground.generate(model, prompt="q", json_schema=SCHEMA, sampling={"temperature": 0}, **keys)
    return result, playground.why_not(model, result, text, field=field)


@pytest.mark.parametrize("pieces", [(), ('": "', '",', '": ', '"}')])
@pytest.mark.parametrize(
    ("text", "field", "keys", "verdict"),
    [
        ("tea", "kind", {}, "Nothing keeps it out."),
        ('"ale"', "kind", {}, "the model prefers another token"),
        ("gin", "kind", {}, "The grammar keeps it out."),
        ("ale", "kind", {"bans": ["ale"]}, "A rule keeps it out."),
        ("tea", "kind", {"biases": [{"text": "ale", "bias": 9, "exact": True}]}, "A rule made another token likelier."),
        ("123", "id", {}, "Nothing keeps it out."),
        ("12", "id", {}, "the model prefers another token"),
        ("null", "id", {}, "the model prefers another token"),
        ("null", "to", {}, "The grammar keeps it out."),
        ("12", "to", {}, "the model prefers another token"),
    ],
)
def test_the_verdict_names_what_kept_a_value_out(text, field, keys, verdict, pieces):
    assert verdict in asked(text, field, (*pieces, "ale", "tea"), **keys)[1].verdict


def test_a_value_has_the_probability_that_the_field_report_gives_it():
    result, answer = asked("ale", "kind", ['",'])
    listed = {each.value: each.probability for each in result.fields[0].alternatives}
    assert math.exp(answer.logprob) == pytest.approx(listed["ale"], rel=1e-4)


@pytest.mark.parametrize(("field", "keys", "says"), [("kinds", {}, "no field"), ("kind", {"max_tokens": 11}, "unfin")])
def test_only_a_whole_value_can_be_asked_about(field, keys, says):
    with pytest.raises(playground.PlaygroundError, match=says):
        asked("tea", field, **keys)


def test_a_value_that_the_grammar_finished_is_not_called_the_models_preference():
    model = TableModel(table=writes('q"sales"', 'q"billing"'))
    keys = {"prompt": "q", "json_schema": {"enum": ["billing", "shipping"]}, "sampling": {"temperature": 0}}
    result = playground.generate(model, **keys)
    assert result.parsed == "shipping"
    assert "the grammar finished" in playground.why_not(model, result, "billing", field="").verdict
