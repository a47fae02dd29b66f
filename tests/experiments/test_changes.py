import json
from pathlib import Path

import pytest

import playground
from playground import PlaygroundError
from tests.support.table_model import TableModel, writes

# Written by the first release's `evaluate --json`, for `answered("yynn", "ynyn")` and for `replied(1, 2)`.
RELEASED = Path(__file__).parents[1] / "fixtures" / "evaluations"
GREEDY = {"prompt": "{{q}}", "sampling": {"temperature": 0}}


def answered(answers, labels, order=None, **keys):
    """Row `at` has the prompt `abcd`[at], and the model gives it `answers[at]`. A `!` makes the row fail."""
    prompts = ["abcdef"[at] for at in range(len(labels))]
    model = TableModel(table=writes(*(prompt + answer for prompt, answer in zip(prompts, answers, strict=True))))
    rows = [
        {"q": prompt, "l": label, "n": "many" if answer == "!" else 1}
        for prompt, label, answer in zip(prompts, labels, answers, strict=True)
    ]
    preset = {"prompt": "{{q}}", "select": {"options": ["y", "n"], "separator": "", "beams": "{{n}}"}}
    if "!" not in answers:
        del preset["select"]["beams"]
    return playground.evaluate(model, preset, data=[rows[at] for at in order or range(len(rows))], label="l", **keys)


def replied(*numbers, **keys):
    model = TableModel(table=writes(*(f'{prompt}{{"n": {n}}}' for prompt, n in zip("ab", numbers, strict=True))))
    return playground.evaluate(model, GREEDY, data=[{"q": "a", "n": 1}, {"q": "b", "n": 2}], **keys)


def listed(changes):
    return [(row.row, row.change, row.before, row.after) for row in changes.summary[0].rows]


def test_the_rows_that_changed_are_listed_with_the_worse_first():
    changes = answered("ynyyn", "ynyny").against(answered("yynnn", "ynyny"))
    assert listed(changes) == [(4, "worse", "n", "y"), (2, "better", "y", "n"), (3, "better", "n", "y")]
    accuracy = changes.summary[0].accuracy
    assert (accuracy.before, accuracy.after, accuracy.better, accuracy.worse) == (0.4, 0.6, 2, 1)
    assert changes.warnings == []


def test_a_renamed_column_is_paired_by_its_cells_and_other_rows_never_by_number():
    def under_another_name(cells):
        old = answered("yy", "yy").to_dict()
        for run, cell in zip(old["runs"], cells, strict=True):
            run["input"] = {"text": cell}
        return old

    assert listed(answered("yn", "yy").against(under_another_name("ba"))) == [(2, "worse", "y", "n")]
    with pytest.raises(PlaygroundError, match="Nothing can be compared"):
        answered("yn", "yy").against(under_another_name("xz"))


def test_rows_are_paired_by_their_input_when_they_have_moved():
    changes = answered("ynny", "ynyn", order=[3, 2, 1]).against(answered("yyny", "ynyn", order=[0, 1, 2]))
    assert listed(changes) == [(3, "better", "y", "n")]
    assert changes.summary[0].compared == 2
    assert "only the new results have row 1," in changes.warnings[0]
    assert "only the old results have their row 1," in changes.warnings[1]


def test_a_corrected_label_is_no_change_and_a_row_that_now_fails_is_worse():
    assert listed(answered("y!", "yn").against(answered("yn", "nn"))) == [(2, "worse", "n", None)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_first_releases_results_are_paired_by_number(encoding, tmp_path):
    (tmp_path / "old.json").write_text((RELEASED / "select.json").read_text(), encoding=encoding)
    changes = answered("ynny", "ynyy").against(tmp_path / "old.json")
    assert listed(changes) == [(2, "better", "y", "n")]
    assert "the label differs in row 4" in changes.warnings[0]


def test_the_first_releases_text_is_scored_by_field():
    (changes,) = replied(1, 3, fields=["n"]).against(RELEASED / "json.json").summary
    assert (changes.fields["n"].before, changes.fields["n"].after) == (1, 0.5)
    assert [row.fields for row in changes.rows] == [{"n": {"label": 2, "before": 2, "after": 3}}]


def test_without_labels_the_changed_texts_are_listed():
    changes = replied(1, 3).against(replied(1, 2))
    assert listed(changes) == [(2, "changed", '{"n": 2}', '{"n": 3}')]
    assert changes.summary[0].accuracy is None


def test_a_rows_seeds_count_as_one_row():
    once = answered("yn", "yy").against(answered("nn", "yy"))
    assert answered("yn", "yy", seeds=5).against(answered("nn", "yy", seeds=3)).summary == once.summary


def test_each_value_of_a_sweep_meets_its_own_or_the_only_old_one():
    swept = answered("yn", "yy", sweep={"select.offsets.y": [0, 99]})
    assert [len(each.rows) for each in swept.against(answered("yn", "yy")).summary] == [0, 1]
    assert [len(each.rows) for each in swept.against(swept).summary] == [0, 0]
    with pytest.raises(PlaygroundError, match=r"a sweep of select\.offsets\.y"):
        answered("yn", "yy").against(swept)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("row,answer", "not JSON"),
        ('{"steps": []}', "no runs"),
        (json.dumps({"sweep": None, "runs": [{"row": 1}]}), r"damaged\. runs\[0\]\.value"),
    ],
)
def test_a_file_that_holds_no_results_is_named(text, message, tmp_path):
    (tmp_path / "old.json").write_text(text)
    with pytest.raises(PlaygroundError, match=rf"old\.json: .*{message}"):
        replied(1, 2).against(tmp_path / "old.json")
