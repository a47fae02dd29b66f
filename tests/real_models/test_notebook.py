"""The class notebook, in one real kernel: as it is handed out, then with its solutions, then with usual mistakes."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]
# Which solution, what is changed in it, and what the check must then say.
MISTAKES = [
    (0, "(1 - p) / p", "20 / p", "its bias must go down"),
    (0, '"bias":', '"bais":', "bais"),
    (1, "np.cumsum(chances) - chances", "np.cumsum(chances)", "with the one that reaches p"),
    (1, "np.argsort(-logits)", "np.arange(len(logits))", "so sort them"),
    (1, "return logits", "pass", "Return the logits"),
    (1, "return logits", "return logits * 2", "change their odds"),
    (1, "@playground.sampler", "", "Mark it with @playground.sampler"),
    (2, "tokens[at - 1]", "tokens[at]", "Judge each token by the one before it"),
    (2, "range(1, ", "range(0, ", "does not count"),
    (2, "return (sum", "(sum", "Return one number"),
]


@pytest.fixture(scope="module")
def outputs():
    """Each code cell's, by its id."""
    notebook = nbformat.read(ROOT / "examples" / "class.ipynb", 4)
    sources = {cell.id: cell.source for cell in notebook.cells}
    solutions = re.findall(r"(?s)```python\n(.*?)```", sources["solutions"])
    added = {
        "solved": "\n".join(solutions),
        "scores": sources["show-watermark"],
        "marked": "print(repr(both.guided.text))",
    }
    added |= {f"mistake-{at}": solutions[which].replace(old, new) for at, (which, old, new, _) in enumerate(MISTAKES)}
    added["served"] = "import httpx\nprint(httpx.get(page.url).status_code)\npage.close()"
    notebook.cells += [nbformat.v4.new_code_cell(source, id=name) for name, source in added.items()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(ROOT))
        NotebookClient(notebook, timeout=600).execute()
    return {
        cell.id: "".join(each.get("text") or each.get("data", {}).get("text/html", "") for each in cell.outputs)
        for cell in notebook.cells
        if cell.cell_type == "code"
    }


def test_the_first_cell_installs_a_wheel_beside_it_or_else_its_clone(tmp_path, monkeypatch):
    (cell,) = (
        each.source for each in nbformat.read(ROOT / "examples" / "class.ipynb", 4).cells if each.id == "install"
    )
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)

    def installed(folder):
        monkeypatch.chdir(folder)
        exec(cell.replace("%pip install --quiet ", "given = f"), names := {})
        return Path(names["given"]).resolve()

    assert installed(ROOT / "examples") == ROOT.resolve()
    with pytest.raises(FileNotFoundError, match="beside this notebook"):
        installed(tmp_path)
    (wheel := tmp_path / "logit_playground-3.0-py3-none-any.whl").touch()
    assert installed(tmp_path) == wheel.resolve()


def test_it_runs_as_handed_out_with_every_exercise_still_to_do(outputs):
    assert [outputs[f"exercise-{name}"][:10] for name in ("bias", "top-p", "watermark")] == ["✗ Not yet."] * 3
    assert all("<iframe" in outputs[name] for name in ("page", "pets", "show-bias", "show-top-p", "page-again"))
    assert outputs["served"] == "200\n"


def test_its_solutions_pass_and_find_the_marked_text(outputs):
    assert outputs["solved"].count("✓ Correct.") == 3, outputs["solved"]
    scores = re.findall(r"z = +(\S+)  (.*)", outputs["scores"])
    assert [text for score, text in scores if float(score) > 4] == [outputs["marked"].strip()]


@pytest.mark.parametrize("at", range(len(MISTAKES)))
def test_a_wrong_answer_fails_with_a_hint(outputs, at):
    assert outputs[f"mistake-{at}"].startswith("✗ Not yet.")
    assert MISTAKES[at][-1] in outputs[f"mistake-{at}"]
