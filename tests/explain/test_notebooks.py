"""Reprs, records and figures."""

import math

import pandas as pd
import pytest

import playground
from tests.api.served import cached
from tests.support.table_model import TableModel, constant

MODEL = TableModel([" red", " <b>", " cat", " the"], constant({" red": 2, " <b>": 1, " cat": 0}))
KEYS = {"prompt": " the", "bans": ["red"], "seed": 1, "max_tokens": 3, "sampling": {"top_k": 1}}


@pytest.fixture(scope="module")
def both():
    return playground.compare(MODEL, **KEYS)


def test_a_repr_is_short_however_much_it_stands_for():
    preset = playground.Preset(prompt=" the" * 900, bans=[f"word {n}" for n in range(999)], max_tokens=300)
    both, big = playground.compare(MODEL, preset), cached(TableModel([f"w{n}" for n in range(9999)]))
    things = [big, big.vocabulary, preset, both, both.guided.steps[0], playground.explore(MODEL, both)]
    things += [
        playground.evaluate(MODEL, KEYS | {"max_tokens": 1}, seeds=50),
        playground.why_not(MODEL, both, " cat" * 99),
    ]
    assert max(len(repr(thing)) for thing in things) < 500


def test_records_are_flat_and_hold_the_traces_numbers(both):
    steps, numbers = (pd.DataFrame(both.to_records(candidates=each)) for each in (False, True))
    assert steps.groupby("side").text.sum().to_dict() == {"guided": " <b>" * 3, "unguided": " red" * 3}
    first = numbers.query("side == 'guided' and step == 0").pivot(index="token", columns="stage", values="probability")
    assert first.loc[" <b>", "bans[0]"] == pytest.approx(math.e / (1 + math.e))
    assert first.sum().tolist() == pytest.approx([1, 1, 1])
    runs = pd.DataFrame(playground.evaluate(MODEL, KEYS, seeds=2).to_records())
    assert runs.groupby("side")["holds red"].mean().to_dict() == {"guided": 0, "unguided": 1}


def test_a_steps_figure_has_its_numbers_and_says_where_they_come_from(both):
    figure, total = both.plot(-2), 1 + math.e + math.e**2
    assert [bars.name for bars in figure.data] == ["model", "after the rules", "after the samplers"]
    assert figure.layout.yaxis.ticktext == ("<b>▸␣&lt;b&gt;</b>", "␣red", "␣cat")
    assert figure.data[0].x == pytest.approx([math.e / total, math.e**2 / total, 1 / total])
    assert (figure.data[1].text[1], figure.data[2].x) == ("ruled out", (1, 0, 0))
    assert figure.layout.title.text == " the &lt;b&gt; ▢"
    assert figure.layout.title.subtitle.text == 'table · ban "red" · top-k 1 · seed 1'
    assert both.plot(1, logits=True).data[1].x == (1, None, 0)
    with pytest.raises(playground.PlaygroundError, match="this run has 3 steps"):
        both.plot(3)


def test_a_run_a_tree_and_an_evaluation_have_figures(both):
    assert both.plot().data[1].y == tuple(step.kl for step in both.guided.steps)
    figure = playground.explore(MODEL, both, 0.3, at=1).plot()
    (tree,), title = figure.data, figure.layout.title
    assert (title.text, title.subtitle.text) == (" the &lt;b&gt; ▢", 'table · ban "red"')
    scripted = playground.generate(MODEL, **KEYS, script=[{"sampling": {"temperature": 0}, "bans": ["cat"]}])
    assert scripted.plot(0).layout.title.subtitle.text == 'table · ban "red" · ban "cat" · temperature 0 · top-k 1'
    assert (tree.labels[1], sum(tree.values)) == ("␣&lt;b&gt;", pytest.approx(1))
    keys = KEYS | {"bans": [], "biases": [{"text": "cat", "bias": 0}]}
    guided, unguided = playground.evaluate(MODEL, keys, seeds=2, sweep={"biases.0.bias": [9, -9]}).plot().data
    assert (guided.x, guided.y, unguided.y) == ((-9, 9), (0, 1), (0, 0))
