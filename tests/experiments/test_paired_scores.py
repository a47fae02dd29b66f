import numpy as np
import pytest

import playground
from playground.experiments.changes import Marks, PairedScore, regressions
from tests.experiments.test_changes import RELEASED, answered, replied
from tests.experiments.test_row_seeds import ROWS, TOSS, coin


def tossed(yes=0.0, rows=ROWS, seed=0, **keys):
    return playground.evaluate(coin(yes), TOSS | {"seed": seed}, data=rows, label="l", **keys)


def test_where_nothing_is_sampled_any_drop_is_a_regression():
    old = answered("yyyn", "yyyy")
    assert answered("yynn", "yyyy").against(old).regressions == [
        "the accuracy fell from 75.0% to 50.0%: of 4 rows, 1 got worse and 0 better"
    ]
    assert answered("yyny", "yyyy").against(old).regressions == old.against(old).regressions == []
    assert len(answered("yy!n", "yyyy").against(old).regressions) == 1


@pytest.mark.parametrize("damaged", ["not an object", {"l": "yes"}])
def test_a_row_that_can_no_longer_be_read_has_got_worse(damaged):
    preset = TOSS | {"sampling": {"temperature": 0}}
    old, new = (playground.evaluate(coin(1), preset, data=[ROWS[0], row], label="l") for row in (ROWS[1], damaged))
    changes = new.against(old)
    assert ([(row.row, row.change) for row in changes.summary[0].rows], changes.warnings) == ([(2, "worse")], [])
    assert "fell from 100.0% to 50.0%" in changes.regressions[0]


def test_other_dice_alone_are_no_regression_and_a_real_drop_is():
    best, worst = sorted((tossed(seed=seed) for seed in range(2)), key=lambda each: -each.summary[0].accuracy)
    assert best.summary[0].accuracy > worst.summary[0].accuracy
    assert worst.against(best).regressions == []
    assert len(tossed(0, ROWS[:3], seeds=15).against(tossed(9, ROWS[:3], seeds=15)).regressions) == 1


def test_moving_copies_of_a_row_changes_nothing():
    rows = [ROWS[0] | {"l": label} for label in ["yes", "no"] * 4]
    assert tossed(rows=rows[::-1]).against(tossed(rows=rows)).summary[0].rows == []


def test_lucky_results_in_which_all_rows_shared_a_seed_show_no_regression():
    old = tossed(9).to_dict()
    for run in old["runs"]:  # as released
        run["seed"] = 0
        del run["guided"]["sampled"]
    changes = tossed().against(old)
    low, high = changes.summary[0].accuracy.interval
    assert (changes.regressions, changes.summary[0].compared, low < 0 < high) == ([], 30, True)
    assert "sampled every row with the same seeds" in changes.warnings[0]


def test_the_first_releases_results_can_gate_a_build():
    assert answered("yynn", "ynyn").against(RELEASED / "select.json").regressions == []
    assert replied(1, 2, fields=["n"]).against(RELEASED / "json.json").regressions == []
    assert "accuracy of n fell" in replied(1, 3, fields=["n"]).against(RELEASED / "json.json").regressions[1]


def test_false_alarms_stay_rare_however_many_fields_are_scored():
    marks = (np.random.default_rng(0).random((200, 10, 20, 2, 2)) < 0.5).tolist()  # builds, fields, rows, sides, seeds
    builds = (
        [PairedScore("", "own", [Marks(at, *row) for at, row in enumerate(rows)]) for rows in each] for each in marks
    )
    assert np.mean([bool(regressions(scores)) for scores in builds]) < 0.05  # 2.5%, with room for sampling error
