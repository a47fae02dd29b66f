import json
import re

import pytest

import playground
from playground.cli import commands, main
from tests.experiments.test_calibration import PRESET, leaning, rows
from tests.experiments.test_labels import tickets


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """In a folder with `preset.json` and 20 rows, of which the model gets the 10 with the label `a` right."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "preset.json").write_text(json.dumps(PRESET))
    (tmp_path / "rows.json").write_text(json.dumps(rows()))

    def call(command, *arguments, status=0, model=None, label=("--label", "l")):
        monkeypatch.setattr(commands, "load_model", lambda name: model or leaning())
        assert main([command, "preset.json", "--data", "rows.json", *label, *arguments]) == status
        return capsys.readouterr()

    return call


@pytest.mark.parametrize(("minimum", "status"), [("0.5", 0), ("50%", 0), ("50", 0), ("0.501", 1), ("51", 1), ("1", 1)])
def test_fail_under_exits_1_below_the_minimum(run, minimum, status):
    out, err = run("evaluate", "--fail-under", minimum, "--json", status=status)
    assert json.loads(out)["summary"][0]["accuracy"] == 0.5
    assert ("the accuracy is 50.0% (10 of 20), under" in err) == bool(status)


def test_failures_stand_beside_the_accuracy_and_count_against_the_gate(run, tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps([{"q": "a", "l": "a"}] * 2 + [{"l": "a"}] * 18))
    out, err = run("evaluate", "--fail-under", "0.9", status=1)
    assert re.search(r"accuracy +10.0% \(.*\) of 20; 18 failed", out)
    assert "10.0% (2 of 20, counting 18 failed as wrong)" in err


def test_every_value_of_a_sweep_has_to_pass(run):
    err = run("evaluate", "--sweep", "select.offsets.b=0,4", "--fail-under", "0.9", status=1).err
    assert ("select.offsets.b=0 is 50.0%" in err, "b=4" in err) == (True, False)


def test_a_field_can_have_a_minimum_of_its_own(run, tmp_path):
    (tmp_path / "preset.json").write_text('{"prompt": "{{q}}", "sampling": {"temperature": 0}}')
    (tmp_path / "rows.json").write_text("q,name,id\na,Ada,7\nb,Bo,\n")
    keys = {"model": tickets(), "label": ["--field", "name", "--field", "order.id=id"]}
    out = run("evaluate", "--fail-under", "name=100%", "--fail-under", "0.5", **keys).out
    assert out.splitlines()[-2].split()[:2] == ["order.id", "50.0%"]
    assert "order.id is 50.0%" in run("evaluate", "--fail-under", "order.id=0.6", status=1, **keys).err
    assert "nmae is unknown" in run("evaluate", "--fail-under", "nmae=0", status=1, **keys).err


def test_a_stopped_experiment_never_passes():
    def stop(done, planned):
        raise KeyboardInterrupt

    evaluation = playground.evaluate(leaning(), PRESET, data=rows(), label="l", progress=stop)
    assert evaluation.shortfalls(0.5) == ["only 1 of 20 runs were done"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--fail-under", "0.9"], "only be measured with labels"),
        (["--label", "l", "--fail-under", "nan"], "not an accuracy"),
        (["--label", "l", "--fail-under", "101"], "not an accuracy"),
        (["--against", "absent.json", "--fail-on-regression"], "only be measured with labels"),
        (["--label", "l", "--fail-on-regression"], "Give against"),
        (["--against", "absent.json"], "cannot read it"),
        (["--field", "=l"], "blank"),
    ],
)
def test_a_mistake_is_named_before_the_model_runs(run, arguments, message):
    model = leaning()
    assert message in run("evaluate", *arguments, label=(), model=model, status=2).err
    assert model.evaluated == 0


def test_calibrating_a_preset_in_place_shows_against_the_old_results(run, tmp_path):
    (tmp_path / "old.json").write_text(run("evaluate", "--json").out)
    printed = run("calibrate").out
    out, err = run("calibrate", "--out", "preset.json", "--plot", "plot.html")
    assert (out, "+50.0 (" in err) == ("", True)
    assert "offsets:" in printed
    assert "with offsets, held out" in (tmp_path / "plot.html").read_text(encoding="utf-8")
    out = run("evaluate", "--against", "old.json", "--fail-under", "100%").out
    assert "10 of 20 changed" in out
    assert ["2", "better", '"b"', '"a"', '"b"', '"b1"'] in [line.split() for line in out.splitlines()]
    against = json.loads(run("evaluate", "--against", "old.json", "--json").out)["against"]
    assert [row["row"] for row in against["summary"][0]["rows"]] == list(range(2, 21, 2))


def test_a_regression_fails_the_build_only_when_that_is_asked_for(run, tmp_path):
    (tmp_path / "old.json").write_text(run("evaluate", "--set", "select.offsets.b=4", "--json").out)
    gate = ["--against", "old.json", "--fail-on-regression"]
    assert "fell from 100.0% to 50.0%: of 20 rows, 10 got worse" in run("evaluate", *gate, status=1).err
    assert "fell" not in run("evaluate", *gate[:2]).err
    assert "fell" not in run("evaluate", *gate, "--set", "select.offsets.b=4").err


def test_a_sweep_of_prompts_is_a_yaml_list_and_needs_only_its_own_columns(run, tmp_path):
    (tmp_path / "preset.json").write_text(json.dumps(PRESET | {"prompt": "{{ticket}}"}))
    found = json.loads(run("evaluate", "--sweep", 'prompt=["{{q}}, 1", "b, {{q}}"]', "--json").out)
    assert [each["value"] for each in found["summary"]] == ["{{q}}, 1", "b, {{q}}"]
    assert "50.0%" in run("evaluate", "--prompt", "{{q}}").out


def test_results_that_cannot_be_compared_are_still_printed(run, tmp_path):
    (tmp_path / "old.json").write_text(run("evaluate", "--json").out)
    (tmp_path / "rows.json").write_text('{"q": "aa", "l": "a"}')
    out, err = run("evaluate", "--against", "old.json", status=2)
    assert ("accuracy" in out, "Nothing can be compared" in err) == (True, True)
