import pytest

import playground
from tests.api.test_openapi import assert_described
from tests.experiments.test_calibration import PRESET, leaning, rows
from tests.experiments.test_labels import GREEDY, tickets

LABELLED = {"preset": PRESET, "data": rows(), "label": "l"}


@pytest.fixture
def ask(server):
    server.use(leaning())
    description = server.http.get("/openapi.json").json()

    def post(route, **body):
        reply = server.http.post(f"/api/v1/{route}", json=body)
        if reply.is_success:
            assert_described(description, f"/api/v1/{route}", body, reply)
        return reply.json()

    return post


def test_an_evaluation_is_the_librarys(ask):
    sweep = {"select.offsets.b": [0, 4]}
    own = playground.evaluate(leaning(), PRESET, data=rows(), label="l", sweep=sweep).to_dict()
    assert ask("evaluate", **LABELLED, sweep=sweep) == own | {"passed": None, "reasons": [], "against": None}


def test_a_calibrated_preset_passes_the_gate_that_the_old_one_failed(ask):
    old = ask("evaluate", **LABELLED, fail_under=0.9)
    assert (old["passed"], old["reasons"]) == (False, ["the accuracy is 50.0% (10 of 20), under 90%"])
    fitted = ask("calibrate", **LABELLED)
    assert fitted == playground.calibrate(leaning(), PRESET, data=rows(), label="l").to_dict()
    new = ask("evaluate", **LABELLED | {"preset": fitted["preset"]}, fail_under=1, against=old)
    assert (new["passed"], new["against"]["summary"][0]["accuracy"]["better"]) == (True, 10)
    other = ask("evaluate", **LABELLED | {"data": [{"q": "aa", "l": "a"}]}, against=old)
    assert (other["against"], len(other["runs"])) == (None, 1)
    assert "Nothing can be compared" in other["warnings"][0]


def test_a_regression_does_not_pass(ask):
    old = ask("evaluate", **LABELLED, sweep={"select.offsets.b": [4]})
    new = ask("evaluate", **LABELLED, against=old, fail_on_regression=True)
    assert (new["passed"], new["reasons"]) == (False, new["against"]["regressions"])
    assert ask("evaluate", **LABELLED, against=new, fail_on_regression=True)["passed"] is True
    other = LABELLED | {"data": [{"q": "aa", "l": "a"}]}
    assert ask("evaluate", **other, against=old, fail_on_regression=True)["passed"] is False


def test_rows_may_be_the_text_of_a_file_and_a_field_may_have_a_minimum(ask, server):
    server.use(tickets())
    body = {"preset": GREEDY, "data": "\ufeffq;name;id\r\na;Ada;7\r\nb;Bo;\r\n", "fields": ["name", "order.id=id"]}
    found = ask("evaluate", **body, fields_fail_under={"name": 1, "order.id": 1})
    assert found["reasons"] == ["the accuracy of order.id is 50.0% (1 of 2), under 100%"]


def test_text_is_never_taken_for_a_path(ask, tmp_path):
    (tmp_path / "rows.csv").write_text("q,l\na,a\n")
    error = ask("evaluate", **LABELLED | {"data": str(tmp_path / "rows.csv")})["error"]
    assert "there is no column 'q'" in error["message"]


@pytest.mark.parametrize(
    ("route", "change", "param"),
    [
        ("evaluate", {"fail_under": 90}, "fail_under"),
        ("evaluate", {"fail_under": 0.9, "label": None}, "fail_under"),
        ("evaluate", {"against": {"text": "a"}}, "against"),
        ("evaluate", {"sweep": {"seed": [1], "max_tokens": [1]}}, "sweep"),
        ("evaluate", {"label": "answer"}, "data"),
        ("calibrate", {"preset": {"prompt": "{{q}}"}}, "select"),
    ],
)
def test_a_mistake_names_its_key_before_the_model_runs(ask, server, route, change, param):
    model = server.use(leaning())
    assert ask(route, **LABELLED | change)["error"]["param"] == param
    assert model.evaluated == 0
