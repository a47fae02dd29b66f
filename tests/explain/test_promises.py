"""What the page's previews say is what its Run then writes. Every request here is the JSON that the page sends."""

import json
from collections import Counter
from unittest.mock import patch

from hypothesis import assume, given
from hypothesis import strategies as st

from playground.explain.what_if import NoTokenLeftError
from playground.operations.questions import BiasToWinRequest, WhatIfRequest
from playground.operations.request import Resources
from playground.ui.forms import ContinueRequest, Form
from playground.ui.questions import ForecastRequest, QuestionForm
from tests.engine.runs import quick
from tests.explain.questions import BASE, SEEDS, SHAPES, SIMPLE, WORDS, steering, words

PHRASES = st.sampled_from([first.strip() + second for first in WORDS[:4] for second in WORDS if second != "s"])
SOFT = PHRASES.map(lambda text: {"text": text, "penalty": 2})
BANS = st.builds(
    lambda *lists: [ban for each in lists for ban in each],
    st.lists(PHRASES, min_size=5, max_size=12, unique=True),
    st.lists(SOFT | st.sampled_from(["red", "cat the sky", {"regex": "[.] b"}]), max_size=5, unique_by=str),
)
RULES = st.builds(
    lambda keys, bans, strategy: keys | {"bans": bans, "ban_strategy": strategy},
    steering(SIMPLE),
    BANS,
    st.sampled_from(["rewind", "rewind", "rewind", "mask", "lookahead"]),
)
CHANGES = st.one_of(
    st.just({}),
    RULES,
    RULES.map(lambda keys: {"sampling": keys["sampling"]}),
    RULES.map(lambda keys: {"bans": keys["bans"]}),
    st.fixed_dictionaries({"seed": SEEDS}),
    st.fixed_dictionaries({"max_tokens": st.integers(1, 10)}),
)


class Page:
    """It has made one run with a blank Seed, and keeps that run's seed until one is typed."""

    def __init__(self, drawn, rules):
        self.model, self.rules = words(drawn), BASE | {"trace_top_k": 3} | rules
        with patch("secrets.randbits", return_value=drawn):
            self.result = self.run()
        self.rules["seed"] = self.result.seed

    def send(self, form, kind, **body):
        form = form.model_validate(json.loads(json.dumps(body)))
        return form, form.request(kind).ask(Resources(self.model))

    def run(self, **order):
        return self.send(Form, ContinueRequest, preset=self.rules, compare=False, pieces=[], **order)[1]

    def rewrite(self, at, length):
        return self.run(resume={"result": self.result.to_dict(), "at": at, "max_tokens": length})

    def forecast(self):
        form, answer = self.send(Form, ForecastRequest, preset=self.rules, written=self.result.token_ids)
        return form.shown(answer)

    def ask(self, kind, at, **question):
        body = {"key": "k", "result": self.result.to_dict(), "at": at, "preset": self.rules}
        form, answer = self.send(QuestionForm, kind, **body, **question)
        return form.shown(answer)

    def drawn_step(self, index):
        drawn = [at for at, step in enumerate(self.result.steps) if step.source == "drawn"]
        assume(drawn)
        return drawn[index % len(drawn)]

    def token_at(self, at, length, seen):
        """What Run writes at a step if it gets there, and otherwise what Rewrite from here does."""
        result = self.run()
        gets_there = result.token_ids[:at] == self.result.token_ids[:at] and len(result.steps) > at
        seen["Run" if gets_there else "Rewrite"] += 1
        result = result if gets_there else self.rewrite(at, length)
        assume(result.steps[at:] and result.steps[at].source != "fed")  # a script's entry keeps no end token
        seen["rewound"] += any(rewind.position == at for rewind in result.rewinds)
        return result.token_ids[at]


def test_the_previewed_token_and_the_first_change_are_the_next_runs():
    seen = Counter()

    @quick(60)
    @given(SEEDS, SHAPES, RULES, CHANGES, st.integers(0, 99))
    def holds(drawn, shape, rules, changes, index):
        page = Page(drawn, shape | rules)
        page.rules |= changes
        old, new, forecast = page.result.token_ids, page.run().token_ids, page.forecast()
        change = next((at for at, token in enumerate(old) if new[at : at + 1] != [token]), None)
        assert (forecast["change"], forecast["ends"]) == (change, len(new) <= (len(old) if change is None else change))
        assert "step" not in forecast or forecast["step"]["token"]["id"] == new[change]
        at = page.drawn_step(index)
        try:
            preview = page.ask(WhatIfRequest, at)
        except NoTokenLeftError:
            assert new[:at] != old[:at] or len(new) == at
        else:
            assert preview["step"]["token"]["id"] == page.token_at(at, preview["length"], seen)

    holds()
    assert min(seen[each] for each in ("Run", "Rewrite", "rewound")) > 3


def test_with_its_bias_to_win_the_next_run_writes_a_token():
    seen = Counter()

    @quick(60)
    @given(SEEDS, SHAPES, RULES, CHANGES, st.integers(0, 99), st.integers(0, 3))
    def holds(drawn, shape, rules, changes, index, token):
        page = Page(drawn, shape | rules)
        page.rules |= changes
        at = page.drawn_step(index)
        (bias,) = page.ask(BiasToWinRequest, at, token_id=[token], decimals=1)["bias"]
        seen["none"] += bias is None
        if bias is not None:
            page.rules["biases"] = [*page.rules["biases"], {"ids": [token], "bias": bias}]
            assert page.token_at(at, page.ask(WhatIfRequest, at)["length"], seen) == token

    holds()
    assert min(seen[each] for each in ("Run", "Rewrite", "none")) > 3
