from statistics import fmean

import pytest

import playground
from playground.engine.run import results
from playground.experiments.experiment import Experiment
from playground.experiments.template import Template
from tests.support.table_model import ASCII, TableModel, constant

TOSS = {"prompt": "{{q}}", "max_tokens": 1}
STORY = TOSS | {"max_tokens": 24}
ROWS = [{"q": f"Is it {number}?", "l": "yes"} for number in range(30)]


def coin(yes=0.0):
    """Whatever it is asked, it tosses a coin."""
    return TableModel(["yes", "no", *ASCII], constant({"yes": yes, "no": 0}))


def texts(rows, preset=STORY, **keys):
    runs = playground.evaluate(coin(), preset, data=rows, label="l", **keys).runs
    return [(run.input["q"], run.label, run.guided.text) for run in runs]


def test_similar_rows_roll_dice_of_their_own():
    presets = ({"prompt": "{{q}}", "regex": "yes|no", "seed": seed} for seed in range(4))
    found = [playground.evaluate(coin(), preset, data=ROWS, label="l").summary[0] for preset in presets]
    assert all(0.2 < each.accuracy < 0.8 for each in found)
    assert fmean(each.accuracy for each in found) == pytest.approx(0.5, abs=0.12)


def test_a_row_keeps_its_dice_in_a_rerun_a_sweep_another_order_and_among_other_rows():
    rows = [*ROWS[:3], ROWS[0], ROWS[0] | {"l": "no"}]
    first = texts(rows, seeds=2)
    assert len({text for _, _, text in first}) == 10
    assert texts(rows, seeds=2) == first
    assert set(texts([ROWS[9], *rows[::-1]], seeds=3)) > set(first)
    swept = texts(rows, seeds=2, sweep={"prompt": ["A: {{q}}", "B: {{q}}"]})
    assert swept[::2] == swept[1::2] == first
    assert texts([ROWS[1] | {"l": "no", "note": "corrected"}])[0][2] == first[2][2]


def test_generate_with_a_runs_seed_writes_its_text():
    for run in playground.evaluate(coin(), STORY | {"seed": 5}, data=[ROWS[0]] * 2, label="l", seeds=2).runs:
        assert playground.generate(coin(), prompt=run.input["q"], max_tokens=24, seed=run.seed).text == run.guided.text
        assert float(run.seed) == run.seed < 2**53


def test_a_column_of_seeds_is_used_as_it_is():
    rows = [ROWS[0] | {"s": "7"}, ROWS[1] | {"s": "100"}]
    runs = playground.evaluate(coin(), TOSS | {"seed": "{{s}}"}, data=rows, label="l", seeds=2).runs
    assert [run.seed for run in runs] == [7, 8, 100, 101]


def test_a_run_opens_with_the_seed_that_it_was_stored_with():
    experiment = Experiment(Template.of(STORY), data=ROWS[:2], label="l")
    run = [run for batch in experiment.batches(coin()) for run in batch][1]
    assert results(experiment.replay(coin(), 1, run.batch))["guided"].text == run.guided.text
    stored = results(experiment.replay(coin(), 1, run.batch, seeds={1: 0}))["guided"]
    assert (
        stored.text == playground.generate(coin(), prompt=ROWS[1]["q"], max_tokens=24, seed=0).text != run.guided.text
    )


def test_repeating_greedy_rows_narrows_no_interval():
    def intervals(preset, rows, **keys):
        (each,) = playground.evaluate(coin(1), preset, data=rows, label="l", count=["yes"], **keys).summary
        bins = each.reliability.bins if each.reliability else []
        shares = [each.guided.phrases["yes"], *bins]
        return [*each.accuracy_interval, *(end for own in shares for end in own.interval)] + [
            end for field in each.fields for end in field.accuracy_interval
        ]

    select = {"prompt": "{{q}}", "select": {"options": ["yes", "no"], "separator": ""}}
    reply = {"prompt": "{{q}}", "regex": "yes"}
    for preset, labels in [(select, ["yes", "no"]), (reply, ['{"n": 1}'] * 2)]:
        rows = [row | {"l": labels[at % 2]} for at, row in enumerate(ROWS[:4])]
        assert intervals(preset, rows * 2, seeds=2) == pytest.approx(intervals(preset, rows))


def test_the_seeds_of_a_single_row_measure_that_row():
    (summary,) = playground.evaluate(coin(), TOSS, data=ROWS[:1], label="l", seeds=60).summary
    assert 0.25 < summary.accuracy_interval[0] < 0.5 < summary.accuracy_interval[1] < 0.75
