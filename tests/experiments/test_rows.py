from functools import partial

import pytest

from playground import PlaygroundError, evaluate
from playground.experiments.rows import read_rows, read_rows_file
from playground.preset.encoding import decode
from tests.support.table_model import TableModel

COLUMNS = ["prompt", "answer"]
CELLS = [{"prompt": " Café, please", "answer": "Yes"}, {"prompt": 'say "hi"\nnow', "answer": "010"}]
CLEAN = 'prompt,answer\n" Café, please",Yes\n"say ""hi""\nnow",010\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 and tabs": 'prompt\tanswer\n Café, please\tYes\n"say ""hi""\nnow"\t010\n'.encode("utf-16"),
    "windows-1252 and semicolons": 'prompt;answer\n Café, please;Yes\n"say ""hi""\nnow";010'.encode("cp1252"),
    "titles": f"My questions, second draft\n,\nsep=,\n{CLEAN}".encode(),
    "blank rows": CLEAN.replace("Yes\n", "Yes\n\n,\n").encode(),
    "capitals and spare columns": b'Id,Prompt ,ANSWER,\n1," Caf\xc3\xa9, please",Yes,\n2,"say ""hi""\nnow",010,\n',
    "spaces after commas": 'answer, prompt\nYes, " Café, please"\n010, "say ""hi""\nnow"\n'.encode(),
    "header repeated": CLEAN.replace("Yes\n", "Yes\nprompt,answer\n").encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
    "json lines": b'# exported today\n{"prompt": " Caf\\u00e9, please", "answer": "Yes"}\n\n'
    b'{"Prompt": "say \\"hi\\"\\nnow", "answer": "010", "more": 1}',
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    rows = read_rows(decode(SAVED[form]).text, COLUMNS)
    assert [(row.number, row.cells, row.fault) for row in rows] == [(1, CELLS[0], ""), (2, CELLS[1], "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt,label\na,b", "no column 'answer'. Its columns are 'prompt', 'label'"),
        ('{"prompt": "a"}\n{"prompt": "b"}', "no column 'answer'"),
        ("prompt,answer,Answer\na,b,c", "two columns are called 'answer'"),
        ('prompt,answer\n"c,d', "no row can be read.*line 2 has a stray quote"),
        pytest.param("prompt,answer\n" + 'a","b\n' * 2000, "too many quotes are never closed", id="quotes"),
        ("prompt,answer\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, message):
    with pytest.raises(PlaygroundError, match=message):
        read_rows(text, COLUMNS)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("prompt,answer\na,b\nwell, then,b\nc,d", "line 3 has too many cells"),
        ('prompt,answer\na,b\n"never closed,b\nc,d', "line 3 has a stray quote"),
        ('prompt,answer\n"a\nb",b\n"never closed,b\n"c, e",d', "line 4 has a stray quote"),
        ('"My" rows\nprompt,answer\na,b\n"Great" film,b\nc,d', "line 4 has a stray quote"),
        ('[{"prompt": "a", "answer": 0}, {"prompt": "\\ud800", "answer": 0}, {"prompt": "c", "answer": 0}]', "half"),
        ("prompt,answer\na,b\nshort\nc,d", "no 'answer'"),
        ('{"prompt": "a", "answer": 0}\n{"prompt": \n{"prompt": "c", "answer": false}', "line 2 is not JSON"),
        ('[{"prompt": "a", "answer": 0}, 7, {"prompt": "c", "answer": ""}]', "not a JSON object"),
    ],
)
def test_a_bad_row_spoils_only_itself(text, fault):
    first, bad, last = read_rows(text, COLUMNS)
    assert (first.fault, last.fault, bad.number) == ("", "", 2)
    assert fault in bad.fault


def test_a_guessed_encoding_is_a_warning_and_can_be_overridden(tmp_path):
    (tmp_path / "rows.csv").write_bytes("слово,ответ\nпривет,да\n".encode("cp1251"))
    (tmp_path / "preset.yaml").write_text("prompt: '{{слово}}'\nmax_tokens: 1", encoding="utf-8")
    run = partial(evaluate, TableModel(), tmp_path / "preset.yaml", data=tmp_path / "rows.csv", label="ответ")
    guessed, given = run(), run(encoding="windows-1251")
    assert guessed.runs[0].label == given.runs[0].label == "да"
    assert "rows.csv is not Unicode, so it was read as Windows-1251" in guessed.warnings[0]
    assert given.warnings == guessed.warnings[1:]
    with pytest.raises(PlaygroundError, match="no column 'слово'"):
        run(encoding="cp1252")


@pytest.mark.parametrize("rest", ["", "select: {options: '{{options}}'}"])
def test_a_templates_guessed_encoding_is_a_warning_too(rest, tmp_path):
    (tmp_path / "preset.yaml").write_bytes(f"prompt: привет мир {{{{x}}}}\nmax_tokens: 1\n{rest}".encode("cp1251"))
    evaluation = evaluate(TableModel(), tmp_path / "preset.yaml", data=[{"x": "a", "options": ["a", "b"]}])
    assert "preset.yaml is not Unicode" in evaluation.warnings[0]


def test_a_missing_column_is_reported_with_the_encoding_that_was_guessed():
    with pytest.raises(PlaygroundError, match=r"no column 'odpověď'.*read as Windows-125"):
        read_rows_file(decode("odpověď\nano\n".encode("cp1250")), ["odpověď"])


def test_the_cells_of_a_single_column_keep_their_commas():
    rows = read_rows("prompt\nwell, then\nyes; no\n", ["prompt"])
    assert [row.cells["prompt"] for row in rows] == ["well, then", "yes; no"]


def test_a_quoted_header_may_have_a_space_after_each_separator():
    (row,) = read_rows('"prompt", "answer"\n"a, b", "c"\n', COLUMNS)
    assert row.cells == {"prompt": "a, b", "answer": "c"}
