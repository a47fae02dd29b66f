import json

import pytest
from playwright.sync_api import expect

import playground

ENDLESS = {"prompt": " the sky is", "seed": 1, "max_tokens": 50_000, "ignore_eos": True, "bans": ["red"]}


def start_endless(tab):
    tab.use_model("slow")
    tab.page.wait_for_function("sessionStorage.model === 'slow'")
    tab.load(**ENDLESS)
    tab.button("Run").click()
    tab.tokens().nth(3).wait_for()


def test_stop_keeps_the_text_inspectable_and_frees_the_model(tab):
    start_endless(tab)
    tab.inspect(1)  # while it streams
    tab.button("Stop").click()
    tab.page.wait_for_selector("body:not([data-running])")
    guided = tab.trace()["guided"]
    assert (guided["finish_reason"], guided["text"]) == ("cancelled", tab.text())
    tab.inspect(2)
    tab.load(prompt=" cat", max_tokens=2)
    tab.run()
    expect(tab.tokens()).to_have_count(2)


def test_tabs_share_nothing_and_closing_one_ends_its_run(tab, new_tab, words):
    first, second = new_tab(), tab
    expect(second.page.locator(".lp-model-status")).to_contain_text("Ready")
    start_endless(first)
    short = {"prompt": " New York", "seed": 2, "max_tokens": 5}
    expected = playground.generate(words, playground.Preset(**short)).text
    second.load(**short)
    second.run()
    assert second.text() == expected
    assert first.editor.input_value().startswith(ENDLESS["prompt"])
    expect(first.page.locator("body")).to_have_attribute("data-running", "")

    second.use_model("slow")
    second.page.wait_for_function("sessionStorage.model === 'slow'")
    second.button("Run").click()
    expect(second.page.locator(".lp-status")).to_contain_text("Waiting for another run")
    first.page.close()
    second.page.wait_for_selector("body:not([data-running])")
    assert (second.trace()["guided"]["model"], second.text()) == ("slow", expected)


def test_a_reload_keeps_the_settings_even_with_50000_bans(new_tab):
    tab = new_tab()
    preset = {"version": 1, "max_tokens": 5, "bans": ["red", *(f"phrase {number}" for number in range(49_999))]}
    tab.press("Import")
    file = {"name": "big.json", "mimeType": "text/plain", "buffer": json.dumps(preset).encode()}
    tab.field("File to import").set_input_files(file)
    tab.button("Replace my settings").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    tab.editor.fill(" the sky is")
    tab.reload()
    expect(tab.editor).to_have_value(" the sky is")
    expect(tab.page.locator("[data-section=bans]")).to_contain_text("50,000 rules")
    assert tab.page.locator("[data-section=bans] .lp-row").count() < 30
    tab.field("Filter the bans").fill("phrase 49998")
    expect(tab.page.get_by_role("group", name="ban 50000", exact=True)).to_be_visible()
    tab.run()
    tab.switch_to("Whole run")
    expect(tab.page.locator(".lp-summary")).to_contain_text("more rules did nothing")
    assert tab.page.locator(".lp-effects tr").count() < 30


@pytest.mark.parametrize("width", [1440, 390])
def test_the_page_fits_the_window(tab, width):
    tab.page.set_viewport_size({"width": width, "height": 900})
    tab.load()
    tab.example("No red")
    tab.run()
    tab.inspect(0)
    for part in ("#lp-header nav", "#lp-controls", ".lp-toolbar", ".lp-texts", ".lp-actions", ".lp-picture"):
        box = tab.page.locator(part).bounding_box()
        assert 0 <= box["x"] <= width - box["width"]
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= width


def test_on_a_phone_stop_stays_in_reach(new_tab):
    tab = new_tab(width=390, height=800, has_touch=True, is_mobile=True)
    start_endless(tab)
    tab.page.locator("[data-section=advanced]").scroll_into_view_if_needed()
    expect(tab.button("Stop")).to_be_in_viewport()
    tab.button("Stop").tap()
    tab.page.wait_for_selector("body:not([data-running])")


def test_an_idle_page_asks_for_no_frames(tab):
    page = tab.page
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def script_seconds():
        page.wait_for_timeout(300)
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ScriptDuration")

    assert any(script_seconds() == script_seconds() for _ in range(20))
