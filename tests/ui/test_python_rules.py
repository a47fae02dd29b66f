"""The functions that a server is started with, in the page and in every operation."""

import pytest
from playwright.sync_api import expect

import playground
from playground import PlaygroundError
from playground.serving.models import Models
from playground.steering.offered_rules import by_name, read_rules
from tests.api.served import tiny
from tests.support.launched import client_for, launched

SOURCE = '''
from functools import partial
from math import atan2

import numpy as np

import playground


def no_red(context, logits):
    """Never <b>red</b>."""
    logits[0] = -np.inf
    return logits


@playground.sampler
def worst(context, logits):
    return np.where(logits == logits[np.isfinite(logits)].min(), 0.0, -np.inf)


def shifted(context, logits, by):
    return logits + by


def _private(context, logits): ...


raised = partial(shifted, by=1)
'''
KEYS = {"prompt": " the", "seed": 3, "max_tokens": 12, "sampling": {"top_k": 5}}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    (path := tmp_path_factory.mktemp("rules") / "mine.py").write_text(SOURCE)
    return by_name(read_rules(path))


@pytest.fixture(scope="module")
def address(rules):
    models = Models(["tiny"], {})
    models.add("tiny", tiny())
    with launched(models, rules=rules) as url:
        yield url


def test_a_file_offers_its_own_public_rules(rules, tmp_path):
    assert list(rules) == ["no_red", "worst", "raised"]
    assert list(by_name([rules["no_red"], lambda *_: 0, lambda *_: 1])) == ["no_red", "lambda", "lambda 3"]
    for text, said in {"a = 1": "has no rule", "\n1 / 0": "line 2: ZeroDiv", "def (": "SyntaxError.*line 1"}.items():
        (tmp_path / "bad.py").write_text(text)
        with pytest.raises(PlaygroundError, match=said):
            read_rules(tmp_path / "bad.py")


def test_a_ticked_rule_writes_what_it_writes_in_python(tab, rules):
    tab.load(**KEYS)
    section, texts = tab.page.get_by_role("region", name="Python rules"), set()
    expect(section).to_contain_text("Never <b>red</b>.")
    for ticked in ([], ["no_red"], ["no_red", "worst"], ["worst"]):
        for name in ("no_red", "worst"):
            section.get_by_label(name).set_checked(name in ticked)
        tab.run()
        both = playground.compare(tiny(), rules=[rules[name] for name in ticked], **KEYS)
        assert (tab.text(), tab.text("unguided")) == (both.guided.text, both.unguided.text)
        texts.add(tab.text())
    assert len(texts) == 4
    tab.saved()
    tab.reload()
    expect(section.get_by_label("worst")).to_be_checked()


def test_questions_and_experiments_have_them_and_another_server_does_not(address, rules):
    model, named = tiny(), KEYS | {"plugins": [{"name": "worst"}]}
    run = playground.generate(model, **KEYS)
    with client_for(address) as http:
        tried = http.post("/api/v1/what-if", json={"result": run.to_dict(), "step": 1, "preset": named}).json()
        expected = playground.what_if(model, run, 1, rules=[rules["worst"]])
        assert tried["token"]["id"] == expected.token.id != run.steps[1].token.id
        runs = http.post("/api/v1/evaluate", json={"preset": named, "seeds": 2}).json()["runs"]
        expected = playground.evaluate(model, KEYS, seeds=2, rules=[rules["worst"]])
        assert [each["guided"]["text"] for each in runs] == [each.guided.text for each in expected.runs]
    other = playground.launch(model, rules=[rules["no_red"]], port=0, block=False)
    with client_for(other.url) as http:
        assert "--rules" in http.post("/api/v1/generate", json=named).json()["error"]["message"]
        assert " red" not in http.post("/api/v1/generate", json=KEYS | {"plugins": [{"name": "no_red"}]}).json()["text"]
    other.close()
