import re

from playwright.sync_api import expect

import playground
from playground import derive
from playground.formats.importing import read_preset
from playground.preset.syntax import to_yaml
from tests.support.table_model import BYTES, TableModel, noise
from tests.ui.conftest import written


def rule(tab, name):
    return tab.page.get_by_role("group", name=name, exact=True)


def test_each_control_writes_its_part_of_the_preset(tab, words):
    tab.load()
    tab.editor.press_sequentially(" the sky is")
    tab.field("Seed").fill("5")
    tab.field("Bias 1").press_sequentially("New York")
    rule(tab, "bias 1").get_by_label("Strength", exact=True).fill("-4")
    tab.button("Settings of bias 1").click()
    tokens = rule(tab, "bias 1").locator(".lp-preview > span").nth(1)
    expect(tokens).to_have_text(f"␣New{words.id(' New')}␣York{words.id(' York')}")
    tab.field("Ban 1").fill("gre+n")
    tab.button("Settings of ban 1").click()
    rule(tab, "ban 1").get_by_label("Kind").select_option("regex")
    tab.section("strategy").get_by_label("Ban strategy").select_option("lookahead")
    tab.field("Negative prompt 1").fill("cat")
    tab.output("Select").get_by_label("Options").fill("Yes\n010\n blue")
    tab.section("samplers").get_by_label("Top-k", exact=True).fill("7")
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
    yaml.fill(to_yaml({"biases": [{"text": "cat", "bias": 1, **when}], **hidden}))
    expect(tab.field("Bias 1")).to_have_value("cat")
    tab.field("Bias 1").fill("dog")
    tab.field("Stop strings").press_sequentially("x")
    expect(yaml).to_have_value(re.compile("dog"))
    expect(yaml).to_have_value(re.compile("x"))
    preset = read_preset(yaml.input_value()).preset
    assert "".join(preset.stop).replace("x", "") == "".join(hidden["stop"])
    expected = playground.Preset(biases=[{"text": "dog", "bias": 1, **when}], **hidden)
    assert preset.replace(stop=hidden["stop"]) == expected


def test_comments_outlive_the_controls_and_a_mistake_loses_nothing(tab):
    tab.load(prompt=" the sky")
    yaml = tab.yaml()
    yaml.fill("# mine\nbans:\n  - red  # too common\n")
    tab.field("Ban 2").fill("cat")
    expect(yaml).to_have_value("# mine\nbans:\n  - red  # too common\n  - {text: cat}\n")
    faulty = yaml.input_value() + "sede: 3\n"
    yaml.fill(faulty)
    expect(tab.section("yaml").get_by_role("alert")).to_contain_text("Did you mean 'seed'")
    tab.field("Ban 3").fill("blue")
    tab.button("Advanced").click()
    expect(yaml).to_have_value(faulty)
    yaml.fill(faulty.replace("sede", "seed"))
    expect(yaml).to_have_value(re.compile("# mine.*# too common.*blue", re.DOTALL))
    assert tab.preset() == playground.Preset(prompt=" the sky", bans=["red", "cat", "blue"], seed=3)


def test_pasted_lines_are_a_ban_each_and_each_kind_has_its_own_look(tab):
    tab.load(bans=["red", {"text": "cat", "penalty": 2}])
    tab.field("Ban 3").fill("red\n\n  New York \nnestl*")
    tab.field("Ban 5").press_sequentially("shiver* down")
    wild = [{"text": text, "wildcards": True} for text in ("nestl*", "shiver* down")]
    assert tab.preset() == playground.Preset(bans=["red", {"text": "cat", "penalty": 2}, "New York", *wild])
    marks = tab.section("bans").locator(".lp-kind")
    expect(marks).to_have_text(["", "soft", "", "wildcard", "wildcard", ""])
    look = "(node) => [getComputedStyle(node).color, getComputedStyle(node).textDecorationLine].join()"
    assert len({tab.field(f"Ban {number}").evaluate(look) for number in (1, 2, 5)}) == 3


def test_a_negative_prompts_scale_is_a_direction_and_a_strength(tab):
    tab.load(prompt=" the sky", max_tokens=1, negative_prompts=[{"text": " cat", "scale": 0.9}, " red"])
    old, new = (rule(tab, f"negative prompt {number}") for number in (1, 2))
    expect(old.get_by_role("button", pressed=True)).to_have_text("towards")
    expect(old.get_by_label("Strength", exact=True)).to_have_value("0.1")
    old.get_by_role("button", name="away").click()
    new.get_by_role("button", name="towards").click()
    assert [each.scale for each in tab.preset().negative_prompts] == [1.1, -0.5]
    new.get_by_label("Strength", exact=True).fill("0")
    new.get_by_label("Strength", exact=True).fill("3")
    assert tab.preset().negative_prompts[1].scale == -2
    tab.run()
    tab.inspect(0)
    expect(tab.reason).to_contain_text(re.compile('teering towards "red"'))


def test_a_ban_that_is_being_typed_is_marked_in_the_text(tab):
    marked = "[...(CSS.highlights.get('lp-banned') ?? [])].map(String)"
    tab.load(prompt=f"🦊 Not fear, but awe.\nIt is not *so*, but {'a' * 80}!")
    tab.field("Ban 1").press_sequentially("not ..., but")
    expect(rule(tab, "ban 1").get_by_role("status")).to_have_text("Matches 2 times in your text")
    assert tab.page.evaluate(marked) == ["Not fear, but", "not *so*, but"]
    tab.button("Settings of ban 1").click()
    rule(tab, "ban 1").get_by_label("Kind").select_option("regex")
    tab.field("Ban 1").fill(r"\bawe\.\n\w")
    expect(rule(tab, "ban 1").get_by_role("status")).to_have_text("Matches 1 time in your text")
    assert tab.page.evaluate(marked) == ["awe.\nI"]
    tab.editor.click()
    assert tab.page.evaluate(marked) == []
    tab.field("Ban 1").fill("(a|aa)+$")
    expect(rule(tab, "ban 1").get_by_role("status")).to_contain_text("Too slow")


def test_a_group_of_bans_is_folded_under_one_switch(tab):
    bans = [{"text": "red", "group": "Colours"}, "cat", {"text": "blue", "group": "Colours"}]
    tab.load(prompt=" the sky is", bans=bans, max_tokens=1, sampling={"temperature": 0})
    expect(tab.field("Ban 1")).to_have_count(0)
    tab.run()
    expect(rule(tab, "Colours")).to_contain_text("caught")
    tab.field("All of Colours").uncheck()
    assert [ban.enabled for ban in tab.preset().bans] == [False, True, False]
    rule(tab, "Colours").get_by_role("button").click()
    rule(tab, "ban 3").get_by_label("On", exact=True).check()
    expect(tab.field("All of Colours")).to_have_js_property("indeterminate", True)
    tab.button("Remove ban 1").press("Enter")
    expect(tab.field("Ban 2")).to_have_value("blue")


def test_bans_come_from_the_phrases_that_a_text_repeats(tab):
    tab.load(prompt=" is", bans=["red"])
    tab.section("finders").get_by_text("Find the phrases").click()
    tab.field("Text to search").fill("Her eyes sparkled brightly. Rain fell. His eyes sparkled brightly too.")
    tab.button("Find").click()
    tab.field("eyes sparkled brightly (2)").check()
    tab.button("Ban the ticked ones").click()
    assert [ban.text for ban in tab.preset().bans] == ["red", "eyes sparkled brightly"]


def test_derive_and_the_vocabulary_search_add_biases(tab, words):
    tab.load(prompt=" is")
    tab.section("finders").get_by_text("Derive a bias").click()
    tab.field("Word to bias").fill(" cat")
    tab.field("Contexts where it should apply").fill(" the sky")
    tab.field("Contexts where it should not").fill(" New York")
    tab.button("Derive").dblclick()
    expect(tab.section("finders")).to_contain_text("Added, with")
    tab.button("Derive").click()
    expect(tab.section("finders")).to_contain_text("Replaced, with")
    search = tab.field("Search the vocabulary")
    search.fill("YOR")
    tab.button("Bias ␣York").click()
    search.fill(str(words.id(" sky")))
    tab.button("Bias ␣sky").click()
    derived, *found = tab.preset().biases
    assert derived == derive(words, " cat", [" the sky"], [" New York"]).rule
    assert [bias.ids for bias in found] == [words.ids(" York"), words.ids(" sky")]


def test_the_vocabulary_search_follows_the_model(tab, offered):
    offered["other"] = TableModel([" York", *BYTES], noise(seed=1))
    tab.load()
    tab.section("finders").get_by_label("Search the vocabulary").fill("York")
    expect(tab.button("Bias ␣York")).to_be_visible()
    tab.use_model("other")
    tab.button("Bias ␣York").click()
    assert tab.preset().biases[0].ids == offered["other"].ids(" York") != offered["words"].ids(" York")
    tab.use_model("words")


def test_a_select_without_options_is_off_and_keeps_its_method_for_later(tab):
    tab.load(prompt=" is", select={"options": ["red"], "method": "mean"})
    options = tab.field("Options")
    options.fill("")
    assert tab.preset().select is None
    options.fill("blue")
    assert tab.preset().select == playground.Preset(select={"options": ["blue"], "method": "mean"}).select


def test_an_examples_caption_goes_with_its_prompt_but_ones_own_stays(tab):
    tab.load()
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
    section = tab.output("JSON")
    section.get_by_label("JSON Schema").fill('{\n  "type": "object",\n}')
    expect(section.locator(".lp-problem", has_text=re.compile(r"line \d, column \d"))).to_be_visible()


def test_removing_the_last_rule_that_a_filter_shows_brings_back_the_others(tab):
    tab.load(bans=[f"word{number}x" for number in range(21)])
    tab.field("Filter the bans").fill("word7x")
    rows = tab.page.locator("[data-section=bans] .lp-row:not([data-draft])")
    expect(rows).to_have_count(1)
    tab.button("Remove ban 8").click()
    expect(rows).to_have_count(20)


def test_a_rule_takes_one_line_and_says_what_it_did(tab, words):
    keys = {"prompt": " the sky is", "seed": 3, "max_tokens": 8, "bans": ["zebra", "red"]}
    tab.load(**keys)
    tab.run()
    caught = len(playground.generate(words, **keys).rewinds)
    badges = tab.page.locator("[data-section=bans] .lp-row:not([data-draft]) .lp-effect")
    expect(badges).to_have_text(["none caught", f"caught {caught}×"])
    assert rule(tab, "ban 2").bounding_box()["height"] < 36
    tab.button("Remove ban 1").click()
    expect(badges).to_have_text([f"caught {caught}×"])
    tab.field("Ban 1").fill("reds")
    expect(badges).to_have_text([""])


def test_a_setting_in_use_shows_while_advanced_is_folded(tab):
    tab.load(regex="a+", sampling={"top_k": 3, "typical_p": 1}, script=[{"feed": "a"}], skip_empty_prompt=True)
    if tab.button("Advanced").get_attribute("aria-expanded") == "true":
        tab.button("Advanced").click()
    for name, value in {"Regex": "a+", "Top-k": "3", "Entry 1": "a"}.items():
        expect(tab.page.get_by_role("textbox", name=name, exact=True)).to_have_value(value)
    expect(tab.field("Skip empty prompt")).to_be_visible()
    expect(tab.field("Typical-p")).to_be_hidden()
    tab.field("Top-k").fill("")
    expect(tab.field("Top-k")).to_be_visible()


def test_switching_the_output_keeps_what_was_typed_through_a_reload(tab):
    tab.load(prompt=" is", select={"options": ["red"]})
    tab.output("Regex").get_by_role("textbox").fill("a+")
    assert tab.preset() == playground.Preset(prompt=" is", regex="a+")
    tab.output("Free")
    assert tab.preset() == playground.Preset(prompt=" is")
    tab.saved()
    tab.reload()
    expect(tab.output("Regex").get_by_role("textbox")).to_have_value("a+")
    tab.output("Select")
    assert tab.preset() == playground.Preset(prompt=" is", select={"options": ["red"]})


def test_two_editors_with_no_services_work_and_share_nothing(tab):
    mount = """async (schema) => {
        const paths = ["rules/preset-editor", "state/rules", "notices"];
        const [{ presetEditor }, { Rules }, { Notices }] = await Promise.all(
            paths.map((path) => import(`./page/static/${path}.js`)));
        const box = document.querySelector("#lp-workspace .lp-root").appendChild(document.createElement("dialog"));
        box.onclose = () => box.remove();
        window.both = [0, 1].map(() => {
            const [rules, root] = [new Rules({}), box.appendChild(document.createElement("div"))];
            root.append(presetEditor({ rules, notices: new Notices(rules, root), schema, services: {} }));
            return rules;
        });
        box.showModal();
    }"""
    tab.page.evaluate(mount, playground.Preset.model_json_schema())
    first, second = tab.page.locator("dialog .lp-preset-editor").all()
    first.get_by_label("Ban 1", exact=True).fill("red")
    first.get_by_role("radio", name="Select").check()
    second.get_by_role("radio", name="Regex").check()
    second.get_by_role("textbox", name="Regex").fill("a+")
    second.get_by_role("button", name="Advanced").click()
    expect(second).not_to_contain_text(re.compile("YAML|Find"))
    expect(first.get_by_role("radio", name="Select")).to_be_checked()
    assert tab.page.evaluate("both.map((rules) => rules.preset)") == [{"bans": [{"text": "red"}]}, {"regex": "a+"}]
