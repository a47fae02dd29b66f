import re

from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_bars_hold

GREEDY = {"sampling": {"temperature": 0}, "seed": 1}


class Lent:
    """The server closes a model that it unloads, and other tests go on using this one."""

    def __init__(self, model):
        self._model = model

    def __getattr__(self, name):
        return getattr(self._model, name)

    def close(self):
        pass


def use(tab, offered, model):
    offered[model.name] = Lent(model)
    tab.use_model(model.name)
    expect(tab.page.locator(".lp-model-status")).to_contain_text(model.environment["backend"])
    tab.load()


def test_the_first_run_teaches_and_its_bars_hold_the_trace(tab, offered, each_backend):
    use(tab, offered, each_backend)
    tab.example("No red")
    tab.run()
    both = playground.compare(each_backend, playground.load_preset("no-red")).to_dict()

    assert (tab.text(), tab.text("unguided")) == (both["guided"]["text"], both["unguided"]["text"])
    assert " red" in tab.text("unguided")
    assert not re.search(r" red\b", tab.text())
    rewind = both["guided"]["rewinds"][0]
    expect(tab.page.locator(".lp-rewound").first).to_have_attribute("data-struck", rewind["text"].strip())
    tab.shows(rewind["position"])
    assert_bars_hold(tab, both["guided"]["steps"][rewind["position"]], ["model", "bans[0]"])
    expect(tab.reason).to_contain_text(re.compile(r'^The model preferred "red" \(\d+%\), but you banned it\.'))
    expect(tab.page.locator(".lp-recorded")).to_have_count(0)


def test_writing_with_a_real_model(tab, offered, smol):
    use(tab, offered, smol)
    tab.load(prompt="The most famous landmark in Paris is the", max_tokens=3, **GREEDY)
    tab.run()
    assert tab.text() == " Eiffel Tower"
    tab.inspect(0)
    tab.button("Ban ␣E").click()
    expect(tab.page.get_by_role("menuitem")).to_have_text(['Ban the word "Eiffel"', re.compile('^Ban the token "␣E"')])
    tab.page.get_by_role("menuitem").first.click()
    tab.run()
    assert "Eiffel" not in tab.text()

    tab.load(prompt="Monday, Tuesday, Wednesday,", max_tokens=2, **GREEDY)
    tab.run()
    assert tab.text() == " Thursday,"
    tab.field("Ban 1").fill("Friday")
    tab.run("Continue")
    assert tab.text().startswith(" Thursday,")
    assert "Friday" not in tab.text()
    expect(tab.page.locator(".lp-rewound").first).to_have_attribute("data-struck", re.compile("^Friday"))


def test_the_lookahead_example_says_what_lookahead_chose(tab, offered, smol):
    use(tab, offered, smol)
    tab.example(playground.load_preset("ban-lookahead").name)
    expect(tab.reason).to_contain_text("lookahead chose the variation")
    tab.run()
    chosen = [step for step in tab.trace()["guided"]["steps"] if step.get("variation")]
    assert chosen
    expect(tab.reason).to_contain_text("lookahead chose the variation")
    assert tab.trace()["guided"]["effects"]["rules"][0]["picks_changed"] >= len(chosen)


def test_a_chat_with_a_real_model_reads_its_earlier_turns(tab, offered, smol):
    use(tab, offered, smol)
    tab.load(prompt_format="chat", max_tokens=8, **GREEDY)
    tab.send("What is the capital of France?")
    first = tab.text()
    assert "Paris" in first
    tab.send("And of Italy?")
    history = [{"role": "user", "content": "What is the capital of France?"}, {"role": "assistant", "content": first}]
    expected = playground.generate(smol, prompt_format="chat", history=history, prompt="And of Italy?", max_tokens=0)
    assert tab.trace()["guided"]["prompt_ids"] == list(expected.prompt_ids)
