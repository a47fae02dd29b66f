"""A second model, and conditioning, in the page."""

from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

import playground
from tests.api.served import served, tiny, wordy
from tests.support.table_model import noise
from tests.ui.conftest import assert_bars_hold

KEYS = {"prompt": "The", "seed": 1, "max_tokens": 5}


def other():
    model = tiny(lambda model, tokens: wordy(model, tokens) + noise(seed=4)(model, tokens))
    model.name = "<b>other"
    return model


@pytest.fixture(scope="module")
def address():
    with served(page=True, names=("tiny", "other")) as server:
        server.models.add("other", other())
        yield server.url


def test_the_other_pane_has_a_model_of_its_own_through_continue_and_reload(tab):
    tab.load(**KEYS)
    tab.run()
    tab.field("Model of the unguided text").select_option("other")
    tab.run("Continue")  # the old unguided text is the first model's, so the second goes on from the guided one
    start = playground.generate(tiny(), **KEYS).text
    expect(tab.page.locator('.lp-pane[data-side="unguided"] .lp-pane-bar small')).to_contain_text("<b>other")
    assert tab.text("unguided").endswith(playground.generate(other(), **KEYS | {"prompt": "The" + start}).text)

    tab.run()
    tab.run("Continue")
    expected = playground.compare(tiny(), baseline_model=other(), **KEYS | {"max_tokens": 10})
    for _ in range(2):
        assert (tab.text(), tab.text("unguided")) == (expected.guided.text, expected.unguided.text)
        tab.inspect(6)
        tab.switch_to("Candidates")
        assert_bars_hold(tab, expected.guided.steps[6].to_dict(), ["model", "other model"])
        expect(tab.reason).to_contain_text(f"KL between them is {expected.guided.steps[6].other_model.kl:.3g} nats")
        tab.switch_to("Whole run")
        expect(tab.page.locator(".lp-agreement")).to_contain_text(f"{expected.guided.agreement.same_top} of 10 steps")
        assert "to <b>other" in ElementTree.parse(tab.save("(SVG)")).getroot().itertext()
        tab.saved()
        tab.reload()
    line = expected.plot().data[-1]
    assert (line.name, list(line.y)) == (
        "KL to &lt;b&gt;other",
        [step.other_model.kl for step in expected.guided.steps],
    )
    tab.field("Model of the unguided text").select_option("")
    tab.run()
    tab.inspect(0)
    assert tab.text("unguided") == tab.text()
    expect(tab.page.locator('[data-stage="other model"]')).to_be_hidden()


def test_contrastive_decoding_asks_for_its_model_and_then_runs(tab):
    tab.load(**KEYS)
    tab.section("guidance")
    tab.button("Contrast with a smaller model").click()
    tab.run()
    expect(tab.notices).to_contain_text("no model has been chosen for 'small'")
    tab.field("The small model").select_option("other")
    tab.run()
    assert tab.text() == playground.generate(tiny(), tab.preset().replace(**KEYS), models={"small": other()}).text
    tab.inspect(0)
    expect(tab.page.locator(".lp-picture td.lp-extra", has_text="+").first).to_be_visible()  # a question uses it too


@pytest.mark.parametrize("method", ["exact", "particles"])
def test_a_conditioned_run_lists_its_attempts_or_particles_and_its_acceptance(tab, method):
    keys = KEYS | {"conditioning": method, "bans": ["red"], "regex": "( [a-s]+)+"}
    tab.load(**keys)
    tab.run()
    expected = playground.generate(tiny(), **keys)
    assert tab.text() == expected.text
    tab.inspect(1)
    tab.switch_to("Attempts")
    (search,) = expected.searches
    expect(tab.page.locator(".lp-search tbody tr")).to_have_count(len(search.attempts + search.particles))
    tab.switch_to("Whole run")
    tab.button("Show that step").click()
    tab.shows(expected.refusals().index(max(expected.refusals())))
    expect(tab.notices).to_be_empty()
