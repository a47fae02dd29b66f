import csv
import io
import json
import math

import pytest

import playground
from playground import PlaygroundError
from playground.experiments.labels import judge, meant_by, same_value
from tests.support.table_model import BYTES, TableModel, constant, writes

GREEDY = {"prompt": "{{q}}", "sampling": {"temperature": 0}}


def digits(labels, **keys):
    model = TableModel(BYTES, constant({"1": 1, "0": 0}, rest=-20))
    preset = {"prompt": "{{q}}", "select": {"options": ["1", "0"], "separator": ""}}
    rows = [{"q": f"q{at}", "l": label, "spare": 0} for at, label in enumerate(labels)]
    return playground.evaluate(model, preset, data=rows, label="l", **keys)


def records(evaluation):
    return list(csv.DictReader(io.StringIO(evaluation.to_csv().removeprefix("\ufeff"))))


def test_a_number_matches_its_option_however_it_is_written():
    evaluation = digits(["1.0", 1.0, " 1,00", "0.0", 0, math.nan])
    assert [run.correct for run in evaluation.runs] == [True, True, True, False, False, None]
    assert evaluation.summary[0].confusion == {"1": {"1": 3}, "0": {"1": 2}}
    assert evaluation.warnings == []


def test_a_label_that_matches_no_option_is_named_with_its_rows():
    evaluation = digits(["1", "maybe", "0", "maybe", "01"])
    assert evaluation.warnings == [
        "label: 'maybe' is none of the options, so the answer counts as wrong. (rows 2 and 4)",
        "label: '01' is none of the options, so the answer counts as wrong. (row 5)",
    ]


def test_warnings_past_the_first_twenty_stay_with_their_runs():
    evaluation = digits([f"x{at}" for at in range(23)])
    assert evaluation.warnings[-1].startswith("3 more warnings")
    assert "'x22'" in records(evaluation)[22]["warnings"]


def test_near_ties_are_one_warning_however_near_each_is():
    model = TableModel("ab123", lambda model, tokens: model.row({"a": (tokens[0] - 1) / 10, "b": 0}, rest=-30))
    model.tolerance = 0.25
    preset = {"prompt": "{{q}}", "select": {"options": ["a", "b"], "separator": ""}}
    assert playground.evaluate(model, preset, data=[{"q": q} for q in "321"]).warnings == [
        "select: 'a' leads 'b' by 0.100 to 0.200, which is within this model's rounding. (rows 2 and 3)"
    ]


def test_the_closest_spelling_wins():
    assert [meant_by(label, ["1.1", "1.10", "a", "A"]) for label in ("1.10", "1.100", "A")] == ["1.10", "1.1", "A"]


def test_each_run_keeps_its_input_and_its_options_probabilities():
    evaluation = digits(["1"])
    (run,), (record,) = evaluation.to_dict()["runs"], records(evaluation)
    assert run["input"] == {"q": "q0"}
    assert run["guided"]["options"] == pytest.approx({"1": 1 / (1 + 1 / math.e), "0": 1 / (1 + math.e)})
    assert record["input q"] == "q0"
    assert {option: float(record[f"probability {option}"]) for option in "10"} == run["guided"]["options"]
    assert record["probability"] == record["probability 1"]


def test_options_that_differ_in_every_row_share_one_column():
    rows = [{"q": "q", "options": [f"{at}.{option}" for option in range(70)]} for at in range(3)]
    preset = {"prompt": "{{q}}", "select": {"options": "{{options}}"}, "max_tokens": 1}
    last = records(playground.evaluate(TableModel(), preset, data=rows))[-2]
    assert list(json.loads(last["options"])) == rows[-1]["options"]


def test_a_switched_off_rule_is_not_counted():
    off = {"enabled": False}
    preset = {
        "prompt": "a",
        "max_tokens": 1,
        "biases": [{"text": "cat", "bias": 1} | off],
        "bans": [*[{"text": "dog"} | off] * 25, "red"],
        "script": [{"bans": ["blue"]} | off],
    }
    assert list(playground.evaluate(TableModel(), preset, seeds=1).summary[0].guided.phrases) == ["red"]


@pytest.mark.parametrize(
    ("label", "value", "same"),
    [
        ("12.50", 12.5, True),
        ("12,5", 12.5, True),
        ("−3", -3, True),
        ("1,500", 1.5, False),
        ("12345678901234567891", 12345678901234567890, False),
        ("007", "7", False),
        (" ADA ", "Ada", True),
        ("Sa\u0303o\u00a0Paulo", "São Paulo", True),
        ("\uff11\uff12", 12, True),
        ("TRUE", True, True),
        ("no", False, True),
        (0, False, True),
        ("", False, False),
        ("", 0, False),
        (None, 1, False),
        ("", None, True),
        ("NULL", None, True),
        (None, "", True),
        ("none", None, False),
        ("", [], True),
        ("", ["a"], False),
        ('["a", 1.0]', ["A", 1], True),
        (["a"], ["a", "b"], False),
        ("a", ["a"], False),
        ({"a": 1}, {"a": 1, "b": None}, True),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ([], "[]", False),
    ],
)
def test_a_fields_label_matches_as_a_person_means_it(label, value, same):
    assert same_value(label, value) is same


def test_a_label_that_is_no_number_for_a_field_that_is_carries_a_warning():
    assert "total is a number and its label is not" in judge(None, {"total": "1,500"}, "", {"total": 1500}).warnings[0]


def tickets():
    replies = ['a{"name": "Ada", "order": {"id": 7}}', 'b{"name": "Bo", "order": {"id": 1}}', 'c{"name": "Cy", "ord']
    return TableModel(table=writes(*replies))


def test_fields_are_scored_against_their_columns_and_the_worst_comes_first(tmp_path):
    (tmp_path / "rows.csv").write_text("q,Name,number\na,ada,7.0\nb,Bo\nc,Cy,3\n")
    evaluation = playground.evaluate(tickets(), GREEDY, data=tmp_path / "rows.csv", fields=["Name", "order.id=number"])
    (summary,) = evaluation.summary
    assert [(each.path, each.wrong_rows) for each in summary.fields] == [("order.id", [2, 3]), ("Name", [3])]
    assert [run.correct for run in evaluation.runs] == [True, False, False]
    assert evaluation.warnings == [
        "fields: the reply is not finished, valid JSON, so all its fields count as wrong. (row 3)"
    ]
    second = records(evaluation)[1]
    assert [second[f"{key} order.id"] for key in ("label", "value", "correct")] == ["", "1", "False"]


def test_a_label_that_is_an_object_labels_each_of_its_fields():
    rows = [{"q": "a", "l": {"name": "Ada", "order": {"id": 7}}}, {"q": "b", "l": '{"order": {"id": null}}'}]
    (summary,) = playground.evaluate(tickets(), GREEDY, data=rows, label="l").summary
    assert {each.path: (each.wrong, each.judged) for each in summary.fields} == {"order.id": (1, 2), "name": (0, 1)}
    assert (summary.accuracy, summary.confusion) == (0.5, None)


def test_a_call_needs_the_right_function_and_the_right_arguments():
    model = TableModel(table=writes('a{"name": "f", "arguments": {"n": 2}}'))
    function = {"name": "f", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    preset = GREEDY | {"tools": {"functions": [function, {"name": "g"}]}}
    rows = [{"q": "a", "f": name, "n": n} for name, n in [("f", 2), ("f", 3), ("g", 2), ("h", 2)]]
    evaluation = playground.evaluate(model, preset, data=rows, label="f", fields=["n"])
    assert [run.correct for run in evaluation.runs] == [True, False, False, False]
    assert "'h' is none of the options" in evaluation.warnings[0]


def test_a_mistyped_field_is_named():
    rows = [{"q": "a", "id": 7}]
    assert (
        "no reply has id. The replies have name, order, order.id"
        in (playground.evaluate(tickets(), GREEDY, data=rows, fields="id").warnings[0])
    )
    with pytest.raises(PlaygroundError, match="no column 'name'"):
        playground.evaluate(tickets(), GREEDY, data=rows, fields=["name"])
