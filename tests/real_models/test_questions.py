import math
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import playground

ROOT = Path(__file__).parents[2]
KEYS = {"prompt": "The three colours of a traffic light are", "seed": 1, "max_tokens": 80, "ignore_eos": True}


def test_the_answers_are_the_models_own_and_leave_later_runs_as_they_were(each_backend):
    model = each_backend
    result = playground.generate(model, **KEYS)
    again = playground.what_if(model, result, 3, negative_prompts=["I love red."], sampling={"top_k": 5})
    logprobs = dict(zip(result.steps[3].candidates, result.steps[3].stages[0].logprobs, strict=True))
    best = again.candidates[0]
    assert again.stages[0].logprobs[0] == pytest.approx(logprobs[best], abs=model.tolerance)

    answer = playground.why_not(model, result, " red, green, and blue")
    (option,) = playground.generate(model, **KEYS, select={"options": ["red, green, and blue"]}).selections[0].options
    assert answer.logprob == pytest.approx(option.logprob, abs=2 * model.tolerance)
    node = max(playground.explore(model, result).walk(), key=lambda each: len(each.token_ids))
    steps = playground.resume(model, result, at=0, token=node.token_ids, max_tokens=len(node.token_ids)).steps
    assert math.log(node.probability) == pytest.approx(sum(step.logprob for step in steps), abs=2 * model.tolerance)
    assert playground.generate(model, **KEYS).steps == result.steps


def test_the_example_notebook_runs_and_shows_its_figures(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = NotebookClient(nbformat.read(ROOT / "examples" / "asking-why.ipynb", 4), timeout=600).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    assert sum("application/vnd.plotly.v1+json" in data for data in shown) == 3
    assert any(data.get("text/html", "").startswith("<iframe") for data in shown)
    assert max(len(data.get("text/plain", "")) for data in shown) < 1500
