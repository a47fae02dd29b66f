import numpy as np
import pytest
import yaml

import playground
from playground import PlaygroundError
from playground.experiments.calibration import fit_offsets, offsets_place
from playground.experiments.reliability import Reliability
from tests.support.table_model import TableModel

PRESET = {"prompt": "{{q}}", "select": {"options": ["a", "b"], "separator": ""}}


def leaning(lean=4.0):
    """It can tell `a…` from `b…` by 2 logits, and likes to answer `a` by `lean` more."""

    def table(model, tokens):
        return model.row({"a": lean + (2 if tokens[0] == model.id("a") else -2), "b": 0}, rest=-30)

    return TableModel("ab0123456789", table)


def rows(count=20):
    return [{"q": f"{'ab'[at % 2]}{at}", "l": "ab"[at % 2]} for at in range(count)]


def test_offsets_take_out_a_lean_and_the_preset_then_answers_rightly():
    found = playground.calibrate(leaning(), PRESET, data=rows(), label="l")
    assert found.offsets == pytest.approx({"a": -2, "b": 2}, abs=0.05)
    assert (found.without_offsets.accuracy, found.held_out.accuracy, found.commonest) == (0.5, 1, 0.5)
    assert (found.difference.better, found.warnings) == (10, [])
    assert playground.evaluate(leaning(), found.preset, data=rows(), label="l").summary[0].accuracy == 1
    again = playground.calibrate(leaning(), found.preset, data=rows()[::-1], label="l")
    assert again.offsets == pytest.approx(found.offsets)
    assert again.without_offsets.accuracy == 0.5


def test_a_row_that_fails_is_wrong_with_offsets_and_without():
    found = playground.calibrate(leaning(), PRESET, data=[*rows(), *[{"l": "a"}] * 20], label="l")
    assert (found.without_offsets.accuracy, found.held_out.accuracy, found.commonest) == (0.25, 0.5, 0.25)
    assert (found.difference.rows, found.difference.after, found.failed) == (40, 0.5, 20)


def test_a_held_out_row_plays_no_part_in_its_own_offsets():
    """The model knows nothing and the labels are even, so leaving one out tips the fit towards the other label."""
    model = TableModel("ab0123456789", lambda model, tokens: model.row({"a": 0, "b": 0}, rest=-30))
    found = playground.calibrate(model, PRESET, data=rows(10) * 3, label="l")
    assert (found.without_offsets.accuracy, found.held_out.accuracy) == (0.5, 0)
    assert "did not raise the accuracy" in found.warnings[0]


def test_folds_with_the_same_mix_of_labels_leave_a_model_that_knows_nothing_at_chance():
    model = TableModel("ab0123456789", lambda model, tokens: model.row({"a": 0, "b": 0}, rest=-30))
    assert playground.calibrate(model, PRESET, data=rows(), label="l").held_out.accuracy == 0.5


@pytest.mark.parametrize("lean", [[1, -2, 1], [40, -20, -20]])
def test_the_fit_finds_the_offsets_that_drew_the_labels(lean):
    dice = np.random.default_rng(0)
    truth = dice.normal(0, 2, (5000, 3))
    truth[::4, 0] = -np.inf
    labels = (truth + dice.gumbel(size=truth.shape)).argmax(axis=1)
    assert fit_offsets(truth + lean, labels) == pytest.approx(-np.array(lean), abs=0.1)


def test_an_option_that_no_row_has_gets_a_finite_offset_and_a_warning():
    found = playground.calibrate(leaning(), PRESET, data=[row | {"l": "b"} for row in rows()], label="l")
    assert -10 < found.offsets["a"] < -2
    assert "No row has the label 'a'" in found.warnings[-1]


def test_a_preset_is_saved_with_its_placeholders(tmp_path):
    preset = {"prompt": "{{q}}", "select": {"options": "{{o}}", "separator": ""}}
    found = playground.calibrate(leaning(), preset, data=[row | {"o": ["a", "b"]} for row in rows()], label="l")
    found.save(tmp_path / "out.yaml")
    assert yaml.safe_load((tmp_path / "out.yaml").read_text())["select"] == preset["select"] | {
        "offsets": found.offsets
    }


def test_the_offsets_go_to_the_select_that_gives_the_answer():
    own, off = {"select": PRESET["select"]}, {"enabled": False}
    assert offsets_place({"script": [own, own, own | off, {"feed": "x"}]}) == "script[1].select.offsets"
    assert offsets_place(PRESET | {"script": [own, {"feed": "x"}]}) == "select.offsets"
    assert offsets_place(PRESET | {"script": [own, {"regex": "a"}]}) == "script[0].select.offsets"


@pytest.mark.parametrize(
    ("select", "data", "message"),
    [
        (None, rows(), "calibration needs a select"),
        ({"options": ["a", "b"], "method": "greedy"}, rows(), "does not score every option"),
        ({"options": ["a", "b"]}, rows(9) * 2, "at least 10 different labelled rows, and has 9"),
        ({"options": ["a{{q}}", "b"]}, rows(), "the same options in many rows"),
        ({"options": ["0", "1"]}, rows(), "no label matches an option"),
    ],
)
def test_what_cannot_be_calibrated_says_why(select, data, message):
    with pytest.raises(PlaygroundError, match=message):
        playground.calibrate(leaning(), {"prompt": "{{q}}", "select": select}, data=data, label="l")


def test_reliability_compares_each_bins_probability_with_its_accuracy():
    found = Reliability.of(zip("abcde", [0.52, 0.58, 0.9, 1.0, 0.95], [True, False, False, True, True], strict=True))
    assert [(each.runs, each.probability, each.accuracy) for each in found.bins] == [
        (2, pytest.approx(0.55), 0.5),
        (3, pytest.approx(0.95), pytest.approx(2 / 3)),
    ]
    assert found.error == pytest.approx((2 * 0.05 + 3 * (0.95 - 2 / 3)) / 5)


def test_the_plots_show_the_bins():
    evaluation = playground.evaluate(leaning(), PRESET, data=rows(), label="l")
    _, line = evaluation.plot(reliability=True).data
    assert (line.x, line.y) == (pytest.approx([0.8808, 0.9975], abs=1e-4), (0, 1))
    _, before, after = playground.calibrate(leaning(), PRESET, data=rows(), label="l").plot().data
    assert (before.x, after.y) == (pytest.approx(line.x), (1,))
    with pytest.raises(PlaygroundError, match="needs a select and labelled rows"):
        playground.evaluate(leaning(), PRESET, data=rows()).plot(reliability=True)
