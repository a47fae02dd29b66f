import re

from playwright.sync_api import expect

import playground
from tests.ui.conftest import assert_chart_holds


def test_the_first_run_teaches_and_its_chart_holds_the_trace(new_tab, offered, each_backend):
    offered[each_backend.name] = each_backend
    tab = new_tab()
    tab.use_model(each_backend.name)
    expect(tab.page.locator("#lp-status")).to_contain_text(each_backend.environment["backend"])
    tab.page.wait_for_function("(name) => sessionStorage.model === name", arg=each_backend.name)
    tab.run()
    both = playground.compare(each_backend, playground.load_preset("no-red")).to_dict()

    assert (tab.text(), tab.text("unguided")) == (both["guided"]["text"], both["unguided"]["text"])
    assert " red" in tab.text("unguided")
    assert not re.search(r" red\b", tab.text())
    rewind = both["guided"]["rewinds"][0]
    expect(tab.page.locator(".lp-text .lp-rewound").first).to_have_text(rewind["text"])
    tab.inspect(rewind["position"] + 1)
    tab.inspect(rewind["position"])
    assert_chart_holds(tab.chart(), both["guided"]["steps"][rewind["position"]], ["model", "bans[0]"])
    for part in ("#lp-run", ".lp-texts", ".lp-candidates"):
        box = tab.page.locator(part).bounding_box()
        assert 0 <= box["y"] <= 900 - box["height"]


def test_a_model_that_fails_to_load_leaves_the_last_one_working(new_tab):
    tab = new_tab()
    expect(tab.page.locator("#lp-status")).to_contain_text("Ready")
    tab.use_model("missing.gguf")
    expect(tab.page.locator("#lp-status [role=alert]")).to_contain_text("model:")
    expect(tab.page.locator("#lp-model input")).to_have_value("words")
    tab.run()
    assert tab.trace()["guided"]["model"] == "/models/words"
