import re

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import playground
from playground.experiments.derive import derive
from playground.formats.importing import read_preset
from playground.preset.syntax import to_yaml


def settings_of(tab):
    return read_preset(tab.exported()).preset


def test_each_control_writes_its_part_of_the_preset(tab, words):
    tab.field("Gallery").select_option("Blank")
    expect(tab.prompt).to_have_value("")
    tab.prompt.press_sequentially(" the sky is")
    tab.page.get_by_label("Seed").fill("5")
    bias = tab.section("biases").get_by_role("group", name="bias 1")
    bias.get_by_label("text", exact=True).press_sequentially("New York")
    bias.get_by_label("bias", exact=True).fill("-4")
    expect(bias.locator(".lp-preview > span").first).to_have_text(f"␣New{words.id(' New')}␣York{words.id(' York')}×1")
    ban = tab.section("bans").get_by_role("group", name="ban 1")
    ban.get_by_label("text", exact=True).fill("gre+n")
    ban.get_by_label("kind").select_option("regex")
    tab.page.get_by_role("radio", name="lookahead").check()
    tab.section("negative_prompts").get_by_label("text", exact=True).fill("cat")
    tab.section("select").get_by_label("options").fill("Yes\n010\n blue")
    tab.section("sampling").get_by_label("number input for Top k").fill("7")
    entry = tab.section("script").get_by_role("group", name="entry 1")
    entry.get_by_label("feed").fill(" and")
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
    assert settings_of(tab) == expected
    tab.run()
    assert tab.text() == playground.generate(words, expected).text


def test_a_switch_is_saved_with_its_rule(tab):
    tab.load(prompt=" is", bans=["red", "cat"], sampling={"temperature": 0})
    tab.section("bans").get_by_role("group", name="ban 1").get_by_label("on", exact=True).uncheck()
    assert [(ban.text, ban.enabled) for ban in settings_of(tab).bans] == [("red", False), ("cat", True)]
    tab.run()
    assert tab.text().startswith(" red")
    tab.button("Remove ban 1").click()
    assert [ban.text for ban in settings_of(tab).bans] == ["cat"]


def test_a_fault_shows_at_its_field_and_costs_nothing(tab):
    tab.load(prompt=" is", biases=[{"text": "cat", "bias": 1}, {"ids": [1], "bias": 1}])
    tab.run()
    before = tab.text()
    row = tab.section("biases").get_by_role("group", name="bias 2")
    row.get_by_label("bias", exact=True).fill("lots")
    expect(row.locator(".lp-problem")).to_contain_text("valid number")
    row.get_by_label("bias", exact=True).fill("-inf")
    row.get_by_label("ids").fill("99999")
    expect(row.locator(".lp-problem")).to_contain_text("outside this model's vocabulary")
    tab.run()
    expect(tab.page.locator("#lp-problems")).to_contain_text("biases[1]")
    assert tab.text() == before
    row.get_by_label("ids").fill("2")
    expect(row.locator(".lp-problem")).to_be_empty()


def test_yaml_and_controls_stay_in_step_and_lose_nothing(tab):
    hidden = {
        "model": "other/model",
        "seed": 2**63 + 1,
        "sampling": {"temperature": 7.5},
        "history": [{"role": "assistant", "tool_calls": [{"name": "f", "arguments": {"a": [1, None]}}]}],
        "stop": ["\n\n", "a\\n"],
    }
    when = {"when": {"candidates": ["sky"], "top_k": 5}, "times": 2}
    yaml = tab.section("yaml").get_by_label("Preset as YAML")
    yaml.fill(to_yaml({"prompt": "typed", "biases": [{"text": "cat", "bias": 1, **when}], **hidden}))
    expect(tab.prompt).to_have_value("typed")
    tab.section("biases").get_by_role("group", name="bias 1").get_by_label("text", exact=True).fill("dog")
    tab.section("chat").get_by_label("stop", exact=True).press_sequentially("x")
    expect(yaml).to_have_value(re.compile("dog"))
    expect(yaml).to_have_value(re.compile("x"))
    preset = read_preset(yaml.input_value()).preset
    assert "".join(preset.stop).replace("x", "") == "".join(hidden["stop"])
    expected = playground.Preset(prompt="typed", biases=[{"text": "dog", "bias": 1, **when}], **hidden)
    assert preset.replace(stop=hidden["stop"]) == expected

    yaml.fill("prompt: other\nbnas: [red]")
    expect(tab.page.locator("#lp-yaml .lp-problem")).to_contain_text("Did you mean 'bans'")
    expect(tab.prompt).to_have_value("typed")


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
    assert settings_of(tab) == playground.Preset(**keys)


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
    assert [ban.text for ban in settings_of(tab).bans] == ["red", "New York", "No", "eyes sparkled brightly"]


def test_derive_and_the_vocabulary_search_add_biases(tab, words):
    tab.load(prompt=" is")
    tab.section("biases").get_by_text("Derive a bias").click()
    tab.field("Word to bias").fill(" cat")
    tab.field("Contexts where it should apply").fill(" the sky")
    tab.field("Contexts where it should not").fill(" New York")
    tab.button("Derive").click()
    expect(tab.page.locator("#lp-biases")).to_contain_text("Added, with")
    search = tab.section("watch").get_by_label("Search the vocabulary")
    search.fill("YOR")
    tab.button("Bias ␣York").click()
    search.fill(str(words.id(" sky")))
    tab.button("Bias ␣sky").click()
    derived, *found = settings_of(tab).biases
    assert derived == derive(words, " cat", [" the sky"], [" New York"]).rule
    assert [bias.ids for bias in found] == [words.ids(" York"), words.ids(" sky")]


def test_a_select_without_options_is_off_and_keeps_its_method_for_later(tab):
    tab.load(prompt=" is", select={"options": ["red"], "method": "mean"})
    options = tab.section("select").get_by_label("options")
    options.fill("")
    assert settings_of(tab).select is None
    options.fill("blue")
    assert settings_of(tab).select == playground.Preset(select={"options": ["blue"], "method": "mean"}).select


def test_an_examples_caption_goes_with_its_prompt_but_ones_own_stays(tab):
    tab.field("Gallery").select_option("No red")
    expect(tab.page.locator(".lp-about")).to_contain_text("No red")
    tab.prompt.fill("The sea is")
    expect(tab.page.locator(".lp-about")).to_have_count(0)
    tab.load(name="Mine", description="About the sea", prompt="The sea")
    tab.prompt.fill("The sea is")
    assert settings_of(tab) == playground.Preset(name="Mine", description="About the sea", prompt="The sea is")
