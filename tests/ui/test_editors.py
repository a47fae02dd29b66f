import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import playground
from playground import derive
from playground.formats.importing import read_preset
from playground.preset.syntax import to_yaml
from tests.ui.conftest import written


def rule(tab, name):
    return tab.page.get_by_role("group", name=name, exact=True)


def test_each_control_writes_its_part_of_the_preset(tab, words):
    tab.load()
    tab.editor.press_sequentially(" the sky is")
    tab.field("Seed").fill("5")
    tab.field("Bias 1").press_sequentially("New York")
    rule(tab, "bias 1").get_by_label("Strength", exact=True).fill("-4")
    tab.button("More of bias 1").click()
    tokens = rule(tab, "bias 1").locator(".lp-preview > span").nth(1)
    expect(tokens).to_have_text(f"␣New{words.id(' New')}␣York{words.id(' York')}")
    tab.field("Ban 1").fill("gre+n")
    tab.button("More of ban 1").click()
    rule(tab, "ban 1").get_by_label("Kind").select_option("regex")
    tab.section("bans").get_by_label("Ban strategy").first.select_option("lookahead")
    tab.field("Negative prompt 1").fill("cat")
    tab.field("Options").fill("Yes\n010\n blue")
    tab.section("sampling").get_by_label("Top-k", exact=True).fill("7")
    tab.section("script").get_by_label("Entry 1", exact=True).fill(" and")
    expected = playground.Preset(
        prompt=" the sky is",
        seed=5,
        biases=[{"text": "New York", "bias": -4}],
        bans=[{"regex": "gre+n"}],
        ban_strategy="lookahead",
        negative_prompts=["cat"],
        select={"options": ["Yes", "010", " blue"]},
        sampling={"top_k": 7},
        script=[{"feed": " and"}],
    )
    assert tab.preset() == expected
    tab.run()
    assert tab.text() == playground.generate(words, expected).text


def test_a_switch_is_saved_with_its_rule(tab):
    tab.load(prompt=" is", bans=["red", "cat"], sampling={"temperature": 0})
    rule(tab, "ban 1").get_by_label("On", exact=True).uncheck()
    assert [(ban.text, ban.enabled) for ban in tab.preset().bans] == [("red", False), ("cat", True)]
    tab.run()
    assert tab.text().startswith(" red")
    tab.button("Remove ban 1").click()
    assert [ban.text for ban in tab.preset().bans] == ["cat"]


def test_a_fault_shows_at_its_field_and_costs_nothing(tab):
    tab.load(prompt=" is", biases=[{"text": "cat", "bias": 1}, {"ids": [1], "bias": 1}])
    tab.run()
    before = tab.text()
    row = rule(tab, "bias 2")
    row.get_by_label("Strength", exact=True).fill("lots")
    expect(row.locator(".lp-problem")).to_contain_text("valid number")
    row.get_by_label("Strength", exact=True).fill("-inf")
    tab.field("Bias 2").fill("99999")
    expect(row.locator(".lp-problem")).to_contain_text("outside this model's vocabulary")
    tab.run()
    expect(tab.notices).to_contain_text("Bias on token 99999")
    assert tab.text() == before
    tab.field("Bias 2").fill("2")
    expect(row.locator(".lp-problem")).to_be_empty()


def test_yaml_and_controls_stay_in_step_and_lose_nothing(tab):
    tab.load()
    hidden = {
        "model": "other/model",
        "seed": 2**63 + 1,
        "sampling": {"temperature": 7.5},
        "stop": ["\n\n", "a\\n"],
    }
    when = {"when": {"candidates": ["sky"], "top_k": 5}, "times": 2}
    yaml = tab.yaml()
    yaml.fill(to_yaml({"prompt": "typed", "biases": [{"text": "cat", "bias": 1, **when}], **hidden}))
    expect(tab.editor).to_have_value("typed")
    tab.field("Bias 1").fill("dog")
    tab.field("Stop strings").press_sequentially("x")
    expect(yaml).to_have_value(re.compile("dog"))
    expect(yaml).to_have_value(re.compile("x"))
    preset = read_preset(yaml.input_value()).preset
    assert "".join(preset.stop).replace("x", "") == "".join(hidden["stop"])
    expected = playground.Preset(prompt="typed", biases=[{"text": "dog", "bias": 1, **when}], **hidden)
    assert preset.replace(stop=hidden["stop"]) == expected

    yaml.fill("prompt: other\nbnas: [red]")
    expect(tab.page.locator("#lp-section-yaml .lp-problem")).to_contain_text("Did you mean 'bans'")
    expect(tab.editor).to_have_value("typed")


TEXT = st.text(st.sampled_from(list(" \n\tab0:#'\"\\<*🦜é")), min_size=1, max_size=8)
BIAS = st.fixed_dictionaries({"text": TEXT, "bias": st.sampled_from(["-inf", 0.1, -3, 1e-7]), "exact": st.booleans()})
PRESETS = st.fixed_dictionaries(
    {
        "prompt": TEXT,
        "stop": st.lists(TEXT, max_size=2),
        "biases": st.lists(BIAS, min_size=1, max_size=2),
        "bans": st.lists(TEXT.filter(str.strip) | st.sampled_from(["No", "010", "null"]), min_size=1, max_size=3),
        "script": st.lists(st.fixed_dictionaries({"feed": TEXT, "max_tokens": st.sampled_from([0, 64])}), max_size=1),
        "sampling": st.fixed_dictionaries({"top_k": st.integers(0, 5000), "min_p": st.floats(0, 1)}),
    }
)


@settings(max_examples=6, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(PRESETS)
def test_any_preset_comes_back_from_the_page_unchanged(tab, keys):
    tab.load(**keys)
    assert tab.preset() == playground.Preset(**keys)


def test_bans_come_from_a_pasted_list_and_from_repeated_phrases(tab):
    tab.load(prompt=" is", bans=["red"])
    bans = tab.section("bans")
    bans.get_by_text("Paste a list").click()
    tab.field("Phrases to ban").fill("red\n\n  New York \nNo\nNo")
    tab.button("Ban them all").click()
    bans.get_by_text("Find the phrases").click()
    tab.field("Text to search").fill("Her eyes sparkled brightly. Rain fell. His eyes sparkled brightly too.")
    tab.button("Find").click()
    tab.field("eyes sparkled brightly (2)").check()
    tab.button("Ban the ticked ones").click()
    assert [ban.text for ban in tab.preset().bans] == ["red", "New York", "No", "eyes sparkled brightly"]


def test_derive_and_the_vocabulary_search_add_biases(tab, words):
    tab.load(prompt=" is")
    tab.section("biases").get_by_text("Derive a bias").click()
    tab.field("Word to bias").fill(" cat")
    tab.field("Contexts where it should apply").fill(" the sky")
    tab.field("Contexts where it should not").fill(" New York")
    tab.button("Derive").click()
    expect(tab.page.locator("#lp-section-biases")).to_contain_text("Added, with")
    search = tab.field("Search the vocabulary")
    search.fill("YOR")
    tab.button("Bias ␣York").click()
    search.fill(str(words.id(" sky")))
    tab.button("Bias ␣sky").click()
    derived, *found = tab.preset().biases
    assert derived == derive(words, " cat", [" the sky"], [" New York"]).rule
    assert [bias.ids for bias in found] == [words.ids(" York"), words.ids(" sky")]


def test_a_select_without_options_is_off_and_keeps_its_method_for_later(tab):
    tab.load(prompt=" is", select={"options": ["red"], "method": "mean"})
    options = tab.field("Options")
    options.fill("")
    assert tab.preset().select is None
    options.fill("blue")
    assert tab.preset().select == playground.Preset(select={"options": ["blue"], "method": "mean"}).select


def test_an_examples_caption_goes_with_its_prompt_but_ones_own_stays(tab):
    tab.example("No red")
    expect(tab.page.locator(".lp-caption")).to_contain_text("No red")
    tab.editor.fill("The sea is")
    expect(tab.page.locator(".lp-caption")).to_be_hidden()
    tab.load(name="Mine", description="About the sea", prompt="The sea")
    tab.editor.fill("The sea is")
    assert tab.preset() == playground.Preset(name="Mine", description="About the sea", prompt="The sea is")


def test_an_emptied_row_is_ignored(tab, words):
    tab.load(prompt=" the sky is", seed=1, max_tokens=4, bans=["cat", "red"])
    tab.field("Ban 1").fill("")
    tab.run()
    assert tab.text() == written(words, prompt=" the sky is", seed=1, max_tokens=4, bans=["red"])
    expect(tab.notices.get_by_role("alert")).to_have_count(0)


def test_a_fault_in_json_is_given_with_its_place(tab):
    tab.load(prompt=" the")
    section = tab.section("grammar")
    section.get_by_label("JSON Schema").fill('{\n  "type": "object",\n}')
    expect(section.locator(".lp-problem", has_text=re.compile(r"line \d, column \d"))).to_be_visible()


def test_removing_the_last_rule_that_a_filter_shows_brings_back_the_others(tab):
    tab.load(bans=[f"word{number}x" for number in range(21)])
    tab.field("Filter the bans").fill("word7x")
    rows = tab.page.locator("#lp-section-bans .lp-row:not([data-draft])")
    expect(rows).to_have_count(1)
    tab.button("Remove ban 8").click()
    expect(rows).to_have_count(20)


def test_a_rule_takes_one_line_and_says_what_it_did(tab, words):
    keys = {"prompt": " the sky is", "seed": 3, "max_tokens": 8, "bans": ["zebra", "red"]}
    tab.load(**keys)
    tab.run()
    caught = len(playground.generate(words, **keys).rewinds)
    badges = tab.page.locator("#lp-section-bans .lp-row:not([data-draft]) .lp-effect")
    expect(badges).to_have_text(["none caught", f"caught {caught}×"])
    assert rule(tab, "ban 2").bounding_box()["height"] < 36
    tab.button("Remove ban 1").click()
    expect(badges).to_have_text([f"caught {caught}×"])
    tab.field("Ban 1").fill("reds")
    expect(badges).to_have_text([""])


def test_a_preset_opens_the_sections_that_it_uses(new_tab):
    tab = new_tab()
    for control in ("Bias 1", "Ban 1", "Options", "Negative prompt 1", "Temperature", "Top-p", "Min-p"):
        expect(tab.field(control)).to_be_in_viewport()
    tab.load(regex="a+", sampling={"top_k": 3})
    expect(tab.field("Regex")).to_have_value("a+")
    expect(tab.field("Top-k")).to_have_value("3")
    expect(tab.field("Stop strings")).to_have_count(0)


def test_a_double_click_derives_once(tab):
    tab.load(prompt=" is")
    section = tab.section("biases")
    if not tab.field("Word to bias").is_visible():
        section.get_by_text("Derive a bias").click()
    tab.field("Word to bias").fill(" cat")
    tab.field("Contexts where it should apply").fill(" the sky")
    tab.field("Contexts where it should not").fill(" New York")
    tab.button("Derive").dblclick()
    expect(tab.field("Bias 1")).to_have_value(" cat")
    expect(tab.button("Derive")).not_to_have_attribute("aria-busy", "true")
    assert len(tab.preset().biases) == 1
