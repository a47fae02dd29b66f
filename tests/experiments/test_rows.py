import pytest

from playground import PlaygroundError
from playground.experiments.rows import read_rows
from playground.preset.files import decode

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
    rows = read_rows(decode(SAVED[form]), COLUMNS)
    assert [(row.number, row.cells, row.fault) for row in rows] == [(1, CELLS[0], ""), (2, CELLS[1], "")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt,label\na,b", "no column 'answer'. Its columns are 'prompt', 'label'"),
        ('{"prompt": "a"}\n{"prompt": "b"}', "no column 'answer'"),
        ("prompt,answer,Answer\na,b,c", "two columns are called 'answer'"),
        ('prompt,answer\na,b\n"c,d\ne,f', "line 3 has a stray quote"),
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
        ("prompt,answer\na,b\nshort\nc,d", "no 'answer'"),
        ('{"prompt": "a", "answer": 0}\n{"prompt": \n{"prompt": "c", "answer": false}', "line 2 is not JSON"),
        ('[{"prompt": "a", "answer": 0}, 7, {"prompt": "c", "answer": ""}]', "not a JSON object"),
    ],
)
def test_a_bad_row_spoils_only_itself(text, fault):
    first, bad, last = read_rows(text, COLUMNS)
    assert (first.fault, last.fault, bad.number) == ("", "", 2)
    assert fault in bad.fault
