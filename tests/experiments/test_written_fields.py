import math

import pydantic
import pytest

import playground
from playground.cli.experiments import summary_table
from tests.experiments.test_labels import GREEDY, records
from tests.support.table_model import TableModel, noise, writes


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


ORDERS = GREEDY | {"json_schema": holding(name={"type": "string"}, id={"enum": [1, 7]})}
ORDER_ROWS = [{"q": "a", "name": "Ada", "id": 7}, {"q": "b", "name": "Bo", "id": None}]


def orders():
    """After `b` it wants to write a string where the schema allows only numbers."""
    table = writes('a{"name": "Ada", "id": 7}', 'b{"name": "Bo", "id": "none"}', 'b{"name": "Bo", "id": 1}')
    return TableModel(table=table)


@pytest.mark.parametrize("labelled", [[], ["name", "ID"]])
def test_the_field_that_was_forced_comes_first_with_or_without_labels(labelled):
    evaluation = playground.evaluate(orders(), ORDERS, data=ORDER_ROWS, fields=labelled)
    first, second = evaluation.summary[0].fields
    assert (first.path.lower(), first.forced_rows, first.written, first.wanted) == ("id", [2], 2, '"')
    assert (first.wrong_rows, second.forced, second.wanted) == ([2] if labelled else [], 0, None)
    guided = [record for record in records(evaluation) if record["side"] == "guided"]
    assert [record[f"forced {first.path}"] for record in guided] == ["False", "True"]
    assert "1 of 2" in summary_table(evaluation).split("\n\n")[1].splitlines()[1]


def test_a_list_has_the_figures_of_its_values_together():
    pair = {"type": "array", "items": holding(ok={"type": "boolean"}), "minItems": 2, "maxItems": 2}
    preset = GREEDY | {"json_schema": holding(**{"a": pair, "b": pair, "c.d": {"type": "null"}}), "max_tokens": 200}
    model, row = TableModel(table=noise(0)), {"q": "x", "l": ""}
    fields = playground.generate(model, **preset | {"prompt": "x"}).fields
    (run,) = playground.evaluate(model, preset, data=[row], fields={"a": "l", "a[1].ok": "l", '["c.d"]': "l"}).runs
    parts = {"a": fields[:2], "a[1].ok": fields[1:2], "b[].ok": fields[2:4], '["c.d"]': fields[4:]}
    assert {path: (math.log(each.probability), each.pressure) for path, each in run.written.items()} == {
        path: pytest.approx((sum(math.log(each.probability) for each in own), sum(each.pressure for each in own)))
        for path, own in parts.items()
    }


def test_a_value_that_breaks_its_schema_is_never_right():
    model = TableModel(table=writes('a{"tags": [1, 1]}'))
    preset = GREEDY | {"json_schema": holding(tags={"type": "array", "uniqueItems": True})}
    evaluation = playground.evaluate(model, preset, data=[{"q": "a", "tags": [1, 1]}], fields=["tags"])
    (run,) = evaluation.runs
    assert (run.guided.text, run.guided.finish_reason, run.correct) == ('{"tags": [1, 1]}', "invalid", False)
    assert any(warning.startswith("invalid:") and warning.endswith("(row 1)") for warning in evaluation.warnings)


class Order(pydantic.BaseModel):
    """Its {{braces}} name no column."""

    name: str
    id: int

    @pydantic.field_validator("id")
    @classmethod
    def is_known(cls, value):
        if value != 7:
            raise ValueError("no such order")
        return value


@pytest.mark.parametrize("sweep", [None, {"max_tokens": [50]}])
@pytest.mark.parametrize("form", [dict, playground.Preset])
@pytest.mark.parametrize("keys", [{"json_schema": Order}, {"script": [{"json_schema": Order}]}])
def test_the_validators_of_a_class_judge_every_row(keys, form, sweep):
    evaluation = playground.evaluate(orders(), form(**GREEDY, **keys), data=ORDER_ROWS, fields=["name"], sweep=sweep)
    assert [run.guided.parsed for run in evaluation.runs] == [{"name": "Ada", "id": 7}, None]
    assert [run.correct for run in evaluation.runs] == [True, False]


def test_a_reply_that_is_one_json_string_matches_its_label_without_quotes():
    preset = GREEDY | {"json_schema": {"enum": ["good", "bad"]}}
    rows = [{"q": "a", "l": label} for label in ("good", '"good"', "bad")]
    evaluation = playground.evaluate(TableModel(table=writes('a"good"')), preset, data=rows, label="l")
    assert [run.correct for run in evaluation.runs] == [True, True, False]
    assert evaluation.summary[0].confusion == {"good": {"good": 2}, "bad": {"good": 1}}


def test_an_enum_or_a_boolean_has_a_confusion_matrix_in_the_schemas_own_spelling():
    schema = holding(k={"enum": ["tea", "ale", None]}, ok={"type": "boolean"}, n={"type": ["integer", "null"]})
    model = TableModel(table=writes('a{"k": "tea", "ok": true, "n": 1}', 'b{"k": null, "ok": true, "n": 1}'))
    cells = [("a", "TEA", "yes", "1"), ("a", "Ale", "no", "2.0"), ("a", "ale ", "0", ""), ("b", "gin", "1", "x")]
    rows = [dict(zip(["q", "K", "ok", "n"], each, strict=True)) for each in cells]
    evaluation = playground.evaluate(model, GREEDY | {"json_schema": schema}, data=rows, fields=["K", "ok", "n"])
    assert {each.path: each.confusion for each in evaluation.summary[0].fields} == {
        "K": {"tea": {"tea": 1}, "ale": {"tea": 2}, "gin": {"null": 1}},
        "ok": {"true": {"true": 2}, "false": {"true": 2}},
        "n": None,
    }
    assert [run.expected["n"] for run in evaluation.runs] == [1, 2, None, "x"]
    assert "K: label \\ answer" in summary_table(evaluation)


def test_an_expected_value_is_one_that_the_schema_allows_for_a_blank_or_a_list():
    schema = holding(s={"type": "string"}, l={"type": "array", "items": {"type": "string"}})
    model = TableModel(table=writes('a{"s": "x", "l": ["y"]}'))
    rows = [{"q": "a", "s": "", "l": ""}, {"q": "a", "s": "[1]", "l": '["z"]'}]
    evaluation = playground.evaluate(model, GREEDY | {"json_schema": schema}, data=rows, fields=["s", "l"])
    assert [run.expected for run in evaluation.runs] == [{"s": "", "l": []}, {"s": "[1]", "l": ["z"]}]
