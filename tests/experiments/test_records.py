import csv
import io
import json
import re
from pathlib import Path

import pytest

from playground.experiments.records import as_csv

FORMULAS = json.loads((Path(__file__).parents[1] / "fixtures" / "formula_cells.json").read_text(encoding="utf-8"))


def cells(text, separator):
    rows = csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline=""), delimiter=separator)
    return [cell for row in rows for cell in row]


@pytest.mark.parametrize("separator", ",;\t|")
def test_no_cell_is_a_formula_whichever_separator_is_expected(separator):
    for text in FORMULAS:
        saved = as_csv([{"row": 1, f"holds {text}": text, "list": [text], "last": text}])
        assert not [cell for cell in cells(saved, separator) if re.match(r"[\s\0]*[-=+@＝]", cell)], text


def test_other_text_and_numbers_are_saved_as_they_are():
    record = {"a": 'x = 1; y - 2\n"z", -3', "b": -0.5, "c": None, "d": True}
    assert cells(as_csv([record]), ",")[4:] == [record["a"], "-0.5", "", "True"]
