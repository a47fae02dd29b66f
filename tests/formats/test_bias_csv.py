import csv
import io

import pytest

from playground import PlaygroundError, Preset
from playground.formats.importing import read_preset
from tests.formats.samples import EXPECTED, sample

HEADER, *ROWS = csv.reader(io.StringIO(sample("biases.csv")))
COMMA_ROWS = [[text, bias.replace(".", ",")] for text, bias in ROWS]


def sheet(rows, **options):
    file = io.StringIO()
    csv.writer(file, **options).writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        COMMA_ROWS,
        [HEADER, *COMMA_ROWS],
        [["Text ", " BIAS"], *ROWS],
        [["My biases", ""], ["Exported: Monday"], [], HEADER, *ROWS],
        [HEADER, [], ["", ""], *ROWS, ["", ""]],
        [row[::-1] for row in (HEADER, *ROWS)],
        [["", *row, ""] for row in (HEADER, *ROWS)],
        [HEADER, *ROWS[:2], HEADER, *ROWS[2:]],
        [["# tuned by ear"], *([text, bias.replace("-", "−").replace("inf", "∞")] for text, bias in ROWS)],
    ],
)
def test_a_sheet_reads_the_same_however_it_is_laid_out(rows, delimiter):
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        imported = read_preset(sheet(rows, delimiter=delimiter, quoting=quoting))
        assert imported.preset == EXPECTED["biases.csv"]
        assert [note.kind for note in imported.notes] == ["carried"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("very,-2,5", "too many cells"),
        ('very,"1,250"', "decimals or thousands"),
        ("very,#NAME?", "not a number"),
        (",3", "no text"),
    ],
)
def test_an_ambiguous_row_is_reported_with_its_line(row, cause):
    imported = read_preset(f"text,bias\nplum,2\n{row}\n")
    assert imported.preset == Preset(biases=[{"text": "plum", "bias": 2}])
    assert imported.notes[-1].kind == "left_out"
    assert imported.notes[-1].text.startswith("line 3")
    assert cause in imported.notes[-1].text


def test_semicolons_settle_that_a_comma_marks_decimals():
    assert read_preset("sep=;\nvery;1,250").preset.biases[0].bias == 1.25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("phrase,count\nplum,4120\npear,96", "no column is called bias"),
        ('text,bias\n"plum,2\npear,3', "line 2: a quote is never closed"),
        ('text,bias\nplum,2\n"pear,3\n', "line 3: a quote is never closed"),
        ("bias\n2\n-1", "no column of text"),
        ("text,bias\n", "no rows"),
        ("a,b\nc,d", "no column of biases"),
    ],
)
def test_a_sheet_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(PlaygroundError, match=cause):
        read_preset(text, "mine.csv")


def test_a_sheet_of_one_column_is_a_list_of_phrases():
    assert read_preset('Phrase\nplum\n"yes, and"\n', "mine.csv").preset == Preset(bans=["plum", "yes, and"])


def test_a_column_of_ids_holds_ids_and_a_column_of_text_holds_text():
    assert read_preset("token_id,bias\n42,1").preset.biases[0].ids == [42]
    assert read_preset("id,text,bias\n1,42,1").preset.biases[0].text == "42"


@pytest.mark.parametrize(
    "text",
    [
        "text,bias,notes (a|b; c)\nplum,2,\n",
        "Biases; second draft | mine\n\ntext,bias\nplum,2\n",
        '"text" ; "bias"\n"plum" ; "2"\n',
        "Text;Bias (-5,5)\nplum;2,0\n",
    ],
)
def test_other_separators_in_a_title_or_a_header_do_not_mislead(text):
    assert read_preset(text).preset == Preset(biases=[{"text": "plum", "bias": 2}])


def test_a_separator_inside_quotes_is_part_of_the_text():
    assert read_preset('"say ""a"", ""b"" now";-1,5').preset == Preset(
        biases=[{"text": 'say "a", "b" now', "bias": -1.5}]
    )
